// Package access gets franz-go into a secured broker.
package access

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"log"
	"os"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Options follow the variable ACCESS, which holds librdkafka's settings as a JSON object.
var Options = sync.OnceValue(func() (options []kgo.Opt) {
	var settings map[string]string
	if text := os.Getenv("ACCESS"); text != "" {
		check(json.Unmarshal([]byte(text), &settings))
	}
	if trusted := settings["ssl.ca.location"]; trusted != "" {
		options = append(options, kgo.DialTLSConfig(tlsConfig(trusted, settings["ssl.key.location"])))
	}
	user, password := settings["sasl.username"], settings["sasl.password"]
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
	if mechanism, found := mechanisms[settings["sasl.mechanism"]]; found {
		options = append(options, kgo.SASL(mechanism))
	}
	return options
})

func tlsConfig(trusted, identity string) *tls.Config {
	certificates, err := os.ReadFile(trusted)
	check(err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(certificates)
	if identity != "" {
		own, err := tls.LoadX509KeyPair(identity, identity)
		check(err)
		config.Certificates = []tls.Certificate{own}
	}
	return config
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// franzProduceAs logs in as the request's settings say, and then writes its records.
func franzProduceAs(r request) error {
	user, secret := r.Settings["user"], r.Settings["secret"]
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: secret}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: secret}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: secret}.AsSha512Mechanism(),
		"OAUTHBEARER":   oauth.Auth{Token: secret}.AsMechanism(),
	}
	client, err := franzClient(r, kgo.SASL(mechanisms[r.Settings["mechanism"]]))
	if err != nil {
		return err
	}
	defer client.Close()
	// A producer would retry a refused login.
	if err := client.Ping(context.Background()); err != nil {
		return err
	}
	return franzSend(client, r)
}

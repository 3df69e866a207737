// Command cluster is the client of the fault tests and of the cluster benchmarks. It uses franz-go,
// and prints JSON lines.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"corelane/interop/access"

	"github.com/twmb/franz-go/pkg/kgo"
)

const usage = "usage: cluster -bootstrap HOST:PORT,... [OPTION]... layout|quorum|create|reassign|elect|workload|failover"

var (
	bootstrap  = flag.String("bootstrap", "", "the brokers' addresses")
	topicNames = flag.String("topics", "", "to write and read, with commas between them")
	seed       = flag.Uint64("seed", 0, "of the workload")
	leaderAcks = flag.Bool("leader-acks", false, "add a producer with acks=1 to the workload")
	victim     = flag.Int("victim", -1, "the broker that is about to fail")

	background = context.Background()
	printing   sync.Mutex
)

type object map[string]any

type partition struct {
	topic string
	index int32
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func emit(line any) {
	printing.Lock()
	defer printing.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(line))
}

func topics() []string {
	return strings.Split(*topicNames, ",")
}

// newClient returns a client that retries soon, and sends each record where it is told to.
func newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(*bootstrap, ",")...),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.DisableClientMetrics(),
	}, append(options, access.Options()...)...)...)
	check(err)
	return client
}

func main() {
	flag.Parse()
	command, known := map[string]func(){
		"layout":   printLayout,
		"quorum":   printQuorum,
		"create":   create,
		"reassign": reassign,
		"elect":    elect,
		"workload": workload,
		"failover": failover,
	}[flag.Arg(0)]
	if !known || *bootstrap == "" {
		log.Fatal(usage)
	}
	command()
}

package main

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"corelane/interop/access"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var franzDriver = driver{
	operations: map[string]func(request) error{
		"produce":              franzProduce,
		"produce_idempotently": franzProduceIdempotently,
		"produce_as":           franzProduceAs,
		"consume":              franzConsume,
		"offset":               franzOffset,
		"create":               franzCreate,
		"delete":               franzDelete,
		"join":                 joinWith(franzTakePart),
		"leave":                leave,
		"begin":                franzBegin,
		"end":                  franzEnd,
		"transform":            franzTransform,
		"committed":            franzCommitted,
		"describe":             franzDescribe,
	},
	errorCode: func(err error) int {
		if known, found := errors.AsType[*kerr.Error](err); found {
			return int(known.Code)
		}
		return 0
	},
}

var franzIdempotentProducer *kgo.Client

func franzClient(r request, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(franzOptions(r, options...)...)
}

func franzOptions(r request, options ...kgo.Opt) []kgo.Opt {
	return append(append(options, access.Options()...),
		kgo.SeedBrokers(r.Bootstrap),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100*time.Millisecond),
	)
}

func franzProduce(r request) error {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	options := []kgo.Opt{kgo.ProducerBatchCompression(codecs[r.Codec]), kgo.AllowAutoTopicCreation()}
	if acks, weak := map[int]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck()}[r.Acks]; weak {
		options = append(options, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite())
	}
	client, err := franzClient(r, options...)
	if err != nil {
		return err
	}
	defer client.Close()
	return franzSend(client, r)
}

func franzProduceIdempotently(r request) (err error) {
	if franzIdempotentProducer == nil {
		franzIdempotentProducer, err = franzClient(r,
			kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.ProducerBatchMaxBytes(r.BatchBytes),
			kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
			kgo.StopProducerOnDataLossDetected(),
		)
		if err != nil {
			return err
		}
	}
	return franzSend(franzIdempotentProducer, r)
}

func franzSend(client *kgo.Client, r request) error {
	failures := make([]error, len(r.Records))
	var pending sync.WaitGroup
	for index, each := range r.Records {
		outgoing := &kgo.Record{
			Topic: r.Topic, Partition: each.Partition, Key: each.Key, Value: each.Value, Timestamp: each.time(),
		}
		for _, h := range each.Headers {
			outgoing.Headers = append(outgoing.Headers, kgo.RecordHeader(h))
		}
		pending.Add(1)
		client.Produce(context.Background(), outgoing, func(sent *kgo.Record, err error) {
			defer pending.Done()
			if failures[index] = err; err == nil {
				emitAcknowledgement(index, sent.Offset)
			}
		})
	}
	pending.Wait()
	return cmp.Or(failures...)
}

func franzConsume(r request) error {
	starts := map[int32]kgo.Offset{}
	for partition := range r.Partitions {
		starts[partition] = kgo.NewOffset().AtStart()
	}
	client, err := franzClient(r,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.Topic: starts}),
		kgo.FetchMaxWait(r.wait()),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for left := r.Count; left > 0; {
		fetches := client.PollRecords(context.Background(), left)
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, got := range fetches.Records() {
			var headers []header
			for _, h := range got.Headers {
				headers = append(headers, header(h))
			}
			emitRecord(got.Partition, got.Offset, got.Timestamp, got.Key, got.Value, headers)
			left--
		}
	}
	return nil
}

// franzOffset sends the request itself: kadm hides "no such record" behind the end offset.
func franzOffset(r request) error {
	client, err := franzClient(r)
	if err != nil {
		return err
	}
	defer client.Close()
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = r.Partition, r.Time
	lookup := kmsg.NewPtrListOffsetsRequest()
	lookup.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: r.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}},
	}
	response, err := lookup.RequestWith(context.Background(), client)
	if err != nil {
		return err
	}
	found := response.Topics[0].Partitions[0]
	emitOffset(found.Offset)
	return kerr.ErrorForCode(found.ErrorCode)
}

func franzCreate(r request) error {
	client, err := franzClient(r)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(context.Background(), r.Partitions, r.Replicas, r.nullableSettings(), r.Topic)
	return err
}

func franzDelete(r request) error {
	client, err := franzClient(r)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).DeleteTopic(context.Background(), r.Topic)
	return err
}

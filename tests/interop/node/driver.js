// Drives kafkajs, which cannot consume without joining a group.
// The suite's README gives the requests and their answers.

const readline = require("node:readline");
const zstd = require("@bokuweb/zstd-wasm");
const { CompressionCodecs, CompressionTypes, Kafka, Partitioners } = require("kafkajs");
const snappyCodec = require("kafkajs-snappy");
const lz4 = require("lz4-napi");

const CODECS = {
  none: CompressionTypes.None,
  gzip: CompressionTypes.GZIP,
  snappy: CompressionTypes.Snappy,
  lz4: CompressionTypes.LZ4,
  zstd: CompressionTypes.ZSTD,
};

// kafkajs has only gzip built in.
CompressionCodecs[CODECS.snappy] = snappyCodec;
CompressionCodecs[CODECS.lz4] = () => ({ compress: ({ buffer }) => lz4.compressFrame(buffer) });
CompressionCodecs[CODECS.zstd] = () => ({
  compress: ({ buffer }) => Buffer.from(zstd.compress(buffer)),
});

function emit(line) {
  console.log(JSON.stringify(line));
}

function decode(text) {
  return text === null ? null : Buffer.from(text, "base64");
}

function toMessage(record) {
  const headers = {};
  for (const { key, value } of record.headers) {
    (headers[key] ??= []).push(decode(value));
  }
  return {
    partition: record.partition,
    key: decode(record.key),
    value: decode(record.value),
    timestamp: record.timestamp ?? undefined,
    headers,
  };
}

async function connected(client, work) {
  await client.connect();
  try {
    return await work(client);
  } finally {
    await client.disconnect();
  }
}

const operations = {
  async produce(kafka, { topic, records, codec, acks }) {
    const messages = records.map(toMessage);
    const batches = await connected(
      kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner }),
      (producer) => producer.send({ topic, messages, acks, compression: CODECS[codec] }),
    );
    const nextOffsets = new Map(batches.map((each) => [each.partition, Number(each.baseOffset)]));
    records.forEach(({ partition }, index) => {
      const offset = nextOffsets.get(partition) ?? null;
      if (offset !== null) nextOffsets.set(partition, offset + 1);
      emit({ index, offset });
    });
  },

  async create(kafka, { topic, partitions, replicas, settings }) {
    const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
    const topics = [
      { topic, numPartitions: partitions, replicationFactor: replicas, configEntries },
    ];
    const created = await connected(kafka.admin(), (admin) => admin.createTopics({ topics }));
    // kafkajs turns this one error into a return value.
    if (!created) throw Object.assign(new Error("TOPIC_ALREADY_EXISTS"), { code: 36 });
  },

  async delete(kafka, { topic }) {
    // By default it would ask again for ten seconds about a topic that does not exist.
    const client = kafka.admin({ retry: { retries: 1 } });
    await connected(client, (admin) => admin.deleteTopics({ topics: [topic] }));
  },
};

function errorCode(error) {
  if (error === undefined) return null;
  return Number.isInteger(error.code) ? error.code : errorCode(error.errors?.[0] ?? error.cause);
}

async function main() {
  await zstd.init();
  const logCreator = () => (entry) => console.error(JSON.stringify(entry.log));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    try {
      const kafka = new Kafka({ brokers: [request.bootstrap], logCreator });
      await operations[request.operation](kafka, request);
      emit({ done: true });
    } catch (error) {
      emit({ done: true, error: error.stack, code: errorCode(error) });
    }
  }
}

main();

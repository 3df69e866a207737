import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives Kafka's Java client. The suite's README gives the requests and their answers. */
public final class Driver {
    record Header(String key, byte[] value) {}

    record Message(
            int partition,
            byte[] key,
            byte[] value,
            List<Header> headers,
            Long timestamp,
            Long offset) {}

    record Request(
            String operation,
            String bootstrap,
            String topic,
            List<Message> records,
            String codec,
            int acks,
            int batchBytes,
            int partitions,
            int count,
            String group,
            int waitMs,
            int partition,
            long time,
            long offset,
            short replicas,
            Map<String, String> settings,
            String member,
            String protocol,
            String instance,
            boolean pattern,
            int sessionMs,
            int intervalMs,
            String producer,
            String transactionalId,
            boolean commit,
            String output,
            String tool,
            List<String> arguments) {}

    private static final long EARLIEST = -2;
    private static final long LATEST = -1;
    private static final long NO_OFFSET = -1;
    private static final ObjectMapper JSON =
            new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);

    /** Tools redirect {@code System.out}. */
    private static final PrintStream OUTPUT = System.out;

    private final Members members = new Members();
    private final Transactions transactions = new Transactions();
    private KafkaProducer<byte[], byte[]> idempotentProducer;

    private Driver() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        var driver = new Driver();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                driver.serve(JSON.readValue(line, Request.class));
                emit(Map.of("done", true));
            } catch (ExecutionException | RuntimeException error) {
                short code = Errors.forException(error).code();
                emit(Map.of("done", true, "error", error.toString(), "code", code));
            }
        }
    }

    private void serve(Request request) throws ExecutionException, InterruptedException {
        switch (request.operation()) {
            case "produce" -> produce(request);
            case "produce_idempotently" -> produceIdempotently(request);
            case "consume" -> consume(request);
            case "offset" -> emit(Map.of("offset", offset(request)));
            case "create" -> create(request);
            case "delete" -> delete(request);
            case "delete_records" -> emit(Map.of("offset", deleteRecords(request)));
            case "join" -> members.join(request);
            case "leave" -> members.leave(request);
            case "begin" -> transactions.begin(request);
            case "end" -> transactions.end(request);
            case "transform" -> Transactions.transform(request);
            case "tool" -> emit(Tools.run(request.tool(), request.arguments()));
            default -> throw new IllegalArgumentException(request.operation());
        }
    }

    private static void produce(Request request) throws ExecutionException, InterruptedException {
        var settings = settings(request);
        settings.put("compression.type", request.codec());
        settings.put("acks", Integer.toString(request.acks()));
        try (var producer = producer(settings)) {
            send(producer, request);
        }
    }

    private void produceIdempotently(Request request)
            throws ExecutionException, InterruptedException {
        if (idempotentProducer == null) {
            var settings = settings(request);
            settings.put("enable.idempotence", true);
            settings.put("delivery.timeout.ms", Integer.MAX_VALUE);
            settings.put("max.block.ms", Long.MAX_VALUE);
            settings.put("batch.size", request.batchBytes());
            settings.put("reconnect.backoff.max.ms", 200);
            idempotentProducer = producer(settings);
        }
        send(idempotentProducer, request);
    }

    static void send(KafkaProducer<byte[], byte[]> producer, Request request)
            throws ExecutionException, InterruptedException {
        var sends = new ArrayList<Future<RecordMetadata>>();
        for (Message message : request.records()) {
            var record =
                    new ProducerRecord<>(
                            request.topic(),
                            message.partition(),
                            message.timestamp(),
                            message.key(),
                            message.value());
            message.headers().forEach(header -> record.headers().add(header.key(), header.value()));
            int index = sends.size();
            sends.add(
                    producer.send(
                            record,
                            (metadata, error) -> {
                                if (error == null) {
                                    emit(Map.of("index", index, "offset", metadata.offset()));
                                }
                            }));
        }
        producer.flush();
        for (var send : sends) {
            send.get();
        }
    }

    private static void consume(Request request) {
        var settings = settings(request);
        settings.put("auto.offset.reset", "earliest");
        settings.put("fetch.max.wait.ms", request.waitMs());
        if (request.group() != null) {
            settings.put("group.id", request.group());
        }
        try (var consumer = consumer(settings)) {
            consumer.assign(
                    IntStream.range(0, request.partitions())
                            .mapToObj(index -> new TopicPartition(request.topic(), index))
                            .toList());
            int left = request.count();
            while (left > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    emit(message(record));
                    left--;
                }
            }
        }
    }

    private static long offset(Request request) {
        var wanted = new TopicPartition(request.topic(), request.partition());
        try (var consumer = consumer(settings(request))) {
            if (request.time() == EARLIEST) {
                return consumer.beginningOffsets(List.of(wanted)).get(wanted);
            }
            if (request.time() == LATEST) {
                return consumer.endOffsets(List.of(wanted)).get(wanted);
            }
            var found = consumer.offsetsForTimes(Map.of(wanted, request.time())).get(wanted);
            return found == null ? NO_OFFSET : found.offset();
        }
    }

    private static void create(Request request) throws ExecutionException, InterruptedException {
        var topic = new NewTopic(request.topic(), request.partitions(), request.replicas());
        try (var admin = Admin.create(settings(request))) {
            admin.createTopics(List.of(topic.configs(request.settings()))).all().get();
        }
    }

    private static void delete(Request request) throws ExecutionException, InterruptedException {
        try (var admin = Admin.create(settings(request))) {
            admin.deleteTopics(List.of(request.topic())).all().get();
        }
    }

    private static long deleteRecords(Request request)
            throws ExecutionException, InterruptedException {
        var partition = new TopicPartition(request.topic(), request.partition());
        var wanted = Map.of(partition, RecordsToDelete.beforeOffset(request.offset()));
        try (var admin = Admin.create(settings(request))) {
            return admin.deleteRecords(wanted).lowWatermarks().get(partition).get().lowWatermark();
        }
    }

    static Map<String, Object> settings(Request request) {
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", request.bootstrap()));
        try {
            var access = new ObjectMapper().readTree(System.getenv().getOrDefault("JAVA_ACCESS", "{}"));
            access.fieldNames().forEachRemaining(name -> settings.put(name, access.get(name).asText()));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return settings;
    }

    static KafkaProducer<byte[], byte[]> producer(Map<String, Object> settings) {
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    static KafkaConsumer<byte[], byte[]> consumer(Map<String, Object> settings) {
        var bytes = new ByteArrayDeserializer();
        return new KafkaConsumer<>(settings, bytes, bytes);
    }

    private static Message message(ConsumerRecord<byte[], byte[]> record) {
        var headers =
                Arrays.stream(record.headers().toArray())
                        .map(header -> new Header(header.key(), header.value()))
                        .toList();
        return new Message(
                record.partition(),
                record.key(),
                record.value(),
                headers,
                record.timestamp(),
                record.offset());
    }

    static synchronized void emit(Object line) {
        try {
            OUTPUT.write(JSON.writeValueAsBytes(line));
            OUTPUT.println();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}

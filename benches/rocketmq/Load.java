import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.LongAdder;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * Load from RocketMQ's own client, which prints the fields of {@code corelane bench --json}.
 *
 * <pre>
 * ADDRESS produce TOPIC QUEUES PRODUCERS IN_FLIGHT RECORD_BYTES BATCH_RECORDS KEYS WARMUP SECONDS BYTES
 * ADDRESS count TOPIC
 * </pre>
 */
public final class Load {
    private static final int TIMEOUT_MS = 120_000;
    private static final int PULL_RECORDS = 1024;

    private record Shape(int inFlight, int recordBytes, int batchRecords, int keys) {}

    private final LongAdder acknowledged = new LongAdder();
    private volatile boolean isOver;

    private Load() {}

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        if (arguments[1].equals("count")) {
            count(arguments[0], arguments[2]);
        } else {
            new Load().produce(arguments);
        }
        // Shutting fifty clients down in turn would take longer than some runs.
        Runtime.getRuntime().halt(0);
    }

    private void produce(String[] arguments) throws Exception {
        String topic = arguments[2];
        int[] numbers = new int[6];
        for (int index = 0; index < numbers.length; index++) {
            numbers[index] = Integer.parseInt(arguments[3 + index]);
        }
        int queueCount = numbers[0];
        int producerCount = numbers[1];
        var shape = new Shape(numbers[2], numbers[3], numbers[4], numbers[5]);

        var threads = new ArrayList<Thread>();
        for (int number = 0; number < producerCount; number++) {
            var producer = new DefaultMQProducer("load");
            producer.setNamesrvAddr(arguments[0]);
            // A name of its own gives it a connection of its own.
            producer.setInstanceName("producer-" + number);
            producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
            producer.setRetryTimesWhenSendAsyncFailed(0);
            // A heartbeat waits behind the sends, and closes the connection if it times out.
            producer.setMqClientApiTimeout(TIMEOUT_MS);
            producer.start();
            if (number == 0) {
                create(producer, topic, queueCount);
            }
            List<MessageQueue> queues = awaitQueues(producer, topic);
            int first = queues.size() * number / producerCount;
            threads.add(new Thread(() -> send(producer, queues, first, shape)));
        }
        threads.forEach(Thread::start);

        long recordsMax = Long.parseLong(arguments[11]) / shape.recordBytes;
        await(arguments[9], recordsMax / 2);
        long from = System.currentTimeMillis();
        long before = acknowledged.sum();
        Duration cpuBefore = cpuTime();
        await(arguments[10], before + recordsMax);
        isOver = true;
        for (Thread thread : threads) {
            thread.join();
        }
        double seconds = (System.currentTimeMillis() - from) / 1000.0;
        double rate = (acknowledged.sum() - before) / seconds;
        System.out.printf(
                Locale.ROOT,
                "{\"measured_from\": %.3f, \"seconds\": %f, \"records_with_warmup\": %d,"
                        + " \"records_per_second\": %f, \"mib_per_second\": %f,"
                        + " \"generator_cpu_cores\": %f}%n",
                from / 1000.0,
                seconds,
                acknowledged.sum(),
                rate,
                rate * shape.recordBytes / (1 << 20),
                cpuTime().minus(cpuBefore).toMillis() / 1000.0 / seconds);
    }

    /** Returns after `seconds`, or once so many records have been acknowledged in all. */
    private void await(String seconds, long records) throws InterruptedException {
        long deadline = System.currentTimeMillis() + (long) (1000 * Double.parseDouble(seconds));
        while (System.currentTimeMillis() < deadline && acknowledged.sum() < records) {
            Thread.sleep(20);
        }
    }

    @SuppressWarnings("deprecation") // Its successor is in the administration tools' jar.
    private static void create(DefaultMQProducer producer, String topic, int queueCount)
            throws Exception {
        awaitQueues(producer, producer.getCreateTopicKey());
        producer.createTopic(producer.getCreateTopicKey(), topic, queueCount, null);
    }

    private static List<MessageQueue> awaitQueues(DefaultMQProducer producer, String topic)
            throws Exception {
        long deadline = System.currentTimeMillis() + TIMEOUT_MS;
        while (true) {
            try {
                return producer.fetchPublishMessageQueues(topic);
            } catch (org.apache.rocketmq.client.exception.MQClientException unknown) {
                if (System.currentTimeMillis() > deadline) {
                    throw unknown;
                }
                Thread.sleep(100);
            }
        }
    }

    /** Sends a batch to each queue in turn, and returns when all are acknowledged. */
    private void send(
            DefaultMQProducer producer, List<MessageQueue> queues, int first, Shape shape) {
        var window = new Semaphore(shape.inFlight);
        var random = new Random();
        var callback =
                new SendCallback() {
                    @Override
                    public void onSuccess(SendResult result) {
                        if (result.getSendStatus() != SendStatus.SEND_OK) {
                            fail(new IllegalStateException(result.toString()));
                        }
                        acknowledged.add(shape.batchRecords);
                        window.release();
                    }

                    @Override
                    public void onException(Throwable error) {
                        fail(error);
                    }
                };
        byte[] body = new byte[shape.recordBytes];
        random.nextBytes(body);
        try {
            for (int next = first; !isOver; next = (next + 1) % queues.size()) {
                window.acquire();
                MessageQueue queue = queues.get(next);
                var batch = new ArrayList<Message>(shape.batchRecords);
                for (int record = 0; record < shape.batchRecords; record++) {
                    var message = new Message(queue.getTopic(), body);
                    if (shape.keys > 0) {
                        message.setKeys(Integer.toString(random.nextInt(shape.keys)));
                    }
                    batch.add(message);
                }
                producer.send(batch, queue, callback, TIMEOUT_MS);
            }
            window.acquire(shape.inFlight);
        } catch (Exception error) {
            fail(error);
        }
    }

    /** Reads every queue to its end, and checks each offset and checksum. */
    @SuppressWarnings("deprecation") // Its successor cannot tell that a queue has ended.
    private static void count(String address, String topic) throws Exception {
        var consumer = new org.apache.rocketmq.client.consumer.DefaultMQPullConsumer("count");
        consumer.setNamesrvAddr(address);
        consumer.start();
        long records = 0;
        for (MessageQueue queue : consumer.fetchSubscribeMessageQueues(topic)) {
            long offset = 0;
            PullResult pulled;
            while ((pulled = consumer.pull(queue, "*", offset, PULL_RECORDS)).getPullStatus()
                    == PullStatus.FOUND) {
                for (MessageExt message : pulled.getMsgFoundList()) {
                    if (message.getQueueOffset() != offset++
                            || message.getBodyCRC() != UtilAll.crc32(message.getBody())) {
                        throw new IllegalStateException("damaged or misplaced: " + message);
                    }
                }
            }
            records += offset;
        }
        System.out.println("{\"records\": " + records + "}");
    }

    private static Duration cpuTime() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
    }

    private static synchronized void fail(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }
}

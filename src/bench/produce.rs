//! Produce load. Each connection writes to all the partitions of one leader in turn, with one
//! thread that sends and one that takes the answers, so that neither delays the other's clock.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::batches::{BatchShape, Batches};
use super::consume::read_back;
use super::end_to_end::EndToEnd;
use super::failover::Guide;
use super::report::{Report, Tally};
use super::run::{Limits, Phase, Run};
use super::{BenchError, TIMEOUT};
use crate::client::{
    Bootstrap, Client, ClientError, Connection, NewTopic, Pending, Receiver, Sender, Topic,
};
use crate::protocol::{
    ErrorCode, ListOffsetsPartition, MetadataRequest, ProducePartition, ProduceRequest,
    ProduceResponse, ProduceTopic,
};
use crate::types::{MIB, PartitionIndex};

const REQUEST_BYTES_MAX: usize = 1024 * MIB;
const POLL_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct ProduceLoad {
    /// Created if it is missing.
    pub topic: NewTopic,
    pub shape: BatchShape,
    /// A request takes one batch for a partition, so it has at most as many as its leader leads.
    pub batches_per_request: usize,
    /// To each leader.
    pub connections: usize,
    pub in_flight: usize,
    pub acks: i16,
    pub idempotent: bool,
    /// Records a second over all connections; without it, as many as the broker takes.
    pub rate: Option<u64>,
    pub limits: Limits,
    /// A further limit, on the bytes of batches.
    pub bytes: Option<u64>,
    /// Whether a consumer follows, to check and time each batch. It needs acknowledgements.
    pub reads_back: bool,
}

pub fn produce(load: &ProduceLoad, bootstrap: &Bootstrap) -> Result<Report, BenchError> {
    if load.reads_back && load.acks == 0 {
        return Err(BenchError::NothingToReadBack);
    }
    let mut client = Client::connect(bootstrap, TIMEOUT)?;
    let (topic, offsets_before) = prepare_topic(&mut client, &load.topic)?;
    let (guide, mut producers) = (Guide::new(client), Vec::new());
    for leader in &topic.leaders {
        for number in 0..load.connections {
            let identity = load.idempotent.then(|| guide.producer_id());
            let mut partitions = leader.partitions.clone();
            partitions.rotate_left(leader.partitions.len() * number / load.connections);
            let batches = Batches::new(load.shape, identity.transpose()?);
            let requests = Requests::new(load, &topic, partitions, batches)?;
            let (place, places) = (producers.len(), topic.leaders.len() * load.connections);
            let schedule = load
                .rate
                .map(|rate| Schedule::new(rate, requests.records_per_request(), place, places));
            producers.push(Producer {
                connection: guide.connect(&leader.address)?,
                address: leader.address.clone(),
                requests,
                schedule,
            });
        }
    }
    let limits = limits_in_records(load, &producers[0].requests.batches);
    let send_all = |pairs: Option<&EndToEnd>| {
        Run::execute(limits, producers, |producer, run| match load.acks {
            0 => producer.send_unacknowledged(run),
            _ => producer.follow_leaders(run, load, &guide, pairs),
        })
    };
    let report = match load.reads_back {
        true => read_back(&topic, &guide, |pairs| send_all(Some(pairs)))?,
        false => send_all(None)?,
    };
    if load.acks == 0 {
        let sent = report.records_with_warmup;
        guide.with_client(|client| await_stored(client, &topic, offsets_before, sent))?;
    }
    Ok(report)
}

/// Returns once every partition's leader is serving, with the sum of their end offsets.
fn prepare_topic(client: &mut Client, new: &NewTopic) -> Result<(Topic, i64), BenchError> {
    let is = |result: &Result<(), ClientError>, code| {
        result
            .as_ref()
            .is_err_and(|error| error.code() == Some(code))
    };
    let found = client.topic(&new.name).map(drop);
    if is(&found, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
        let created = client.create_topic(new);
        if !is(&created, ErrorCode::TOPIC_ALREADY_EXISTS) {
            created?;
        }
    }
    let (topic, offsets) = client.settled(|client| {
        let topic = client.topic(&new.name)?;
        let offsets = end_offsets_sum(client, &topic)?;
        Ok((topic, offsets))
    })?;
    let actual = topic.partition_count();
    match new.partitions {
        Some(wanted) if usize::try_from(wanted) != Ok(actual) => Err(BenchError::PartitionCount {
            topic: topic.name,
            wanted,
            actual,
        }),
        _ => Ok((topic, offsets)),
    }
}

fn end_offsets_sum(client: &mut Client, topic: &Topic) -> Result<i64, ClientError> {
    let offsets = client.offsets(topic, ListOffsetsPartition::LATEST)?;
    let offsets = offsets.values();
    Ok(offsets.fold(0, |sum, offset| sum.wrapping_add(offset.0)))
}

fn limits_in_records(load: &ProduceLoad, batches: &Batches) -> Limits {
    let bytes_per_record = batches.bytes_per_batch() as f64 / batches.records_per_batch() as f64;
    let records_for = |bytes: u64| (bytes as f64 / bytes_per_record).ceil() as u64;
    let records = [load.limits.records, load.bytes.map(records_for)];
    Limits {
        records: records.into_iter().flatten().min(),
        ..load.limits
    }
}

/// Without acknowledgements, only the end offsets can show that what was counted was stored.
fn await_stored(
    client: &mut Client,
    topic: &Topic,
    offsets_before: i64,
    sent: u64,
) -> Result<(), BenchError> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let gained = end_offsets_sum(client, topic)?.wrapping_sub(offsets_before);
        let stored = u64::try_from(gained).unwrap_or(0);
        if stored >= sent {
            return Ok(());
        }
        if Instant::now() >= deadline {
            return Err(BenchError::Lost { sent, stored });
        }
        thread::sleep(POLL_PAUSE);
    }
}

/// When one connection's requests are due, counted from the start of the run. It does not slip:
/// a broker that holds up one request is charged for the wait of all those behind it.
struct Schedule {
    next: Duration,
    interval: Duration,
}

impl Schedule {
    /// The `places` connections share `rate` evenly, and take turns.
    fn new(rate: u64, records_per_request: u64, place: usize, places: usize) -> Self {
        let turn_seconds = records_per_request as f64 / rate as f64;
        Self {
            next: Duration::from_secs_f64(turn_seconds * place as f64),
            interval: Duration::from_secs_f64(turn_seconds * places as f64),
        }
    }

    /// Sleeps until the next request is due and returns that time, unless the run ends first.
    fn wait(&mut self, run: &Run) -> Option<Instant> {
        let due = run.started + self.next;
        self.next += self.interval;
        while run.phase(due) != Phase::Over {
            match due.checked_duration_since(Instant::now()) {
                Some(left) => thread::sleep(left.min(POLL_PAUSE)),
                None => return Some(due),
            }
        }
        None
    }
}

/// What one request carries.
struct Cargo {
    /// When it was due or, without a schedule, sent. `None` during the warm-up.
    measured_from: Option<Instant>,
    batches: usize,
    records: u64,
    bytes: u64,
}

impl Cargo {
    fn count(&self, run: &Run, tally: &mut Tally) {
        run.add_progress(self.records, self.bytes);
        if self.measured_from.is_some() {
            tally.requests += 1;
            tally.batches += self.batches as u64;
            tally.records += self.records;
            tally.bytes += self.bytes;
        } else if run.is_past_warmup(Instant::now()) {
            tally.carried_records += self.records;
            tally.carried_bytes += self.bytes;
        }
    }
}

/// One connection's endless series of requests.
struct Requests {
    request: ProduceRequest,
    partitions: Vec<PartitionIndex>,
    batches: Batches,
    batches_per_request: usize,
    batches_sent: u64,
    /// Of the run's limit.
    records_claimed: u64,
}

impl Requests {
    fn new(
        load: &ProduceLoad,
        topic: &Topic,
        partitions: Vec<PartitionIndex>,
        batches: Batches,
    ) -> Result<Self, BenchError> {
        let batches_per_request = load.batches_per_request.min(partitions.len());
        let request_bytes = batches_per_request * batches.bytes_per_batch();
        if request_bytes > REQUEST_BYTES_MAX {
            return Err(BenchError::RequestTooLarge(request_bytes));
        }
        let request = ProduceRequest {
            transactional_id: None,
            acks: load.acks,
            timeout_ms: TIMEOUT.as_millis() as i32,
            topic_data: vec![ProduceTopic {
                name: topic.name.to_string(),
                topic_id: topic.id,
                partition_data: Vec::with_capacity(batches_per_request),
            }],
        };
        Ok(Self {
            request,
            partitions,
            batches,
            batches_per_request,
            batches_sent: 0,
            records_claimed: 0,
        })
    }

    fn records_per_request(&self) -> u64 {
        self.batches_per_request as u64 * self.batches.records_per_batch()
    }

    /// Sends the next request when `schedule` says so; `None` if the run is over.
    fn send_next(
        &mut self,
        sender: &mut Sender,
        schedule: Option<&mut Schedule>,
        run: &Run,
    ) -> Result<Option<(Pending<ProduceRequest>, Cargo)>, ClientError> {
        let Some(due) = schedule.map_or(Some(Instant::now()), |schedule| schedule.wait(run)) else {
            return Ok(None);
        };
        let now = Instant::now();
        let (records, measured_from) = match run.phase_of_request(due, now) {
            Phase::Warmup => (self.records_per_request(), None),
            Phase::Measuring => (run.claim(self.records_per_request()), Some(due)),
            Phase::Over => (0, None),
        };
        if records == 0 {
            return Ok(None);
        }
        if measured_from.is_some() {
            self.records_claimed += records;
        }
        self.batches.refresh(now);
        let bytes = self.fill(records);
        let pending = sender.send(&self.request)?;
        // Letting go of the batches lets the next sequence be stamped in place.
        let batches = self.request.topic_data[0].partition_data.drain(..).count();
        let cargo = Cargo {
            measured_from,
            batches,
            records,
            bytes,
        };
        Ok(Some((pending, cargo)))
    }

    /// Puts `records` in the request, and returns their size. Only a run's last batch is not full.
    fn fill(&mut self, mut records: u64) -> u64 {
        let partitions = self.partitions.len() as u64;
        let mut bytes = 0;
        while records > 0 {
            let count = records.min(self.batches.records_per_batch());
            let batch = self.batches.get(self.batches_sent / partitions, count);
            bytes += batch.len() as u64;
            let data = &mut self.request.topic_data[0].partition_data;
            data.push(ProducePartition {
                index: self.partitions[(self.batches_sent % partitions) as usize],
                records: Some(batch),
            });
            self.batches_sent += 1;
            records -= count;
        }
        bytes
    }
}

struct Producer {
    connection: Connection,
    address: String,
    requests: Requests,
    schedule: Option<Schedule>,
}

impl Producer {
    /// After a change of leader, a producer for each new one takes over a share of the rate. What
    /// was in flight is sent anew, and may be stored twice.
    fn follow_leaders(
        mut self,
        run: &Run,
        load: &ProduceLoad,
        guide: &Guide,
        pairs: Option<&EndToEnd>,
    ) -> Result<Tally, BenchError> {
        let mut tally = Tally::default();
        let error = match self.send_acknowledged(run, load, pairs, &mut tally) {
            Err(BenchError::Client(error)) => error,
            result => return result.map(|()| tally),
        };
        let former = &self.requests;
        let topic =
            guide.new_leaders(&load.topic.name, &former.partitions, &self.address, error)?;
        run.release(former.records_claimed - tally.records);
        let records_per_partition = |requests: &Requests| {
            requests.records_per_request() as f64 / requests.partitions.len() as f64
        };
        let mut successors = Vec::new();
        for leader in &topic.leaders {
            let identity = load.idempotent.then(|| guide.producer_id()).transpose()?;
            let batches = Batches::new(load.shape, identity);
            let requests = Requests::new(load, &topic, leader.partitions.clone(), batches)?;
            let stretch = records_per_partition(&requests) / records_per_partition(former);
            successors.push(Self {
                connection: guide.connect(&leader.address)?,
                address: leader.address.clone(),
                requests,
                schedule: self.schedule.as_ref().map(|schedule| Schedule {
                    next: schedule.next,
                    interval: schedule.interval.mul_f64(stretch),
                }),
            });
        }
        run.fail_over(tally, successors, |it| {
            it.follow_leaders(run, load, guide, pairs)
        })
    }

    fn send_acknowledged(
        &mut self,
        run: &Run,
        load: &ProduceLoad,
        pairs: Option<&EndToEnd>,
        tally: &mut Tally,
    ) -> Result<(), BenchError> {
        let (sender, receiver) = self.connection.halves();
        let (requests, schedule) = (&mut self.requests, &mut self.schedule);
        // The window holds a token for each request in flight, and blocks the sender when full.
        let (take_place, window) = mpsc::sync_channel(load.in_flight);
        let (announce, sent) = mpsc::channel();
        let send_all = move || {
            while take_place.send(()).is_ok()
                && let Some(request) = requests.send_next(sender, schedule.as_mut(), run)?
                && announce.send(request).is_ok()
            {}
            Ok::<(), ClientError>(())
        };
        thread::scope(|scope| {
            let sending = thread::Builder::new().spawn_scoped(scope, send_all);
            let sending = sending.map_err(BenchError::Thread)?;
            let answered = take_answers(receiver, sent, window, run, &load.topic, pairs, tally);
            // Had the sender failed first, taking answers would only have run out of requests.
            answered.inspect_err(|_| receiver.hang_up())?;
            sending.join().expect("the sender does not panic")?;
            Ok(())
        })
    }

    fn send_unacknowledged(mut self, run: &Run) -> Result<Tally, BenchError> {
        let (sender, _) = self.connection.halves();
        let mut tally = Tally::default();
        while let Some((_, cargo)) = self
            .requests
            .send_next(sender, self.schedule.as_mut(), run)?
        {
            cargo.count(run, &mut tally);
        }
        // A broker answers this after it has read all before it, and hangs up if it refused any.
        self.connection.call(&MetadataRequest::default())?;
        tally.last_answer = (tally.records > 0).then(Instant::now);
        Ok(tally)
    }
}

fn take_answers(
    receiver: &mut Receiver,
    sent: mpsc::Receiver<(Pending<ProduceRequest>, Cargo)>,
    window: mpsc::Receiver<()>,
    run: &Run,
    topic: &NewTopic,
    pairs: Option<&EndToEnd>,
    tally: &mut Tally,
) -> Result<(), ClientError> {
    for (pending, cargo) in sent {
        let response = receiver.receive(pending)?;
        if let Some(asked) = cargo.measured_from {
            tally.add_answer(asked, Instant::now());
        }
        check(&response, cargo.batches, topic)?;
        if let Some(pairs) = pairs {
            for answer in (response.responses.iter()).flat_map(|topic| &topic.partition_responses) {
                pairs.acknowledged(answer.index, answer.base_offset, cargo.measured_from);
            }
        }
        cargo.count(run, tally);
        window.recv().expect("a request in flight has a token");
    }
    Ok(())
}

fn check(response: &ProduceResponse, batches: usize, topic: &NewTopic) -> Result<(), ClientError> {
    let name = &topic.name;
    let mut acknowledged = 0;
    for topic in &response.responses {
        for answer in &topic.partition_responses {
            ClientError::check(answer.error_code, answer.error_message.as_deref(), || {
                format!("producing to {name}-{}", answer.index)
            })?;
            acknowledged += 1;
        }
    }
    if acknowledged < batches {
        return Err(ClientError::Incomplete(format!("partitions of {name}")));
    }
    Ok(())
}

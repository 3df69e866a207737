//! A broker for tests: one node on loopback that keeps one topic in memory, and can misbehave.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use bytes::Bytes;

use crate::protocol::*;
use crate::record::{self, BatchHeader};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, ProducerId, Sequence};

pub struct FakeBroker {
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Each partition's batches; none while the topic does not exist.
    pub partitions: Vec<Vec<Vec<u8>>>,
    /// That of every partition.
    pub start_offset: Offset,
    pub configs: Vec<CreatableTopicConfig>,
    /// So many ListOffsets requests are still to be answered with `NOT_LEADER_OR_FOLLOWER`.
    pub unsettled_answers: u32,
    /// So many fetches from offset 0 are still to be answered with nothing, as by a view that scans.
    pub empty_fetches_from_start: u32,
    pub produce_error: ErrorCode,
    /// Every request so far.
    pub headers: Vec<RequestHeader>,
    producer_ids: i64,
}

impl FakeBroker {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || serve(socket, address, &state));
            }
        });
        let address = address.to_string();
        Self { address, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(mut socket: TcpStream, address: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    loop {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut frame)?;
        let request = RequestFrame::parse(&frame.into()).unwrap();
        let response = state.lock().unwrap().answer(&request, address);
        socket.write_all(&response.into_bytes())?;
    }
}

fn reply<R: Request>(frame: &RequestFrame, handle: impl FnOnce(R) -> R::Response) -> Chunks {
    let response = handle(frame.body().unwrap());
    encode_response::<R>(
        frame.header.correlation_id,
        frame.header.api_version,
        &response,
    )
}

fn header(batch: &[u8]) -> BatchHeader<'_> {
    BatchHeader::parse(batch).unwrap()
}

impl State {
    pub fn end_offset(&self, partition: PartitionIndex) -> Offset {
        let last = self.partitions[partition.0 as usize].last();
        last.map_or(Offset(0), |batch| header(batch).next_offset())
    }

    fn answer(&mut self, frame: &RequestFrame, address: SocketAddr) -> Chunks {
        self.headers.push(frame.header.clone());
        match frame.header.api_key {
            ApiKey::API_VERSIONS => reply(frame, |_: ApiVersionsRequest| versions()),
            ApiKey::METADATA => reply(frame, |_: MetadataRequest| self.metadata(address)),
            ApiKey::CREATE_TOPICS => reply(frame, |request: CreateTopicsRequest| {
                self.create(&request.topics[0])
            }),
            ApiKey::LIST_OFFSETS => reply(frame, |request: ListOffsetsRequest| {
                self.list_offsets(&request.topics[0])
            }),
            ApiKey::FETCH => reply(frame, |request: FetchRequest| {
                self.fetch(&request.topics[0])
            }),
            ApiKey::INIT_PRODUCER_ID => reply(frame, |_: InitProducerIdRequest| {
                self.producer_ids += 1;
                InitProducerIdResponse {
                    producer_id: ProducerId(self.producer_ids),
                    ..Default::default()
                }
            }),
            _ => {
                let response = reply(frame, |request: ProduceRequest| {
                    self.produce(&request.topic_data[0])
                });
                let is_wanted = frame.body::<ProduceRequest>().unwrap().acks != 0;
                if is_wanted {
                    response
                } else {
                    Chunks::default()
                }
            }
        }
    }

    fn topic_error(&self) -> ErrorCode {
        match self.partitions.len() {
            0 => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            _ => ErrorCode::NONE,
        }
    }

    fn metadata(&self, address: SocketAddr) -> MetadataResponse {
        let partitions = (0..self.partitions.len()).map(|index| MetadataPartition {
            partition_index: PartitionIndex(index as i32),
            ..Default::default()
        });
        MetadataResponse {
            brokers: vec![MetadataBroker {
                host: address.ip().to_string(),
                port: address.port().into(),
                ..Default::default()
            }],
            topics: vec![MetadataTopic {
                error_code: self.topic_error(),
                partitions: partitions.collect(),
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    fn create(&mut self, topic: &CreatableTopic) -> CreateTopicsResponse {
        let mut result = CreatableTopicResult::default();
        if self.partitions.is_empty() {
            self.partitions = vec![Vec::new(); topic.num_partitions.max(1) as usize];
            self.configs = topic.configs.clone();
        } else {
            result.error_code = ErrorCode::TOPIC_ALREADY_EXISTS;
            result.error_message = Some("one is enough".to_owned());
        }
        CreateTopicsResponse {
            topics: vec![result],
            ..Default::default()
        }
    }

    fn list_offsets(&mut self, topic: &ListOffsetsTopic) -> ListOffsetsResponse {
        let error_code = match self.unsettled_answers {
            0 => ErrorCode::NONE,
            _ => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        };
        self.unsettled_answers = self.unsettled_answers.saturating_sub(1);
        let answer = |asked: &ListOffsetsPartition| ListOffsetsPartitionResponse {
            partition_index: asked.partition_index,
            error_code,
            offset: match asked.timestamp {
                ListOffsetsPartition::LATEST => self.end_offset(asked.partition_index),
                _ => self.start_offset,
            },
            ..Default::default()
        };
        ListOffsetsResponse {
            topics: vec![ListOffsetsTopicResponse {
                name: topic.name.clone(),
                partitions: topic.partitions.iter().map(answer).collect(),
            }],
            ..Default::default()
        }
    }

    fn produce(&mut self, topic: &ProduceTopic) -> ProduceResponse {
        let answer = |sent: &ProducePartition| ProducePartitionResponse {
            index: sent.index,
            base_offset: self.end_offset(sent.index),
            error_code: self.append(sent.index, sent.records.clone().unwrap().into()),
            ..Default::default()
        };
        ProduceResponse {
            responses: vec![ProduceTopicResponse {
                partition_responses: topic.partition_data.iter().map(answer).collect(),
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    fn append(&mut self, partition: PartitionIndex, mut batch: Vec<u8>) -> ErrorCode {
        let end = self.end_offset(partition);
        let log = &mut self.partitions[partition.0 as usize];
        let new = header(&batch);
        let mut earlier = log.iter().map(|batch| header(batch));
        let previous = earlier.rfind(|earlier| earlier.producer_id() == new.producer_id());
        let expected = previous.map_or(Sequence(0), |batch| batch.last_sequence().advanced_by(1));
        if record::verify_checksum(&batch).is_err() {
            return ErrorCode::CORRUPT_MESSAGE;
        }
        if new.has_producer_id() && new.base_sequence() != expected {
            return ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
        }
        record::set_placement(&mut batch, end, LeaderEpoch(0));
        log.push(batch);
        self.produce_error
    }

    /// Fills each partition's allowance to the byte, so that its last batch is cut short.
    fn fetch(&mut self, topic: &FetchTopic) -> FetchResponse {
        let is_scanning =
            self.empty_fetches_from_start > 0 && topic.partitions[0].fetch_offset.0 == 0;
        self.empty_fetches_from_start -= u32::from(is_scanning);
        let answer = |asked: &FetchPartition| {
            let log = self.partitions[asked.partition.0 as usize].iter();
            let unread = log.skip_while(|batch| header(batch).last_offset() < asked.fetch_offset);
            let bytes = unread
                .filter(|_| !is_scanning)
                .flatten()
                .take(asked.partition_max_bytes as usize);
            FetchPartitionResponse {
                partition_index: asked.partition,
                high_watermark: Offset::MAX,
                error_code: match asked.fetch_offset < self.start_offset {
                    true => ErrorCode::OFFSET_OUT_OF_RANGE,
                    false => ErrorCode::NONE,
                },
                records: Chunks(vec![Bytes::from_iter(bytes.copied())]),
                ..Default::default()
            }
        };
        FetchResponse {
            responses: vec![FetchTopicResponse {
                partitions: topic.partitions.iter().map(answer).collect(),
                ..Default::default()
            }],
            ..Default::default()
        }
    }
}

/// Older than the client in Metadata, out of its reach in OffsetFetch, and newer in the rest.
fn versions() -> ApiVersionsResponse {
    let range = |key| {
        let (min_version, max_version) = match ApiKey(key) {
            ApiKey::METADATA => (0, 7),
            ApiKey::OFFSET_FETCH => (90, 99),
            _ => (0, 99),
        };
        ApiVersionRange {
            api_key: ApiKey(key),
            min_version,
            max_version,
        }
    };
    ApiVersionsResponse {
        api_keys: (0..30).map(range).collect(),
        ..Default::default()
    }
}

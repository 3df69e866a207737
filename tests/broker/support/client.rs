//! One blocking connection: frames, then messages, then the steps that most scenarios take.

use std::io::{ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{CreateTopicsRequest, FetchRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use uuid::Uuid;

use super::{OK, PATIENCE, batches, requests};

/// The last version of Produce and Fetch that names topics.
const BY_NAME: i16 = 12;

pub struct Client {
    pub stream: TcpStream,
    pub id: Option<String>,
    last_correlation_id: i32,
}

/// A request whose response has not been read.
pub struct Sent<R> {
    version: i16,
    correlation_id: i32,
    request: PhantomData<R>,
}

/// Puts the length in front.
pub fn frame(parts: &[&[u8]]) -> Vec<u8> {
    let bytes = parts.concat();
    [&(bytes.len() as i32).to_be_bytes()[..], &bytes].concat()
}

impl Client {
    pub fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            stream,
            id: None,
            last_correlation_id: 0,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// The next frame, without its length.
    pub fn read_frame(&mut self) -> Bytes {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut frame = vec![0; i32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame).unwrap();
        frame.into()
    }

    /// Waits for the broker to hang up, without another byte.
    #[track_caller]
    pub fn expect_closed(&mut self) {
        let read = self.stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(
            matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset)),
            "{read:?}"
        );
    }

    /// Expects nothing to arrive for a moment. A slow machine can only make this pass.
    #[track_caller]
    pub fn expect_silence(&mut self) {
        self.stream
            .set_read_timeout(Some(Duration::from_millis(50)))
            .unwrap();
        let peeked = self.stream.peek(&mut [0]).map_err(|error| error.kind());
        assert_eq!(peeked, Err(ErrorKind::WouldBlock));
        self.stream.set_read_timeout(Some(PATIENCE)).unwrap();
    }

    /// The header and body of a request, for the caller to frame and write.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> (Vec<u8>, Sent<R>) {
        self.last_correlation_id += 1;
        let correlation_id = self.last_correlation_id;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(self.id.as_deref().map(requests::text))
            .with_correlation_id(correlation_id);
        let mut bytes = Vec::new();
        header
            .encode(&mut bytes, R::header_version(version))
            .unwrap();
        request.encode(&mut bytes, version).unwrap();
        (
            bytes,
            Sent {
                version,
                correlation_id,
                request: PhantomData,
            },
        )
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Sent<R> {
        let (bytes, sent) = self.encode(version, request);
        self.write(&frame(&[&bytes]));
        sent
    }

    /// Expects the next frame to answer `sent`, with no byte to spare.
    pub fn receive<R: Request>(&mut self, sent: Sent<R>) -> R::Response {
        let mut frame = self.read_frame();
        let header_version = R::Response::header_version(sent.version);
        let header = ResponseHeader::decode(&mut frame, header_version).unwrap();
        assert_eq!(header.correlation_id, sent.correlation_id);
        let response = R::Response::decode(&mut frame, sent.version).unwrap();
        assert_eq!(frame, Bytes::new());
        response
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let sent = self.send(version, request);
        self.receive(sent)
    }

    /// `None` if the broker hangs up instead.
    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        let sent = self.send(version, request);
        let is_open = self.stream.peek(&mut [0]).is_ok_and(|count| count > 0);
        is_open.then(|| self.receive(sent))
    }

    pub fn try_create(&mut self, request: &CreateTopicsRequest) -> CreatableTopicResult {
        self.call(7, request).topics.remove(0)
    }

    #[track_caller]
    pub fn create(&mut self, topic: &str, partitions: i32, settings: &[&str]) -> Uuid {
        let created = self.try_create(&requests::create(topic, partitions, settings));
        assert_eq!(created.error_code, OK, "{:?}", created.error_message);
        created.topic_id
    }

    /// Gives the error code.
    pub fn delete(&mut self, topic: &str) -> i16 {
        self.call(5, &requests::delete(topic)).responses[0].error_code
    }

    /// Does not create the topic.
    pub fn describe(&mut self, topic: &str) -> MetadataResponseTopic {
        let request = requests::metadata(topic).with_allow_auto_topic_creation(false);
        self.call(12, &request).topics.remove(0)
    }

    pub fn try_produce(
        &mut self,
        topic: &str,
        index: i32,
        batch: Bytes,
    ) -> PartitionProduceResponse {
        let mut response = self.call(BY_NAME, &requests::produce(topic, [(index, batch)]));
        response.responses[0].partition_responses.remove(0)
    }

    /// Gives the base offset.
    #[track_caller]
    pub fn produce(&mut self, topic: &str, index: i32, batch: Bytes) -> i64 {
        let answer = self.try_produce(topic, index, batch);
        assert_eq!(answer.error_code, OK, "{:?}", answer.error_message);
        answer.base_offset
    }

    pub fn new_producer_id(&mut self) -> i64 {
        let response = self.call(5, &requests::init_producer_id());
        assert_eq!((response.error_code, response.producer_epoch), (OK, 0));
        response.producer_id.0
    }

    /// Gives the first partition's answer.
    pub fn fetch(&mut self, request: &FetchRequest) -> PartitionData {
        self.call(BY_NAME, request).responses[0]
            .partitions
            .remove(0)
    }

    /// Every value of a partition, which must have consecutive offsets from 0.
    pub fn values(&mut self, topic: &str, index: i32) -> Vec<String> {
        let (mut values, deadline) = (Vec::new(), Instant::now() + PATIENCE);
        loop {
            assert!(
                Instant::now() < deadline,
                "a reader is stuck at {}",
                values.len()
            );
            let answer = self.fetch(&requests::fetch(topic, &[(index, values.len() as i64)]));
            assert_eq!(answer.error_code, OK);
            for record in batches::records(&answer) {
                assert_eq!(record.offset, values.len() as i64);
                values.push(batches::value(&record));
            }
            if values.len() as i64 == answer.high_watermark {
                return values;
            }
        }
    }

    pub fn list_offset(
        &mut self,
        topic: &str,
        index: i32,
        timestamp: i64,
    ) -> ListOffsetsPartitionResponse {
        let mut response = self.call(10, &requests::list_offsets(topic, index, timestamp));
        response.topics[0].partitions.remove(0)
    }

    pub fn end_offset(&mut self, topic: &str, index: i32) -> i64 {
        self.list_offset(topic, index, requests::LATEST).offset
    }
}

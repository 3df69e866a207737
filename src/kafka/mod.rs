//! The front door for Kafka's protocol: a file per request type, and one table that dispatches.
//!
//! A handler turns a message into operations of the broker, and their results into Kafka's answer.
//! It does not know about sockets, or how the broker does its work.

// A handler that ignores its permit would skip the checks that it has declared.
#![deny(unused_variables)]
#![allow(clippy::result_large_err, reason = "a refusal is a part of the answer")]

mod access;
mod acls;
mod act_for;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod by_partition;
mod certificates;
mod config_resource;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod cost;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod deliver;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
#[cfg(test)]
mod docs;
mod elect_leaders;
mod end_txn;
mod error;
mod fetch;
mod fetch_session;
mod find_coordinator;
mod find_records;
mod heartbeat;
mod init_producer_id;
mod join_group;
mod leader_hints;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod loggers;
pub mod login;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod sasl;
mod session;
mod sync_group;
mod throttle;
mod txn_offset_commit;
mod unregister_broker;
mod update_features;
mod write_txn_markers;

use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::Bytes;
use futures_lite::future::or;

use self::access::{Access, Each, Permit, Sifted, Whole};
pub use self::session::Session;
use crate::broker::Broker;
use crate::client::ActForRequest;
use crate::coordinator::CoordinatorError;
use crate::coordinator::group::GroupError;
use crate::delay::DeliverRequest;
use crate::metrics::{self, RequestKind};
use crate::partition::PartitionError;
use crate::protocol::{self, ApiKey, ApiVersionRange, Chunks, DecodeError, RequestFrame};
use crate::replication::StreamRequest;
use crate::runtime::Task;
use crate::runtime::sync::{Budget, Share};
use crate::security::Authorizer;

/// A request of which the header has been read.
pub struct Request {
    frame: RequestFrame,
    size_bytes: usize,
    /// The size of the allocation that the frame lies in.
    allocated_bytes: usize,
}

pub enum Reply {
    Ready(Response),
    /// The request has taken its place in line, and the next may be served meanwhile.
    Pending(Task<Result<Response, Hangup>>),
}

/// A whole frame, or nothing for a request that wants no answer.
#[derive(Default)]
pub struct Response {
    pub chunks: Chunks,
    /// To be held until the frame has been sent.
    _memory: Option<Share>,
}

/// Why a connection is closed without an answer, as Kafka does in these cases.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error("its request is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("it sent version {version} of request {}, which is not served", key.0)]
    Unsupported { key: ApiKey, version: i16 },
    #[error("a produce with acks=0 failed, and has no other way to say so: {0}")]
    UnacknowledgedFailure(String),
    #[error("{0}")]
    Overload(PartitionError),
    #[error("it asked to replicate, and {0}")]
    Stranger(&'static str),
}

/// One request on its way through its handler.
#[derive(Clone, Copy)]
struct Call<'a> {
    session: &'a Session,
    broker: &'a Rc<Broker>,
    client_id: &'a str,
    key: ApiKey,
    version: i16,
    correlation_id: i32,
    allocated_bytes: usize,
    request_bytes: usize,
}

/// A request type that the broker serves.
trait Handler: protocol::Request {
    const SERVED: RangeInclusive<i16> = Self::VERSIONS;
    const ADVERTISED: RangeInclusive<i16> = Self::SERVED;

    /// What is left for `serve` to check or to report; see [`access`].
    type Permit: Permit;

    /// Makes the request's checks, or gives the answer that refuses all of it. `docs/acls.md` lists
    /// them.
    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response>;

    async fn serve(self, permit: Self::Permit, call: Call<'_>) -> Reply;
}

macro_rules! requests {
    ($($request:ident,)*) => {
        fn advertised() -> Vec<ApiVersionRange> {
            let mut all = vec![$(advertise::<protocol::$request>()),*];
            all.sort_by_key(|range| range.api_key);
            all
        }

        async fn dispatch(request: Request, session: &Session) -> Result<Reply, Hangup> {
            match request.frame.header.api_key {
                $(<protocol::$request as protocol::Request>::KEY => {
                    serve::<protocol::$request>(request, session).await
                })*
                _ => Err(request.unsupported()),
            }
        }
    };
}

requests! {
    ProduceRequest,
    FetchRequest,
    ListOffsetsRequest,
    MetadataRequest,
    OffsetCommitRequest,
    OffsetFetchRequest,
    FindCoordinatorRequest,
    JoinGroupRequest,
    HeartbeatRequest,
    LeaveGroupRequest,
    SyncGroupRequest,
    DescribeGroupsRequest,
    ListGroupsRequest,
    SaslHandshakeRequest,
    ApiVersionsRequest,
    CreateTopicsRequest,
    DeleteTopicsRequest,
    DeleteRecordsRequest,
    InitProducerIdRequest,
    OffsetForLeaderEpochRequest,
    AddPartitionsToTxnRequest,
    AddOffsetsToTxnRequest,
    EndTxnRequest,
    WriteTxnMarkersRequest,
    TxnOffsetCommitRequest,
    DescribeAclsRequest,
    CreateAclsRequest,
    DeleteAclsRequest,
    DescribeConfigsRequest,
    AlterConfigsRequest,
    DescribeLogDirsRequest,
    SaslAuthenticateRequest,
    CreatePartitionsRequest,
    DeleteGroupsRequest,
    IncrementalAlterConfigsRequest,
    AlterPartitionReassignmentsRequest,
    ElectLeadersRequest,
    DescribeQuorumRequest,
    UnregisterBrokerRequest,
    UpdateFeaturesRequest,
    ListPartitionReassignmentsRequest,
    OffsetDeleteRequest,
    DescribeUserScramCredentialsRequest,
    AlterUserScramCredentialsRequest,
    DescribeClientQuotasRequest,
    AlterClientQuotasRequest,
    DescribeClusterRequest,
    DescribeProducersRequest,
    DescribeTransactionsRequest,
    ListTransactionsRequest,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupDescribeRequest,
    ListConfigResourcesRequest,
    DescribeTopicPartitionsRequest,
    FindRecordsRequest,
}

impl Request {
    /// `frame` is without its length, and lies in an allocation of `allocated_bytes`.
    pub fn parse(frame: Bytes, allocated_bytes: usize) -> Result<Self, Hangup> {
        Ok(Self {
            frame: RequestFrame::parse(&frame)?,
            size_bytes: frame.len(),
            allocated_bytes,
        })
    }

    pub fn kind(&self) -> RequestKind {
        match self.frame.header.api_key {
            ApiKey::PRODUCE => RequestKind::Produce,
            ApiKey::FETCH => RequestKind::Fetch,
            ApiKey::OFFSET_COMMIT => RequestKind::Commit,
            _ => RequestKind::Other,
        }
    }

    /// Whether brokers send it to each other.
    pub fn is_among_peers(&self) -> bool {
        matches!(
            self.frame.header.api_key,
            ApiKey::DELIVER
                | ApiKey::API_VERSIONS
                | ApiKey::WRITE_TXN_MARKERS
                | ApiKey::ADD_PARTITIONS_TO_TXN
        )
    }

    /// What another broker asks for, if this turns the connection into a stream of replication.
    pub fn stream_request(&self, session: &Session) -> Result<Option<StreamRequest>, Hangup> {
        let node = &session.broker.node;
        if self.frame.header.api_key != ApiKey::REPLICATE {
            return Ok(None);
        }
        let request: StreamRequest = self.frame.body()?;
        let topics = session.broker.topics();
        let authorizer = Authorizer::new(&node.config, topics.image());
        session.check_serves_peers().map_err(Hangup::Stranger)?;
        let cause = if (authorizer.require_node(&session.caller(), &ApiKey::REPLICATE)).is_err() {
            "its user is not allowed ClusterAction on the cluster"
        } else if request.cluster_id != node.cluster_id {
            "it belongs to another cluster"
        } else if usize::from(request.shard) >= node.shards.len() {
            "it names a shard that this process does not have"
        } else {
            return Ok(Some(request));
        };
        Err(Hangup::Stranger(cause))
    }

    /// Its type, if it may be served before earlier requests of that type have been answered.
    pub fn overlapping_type(&self) -> Option<ApiKey> {
        let key = self.frame.header.api_key;
        matches!(key, ApiKey::PRODUCE | ApiKey::OFFSET_COMMIT).then_some(key)
    }

    pub async fn serve(self, session: &Session) -> Result<Reply, Hangup> {
        match self.frame.header.api_key {
            ApiKey::DELIVER if session.check_serves_peers().is_ok() => {
                return Box::pin(serve::<DeliverRequest>(self, session)).await;
            }
            ApiKey::ACT_FOR if session.check_serves_peers().is_ok() => {
                return Box::pin(serve::<ActForRequest>(self, session)).await;
            }
            _ => {}
        }
        match api_versions::answer_if_too_new(&self.frame.header) {
            Some(reply) => Ok(reply),
            None => dispatch(self, session).await,
        }
    }

    fn unsupported(&self) -> Hangup {
        let (key, version) = (self.frame.header.api_key, self.frame.header.api_version);
        Hangup::Unsupported { key, version }
    }
}

fn advertise<R: Handler>() -> ApiVersionRange {
    ApiVersionRange {
        api_key: R::KEY,
        min_version: *R::ADVERTISED.start(),
        max_version: *R::ADVERTISED.end(),
    }
}

async fn serve<R: Handler>(mut request: Request, session: &Session) -> Result<Reply, Hangup> {
    let client_id = request.frame.header.client_id.take();
    let call = Call {
        session,
        broker: &session.broker,
        client_id: client_id.as_deref().unwrap_or_default(),
        key: R::KEY,
        version: request.frame.header.api_version,
        correlation_id: request.frame.header.correlation_id,
        allocated_bytes: request.allocated_bytes,
        request_bytes: request.size_bytes,
    };
    if !R::SERVED.contains(&call.version) {
        return Err(request.unsupported());
    }
    metrics::count_request(R::KEY.0);
    let mut body: R = request.frame.body()?;
    // A batch that is then the frame's only user can be appended without a copy.
    drop(request);
    let permit = match body.authorize(call.access()) {
        Ok(permit) => permit,
        Err(refusal) => return Ok(call.answer::<R>(&refusal)),
    };
    let reply = body.serve(permit, call).await;
    cost::note_answer(call);
    session.hangup.take().map_or(Ok(reply), Err)
}

impl<'a> Call<'a> {
    fn access(self) -> Access<'a> {
        Access(self)
    }

    /// The client's address, as Kafka shows it for the members of groups.
    fn client_host(self) -> String {
        format!("/{}", self.session.peer.get().to_canonical())
    }

    /// Waits for a request that a coordinator may park, but not past the end of the connection.
    /// The member stays in its group, as it does when an answer is lost.
    async fn unless_ending<T>(
        self,
        parked: impl Future<Output = Result<T, GroupError>>,
    ) -> Result<T, GroupError> {
        let ending = async {
            self.session.ending.wait().await;
            Err(CoordinatorError::NotCoordinator.into())
        };
        or(parked, ending).await
    }

    fn answer<R: Handler>(self, response: &R::Response) -> Reply {
        Reply::Ready(self.encode::<R>(response))
    }

    fn encode<R: Handler>(self, response: &R::Response) -> Response {
        Response::of::<R>(response, self.correlation_id, self.version, self.replies())
    }

    fn replies(self) -> &'a Budget {
        self.broker.memory.replies_to(self.session.standing.get())
    }
}

impl Response {
    fn of<R: Handler>(
        response: &R::Response,
        correlation_id: i32,
        version: i16,
        replies: &Budget,
    ) -> Self {
        let chunks = protocol::encode_response::<R>(correlation_id, version, response);
        let memory = Some(replies.charge(chunks.total_bytes()));
        Self {
            chunks,
            _memory: memory,
        }
    }
}

//! One member of a consumer group, by the classic protocol, which every broker and client has.
//!
//! It has no thread: its caller asks often enough whether the assignment still holds.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Client, ClientError, Failure, Layout, groups};
use crate::protocol::{
    ApiKey, Embedded, EmbeddedAssignment, EmbeddedSubscription, EmbeddedTopic, ErrorCode,
    HeartbeatRequest, JoinGroupMember, JoinGroupProtocol, JoinGroupRequest, LeaveGroupMember,
    LeaveGroupRequest, OffsetCommitPartition, OffsetCommitRequest, OffsetCommitTopic,
    SyncGroupAssignment, SyncGroupRequest,
};
use crate::types::{Offset, PartitionIndex, TopicName};

const PROTOCOL_TYPE: &str = "consumer";
/// Among the defaults of Java's client and of librdkafka.
const ASSIGNOR: &str = "range";
const SESSION_TIMEOUT_MS: i32 = 45_000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const OUT_OF_DATE: [ErrorCode; 3] = [
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::UNKNOWN_MEMBER_ID,
];

/// Leaves the group when it is dropped.
pub struct Membership {
    client: Client,
    group: String,
    layout: Layout,
    member_id: String,
    generation: i32,
    heard_at: Instant,
}

impl Membership {
    pub fn new(mut client: Client, group: &str, topic: &TopicName) -> Result<Self, ClientError> {
        Ok(Self {
            layout: client.layout(topic)?,
            client,
            group: group.into(),
            member_id: String::new(),
            generation: -1,
            heard_at: Instant::now(),
        })
    }

    /// Waits for the rebalance, and gives this member's partitions with the offsets committed there.
    pub fn join(&mut self) -> Result<BTreeMap<PartitionIndex, Option<Offset>>, ClientError> {
        let indexes = loop {
            match self.try_to_join() {
                Err(error) if error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) => {
                    self.member_id.clear();
                }
                Err(error) if error.code() == Some(ErrorCode::MEMBER_ID_REQUIRED) => {}
                Err(error) if is_out_of_date(&error) => {}
                // Other members may take minutes.
                Err(ClientError::Exchange {
                    cause: Failure::TimedOut(_),
                    api,
                    ..
                }) if api == ApiKey::JOIN_GROUP => {}
                outcome => break outcome?,
            }
        };
        self.heard_at = Instant::now();
        let (offsets, name) = (
            groups::offsets(&mut self.client, &self.group)?,
            &self.layout.name,
        );
        let committed = |index| (index, offsets.get(&(name.to_string(), index)).copied());
        Ok(indexes.into_iter().map(committed).collect())
    }

    /// For reading, after the bootstrap server may have been lost.
    pub fn another_client(&self) -> Client {
        self.client.sibling()
    }

    pub fn is_heartbeat_due(&self) -> bool {
        self.heard_at.elapsed() >= HEARTBEAT_INTERVAL
    }

    /// False if the member must join again.
    pub fn heartbeat(&mut self) -> Result<bool, ClientError> {
        let request = HeartbeatRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.member_id.clone(),
            group_instance_id: None,
        };
        let (group, layout) = (&self.group, &mut self.layout);
        let partition_count = layout.partitions.len();
        let outcome = self.client.retrying(|client| {
            client.refresh(layout)?;
            groups::ask(client, group, &request, |it| check(it.error_code, group))
        });
        self.heard_at = Instant::now();
        match outcome {
            Err(error) if is_out_of_date(&error) => Ok(false),
            outcome => outcome.map(|()| self.layout.partitions.len() == partition_count),
        }
    }

    /// False if the partitions may have gone to another member, which will read their records again.
    pub fn commit(
        &mut self,
        offsets: &BTreeMap<PartitionIndex, Offset>,
    ) -> Result<bool, ClientError> {
        let partitions = offsets
            .iter()
            .map(|(&index, &offset)| OffsetCommitPartition {
                partition_index: index,
                committed_offset: offset,
                ..Default::default()
            });
        let request = OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id_or_member_epoch: self.generation,
            member_id: self.member_id.clone(),
            topics: vec![OffsetCommitTopic {
                name: self.layout.name.to_string(),
                topic_id: self.layout.id,
                partitions: partitions.collect(),
            }],
            ..Default::default()
        };
        match (self.client).retrying(|client| groups::send_commit(client, &request)) {
            Err(error) if is_out_of_date(&error) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn try_to_join(&mut self) -> Result<Vec<PartitionIndex>, ClientError> {
        let (client, group) = (&mut self.client, &self.group);
        let subscription = EmbeddedSubscription {
            topics: vec![self.layout.name.to_string()],
            ..Default::default()
        };
        let request = JoinGroupRequest {
            group_id: group.clone(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: SESSION_TIMEOUT_MS,
            member_id: self.member_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupProtocol {
                name: ASSIGNOR.into(),
                metadata: subscription.pack(0),
            }],
            ..Default::default()
        };
        let joined = groups::ask(client, group, &request, |it| match it.error_code {
            ErrorCode::MEMBER_ID_REQUIRED => Ok(it),
            code => check(code, group).map(|()| it),
        })?;
        (self.member_id, self.generation) = (joined.member_id, joined.generation_id);
        check(joined.error_code, group)?;
        client.retrying(|client| client.refresh(&mut self.layout))?;
        // To guess at a count would leave partitions of the other members unread.
        let partition_count = |topic: &str| {
            let Ok(name) = topic.parse() else {
                return Ok(0);
            };
            client.retrying(|client| match client.layout(&name) {
                Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(0),
                layout => Ok(layout?.partitions.len()),
            })
        };
        let request = SyncGroupRequest {
            group_id: group.clone(),
            generation_id: self.generation,
            member_id: self.member_id.clone(),
            group_instance_id: None,
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(ASSIGNOR.into()),
            assignments: assign(joined.members, partition_count)?,
        };
        let assignment = groups::ask(client, group, &request, |it| {
            check(it.error_code, group).map(|()| it.assignment)
        })?;
        let (assignment, _) = EmbeddedAssignment::unpack(&assignment).unwrap_or_default();
        let topics = assignment.assigned_partitions.into_iter();
        let own = topics.filter(|it| it.topic == self.layout.name.as_str());
        Ok(own.flat_map(|it| it.partitions).collect())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let request = LeaveGroupRequest {
            group_id: self.group.clone(),
            member_id: self.member_id.clone(),
            members: vec![LeaveGroupMember {
                member_id: self.member_id.clone(),
                ..Default::default()
            }],
        };
        if !self.member_id.is_empty() {
            // If this fails, the session times out.
            drop(groups::ask(&mut self.client, &self.group, &request, Ok));
        }
    }
}

/// Each topic's partitions go to its subscribers in runs, the longer ones first.
fn assign(
    mut members: Vec<JoinGroupMember>,
    mut partition_count: impl FnMut(&str) -> Result<usize, ClientError>,
) -> Result<Vec<SyncGroupAssignment>, ClientError> {
    members.sort_by_key(|it| (it.group_instance_id.clone(), it.member_id.clone()));
    let mut subscribers = BTreeMap::<String, Vec<usize>>::new();
    for (place, member) in members.iter().enumerate() {
        let (subscription, _) = EmbeddedSubscription::unpack(&member.metadata).unwrap_or_default();
        for topic in subscription.topics {
            subscribers.entry(topic).or_default().push(place);
        }
    }
    let mut assignments = vec![EmbeddedAssignment::default(); members.len()];
    for (topic, places) in subscribers {
        let (count, mut indexes) = (partition_count(&topic)?, (0..).map(PartitionIndex));
        for (rank, &place) in places.iter().enumerate() {
            let share = count / places.len() + usize::from(rank < count % places.len());
            assignments[place].assigned_partitions.push(EmbeddedTopic {
                topic: topic.clone(),
                partitions: indexes.by_ref().take(share).collect(),
            });
        }
    }
    let pairs = members.into_iter().zip(assignments);
    Ok(Vec::from_iter(pairs.map(|(member, assignment)| {
        SyncGroupAssignment {
            member_id: member.member_id,
            assignment: assignment.pack(0),
        }
    })))
}

fn check(code: ErrorCode, group: &str) -> Result<(), ClientError> {
    ClientError::check(code, None, || format!("being in group {group:?}"))
}

fn is_out_of_date(error: &ClientError) -> bool {
    error.code().is_some_and(|code| OUT_OF_DATE.contains(&code))
}

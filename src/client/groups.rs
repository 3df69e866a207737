//! Lists, inspects and deletes groups, and reads and changes their offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{address, addresses, only};
use super::{Client, ClientError, Failure};
use crate::protocol::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    DescribedConsumerGroup, DescribedGroup, Embedded, EmbeddedAssignment, ErrorCode,
    FindCoordinatorRequest, ListGroupsRequest, ListedGroup, OffsetCommitPartition,
    OffsetCommitRequest, OffsetCommitTopic, OffsetDeletePartition, OffsetDeleteRequest,
    OffsetDeleteTopic, OffsetFetchGroup, OffsetFetchRequest, OffsetFetchTopicResponse, Request,
};
use crate::types::{Offset, PartitionIndex, TopicId};

/// A topic's name, and a partition.
pub type TopicPartition = (String, PartitionIndex);

pub type Offsets = BTreeMap<TopicPartition, Offset>;

/// Keeps each answer small, and each request short.
const GROUPS_PER_REQUEST_MAX: usize = 100;

/// What the two protocols have in common.
pub struct Group {
    /// `classic` or `consumer`.
    pub kind: &'static str,
    pub state: String,
    /// For a classic group, the protocol that its members chose.
    pub assignor: String,
    pub members: Vec<Member>,
}

pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub partitions: BTreeSet<TopicPartition>,
}

/// Those of every broker, in the order of their ids.
pub fn list(client: &mut Client) -> Result<Vec<ListedGroup>, ClientError> {
    let all = by_coordinator(client)?.into_values().flatten();
    let by_id = BTreeMap::from_iter(all.map(|it| (it.group_id.clone(), it)));
    Ok(by_id.into_values().collect())
}

/// Like [`list`], each with its offsets unless those were refused.
pub fn list_with_offsets(
    client: &mut Client,
) -> Result<Vec<(ListedGroup, Option<Offsets>)>, ClientError> {
    let (listed, names, mut all) = (
        by_coordinator(client)?,
        topic_names(client)?,
        BTreeMap::new(),
    );
    for (address, groups) in &listed {
        let mut rest = &groups[..];
        while let [first, ..] = rest {
            let asked = rest.iter().take(GROUPS_PER_REQUEST_MAX);
            let request = fetch_request(&first.group_id, asked.map(|it| it.group_id.as_str()));
            let response = client.call(address, &request)?;
            // An older broker answers for the first group alone.
            let count = response.groups.len().clamp(1, rest.len());
            let mut answers =
                BTreeMap::from([(&first.group_id, (response.error_code, &response.topics))]);
            answers.extend(
                (response.groups.iter()).map(|it| (&it.group_id, (it.error_code, &it.topics))),
            );
            for group in &rest[..count] {
                let answer = answers.get(&group.group_id).filter(|it| !it.0.is_error());
                let offsets =
                    answer.and_then(|it| read_offsets(it.1, &names, &group.group_id).ok());
                all.insert(group.group_id.clone(), (group.clone(), offsets));
            }
            rest = &rest[count..];
        }
    }
    Ok(all.into_values().collect())
}

fn by_coordinator(client: &mut Client) -> Result<BTreeMap<String, Vec<ListedGroup>>, ClientError> {
    client.settled(|client| {
        let mut groups = BTreeMap::new();
        for address in addresses(&client.metadata(Some(Vec::new()), false)?).into_values() {
            let response = client.call(&address, &ListGroupsRequest::default())?;
            let subject = || format!("the groups of {address}");
            ClientError::check(response.error_code, None, subject)?;
            groups.insert(address, response.groups);
        }
        Ok(groups)
    })
}

/// `None` if there is no such group.
pub fn describe(client: &mut Client, id: &str) -> Result<Option<Group>, ClientError> {
    let subject = || format!("group {id:?}");
    let request = ConsumerGroupDescribeRequest {
        group_ids: vec![id.into()],
        ..Default::default()
    };
    let described = ask(client, id, &request, |response| {
        let group = only(&response.groups, subject)?;
        ClientError::check(group.error_code, group.error_message.as_deref(), subject)?;
        Ok(Group::of_consumers(group))
    });
    match described {
        Err(error) if is_missing(&error) => {}
        described => return described.map(Some),
    }
    let request = DescribeGroupsRequest {
        groups: vec![id.into()],
        ..Default::default()
    };
    ask(client, id, &request, |response| {
        let group = only(&response.groups, subject)?;
        if group.error_code == ErrorCode::GROUP_ID_NOT_FOUND || group.group_state == "Dead" {
            return Ok(None);
        }
        ClientError::check(group.error_code, group.error_message.as_deref(), subject)?;
        Ok(Some(Group::of_classic(group)))
    })
}

/// All that the group has committed.
pub fn offsets(
    client: &mut Client,
    id: &str,
) -> Result<BTreeMap<TopicPartition, Offset>, ClientError> {
    let subject = || format!("the offsets of group {id:?}");
    let request = fetch_request(id, [id].into_iter());
    let topics = ask(client, id, &request, |mut response| {
        let (code, topics) = match response.groups.pop() {
            Some(group) => (group.error_code, group.topics),
            None => (response.error_code, response.topics),
        };
        ClientError::check(code, None, subject).map(|()| topics)
    })?;
    let names = match topics.iter().any(|topic| topic.name.is_empty()) {
        true => topic_names(client)?,
        false => BTreeMap::new(),
    };
    read_offsets(&topics, &names, id)
}

/// Versions that take only one group ask for `first`.
fn fetch_request<'a>(first: &str, all: impl Iterator<Item = &'a str>) -> OffsetFetchRequest {
    let groups = all.map(|id| OffsetFetchGroup {
        group_id: id.into(),
        topics: None,
        ..Default::default()
    });
    OffsetFetchRequest {
        group_id: first.into(),
        topics: None,
        groups: groups.collect(),
        require_stable: false,
    }
}

fn read_offsets(
    topics: &[OffsetFetchTopicResponse],
    names: &BTreeMap<TopicId, String>,
    id: &str,
) -> Result<Offsets, ClientError> {
    let subject = || format!("the offsets of group {id:?}");
    let mut offsets = BTreeMap::new();
    for topic in topics {
        let name = names.get(&topic.topic_id).unwrap_or(&topic.name);
        for partition in topic.partitions.iter().filter(|_| !name.is_empty()) {
            ClientError::check(partition.error_code, None, subject)?;
            if partition.committed_offset >= Offset(0) {
                let key = (name.clone(), partition.partition_index);
                offsets.insert(key, partition.committed_offset);
            }
        }
    }
    Ok(offsets)
}

/// Commits from outside, which only a group without members allows.
pub fn commit(
    client: &mut Client,
    id: &str,
    offsets: &BTreeMap<TopicPartition, Offset>,
) -> Result<(), ClientError> {
    let ids = BTreeMap::from_iter(
        topic_names(client)?
            .into_iter()
            .map(|(id, name)| (name, id)),
    );
    let topics = by_topic(offsets.keys()).into_iter().map(|(name, indexes)| {
        let partitions = indexes.into_iter().map(|index| OffsetCommitPartition {
            partition_index: index,
            committed_offset: offsets[&(name.clone(), index)],
            ..Default::default()
        });
        OffsetCommitTopic {
            partitions: partitions.collect(),
            topic_id: ids.get(&name).copied().unwrap_or_default(),
            name,
        }
    });
    let request = OffsetCommitRequest {
        group_id: id.into(),
        topics: topics.collect(),
        ..Default::default()
    };
    send_commit(client, &request)
}

pub(super) fn send_commit(
    client: &mut Client,
    request: &OffsetCommitRequest,
) -> Result<(), ClientError> {
    let id = &request.group_id;
    ask(client, id, request, |response| {
        let subject = || format!("setting the offsets of group {id:?}");
        let mut partitions = response.topics.iter().flat_map(|it| &it.partitions);
        partitions.try_for_each(|it| ClientError::check(it.error_code, None, subject))
    })
}

pub fn delete_offsets<'a>(
    client: &mut Client,
    id: &str,
    partitions: impl Iterator<Item = &'a TopicPartition>,
) -> Result<(), ClientError> {
    let partition = |partition_index| OffsetDeletePartition { partition_index };
    let topics = by_topic(partitions).into_iter();
    let topics = topics.map(|(name, indexes)| OffsetDeleteTopic {
        name,
        partitions: indexes.into_iter().map(partition).collect(),
    });
    let request = OffsetDeleteRequest {
        group_id: id.into(),
        topics: topics.collect(),
    };
    ask(client, id, &request, |response| {
        let subject = || format!("deleting offsets of group {id:?}");
        ClientError::check(response.error_code, None, subject)?;
        let mut partitions = response.topics.iter().flat_map(|it| &it.partitions);
        partitions.try_for_each(|it| ClientError::check(it.error_code, None, subject))
    })
}

pub fn delete(client: &mut Client, id: &str) -> Result<(), ClientError> {
    let request = DeleteGroupsRequest {
        groups_names: vec![id.into()],
    };
    ask(client, id, &request, |response| {
        let subject = || format!("deleting group {id:?}");
        let result = only(&response.results, subject)?;
        ClientError::check(result.error_code, result.error_message.as_deref(), subject)
    })
}

pub fn by_topic<'a>(
    partitions: impl Iterator<Item = &'a TopicPartition>,
) -> BTreeMap<String, Vec<PartitionIndex>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (topic, index) in partitions {
        topics.entry(topic.clone()).or_default().push(*index);
    }
    topics
}

/// Asks the group's coordinator, and finds it anew for as long as `read` says that it is not ready.
pub(super) fn ask<R: Request, T>(
    client: &mut Client,
    id: &str,
    request: &R,
    read: impl Fn(R::Response) -> Result<T, ClientError>,
) -> Result<T, ClientError> {
    client.settled(|client| {
        let address = coordinator(client, id)?;
        let response = client.call(&address, request);
        if response
            .as_ref()
            .is_err_and(ClientError::is_lost_connection)
        {
            // Whether another broker can take over decides whether this is tried again.
            drop(client.metadata(Some(Vec::new()), false));
        }
        read(response?)
    })
}

fn coordinator(client: &mut Client, id: &str) -> Result<String, ClientError> {
    let mut response = client.call_any(&FindCoordinatorRequest {
        key: id.into(),
        coordinator_keys: vec![id.into()],
        ..Default::default()
    })?;
    let (code, host, port) = match response.coordinators.pop() {
        Some(found) => (found.error_code, found.host, found.port),
        None => (response.error_code, response.host, response.port),
    };
    ClientError::check(code, None, || format!("the coordinator of group {id:?}"))?;
    Ok(address(&host, port))
}

fn topic_names(client: &mut Client) -> Result<BTreeMap<TopicId, String>, ClientError> {
    let topics = client.metadata(None, false)?.topics.into_iter();
    let named = topics.filter_map(|topic| Some((topic.topic_id, topic.name?)));
    Ok(named.collect())
}

/// The group is not of the consumer protocol, or the broker does not have that.
fn is_missing(error: &ClientError) -> bool {
    let codes = [
        ErrorCode::GROUP_ID_NOT_FOUND,
        ErrorCode::UNSUPPORTED_VERSION,
    ];
    match error {
        ClientError::Exchange { cause, .. } => matches!(cause, Failure::Unsupported),
        _ => error.code().is_some_and(|code| codes.contains(&code)),
    }
}

impl Group {
    fn of_consumers(group: &DescribedConsumerGroup) -> Self {
        let members = group.members.iter().map(|member| Member {
            id: member.member_id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            partitions: (member.assignment.topic_partitions.iter())
                .flat_map(|topic| of_topic(&topic.topic_name, &topic.partitions))
                .collect(),
        });
        Self {
            kind: "consumer",
            state: group.group_state.clone(),
            assignor: group.assignor_name.clone(),
            members: members.collect(),
        }
    }

    /// Only the assignments of consumers have a known format.
    fn of_classic(group: &DescribedGroup) -> Self {
        let members = group.members.iter().map(|member| {
            let assignment = EmbeddedAssignment::unpack(&member.member_assignment).ok();
            let assignment = assignment.filter(|_| group.protocol_type == "consumer");
            let (assignment, _) = assignment.unwrap_or_default();
            Member {
                id: member.member_id.clone(),
                instance_id: member.group_instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                partitions: (assignment.assigned_partitions.iter())
                    .flat_map(|topic| of_topic(&topic.topic, &topic.partitions))
                    .collect(),
            }
        });
        Self {
            kind: "classic",
            state: group.group_state.clone(),
            assignor: group.protocol_data.clone(),
            members: members.collect(),
        }
    }
}

fn of_topic(name: &str, indexes: &[PartitionIndex]) -> impl Iterator<Item = TopicPartition> {
    indexes.iter().map(move |&index| (name.to_owned(), index))
}

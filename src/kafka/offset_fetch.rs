//! OffsetFetch: a group's committed offsets.
//!
//! Each group and each offset is answered once, so that a small request cannot ask for a huge
//! answer.

use std::collections::{BTreeMap, HashSet};

use super::{Access, Call, Each, Handler, Reply, error};
use crate::broker::{Topics, groups};
use crate::coordinator::group::{CommittedOffset, Fetch, FetchedOffsets, GroupError};
use crate::metadata::{Operation, ResourceType};
use crate::partition::PartitionError;
use crate::protocol::{
    ErrorCode, OffsetFetchGroup, OffsetFetchGroupResponse, OffsetFetchPartitionResponse,
    OffsetFetchRequest, OffsetFetchResponse, OffsetFetchTopic, OffsetFetchTopicResponse,
};
use crate::runtime;
use crate::types::{PartitionId, PartitionIndex, TopicId};

const FIRST_WITH_GROUP_ERROR: i16 = 2;
const FIRST_WITH_MANY_GROUPS: i16 = 8;
const FIRST_WITH_TOPIC_IDS: i16 = 10;

impl Handler for OffsetFetchRequest {
    type Permit = (Each, Each);

    fn authorize(&mut self, access: Access<'_>) -> Result<Self::Permit, Self::Response> {
        Ok((
            access.each(Operation::Describe, ResourceType::Group),
            access.each(Operation::Describe, ResourceType::Topic),
        ))
    }

    async fn serve(self, permits: Self::Permit, call: Call<'_>) -> Reply {
        let mut response = OffsetFetchResponse::default();
        if call.version < FIRST_WITH_MANY_GROUPS {
            let group = OffsetFetchGroup {
                group_id: self.group_id,
                topics: self.topics,
                ..Default::default()
            };
            let group = fetch(group, self.require_stable, &permits, call).await;
            (response.topics, response.error_code) = (group.topics, group.error_code);
        }
        let mut seen = HashSet::new();
        for group in self.groups {
            if seen.insert(group.group_id.clone()) {
                let group = fetch(group, self.require_stable, &permits, call).await;
                response.groups.push(group);
            }
            runtime::yield_if_needed().await;
        }
        call.answer::<Self>(&response)
    }
}

async fn fetch(
    group: OffsetFetchGroup,
    require_stable: bool,
    (for_groups, for_topics): &(Each, Each),
    call: Call<'_>,
) -> OffsetFetchGroupResponse {
    let (group_id, asked) = (group.group_id, group.topics);
    let known = call.broker.topics();
    let permit = for_groups.require(&group_id, call);
    let find = |topic: &OffsetFetchTopic| match (&permit, call.version) {
        (Err(_), _) => Err(PartitionError::Unknown),
        (_, FIRST_WITH_TOPIC_IDS..) => for_topics.topic_by_id(&known, topic.topic_id, call),
        _ => for_topics.topic_by_name(&known, &topic.name, call),
    };
    let mut asked = asked.map(|asked| Asked::resolve(asked, |it| Ok(find(it)?.topic.id)));
    let wanted = asked
        .as_mut()
        .map(|asked| std::mem::take(&mut asked.partitions));
    let is_anonymous = group.member_id.is_none() && group.member_epoch < 0;
    let fetch = Fetch {
        group: group_id.clone(),
        member: (!is_anonymous).then(|| (group.member_id.unwrap_or_default(), group.member_epoch)),
        wanted,
        require_stable,
    };
    let fetched = match permit {
        Ok(_) => (groups::fetch_offsets(call.broker, fetch).await)
            .map_err(|it| error::code_of_group(&it)),
        Err(forbidden) => Err(forbidden.into()),
    };
    let error_code = fetched.as_ref().err().copied().unwrap_or_default();
    let topics = match (fetched, asked) {
        (Ok(offsets), None) => list(offsets, &known, |name| for_topics.shows(name, call)),
        (Ok(offsets), Some(asked)) => asked.answer(offsets, error_code),
        (Err(_), Some(asked)) if call.version < FIRST_WITH_GROUP_ERROR => {
            asked.answer(FetchedOffsets::new(), error_code)
        }
        (Err(_), _) => Vec::new(),
    };
    OffsetFetchGroupResponse {
        group_id,
        topics,
        error_code,
    }
}

type Found = Result<TopicId, PartitionError>;

struct Asked {
    topics: Vec<(OffsetFetchTopic, Found)>,
    /// Those of the topics that exist.
    partitions: Vec<PartitionId>,
}

impl Asked {
    fn resolve(topics: Vec<OffsetFetchTopic>, find: impl Fn(&OffsetFetchTopic) -> Found) -> Self {
        let (mut seen, mut partitions) = (HashSet::new(), Vec::new());
        let resolve = |mut asked: OffsetFetchTopic| {
            let id = find(&asked);
            if let Ok(topic) = id {
                let indexes = &mut asked.partition_indexes;
                indexes.retain(|&index| seen.insert((topic, index)));
                partitions.extend(indexes.iter().map(|&index| PartitionId { topic, index }));
            }
            (asked, id)
        };
        let topics = topics.into_iter().map(resolve).collect();
        Self { topics, partitions }
    }

    /// An unknown name is a topic without offsets; an unknown id is an error.
    fn answer(
        self,
        mut offsets: FetchedOffsets,
        error_code: ErrorCode,
    ) -> Vec<OffsetFetchTopicResponse> {
        let answer_topic = |(asked, id): (OffsetFetchTopic, Found)| {
            let error_code = match &id {
                Ok(_) | Err(PartitionError::Unknown) => error_code,
                Err(error) => error::code_of(error),
            };
            let id = id.ok();
            let answer = |index| {
                let found = id.and_then(|topic| offsets.remove(&PartitionId { topic, index }));
                match found {
                    Some(found) => describe(index, found),
                    None => OffsetFetchPartitionResponse {
                        error_code,
                        ..describe(index, Ok(CommittedOffset::default()))
                    },
                }
            };
            OffsetFetchTopicResponse {
                name: asked.name,
                topic_id: asked.topic_id,
                partitions: asked.partition_indexes.into_iter().map(answer).collect(),
            }
        };
        self.topics.into_iter().map(answer_topic).collect()
    }
}

fn list(
    offsets: FetchedOffsets,
    known: &Topics,
    is_shown: impl Fn(&str) -> bool,
) -> Vec<OffsetFetchTopicResponse> {
    let mut by_topic: BTreeMap<TopicId, Vec<_>> = BTreeMap::new();
    for (id, offset) in offsets {
        let partitions = by_topic.entry(id.topic).or_default();
        partitions.push(describe(id.index, offset));
    }
    let name = |(topic_id, partitions)| {
        let name = known.image().topic_by_id(topic_id)?.name.as_str();
        is_shown(name).then(|| OffsetFetchTopicResponse {
            name: name.into(),
            topic_id,
            partitions,
        })
    };
    by_topic.into_iter().filter_map(name).collect()
}

fn describe(
    index: PartitionIndex,
    found: Result<CommittedOffset, GroupError>,
) -> OffsetFetchPartitionResponse {
    let error_code = error::code_of_outcome(&found);
    let committed = found.unwrap_or_default();
    OffsetFetchPartitionResponse {
        partition_index: index,
        committed_offset: committed.offset,
        committed_leader_epoch: committed.leader_epoch,
        metadata: Some(committed.metadata),
        error_code,
    }
}

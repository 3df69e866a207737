//! The one request by which a member of the consumer protocol joins, follows and leaves.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::assignor::Partitions;
use super::draft::Draft;
use super::member::{Epoch, Held, Holding, Member, Profile, Progress, Subscription};
use super::records::Change;
use super::{migration, settings, store, topics};
use crate::config::Config;
use crate::coordinator::Turn;
use crate::coordinator::group::records::storable;
use crate::coordinator::group::{GroupError, Groups};
use crate::protocol::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatAssignment,
};
use crate::security::Caller;
use crate::types::Uuid;

/// The longest that a member is told to stay away while partitions are on their way to it. With the
/// usual interval, each would sit idle for seconds between its two owners.
const WAITING_INTERVAL_MS: i32 = 500;
/// A request leaves out what has not changed. A timeout cannot be null, so it has this instead.
const UNCHANGED_TIMEOUT_MS: i32 = -1;

/// A request that has passed the checks which do not depend on its group.
#[derive(Clone, Debug)]
pub struct Heartbeat {
    request: ConsumerGroupHeartbeatRequest,
    owned: Option<Partitions>,
    client_id: String,
    client_host: String,
    /// `None` if there is no authorizer.
    caller: Option<Caller>,
}

impl Heartbeat {
    /// `may_lack_id` is for clients that expect the coordinator to name them.
    pub fn new(
        request: ConsumerGroupHeartbeatRequest,
        may_lack_id: bool,
        client_id: String,
        client_host: String,
        config: &Config,
    ) -> Result<Self, GroupError> {
        if let Some(fault) = fault_of(&request, may_lack_id) {
            return Err(GroupError::InvalidHeartbeat(fault));
        }
        let offered = config.group_consumer_assignors.iter().map(|it| it.name());
        if let Some(wanted) = &request.server_assignor
            && offered.clone().all(|name| name != wanted)
        {
            let offered = Vec::from_iter(offered).join(", ");
            return Err(GroupError::UnsupportedAssignor(offered));
        }
        let owned = request.topic_partitions.as_deref();
        Ok(Self {
            owned: owned.map(|owned| topics::from_wire(owned).collect()),
            request,
            client_id,
            client_host,
            caller: None,
        })
    }

    /// A regular expression matches only the topics that its sender may describe.
    pub fn sent_by(self, caller: Option<Caller>) -> Self {
        Self { caller, ..self }
    }

    pub fn group(&self) -> &str {
        &self.request.group_id
    }

    fn epoch(&self) -> Epoch {
        Epoch(self.request.member_epoch)
    }

    /// A client says everything again after an error, and may have missed its assignment then.
    fn is_full(&self) -> bool {
        let request = &self.request;
        subscribes(request)
            && request.rebalance_timeout_ms != UNCHANGED_TIMEOUT_MS
            && self.owned.is_some()
    }

    /// The last answer may have been lost, which is harmless unless it took something away.
    fn check_epoch(&self, holding: &Holding) -> Result<(), GroupError> {
        let is_within =
            |owned: &Partitions| owned.iter().all(|it| holding.assigned.contains_key(it));
        let has_missed_answer = self.epoch() < holding.epoch
            && self.epoch() == holding.previous_epoch
            && self.owned.as_ref().is_some_and(is_within);
        match self.epoch() == holding.epoch || has_missed_answer {
            true => Ok(()),
            false => Err(GroupError::FencedEpoch),
        }
    }

    fn update(&self, old: &Profile) -> Profile {
        let request = &self.request;
        let (names, pattern) = (
            &request.subscribed_topic_names,
            &request.subscribed_topic_regex,
        );
        let mut subscription = old.subscription.clone();
        if subscribes(request) {
            subscription = Rc::new(Subscription {
                names: match names {
                    Some(names) => names.iter().cloned().collect(),
                    None => subscription.names.clone(),
                },
                pattern: pattern.as_ref().unwrap_or(&subscription.pattern).clone(),
            });
        }
        let newest =
            |new: &Option<String>, old: &Option<String>| new.clone().or_else(|| old.clone());
        Profile {
            instance_id: newest(&request.instance_id, &old.instance_id),
            rack_id: newest(&request.rack_id, &old.rack_id),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            subscription,
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                UNCHANGED_TIMEOUT_MS => old.rebalance_timeout_ms,
                timeout_ms => timeout_ms,
            },
            assignor: newest(&request.server_assignor, &old.assignor),
            classic: None,
        }
    }
}

fn subscribes(request: &ConsumerGroupHeartbeatRequest) -> bool {
    request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some()
}

fn fault_of(request: &ConsumerGroupHeartbeatRequest, may_lack_id: bool) -> Option<&'static str> {
    let is_blank = |text: &str| text.chars().all(|character| character <= ' ');
    let epoch = Epoch(request.member_epoch);
    let needs_id = !may_lack_id || epoch > Epoch::JOINING || epoch == Epoch::LEAVING;
    let owns_nothing = (request.topic_partitions.as_ref()).is_some_and(Vec::is_empty);
    Some(match epoch {
        _ if needs_id && is_blank(&request.member_id) => "the member id is blank",
        _ if is_blank(&request.group_id) => "the group id is blank",
        _ if request.instance_id.as_deref().is_some_and(is_blank) => "the instance id is blank",
        _ if request.rack_id.as_deref().is_some_and(is_blank) => "the rack id is blank",
        Epoch::JOINING if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT_MS => {
            "a join needs a rebalance timeout"
        }
        Epoch::JOINING if !owns_nothing => "a join needs an empty list of owned partitions",
        Epoch::JOINING if !subscribes(request) => {
            "a join needs topic names or a regular expression"
        }
        Epoch::AWAY if request.instance_id.is_none() => "the epoch -2 needs an instance id",
        _ if epoch < Epoch::AWAY => "the member epoch is below -2",
        _ => return None,
    })
}

pub fn heartbeat(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    heartbeat: &Heartbeat,
) -> Result<ConsumerGroupHeartbeatResponse, GroupError> {
    let (request, id) = (&heartbeat.request, heartbeat.group());
    let is_join = heartbeat.epoch() == Epoch::JOINING;
    let mut draft = match Draft::open(groups, id) {
        Some(draft) => draft,
        None if is_join => migration::upgrade(storable(id)?, groups.table.classic(id), turn)?,
        None => return Err(GroupError::NoConsumerGroup),
    };
    if heartbeat.epoch() < Epoch::JOINING {
        return leave(groups, turn, draft, heartbeat);
    }
    let instance_id = request.instance_id.as_deref();
    draft.check_room(&request.member_id, instance_id, turn)?;
    let (member_id, before) = match is_join {
        true => admit(&mut draft, request, turn)?,
        false => draft.group.verify(&request.member_id, instance_id)?,
    };
    if !is_join {
        heartbeat.check_epoch(&before.holding)?;
    }

    let (settings, owned) = (settings(turn, id), heartbeat.owned.as_ref());
    let has_resubscribed = draft.enroll(&member_id, heartbeat.update(&before.profile), turn)?;
    draft.assign_if_due(&settings, turn);
    draft.reconcile(&member_id, owned, has_resubscribed, turn.image);
    store::store(groups, turn, &draft)?;

    if let Some(caller) = &heartbeat.caller {
        groups.upkeep.sponsor(turn, &draft, &member_id, caller);
    }
    let Member { profile, holding } = &draft.group.members[&member_id];
    let timers = &mut groups.upkeep.timers;
    let seat = (draft.id.clone(), member_id.clone());
    timers.renew(turn, &seat, profile, &settings);
    if *holding != before.holding || before.profile.classic.is_some() {
        timers.end_rebalance(&seat);
    }
    if holding.progress == Progress::Revoking {
        timers.start_rebalance(turn, &seat, profile);
    }
    let is_waiting = holding.progress == Progress::Waiting
        || draft.group.assigned.epoch < draft.group.current.epoch
        || draft.is_unresolved(&profile.subscription);
    let has_changed =
        *holding != before.holding && (holding.assigned.keys()).ne(before.holding.assigned.keys());
    let assignment = (has_changed || heartbeat.is_full()).then(|| HeartbeatAssignment {
        topic_partitions: topics::to_wire(holding.assigned.keys()),
    });
    Ok(ConsumerGroupHeartbeatResponse {
        member_id: Some(member_id.to_string()),
        member_epoch: holding.epoch.0,
        heartbeat_interval_ms: match is_waiting {
            true => settings.heartbeat_interval_ms.min(WAITING_INTERVAL_MS),
            false => settings.heartbeat_interval_ms,
        },
        assignment,
        ..Default::default()
    })
}

/// Who a joining member is: a static one's successor, one that is here already, or a new one.
fn admit(
    draft: &mut Draft,
    request: &ConsumerGroupHeartbeatRequest,
    turn: &mut Turn<'_>,
) -> Result<(Rc<str>, Member), GroupError> {
    let id: Rc<str> = match &*request.member_id {
        "" => Uuid::generate(|| turn.rng.u64(..)).to_string().into(),
        id => id.into(),
    };
    let instance_id = request.instance_id.as_deref();
    let Some(old_id) = instance_id.and_then(|it| draft.group.id_of_instance(it).cloned()) else {
        let member = draft.group.members.get(&id).cloned();
        return Ok((id, member.unwrap_or_default()));
    };
    // A classic member does not say when it stops.
    let old = &draft.group.members[&old_id];
    if old.holding.epoch != Epoch::AWAY && old.profile.classic.is_none() {
        return Err(GroupError::UnreleasedInstance);
    }
    let member = draft.succeed(&old_id, &id);
    Ok((id, member))
}

fn leave(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    mut draft: Draft,
    heartbeat: &Heartbeat,
) -> Result<ConsumerGroupHeartbeatResponse, GroupError> {
    let request = &heartbeat.request;
    let instance_id = request.instance_id.as_deref();
    let (member_id, member) = draft.group.verify(&request.member_id, instance_id)?;
    if heartbeat.epoch() == Epoch::AWAY {
        let partitions = member.holding.assigned.keys();
        let away = Holding {
            epoch: Epoch::AWAY,
            assigned: partitions.map(|it| (*it, Epoch::JOINING)).collect(),
            revoking: Held::new(),
            ..*member.holding
        };
        draft.push(Change::Holding(member_id.clone(), Some(away.into())));
        store::store(groups, turn, &draft)?;
        groups.upkeep.timers.end_rebalance(&(draft.id, member_id));
    } else {
        store::remove(groups, turn, draft, &BTreeSet::from([member_id]))?;
    }
    Ok(ConsumerGroupHeartbeatResponse {
        member_id: Some(request.member_id.clone()),
        member_epoch: request.member_epoch,
        ..Default::default()
    })
}

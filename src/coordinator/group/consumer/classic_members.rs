//! The classic protocol's requests, from members of a consumer group that is being migrated.
//!
//! Such a member has a rebalance all to itself, and never leads. Its JoinGroup reports what it
//! owns, its SyncGroup fetches what is assigned, and its generation is its epoch.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::draft::Draft;
use super::member::{ClassicProfile, Member, Profile, Progress, Subscription};
use super::{migration, settings, store, topics};
use crate::config::MigrationPolicy;
use crate::coordinator::Turn;
use crate::coordinator::group::classic::{
    CONSUMER_PROTOCOL_TYPE, Identity, Join, Joined, Protocol, Sync, Synced,
};
use crate::coordinator::group::{GroupError, Groups};
use crate::protocol::{Embedded, EmbeddedSubscription};
use crate::types::Uuid;

pub fn join(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    id: &str,
    join: Join,
) -> Result<Joined, GroupError> {
    let mut draft = open(groups, id)?;
    let (member_id, before) = admit(&mut draft, &join, turn)?;
    let favourite = join.protocols[0].clone();
    let (said, _) = EmbeddedSubscription::unpack(&favourite.metadata)
        .or(Err(GroupError::InconsistentProtocol))?;
    let owned = topics::from_embedded(&said.owned_partitions, turn.image);
    let old = &before.profile;
    let profile = Profile {
        instance_id: (join.identity.instance_id).or_else(|| old.instance_id.clone()),
        rack_id: (said.rack_id.filter(|it| !it.is_empty())).or_else(|| old.rack_id.clone()),
        client_id: join.client_id,
        client_host: join.client_host,
        subscription: Rc::new(Subscription {
            names: said.topics.into_iter().collect(),
            pattern: String::new(),
        }),
        rebalance_timeout_ms: join.rebalance_timeout_ms,
        assignor: old.assignor.clone(),
        classic: Some(ClassicProfile {
            session_timeout_ms: join.session_timeout_ms,
            protocols: join.protocols,
        }),
    };
    let settings = settings(turn, id);
    let has_resubscribed = draft.enroll(&member_id, profile, turn)?;
    draft.assign_if_due(&settings, turn);
    draft.reconcile(&member_id, Some(&owned), has_resubscribed, turn.image);

    let Member { profile, holding } = &draft.group.members[&member_id];
    let mut joined = Joined {
        generation: holding.epoch.0,
        protocol_type: CONSUMER_PROTOCOL_TYPE.into(),
        protocol: favourite.name,
        member_id: member_id.to_string(),
        ..Joined::default()
    };
    // The last member of the consumer protocol may have been a static one, which this replaces.
    if let Some(classic) = migration::downgrade(groups, turn, &draft) {
        (joined.generation, joined.protocol) = classic;
        return Ok(joined);
    }
    store::store(groups, turn, &draft)?;
    let timers = &mut groups.upkeep.timers;
    let seat = (draft.id.clone(), member_id.clone());
    timers.renew(turn, &seat, profile, &settings);
    timers.end_rebalance(&seat);
    timers.start_rebalance(turn, &seat, profile);
    Ok(joined)
}

pub fn sync(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    id: &str,
    sync: &Sync,
) -> Result<Synced, GroupError> {
    let draft = open(groups, id)?;
    let (member_id, member, protocol) = verify(&draft, &sync.identity, sync.generation)?;
    let Member { profile, holding } = &member;
    if sync.contradicts(CONSUMER_PROTOCOL_TYPE, Some(&protocol.name)) {
        return Err(GroupError::InconsistentProtocol);
    }
    let (timers, seat) = (&mut groups.upkeep.timers, (draft.id.clone(), member_id));
    if holding.epoch < draft.group.assigned.epoch && holding.progress != Progress::Revoking {
        timers.start_rebalance(turn, &seat, profile);
        return Err(GroupError::Rebalancing);
    }
    timers.end_rebalance(&seat);
    timers.renew(turn, &seat, profile, &settings(turn, id));
    Ok(Synced {
        protocol_type: CONSUMER_PROTOCOL_TYPE.into(),
        assignment: migration::embed(holding, &protocol, turn.image),
        protocol: protocol.name,
    })
}

/// Tells the member to join again whenever that would take it a step further.
pub fn heartbeat(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    id: &str,
    identity: &Identity,
    generation: i32,
) -> Result<(), GroupError> {
    let mut draft = open(groups, id)?;
    let (member_id, Member { profile, holding }, _) = verify(&draft, identity, generation)?;
    let settings = settings(turn, id);
    let seat = (draft.id.clone(), member_id.clone());
    groups.upkeep.timers.renew(turn, &seat, &profile, &settings);
    // There may be no other kind of member to ask for the next target.
    draft.assign_if_due(&settings, turn);
    store::store(groups, turn, &draft)?;

    let group = &draft.group;
    let can_go_on = match holding.progress {
        Progress::Settled => false,
        Progress::Revoking => true,
        Progress::Waiting => (group.target(&member_id).iter())
            .all(|it| holding.assigned.contains_key(it) || group.holder_count(it) == 0),
    };
    if can_go_on || holding.epoch < group.assigned.epoch {
        groups.upkeep.timers.start_rebalance(turn, &seat, &profile);
        return Err(GroupError::Rebalancing);
    }
    Ok(())
}

/// Gives an outcome for each of `leaving`. This is also how an administrator removes a member of
/// the consumer protocol.
pub fn leave(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    id: &str,
    leaving: &[Identity],
) -> Result<Vec<Result<(), GroupError>>, GroupError> {
    let draft = open(groups, id)?;
    let mut member_ids = BTreeSet::new();
    let outcomes = Vec::from_iter(leaving.iter().map(|identity| {
        let instance_id = identity.instance_id.as_deref();
        let member_id = match instance_id.and_then(|it| draft.group.id_of_instance(it)) {
            Some(owner) if identity.member_id.is_empty() => owner.clone(),
            _ => draft.group.verify(&identity.member_id, instance_id)?.0,
        };
        member_ids.insert(member_id);
        Ok(())
    }));
    if !member_ids.is_empty() {
        store::remove(groups, turn, draft, &member_ids)?;
    }
    Ok(outcomes)
}

fn open(groups: &Groups, id: &str) -> Result<Draft, GroupError> {
    Draft::open(groups, id).ok_or(GroupError::UnknownMember)
}

fn admit(
    draft: &mut Draft,
    join: &Join,
    turn: &mut Turn<'_>,
) -> Result<(Rc<str>, Member), GroupError> {
    if turn.config.group_consumer_migration_policy == MigrationPolicy::Disabled {
        return Err(GroupError::InconsistentProtocol);
    }
    let (named, instance_id) = (
        &*join.identity.member_id,
        join.identity.instance_id.as_deref(),
    );
    draft.check_room(named, instance_id, turn)?;
    // The members must agree on one, or the group could not become classic again.
    let is_common = |it: &Protocol| draft.group.all_classic_members_support(&it.name);
    if join.protocol_type != CONSUMER_PROTOCOL_TYPE || !join.protocols.iter().any(is_common) {
        return Err(GroupError::InconsistentProtocol);
    }
    if !named.is_empty() {
        return match draft.group.verify(named, instance_id) {
            Err(_) if instance_id.is_none() => Ok((named.into(), Member::default())),
            known => known,
        };
    }
    let id: Rc<str> = Uuid::generate(|| turn.rng.u64(..)).to_string().into();
    if instance_id.is_none() && join.can_be_invited {
        return Err(GroupError::MemberIdRequired(id.to_string()));
    }
    let old_id = instance_id.and_then(|it| draft.group.id_of_instance(it).cloned());
    let member = old_id.map(|old_id| draft.succeed(&old_id, &id));
    Ok((id, member.unwrap_or_default()))
}

/// Also gives the protocol that the member was told to use.
fn verify(
    draft: &Draft,
    identity: &Identity,
    generation: i32,
) -> Result<(Rc<str>, Member, Protocol), GroupError> {
    let instance_id = identity.instance_id.as_deref();
    let (id, member) = draft.group.verify(&identity.member_id, instance_id)?;
    let protocol = member.profile.classic.as_ref();
    let protocol = protocol.and_then(|it| it.protocols.first()).cloned();
    let protocol = protocol.ok_or(GroupError::UnknownMember)?;
    match member.holding.epoch.0 == generation {
        true => Ok((id, member, protocol)),
        false => Err(GroupError::IllegalGeneration),
    }
}

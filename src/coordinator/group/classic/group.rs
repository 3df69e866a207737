//! One classic group's way from generation to generation.
//!
//! Only settled generations are stored. A rebalance lives in memory until its end asks for a
//! [`Save`], so a successor starts from the last generation that anyone was given partitions in.

use std::collections::BTreeSet;
use std::mem;
use std::rc::Rc;
use std::time::Instant;

use super::generation::Generation;
use super::roster::{Member, Roster, new_member_id};
use super::save::{Save, Takeover};
use super::waits::Waits;
use super::{Identity, Join, JoinResponder, Phase, Protocol};
use super::{StoredGroup, Sync, SyncResponder};
use crate::coordinator::group::GroupError;
use crate::coordinator::{CoordinatorError, Responder, Turn};
use crate::metrics::{self, Counter};
use crate::types::Timestamp;

/// How long a member may wait for its first generation. Its client has given up by then, and an
/// old one would join again under a new id each time.
const NEW_MEMBER_PATIENCE_MS: i32 = 300_000;
/// Keeps a rebalance that nobody joins from spinning, whatever timeout the members chose.
const REBALANCE_RETRY_MS_MIN: i32 = 100;

#[derive(Debug)]
pub struct ClassicGroup {
    id: Rc<str>,
    phase: Phase,
    generation: Generation,
    roster: Roster,
    /// Its record has no leader: it comes from a consumer group that had not settled.
    needs_assignment: bool,
    waits: Waits,
}

impl ClassicGroup {
    pub fn new(id: Rc<str>) -> Self {
        Self {
            id,
            phase: Phase::Empty,
            generation: Generation::default(),
            roster: Roster::default(),
            needs_assignment: false,
            waits: Waits::default(),
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn since(&self) -> Timestamp {
        self.generation.since
    }

    pub fn generation(&self) -> i32 {
        self.generation.number
    }

    pub fn protocol_type(&self) -> &str {
        &self.generation.protocol_type
    }

    /// Empty between the last member and the next generation.
    pub fn protocol(&self) -> &str {
        self.generation.protocol()
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// `None` unless the members are consumers whose subscriptions can be read.
    pub fn topics(&self) -> Option<&BTreeSet<String>> {
        self.generation.topics.as_ref()
    }

    pub fn has_consumers(&self) -> bool {
        self.generation.is_of_consumers()
    }

    /// Whether a client has been given an id, and has yet to join with it.
    pub fn has_invitations(&self) -> bool {
        !self.waits.invited.is_empty()
    }

    pub fn size_bytes(&self) -> usize {
        let topics_bytes = 64 * self.topics().map_or(0, BTreeSet::len);
        self.protocol_type().len()
            + topics_bytes
            + self.roster.size_bytes()
            + self.waits.size_bytes()
    }

    /// Whether `join` is from a new member, or makes an old one larger.
    pub fn grows_by(&self, join: &Join) -> bool {
        let Identity {
            member_id,
            instance_id,
        } = &join.identity;
        let former_id = instance_id
            .as_ref()
            .and_then(|it| self.roster.id_of_instance(it));
        let size_of =
            |protocols, client_id: &str| Protocol::size_bytes(protocols) + client_id.len();
        self.roster
            .get(former_id.unwrap_or(member_id))
            .is_none_or(|old| {
                size_of(&join.protocols, &join.client_id) > size_of(&old.protocols, &old.client_id)
            })
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.waits.deadline()
    }

    /// Members that stay keep what a record does not hold: their other protocols, their sessions
    /// and their parked requests.
    pub fn replay(&mut self, stored: StoredGroup) {
        let protocol = stored.protocol.as_deref().unwrap_or_default();
        let mut roster = Roster::default();
        for member in stored.members {
            let id = member.member_id.clone();
            let mut member = Member::restored(member, protocol);
            if let Some(live) = self.roster.get(&id)
                && live.metadata(protocol) == member.metadata(protocol)
            {
                member.protocols.clone_from(&live.protocols);
            }
            roster.put(&id, member);
        }
        self.needs_assignment = stored.leader.is_none() && !roster.is_empty();
        roster.elect(&stored.leader.unwrap_or_default());
        self.phase = match roster.is_empty() {
            true => Phase::Empty,
            false => Phase::Stable,
        };
        self.generation = Generation {
            number: stored.generation,
            since: stored.since,
            protocol_type: stored.protocol_type,
            protocol: stored.protocol,
            topics: None,
        };
        self.roster = roster;
        self.generation.read_subscriptions(&self.roster);
    }

    /// Gives every member of a group that was loaded a whole session to show itself.
    #[must_use]
    pub fn start(&mut self, turn: &Turn<'_>) -> Option<Save> {
        self.renew_all(turn);
        if self.needs_assignment {
            return self.rebalance(turn, "it has left the consumer protocol");
        }
        let is_too_large = self.roster.len() > turn.config.group_max_size;
        is_too_large.then(|| self.rebalance(turn, "it is over group.max.size"))?
    }

    #[must_use]
    pub fn join(
        &mut self,
        turn: &mut Turn<'_>,
        join: Join,
        responder: JoinResponder,
    ) -> Option<Save> {
        let id = join.identity.member_id.clone();
        if !self.has_room_for(&id, turn.config.group_max_size) {
            responder.answer(Err(GroupError::GroupFull));
            self.remove(&id);
            return self.complete_if_all_joined(turn);
        }
        if !self.supports(&join) {
            return refuse(responder, GroupError::InconsistentProtocol);
        }
        if id.is_empty() {
            return self.join_without_id(turn, join, responder);
        }
        if join.identity.instance_id.is_none() && self.waits.take_invitation(&id) {
            return self.admit(turn, id, join, responder);
        }
        let member = match self.roster.verify(&join.identity) {
            Ok(member) => member,
            Err(error) => return refuse(responder, error),
        };
        // A member that only lost its answer gets it again. But a leader joins a stable group to
        // have it assigned anew.
        let is_repeat = member.protocols == join.protocols
            && match self.phase {
                Phase::Assigning => true,
                Phase::Stable => !self.roster.is_leader(&id),
                Phase::Empty | Phase::Joining => false,
            };
        if is_repeat {
            responder.answer(Ok(self.generation.joined(&self.roster, &id)));
            return None;
        }
        self.roster.put(&id, member.rejoining(join));
        self.waits.park_join(id, responder);
        self.rebalance(turn, "a member has joined again")
    }

    #[must_use]
    pub fn sync(&mut self, sync: Sync, responder: SyncResponder) -> Option<Save> {
        if let Err(error) = self.check_sync(&sync) {
            return refuse(responder, error);
        }
        let id = sync.identity.member_id;
        self.waits.count_sync(&id);
        if self.phase == Phase::Stable {
            responder.answer(Ok(self.generation.synced(&self.roster, &id)));
            return None;
        }
        let is_leader = self.roster.is_leader(&id);
        self.waits.park_sync(id, responder);
        is_leader.then_some(Save::Assignment(sync.assignments))
    }

    pub fn heartbeat(
        &mut self,
        turn: &Turn<'_>,
        identity: &Identity,
        generation: i32,
    ) -> Result<(), GroupError> {
        self.verify(identity, generation)?;
        self.renew(turn, &identity.member_id);
        match self.phase {
            Phase::Joining => Err(GroupError::Rebalancing),
            _ => Ok(()),
        }
    }

    /// Gives an outcome for each of `leaving`.
    #[must_use]
    pub fn leave(
        &mut self,
        turn: &Turn<'_>,
        leaving: &[Identity],
    ) -> (Vec<Result<(), GroupError>>, Option<Save>) {
        let size_before = self.roster.len();
        let leave = |identity: &Identity| {
            let id = match (&*identity.member_id, &identity.instance_id) {
                ("", Some(instance_id)) => {
                    let id = self.roster.id_of_instance(instance_id);
                    id.ok_or(GroupError::UnknownMember)?
                }
                (id, _) if self.waits.invited.contains(id) => id,
                (id, _) => self.roster.verify(identity).map(|_| id)?,
            };
            self.remove(&String::from(id));
            Ok(())
        };
        let outcomes = leaving.iter().map(leave).collect();
        let save = match self.roster.len() < size_before {
            true => self.rebalance(turn, "a member has left"),
            false => self.complete_if_all_joined(turn),
        };
        (outcomes, save)
    }

    /// Whether offsets may be committed. A member's own commit also counts as its heartbeat.
    pub fn admit_commit(
        &mut self,
        turn: &Turn<'_>,
        identity: &Identity,
        generation: i32,
        is_transactional: bool,
    ) -> Result<(), GroupError> {
        // Producers before KIP-447 do not say whose offsets they commit.
        let is_anonymous = is_transactional && *identity == Identity::default();
        if generation < 0 && (self.phase == Phase::Empty || is_anonymous) {
            return Ok(());
        }
        self.verify(identity, generation)?;
        match self.phase {
            _ if is_transactional => {}
            Phase::Assigning => return Err(GroupError::Rebalancing),
            _ => self.renew(turn, &identity.member_id),
        }
        Ok(())
    }

    /// The group is about to go, and its members may live on in a consumer group.
    pub fn dissolve(&mut self) {
        for (id, _) in self.roster.iter() {
            self.waits.dismiss(id, GroupError::Rebalancing);
        }
    }

    /// Serves one timer that is due.
    #[must_use]
    pub fn expire(&mut self, turn: &Turn<'_>) -> Option<Save> {
        if let Some(id) = self.waits.sessions.pop_due(turn.clock) {
            return self.end_session(turn, &id);
        }
        if !self.waits.phase_is_over(turn) {
            return None;
        }
        if self.phase == Phase::Joining {
            return self.complete_join(turn);
        }
        for id in mem::take(&mut self.waits.unsynced) {
            self.remove(&id);
        }
        self.rebalance(turn, "a member has not asked for its assignment")
    }

    /// Starts a rebalance, or sees whether the one under way can go on.
    #[must_use]
    pub fn rebalance(&mut self, turn: &Turn<'_>, reason: &str) -> Option<Save> {
        if self.phase != Phase::Joining {
            tracing::info!("group {:?} rebalances: {reason}", self.id);
            self.answer_syncs(turn, Err(GroupError::Rebalancing));
            let is_first = mem::replace(&mut self.phase, Phase::Joining) == Phase::Empty;
            let timeout_ms = self.roster.rebalance_timeout_ms();
            self.waits.begin_joining(turn, timeout_ms, is_first);
        }
        self.complete_if_all_joined(turn)
    }

    /// The group as it is once `save` has been made.
    pub fn record(&self, save: &Save, now: Timestamp) -> StoredGroup {
        save.record(&self.generation, &self.roster, now)
    }

    /// Goes on after the record of `save` was written and replayed, or refused.
    #[must_use]
    pub fn saved(
        &mut self,
        turn: &Turn<'_>,
        save: Save,
        written: Result<(), CoordinatorError>,
    ) -> Option<Save> {
        if let Err(error) = &written {
            tracing::warn!("cannot store group {:?}: {error}", self.id);
        }
        match (save, written) {
            // Without the record, a successor waits for the old members' sessions to end.
            (Save::Emptiness, _) => None,
            (Save::Assignment(_), Ok(())) => {
                let (id, generation, size) = (&self.id, self.generation.number, self.roster.len());
                tracing::info!("group {id:?} is stable in generation {generation}, size {size}");
                metrics::add(Counter::Rebalances, 1);
                self.answer_syncs(turn, Ok(()));
                None
            }
            (Save::Assignment(_), Err(error)) => {
                self.answer_syncs(turn, Err(GroupError::unstored(error)));
                self.rebalance(turn, "its assignment could not be stored")
            }
            (Save::Takeover(takeover), Ok(())) => {
                self.finish_takeover(turn, *takeover);
                None
            }
            (Save::Takeover(takeover), Err(error)) => {
                refuse(takeover.responder, GroupError::unstored(error))
            }
        }
    }

    /// During a rebalance only those who have joined count, so that a group can shrink to a new
    /// limit.
    fn has_room_for(&self, id: &str, size_max: usize) -> bool {
        match self.phase {
            Phase::Empty => true,
            Phase::Joining => {
                self.waits.joins.contains_key(id) || self.waits.joins.len() < size_max
            }
            _ => self.roster.get(id).is_some() || self.roster.len() < size_max,
        }
    }

    fn supports(&self, join: &Join) -> bool {
        let mut names = join.protocols.iter().map(|protocol| &protocol.name);
        match self.phase {
            Phase::Empty => !join.protocol_type.is_empty() && !join.protocols.is_empty(),
            _ => {
                join.protocol_type == self.generation.protocol_type
                    && names.any(|name| self.roster.all_support(name))
            }
        }
    }

    fn verify(&self, identity: &Identity, generation: i32) -> Result<(), GroupError> {
        self.roster.verify(identity)?;
        match generation == self.generation.number {
            true => Ok(()),
            false => Err(GroupError::IllegalGeneration),
        }
    }

    fn check_sync(&self, sync: &Sync) -> Result<(), GroupError> {
        self.verify(&sync.identity, sync.generation)?;
        if sync.contradicts(self.protocol_type(), self.generation.protocol.as_deref()) {
            return Err(GroupError::InconsistentProtocol);
        }
        match self.phase {
            Phase::Joining => Err(GroupError::Rebalancing),
            _ => Ok(()),
        }
    }

    fn join_without_id(
        &mut self,
        turn: &mut Turn<'_>,
        join: Join,
        responder: JoinResponder,
    ) -> Option<Save> {
        let new_id = new_member_id(&join, turn.rng);
        let instance_id = join.identity.instance_id.as_deref();
        if instance_id.is_none() && join.can_be_invited {
            self.waits.renew(turn, &new_id, join.session_timeout_ms);
            self.waits.invite(&new_id);
            return refuse(responder, GroupError::MemberIdRequired(new_id));
        }
        let old_id = instance_id.and_then(|instance_id| self.roster.id_of_instance(instance_id));
        let Some((old_id, old)) = old_id.and_then(|id| Some((id.clone(), self.roster.get(id)?)))
        else {
            return self.admit(turn, new_id, join, responder);
        };
        let can_skip_assignment = join.can_skip_assignment;
        let member = old.rejoining(join);
        if self.phase == Phase::Stable
            && self.roster.vote_with(&old_id, &member).as_deref() == Some(self.protocol())
        {
            return Some(Save::Takeover(Box::new(Takeover {
                old_id,
                new_id,
                member,
                can_skip_assignment,
                responder,
            })));
        }
        self.waits.dismiss(&old_id, GroupError::FencedInstance);
        self.roster.replace(&old_id, &new_id, member);
        self.renew(turn, &new_id);
        self.waits.park_join(new_id, responder);
        self.rebalance(turn, "a static member has returned")
    }

    fn admit(
        &mut self,
        turn: &Turn<'_>,
        id: String,
        join: Join,
        responder: JoinResponder,
    ) -> Option<Save> {
        self.generation
            .protocol_type
            .clone_from(&join.protocol_type);
        self.roster.put(&id, Member::joining(join));
        self.waits.renew(turn, &id, NEW_MEMBER_PATIENCE_MS);
        self.waits.park_join(id, responder);
        self.waits.count_arrival();
        self.rebalance(turn, "it has a new member")
    }

    fn finish_takeover(&mut self, turn: &Turn<'_>, takeover: Takeover) {
        let Takeover { old_id, new_id, .. } = takeover;
        self.waits.dismiss(&old_id, GroupError::FencedInstance);
        self.roster.put(&new_id, takeover.member);
        self.renew(turn, &new_id);
        let mut joined = self.generation.joined(&self.roster, &new_id);
        if self.roster.is_leader(&new_id) {
            match takeover.can_skip_assignment {
                true => joined.skip_assignment = true,
                // It would make an assignment that nobody hands out, so it is not told it leads.
                false => (joined.leader, joined.members) = (old_id, Vec::new()),
            }
        }
        takeover.responder.answer(Ok(joined));
    }

    /// A member that waits for an answer cannot send heartbeats; the answer renews its session.
    fn end_session(&mut self, turn: &Turn<'_>, id: &str) -> Option<Save> {
        let Some(member) = self.roster.get(id) else {
            self.remove(id);
            return self.complete_if_all_joined(turn);
        };
        if self.waits.is_parked(id) && !member.is_new {
            return None;
        }
        tracing::info!("group {:?} has not heard from member {id:?}", self.id);
        self.remove(id);
        self.rebalance(turn, "a session has ended")
    }

    fn complete_if_all_joined(&mut self, turn: &Turn<'_>) -> Option<Save> {
        let can_complete = self.phase == Phase::Joining && self.waits.all_joined(self.roster.len());
        can_complete.then(|| self.complete_join(turn))?
    }

    /// Static members keep their place although they have not joined, but cannot lead.
    fn complete_join(&mut self, turn: &Turn<'_>) -> Option<Save> {
        let is_absent = |id: &String| !self.waits.joins.contains_key(id);
        let dropped = (self.roster.iter())
            .filter(|(id, member)| member.instance_id.is_none() && is_absent(id))
            .map(|(id, _)| id.clone());
        for id in Vec::from_iter(dropped) {
            tracing::info!("group {:?} gave up waiting for member {id:?}", self.id);
            self.remove(&id);
        }
        let timeout_ms = self.roster.rebalance_timeout_ms();
        if let Some(leader) = self.roster.leader()
            && !self.waits.joins.contains_key(leader)
        {
            let Some(present) = self.waits.joins.keys().next() else {
                let timeout_ms = timeout_ms.max(REBALANCE_RETRY_MS_MIN);
                self.waits.begin_joining(turn, timeout_ms, false);
                return None;
            };
            self.roster.elect(present);
        }

        self.roster.begin_generation();
        self.generation.advance(&self.roster);
        let ids = self.roster.iter().map(|(id, _)| id.clone());
        let joins = self.waits.end_joining(turn, timeout_ms, ids.collect());
        if self.roster.is_empty() {
            (self.phase, self.generation.since) = (Phase::Empty, turn.now);
            return Some(Save::Emptiness);
        }
        self.phase = Phase::Assigning;
        self.renew_all(turn);
        for (id, responder) in joins {
            responder.answer(Ok(self.generation.joined(&self.roster, &id)));
        }
        None
    }

    fn answer_syncs(&mut self, turn: &Turn<'_>, outcome: Result<(), GroupError>) {
        for (id, responder) in mem::take(&mut self.waits.syncs) {
            self.renew(turn, &id);
            responder.answer(
                outcome
                    .clone()
                    .map(|()| self.generation.synced(&self.roster, &id)),
            );
        }
    }

    fn renew(&mut self, turn: &Turn<'_>, id: &str) {
        if let Some(member) = self.roster.get(id) {
            self.waits.renew(turn, id, member.session_timeout_ms);
        }
    }

    fn renew_all(&mut self, turn: &Turn<'_>) {
        for (id, member) in self.roster.iter() {
            self.waits.renew(turn, id, member.session_timeout_ms);
        }
    }

    fn remove(&mut self, id: &str) {
        self.waits.dismiss(id, GroupError::RemovedMember);
        self.roster.remove(id);
    }
}

fn refuse<T>(responder: Responder<Result<T, GroupError>>, error: GroupError) -> Option<Save> {
    responder.answer(Err(error));
    None
}

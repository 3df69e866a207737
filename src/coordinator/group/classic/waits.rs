//! What a classic group is waiting for, who is waiting for it, and until when. None of it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Instant;

use super::{JoinResponder, SyncResponder};
use crate::coordinator::group::GroupError;
use crate::coordinator::{Deadlines, Turn};

/// All by member id. A member has at most one request of each kind parked, so clients that hang up
/// and retry add nothing.
#[derive(Debug, Default)]
pub struct Waits {
    /// Have been told their ids, and hold up a rebalance until they join or their sessions end.
    pub invited: BTreeSet<String>,
    invited_bytes: usize,
    pub joins: BTreeMap<String, JoinResponder>,
    pub syncs: BTreeMap<String, SyncResponder>,
    /// Have not asked for their assignment in this generation.
    pub unsynced: BTreeSet<String>,
    pub sessions: Deadlines<String>,
    /// When the group stops waiting for joins, or for `unsynced`.
    phase_deadline: Option<Instant>,
    initial_delay: Option<InitialDelay>,
}

/// An empty group waits for as long as members keep arriving, to take them all in one rebalance.
#[derive(Debug)]
struct InitialDelay {
    has_arrivals: bool,
    /// What is left of the rebalance timeout.
    remaining_ms: i32,
}

impl Waits {
    pub fn deadline(&self) -> Option<Instant> {
        self.sessions
            .first()
            .into_iter()
            .chain(self.phase_deadline)
            .min()
    }

    pub fn renew(&mut self, turn: &Turn<'_>, id: &str, timeout_ms: i32) {
        self.sessions
            .set(id.into(), turn.deadline_after(timeout_ms));
    }

    pub fn invite(&mut self, id: &str) {
        self.invited.insert(id.into());
        self.invited_bytes += invitation_bytes(id);
    }

    /// Whether `id` had an invitation.
    pub fn take_invitation(&mut self, id: &str) -> bool {
        let was_invited = self.invited.remove(id);
        self.invited_bytes -= usize::from(was_invited) * invitation_bytes(id);
        was_invited
    }

    /// An estimate of the memory for those who are not members yet.
    pub fn size_bytes(&self) -> usize {
        self.invited_bytes
    }

    pub fn is_parked(&self, id: &str) -> bool {
        self.joins.contains_key(id) || self.syncs.contains_key(id)
    }

    pub fn park_join(&mut self, id: String, responder: JoinResponder) {
        if let Some(superseded) = self.joins.insert(id, responder) {
            superseded.answer(Err(GroupError::Rebalancing));
        }
    }

    pub fn park_sync(&mut self, id: String, responder: SyncResponder) {
        if let Some(superseded) = self.syncs.insert(id, responder) {
            superseded.answer(Err(GroupError::Rebalancing));
        }
    }

    pub fn count_arrival(&mut self) {
        if let Some(delay) = &mut self.initial_delay {
            delay.has_arrivals = true;
        }
    }

    pub fn count_sync(&mut self, id: &str) {
        if self.unsynced.remove(id) && self.unsynced.is_empty() {
            self.phase_deadline = None;
        }
    }

    /// Forgets `id`, and answers its parked requests with `error`.
    pub fn dismiss(&mut self, id: &str, error: GroupError) {
        self.take_invitation(id);
        self.count_sync(id);
        self.sessions.cancel(&id.into());
        if let Some(responder) = self.joins.remove(id) {
            responder.answer(Err(error.clone()));
        }
        if let Some(responder) = self.syncs.remove(id) {
            responder.answer(Err(error));
        }
    }

    pub fn begin_joining(&mut self, turn: &Turn<'_>, timeout_ms: i32, was_empty: bool) {
        let delay_ms = turn.config.group_initial_rebalance_delay_ms;
        self.unsynced.clear();
        let wait_ms = if was_empty { delay_ms } else { timeout_ms };
        self.phase_deadline = Some(turn.deadline_after(wait_ms));
        self.initial_delay = was_empty.then(|| InitialDelay {
            has_arrivals: false,
            remaining_ms: timeout_ms - delay_ms,
        });
    }

    pub fn all_joined(&self, member_count: usize) -> bool {
        self.initial_delay.is_none() && self.invited.is_empty() && self.joins.len() == member_count
    }

    /// Begins to wait for `members` to sync, and gives the joins that are to be answered.
    pub fn end_joining(
        &mut self,
        turn: &Turn<'_>,
        timeout_ms: i32,
        members: BTreeSet<String>,
    ) -> BTreeMap<String, JoinResponder> {
        self.phase_deadline = (!members.is_empty()).then(|| turn.deadline_after(timeout_ms));
        (self.initial_delay, self.unsynced) = (None, members);
        mem::take(&mut self.joins)
    }

    /// Prolongs an initial delay instead, if members are still arriving.
    pub fn phase_is_over(&mut self, turn: &Turn<'_>) -> bool {
        if self
            .phase_deadline
            .take_if(|due| *due <= turn.clock)
            .is_none()
        {
            return false;
        }
        match &mut self.initial_delay {
            Some(delay) if delay.has_arrivals && delay.remaining_ms > 0 => {
                let delay_ms =
                    (turn.config.group_initial_rebalance_delay_ms).min(delay.remaining_ms);
                (delay.has_arrivals, delay.remaining_ms) = (false, delay.remaining_ms - delay_ms);
                self.phase_deadline = Some(turn.deadline_after(delay_ms));
                false
            }
            _ => true,
        }
    }
}

fn invitation_bytes(id: &str) -> usize {
    256 + 3 * id.len()
}

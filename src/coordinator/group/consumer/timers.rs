//! The two timers of each member. It is removed when either runs out.

use std::rc::Rc;
use std::time::Instant;

use super::member::Profile;
use crate::config::GroupConfig;
use crate::coordinator::{Deadlines, Turn};

/// A group's id, and a member's.
pub type Seat = (Rc<str>, Rc<str>);

#[derive(Debug, Default)]
pub struct Timers {
    sessions: Deadlines<Seat>,
    /// For giving partitions up; for a classic member, for its next JoinGroup or SyncGroup.
    rebalances: Deadlines<Seat>,
}

impl Timers {
    /// Starts the session timeout afresh: a classic member's own, or else the group's.
    pub fn renew(&mut self, turn: &Turn<'_>, seat: &Seat, profile: &Profile, group: &GroupConfig) {
        let own_ms = profile.classic.as_ref().map(|it| it.session_timeout_ms);
        let deadline = turn.deadline_after(own_ms.unwrap_or(group.session_timeout_ms));
        self.sessions.set(seat.clone(), deadline);
    }

    /// Starts the rebalance timeout, unless that is running.
    pub fn start_rebalance(&mut self, turn: &Turn<'_>, seat: &Seat, profile: &Profile) {
        if !self.rebalances.contains(seat) {
            let deadline = turn.deadline_after(profile.rebalance_timeout_ms);
            self.rebalances.set(seat.clone(), deadline);
        }
    }

    pub fn end_rebalance(&mut self, seat: &Seat) {
        self.rebalances.cancel(seat);
    }

    pub fn cancel(&mut self, seat: &Seat) {
        self.sessions.cancel(seat);
        self.rebalances.cancel(seat);
    }

    /// For a member whose removal could not be stored.
    pub fn put_off(&mut self, seat: Seat, deadline: Instant) {
        self.sessions.set(seat, deadline);
    }

    pub fn first(&self) -> Option<Instant> {
        let firsts = [self.sessions.first(), self.rebalances.first()];
        firsts.into_iter().flatten().min()
    }

    /// A member whose time is up, and why.
    pub fn pop_due(&mut self, clock: Instant) -> Option<(Seat, &'static str)> {
        if let Some(seat) = self.sessions.pop_due(clock) {
            return Some((seat, "its session has ended"));
        }
        let seat = self.rebalances.pop_due(clock)?;
        Some((seat, "it has not followed a rebalance in time"))
    }
}

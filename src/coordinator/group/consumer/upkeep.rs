//! What happens without a request: members time out, and patterns meet topics.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use super::draft::Draft;
use super::patterns::{Patterns, Resolved};
use super::records::{Change, ConsumerRecord, Matches};
use super::timers::Timers;
use super::{ConsumerGroup, settings, store};
use crate::coordinator::Turn;
use crate::coordinator::group::{GroupError, Groups};
use crate::security::Caller;

const RETRY_DELAY_MS: i32 = 1000;

/// All that the consumer groups of one coordinator have beside what is stored.
#[derive(Debug, Default)]
pub struct Upkeep {
    pub(super) timers: Timers,
    patterns: Patterns,
    patterns_due: Option<Instant>,
}

impl Upkeep {
    /// Gives every member of a group that was loaded its whole time to show itself.
    pub fn start(&mut self, turn: &Turn<'_>, id: &Rc<str>, group: &ConsumerGroup) {
        let settings = settings(turn, id);
        for (member_id, member) in &group.members {
            let seat = (id.clone(), member_id.clone());
            self.timers.renew(turn, &seat, &member.profile, &settings);
            if member.profile.classic.is_none() && !member.holding.revoking.is_empty() {
                self.timers.start_rebalance(turn, &seat, &member.profile);
            }
        }
        self.plan_patterns(turn);
    }

    /// Groups learn of the topics that they name at their next heartbeat.
    pub fn topics_changed(&mut self, turn: &Turn<'_>) {
        self.patterns.topics_changed();
        self.plan_patterns(turn);
    }

    /// Offers a member's rights for matching its pattern. They are taken unless the pattern has
    /// those of another member that still uses it, so that members do not take turns.
    pub(super) fn sponsor(
        &mut self,
        turn: &Turn<'_>,
        draft: &Draft,
        member_id: &Rc<str>,
        caller: &Caller,
    ) {
        let pattern_of =
            |id: &str| Some(&draft.group.members.get(id)?.profile.subscription.pattern);
        let Some(pattern) = pattern_of(member_id).filter(|it| !it.is_empty()) else {
            return;
        };
        let key = (draft.id.clone(), pattern.as_str().into());
        let other = self.patterns.sponsor_of(&key).filter(|id| *id != member_id);
        if other.is_none_or(|id| pattern_of(id) != Some(pattern)) {
            self.patterns.sponsor(&key, member_id, caller);
            self.plan_patterns(turn);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = [self.timers.first(), self.patterns_due];
        deadlines.into_iter().flatten().min()
    }

    pub(super) fn notice(&mut self, ConsumerRecord { group, change }: &ConsumerRecord) {
        match change {
            Change::Profile(member, None) => self.timers.cancel(&(group.clone(), member.clone())),
            Change::Profile(_, Some(profile)) if !profile.subscription.pattern.is_empty() => {
                let pattern = profile.subscription.pattern.as_str();
                self.patterns.watch((group.clone(), pattern.into()));
            }
            Change::Pattern(text, None) => self.patterns.forget(&(group.clone(), text.clone())),
            _ => {}
        }
    }

    pub(super) fn plan_patterns(&mut self, turn: &Turn<'_>) {
        let due = self.patterns_due.unwrap_or(turn.clock);
        self.patterns_due = self.patterns.next().map(|_| due);
    }
}

/// Does one step of what is due.
pub fn expire(groups: &mut Groups, turn: &mut Turn<'_>) {
    let upkeep = &mut groups.upkeep;
    if let Some((seat @ (id, member_id), cause)) = &upkeep.timers.pop_due(turn.clock) {
        let draft = Draft::open(groups, id).expect("a timer ends with its member");
        match store::remove(groups, turn, draft, &BTreeSet::from([member_id.clone()])) {
            Ok(()) => tracing::info!("group {id:?} has removed member {member_id:?}: {cause}"),
            Err(_) => {
                (groups.upkeep.timers).put_off(seat.clone(), turn.deadline_after(RETRY_DELAY_MS))
            }
        }
    } else if (upkeep.patterns_due.take_if(|due| *due <= turn.clock)).is_some() {
        match_patterns(groups, turn);
        groups.upkeep.plan_patterns(turn);
    }
}

fn match_patterns(groups: &mut Groups, turn: &mut Turn<'_>) {
    let Some(key @ (id, pattern)) = &groups.upkeep.patterns.next().cloned() else {
        return;
    };
    let draft = Draft::open(groups, id);
    let Some(mut draft) = draft.filter(|it| it.group.has_pattern(pattern)) else {
        return groups.upkeep.patterns.forget(key);
    };
    let stored = draft.group.matches.get(pattern).cloned();
    let stored = stored.as_ref().map(|it| &it.names);
    let Some(Resolved { names, image }) =
        groups.upkeep.patterns.step(stored, turn.image, turn.config)
    else {
        return;
    };
    if stored != Some(&names) {
        let is_news = stored.is_some() || !names.is_empty();
        let matches = Matches {
            names,
            image_version: image.version() as i64,
            at: turn.now,
        };
        draft.push(Change::Pattern(pattern.clone(), Some(matches.into())));
        if is_news {
            draft.begin_epoch(turn.image);
        }
    }
    match store::store(groups, turn, &draft) {
        Ok(()) => groups.upkeep.patterns.confirm(key, image),
        Err(GroupError::GroupTooLarge) => {
            tracing::warn!("{pattern:?} of group {id:?} matches more topics than can be stored");
        }
        Err(_) => {
            groups.upkeep.patterns.topics_changed();
            groups.upkeep.patterns_due = Some(turn.deadline_after(RETRY_DELAY_MS));
        }
    }
}

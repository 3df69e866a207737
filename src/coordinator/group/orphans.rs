//! The offsets of deleted topics whose tombstones the log has yet to take.
//!
//! They are known by their topic's name, since not every record has a topic id. So a group's
//! orphans must go before it commits again, perhaps for a new topic of that name.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::table::id_after;
use super::{Groups, STEP_ITEMS};
use crate::coordinator::{CoordinatorError, Deadlines, Machine, Turn};

const RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Orphans {
    /// The names of deleted topics, by group.
    topics: BTreeMap<Rc<str>, BTreeSet<Rc<str>>>,
    retries: Deadlines<Rc<str>>,
    searches: Vec<Search>,
}

/// A walk through the groups for the offsets of some deleted topics.
#[derive(Debug)]
struct Search {
    topics: BTreeSet<Rc<str>>,
    began: Instant,
    next_group: Rc<str>,
    /// Those from `next_group` on that could not wait for their turn.
    done_early: BTreeSet<Rc<str>>,
}

impl Search {
    fn has_yet_to_visit(&self, group: &str) -> bool {
        *group >= *self.next_group && !self.done_early.contains(group)
    }
}

impl Orphans {
    pub fn has(&self, group: &str, topic: &str) -> bool {
        let is_sought = |it: &Search| it.topics.contains(topic) && it.has_yet_to_visit(group);
        (self.topics.get(group)).is_some_and(|topics| topics.contains(topic))
            || self.searches.iter().any(is_sought)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let search = self.searches.first().map(|it| it.began);
        search.or(self.retries.first())
    }
}

/// Removes every group's offsets of the `deleted` topics, now or as soon as the log allows.
pub fn remove_topics(groups: &mut Groups, turn: &mut Turn<'_>, deleted: BTreeSet<Rc<str>>) {
    groups.orphans.searches.push(Search {
        topics: deleted,
        began: turn.clock,
        next_group: "".into(),
        done_early: BTreeSet::new(),
    });
    search(groups, turn);
}

/// Does one step of what is due.
pub fn expire(groups: &mut Groups, turn: &mut Turn<'_>) {
    if !groups.orphans.searches.is_empty() {
        search(groups, turn);
    } else if let Some(id) = groups.orphans.retries.pop_due(turn.clock) {
        let _retried_unless_done = remove(groups, turn, &id);
    }
}

/// Takes the oldest search a step further.
fn search(groups: &mut Groups, turn: &mut Turn<'_>) {
    let mut seen = 0;
    while seen < STEP_ITEMS {
        let first = &groups.orphans.searches[0].next_group;
        let Some(id) = groups.offsets.groups_from(first).next().cloned() else {
            groups.orphans.searches.remove(0);
            return;
        };
        seen += 1 + groups.offsets.count_of(&id);
        if let Err(error) = remove(groups, turn, &id) {
            let log = Groups::TOPIC;
            tracing::warn!("cannot yet remove offsets of group {id:?} from {log}: {error}");
        }
        let search = &mut groups.orphans.searches[0];
        search.done_early.remove(&id);
        search.next_group = id_after(&id);
    }
}

/// Notes what the searches under way would find in one group.
fn visit(groups: &mut Groups, id: &str) {
    let Orphans {
        topics, searches, ..
    } = &mut groups.orphans;
    for search in searches.iter_mut().filter(|it| it.has_yet_to_visit(id)) {
        let found = groups.offsets.of(id).map(|(it, _)| &it.topic);
        let found = BTreeSet::from_iter(found.filter(|it| search.topics.contains(*it)).cloned());
        if !found.is_empty() {
            topics.entry(id.into()).or_default().extend(found);
        }
        search.done_early.insert(id.into());
    }
}

/// Removes the orphans of one group, if it has any. After an error a retry is planned.
pub fn remove(groups: &mut Groups, turn: &mut Turn<'_>, id: &str) -> Result<(), CoordinatorError> {
    visit(groups, id);
    let Some((id, topics)) = groups.orphans.topics.remove_entry(id) else {
        return Ok(());
    };
    let tombstones = (groups.offsets).tombstones(&id, |it, _| topics.contains(&it.topic));
    let written = turn.write_in_parts(groups, tombstones);
    let orphans = &mut groups.orphans;
    match written {
        Ok(()) => orphans.retries.cancel(&id),
        Err(_) => {
            orphans.retries.set(id.clone(), turn.clock + RETRY_DELAY);
            orphans.topics.insert(id, topics);
        }
    }
    written
}

//! Turns drafts into writes, and records into groups.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::draft::Draft;
use super::records::{Change, ConsumerRecord};
use super::{ConsumerGroup, migration, settings};
use crate::coordinator::group::table::Group;
use crate::coordinator::group::{GroupError, Groups, Record};
use crate::coordinator::{CoordinatorError, Room, Turn};
use crate::metrics::{self, Counter};

/// A record that is no tombstone implies its group, also in the place of a classic one: compaction
/// may have removed what came between them.
pub fn replay(groups: &mut Groups, record: ConsumerRecord) {
    groups.upkeep.notice(&record);
    let ConsumerRecord { group: id, change } = record;
    match groups.table.get_mut(&id) {
        Some(Group::Consumer(_)) if change == Change::Group(None) => groups.table.remove(&id),
        Some(Group::Consumer(group)) => {
            group.replay(change);
            groups.table.recount(&id);
        }
        _ if change.is_tombstone() => {}
        _ => {
            let mut group = ConsumerGroup::default();
            group.replay(change);
            groups.table.insert(id, Group::Consumer(group));
        }
    }
}

/// The records that delete a group.
pub fn tombstones(id: &Rc<str>, group: &ConsumerGroup) -> Vec<Record> {
    let mut draft = Draft::new(id.clone(), group.clone());
    draft.dissolve();
    draft.records().collect()
}

/// Writes `draft` as one batch, after the tombstone of a classic group that it replaces.
///
/// Only new targets that are too many for that are written in parts. A first part of them is
/// harmless: no member gets a partition that another holds, and the next target repairs the rest.
pub(super) fn store(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    draft: &Draft,
) -> Result<(), GroupError> {
    let id = &draft.id;
    match groups.table.get(id) {
        None => turn.check_room(Room::ForNewIds)?,
        Some(old) if draft.group.member_count() < old.member_count() => {}
        Some(old) if draft.group.size_bytes() > old.size_bytes() => {
            turn.check_room(Room::ToGrow)?
        }
        Some(_) => {}
    }
    let first = (groups.table.classic(id)).map(|_| Record::Classic(id.clone(), None));
    let records = || Vec::from_iter(first.iter().cloned().chain(draft.records()));
    let mut written = turn.write(groups, records());
    if written == Err(CoordinatorError::BatchTooLarge) && !draft.targets.is_empty() {
        let mut head = records();
        let tail = head.split_off(first.iter().len() + draft.targets.end);
        let targets = head.split_off(first.iter().len() + draft.targets.start);
        written = (turn.write(groups, head))
            .and_then(|()| turn.write_in_parts(groups, targets))
            .and_then(|()| turn.write(groups, tail));
    }
    if let Some(Group::Consumer(group)) = groups.table.get_mut(id) {
        if written.is_ok() {
            group.examined = draft.group.examined;
            let is_target = |change: &&Change| matches!(change, Change::Assigned(Some(_)));
            let target_count = draft.changes.iter().filter(is_target).count();
            metrics::add(Counter::Rebalances, target_count);
        }
        // However far the write came, no member is left without a session.
        for change in &draft.changes {
            if let Change::Profile(member_id, Some(_)) = change
                && let Some(member) = group.members.get(member_id)
            {
                let (seat, settings) = ((id.clone(), member_id.clone()), settings(turn, id));
                (groups.upkeep.timers).renew(turn, &seat, &member.profile, &settings);
            }
        }
        groups.upkeep.plan_patterns(turn);
    }
    written.map_err(GroupError::unstored)
}

/// Removes members. A group in which only classic ones remain becomes classic, if it may.
pub(super) fn remove(
    groups: &mut Groups,
    turn: &mut Turn<'_>,
    mut draft: Draft,
    member_ids: &BTreeSet<Rc<str>>,
) -> Result<(), GroupError> {
    draft.remove(member_ids, turn.image);
    match migration::downgrade(groups, turn, &draft) {
        Some(_) => Ok(()),
        None => store(groups, turn, &draft),
    }
}

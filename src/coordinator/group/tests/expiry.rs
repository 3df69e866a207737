//! Scenarios of how offsets and groups end: by age, by deletion, or with their transactions.

use super::offsets::{CONTROL, MINUTE, TRANSACTIONAL, all_of, commit, image, plant};
use super::scene::*;
use crate::coordinator::group::GroupError::{self, *};
use crate::coordinator::group::classic::{Identity, Join, Joined};
use crate::coordinator::group::{Commit, Fetch, Filter, Outcomes};
use crate::partition::PartitionError;
use crate::types::{PartitionId, PartitionIndex, Uuid};

const COMMIT: &str = "0000 0001";
const ABORT: &str = "0000 0000";

impl Scene {
    /// Keeps offsets for two minutes, and checks each second.
    fn forgetful(mut self) -> Self {
        self.0.config.offsets_retention_minutes = 2;
        self.0.config.offsets_retention_check_interval_ms = 1000;
        self.restart();
        self
    }

    fn offset(&mut self, require_stable: bool) -> Option<Result<i64, GroupError>> {
        let fetch = Fetch {
            wanted: Some(vec![partition(0)]),
            require_stable,
            ..all_of("g")
        };
        let found = self.0.run(|groups, turn| groups.fetch(turn, &fetch));
        Some(found.unwrap().pop_first()?.1.map(|it| it.offset.0))
    }

    fn delete_offsets(&mut self) -> Result<Outcomes, GroupError> {
        let partitions = [partition(0), partition(-1)];
        (self.0).run(|groups, turn| groups.delete_offsets(turn, "g", &partitions))
    }

    fn delete(&mut self) -> Result<(), GroupError> {
        self.0.run(|groups, turn| groups.delete(turn, "g"))
    }

    /// Writes offset 9 in a transaction.
    fn begin_transaction(&mut self) {
        let key = "0001 0001 67 0001 74 00000000";
        let value = "0002 0000000000000009 0000 0000018bcfe56800";
        plant(&self.0.log, TRANSACTIONAL, &[(key, Some(value))]);
        self.restart();
    }

    fn end_transaction(&mut self, marker: &str) {
        let record = (marker, Some("0000 00000000"));
        plant(&self.0.log, TRANSACTIONAL | CONTROL, &[record]);
        self.restart();
    }
}

fn partition(index: i32) -> PartitionId {
    PartitionId {
        topic: Uuid([1; 16]),
        index: PartitionIndex(index),
    }
}

/// A stable group whose one member has committed for `t`.
fn committed_by(join: Join) -> (Scene, Joined) {
    let (mut scene, [member]) = Scene::stable([join]);
    scene.commit(identity(&member), 1).unwrap();
    (scene.forgetful(), member)
}

fn of_another_topic() -> Join {
    Join {
        protocols: protocols(&["range"], b'u'),
        ..consumer()
    }
}

fn of_connect() -> Join {
    Join {
        protocol_type: "connect".into(),
        ..of_another_topic()
    }
}

fn unreadable() -> Join {
    let mut join = consumer();
    join.protocols[0].metadata.truncate(5);
    join
}

#[test]
fn offsets_that_members_may_use_age_from_when_the_group_became_empty() {
    for join in [consumer(), of_connect(), unreadable()] {
        let (mut scene, member) = committed_by(join);
        scene.live(200, &[&member]);
        scene.leave(&[identity(&member)]);
        scene.restart();
        scene.0.advance(119 * SECOND);
        assert_eq!(scene.offset(false), Some(Ok(5)));
        scene.0.advance(SECOND);
        assert_eq!((scene.offset(false), scene.state().0), (None, "Dead"));
        assert_eq!(scene.0.loaded().census(), (0, 0));
    }
}

#[test]
fn an_offset_of_a_topic_that_is_not_subscribed_to_ages_from_its_commit() {
    let (mut scene, member) = committed_by(of_another_topic());
    scene.live(119, &[&member]);
    assert_eq!(scene.offset(false), Some(Ok(5)));
    scene.live(1, &[&member]);
    assert_eq!((scene.offset(false), scene.state().0), (None, "Stable"));
}

#[test]
fn an_offset_committed_to_a_group_that_has_long_been_empty_gets_its_full_time() {
    let (mut scene, member) = committed_by(consumer());
    scene.leave(&[identity(&member)]);
    scene.0.advance(MINUTE);
    scene.commit(Identity::default(), -1).unwrap();
    scene.0.advance(119 * SECOND);
    assert_eq!(scene.offset(false), Some(Ok(5)));
}

#[test]
fn only_offsets_that_no_member_can_be_using_are_deleted() {
    let refused = |first| Ok(vec![first, Err(UnknownPartition)]);
    for (join, expected, left) in [
        (consumer(), refused(Err(Subscribed)), Some(Ok(5))),
        (unreadable(), refused(Err(Subscribed)), Some(Ok(5))),
        (of_connect(), Err(NotEmpty), Some(Ok(5))),
        (of_another_topic(), refused(Ok(())), None),
    ] {
        let (mut scene, member) = committed_by(join);
        assert_eq!(scene.delete_offsets(), expected);
        assert_eq!((scene.delete(), scene.offset(false)), (Err(NotEmpty), left));
        scene.leave(&[identity(&member)]);
        assert_eq!(scene.delete(), Ok(()));
        scene.restart();
        assert_eq!(scene.offset(false), None);
        assert_eq!(scene.delete(), Err(UnknownGroup));
        assert_eq!(scene.delete_offsets(), Err(UnknownGroup));
    }
}

#[test]
fn an_open_transaction_makes_its_offset_unstable_and_keeps_it_from_expiring() {
    let mut scene = Scene::new().forgetful();
    scene.commit(Identity::default(), -1).unwrap();
    scene.begin_transaction();
    scene.0.advance(5 * MINUTE);
    assert_eq!(scene.offset(false), Some(Ok(5)));
    assert_eq!(scene.offset(true), Some(Err(UnstableOffset)));
    scene.end_transaction(ABORT);
    assert_eq!(scene.offset(true), Some(Ok(5)));
    scene.begin_transaction();
    scene.end_transaction(COMMIT);
    assert_eq!(scene.offset(true), Some(Ok(9)));
}

#[test]
fn deleting_a_group_or_a_topic_takes_its_offsets_out_of_open_transactions() {
    let deletions: [fn(&mut Scene); 2] = [|it| it.delete().unwrap(), |it| it.0.follow(image(2))];
    for delete in deletions {
        let mut scene = Scene::new();
        scene.begin_transaction();
        assert_eq!(scene.offset(false), None);
        delete(&mut scene);
        assert_eq!(scene.0.machine.offsets, Default::default());
        scene.end_transaction(COMMIT);
        assert_eq!(scene.0.machine.offsets, Default::default());
    }
}

/// The log has refused the tombstone of an offset without a topic id, and `t` exists again.
fn orphaned() -> Scene {
    let mut scene = Scene::new();
    scene.begin_transaction();
    scene.end_transaction(COMMIT);
    scene.0.log.refusal.replace(Some(PartitionError::DiskFull));
    scene.0.follow(image(2));
    scene.0.advance(MINUTE);
    assert_eq!(scene.0.machine.offsets.count_of("g"), 1);
    let fetched = scene.0.run(|it, turn| it.fetch(turn, &all_of("g")));
    assert!(fetched.unwrap().is_empty());
    scene.0.log.refusal.replace(None);
    scene
}

#[test]
fn a_deleted_topics_offsets_go_once_the_log_takes_their_tombstones() {
    let mut scene = orphaned();
    scene.0.advance(MINUTE);
    assert_eq!(scene.0.loaded().offsets, Default::default());
}

#[test]
fn late_tombstones_spare_the_offsets_of_a_new_topic_of_the_same_name() {
    let mut scene = orphaned();
    let committed = (scene.0).run(|it, turn| it.commit(turn, commit("g", 2, 0..1, 3)));
    assert_eq!(committed, Ok(vec![Ok(())]));
    scene.0.advance(MINUTE);
    scene.restart();
    let fetched = scene.0.run(|it, turn| it.fetch(turn, &all_of("g")));
    let offsets = fetched.unwrap().into_values();
    assert_eq!(Vec::from_iter(offsets.map(|it| it.unwrap().offset.0)), [3]);
}

#[test]
fn an_offset_gets_one_tombstone_however_often_it_is_named() {
    let mut scene = Scene::new();
    scene.commit(Identity::default(), -1).unwrap();
    let (end, partitions) = (scene.0.log.end.get(), [partition(0); 3]);
    let deleted = (scene.0).run(|it, turn| it.delete_offsets(turn, "g", &partitions));
    assert_eq!(deleted, Ok(vec![Ok(()); 3]));
    assert_eq!(scene.0.log.end.get(), end + 1);
}

#[test]
fn a_transactions_commit_is_fenced_only_if_it_names_a_member() {
    let (mut scene, [member]) = Scene::stable([consumer()]);
    scene.join(again(&member)).answer();
    for (identity, generation, expected) in [
        (Identity::default(), -1, Ok(1)),
        (identity(&member), 2, Ok(1)),
        (identity(&member), 1, Err(IllegalGeneration)),
        (identity(&member), -1, Err(IllegalGeneration)),
        (Identity::default(), 2, Err(UnknownMember)),
    ] {
        let commit = Commit {
            identity,
            generation,
            ..commit("g", 1, 0..1, 5)
        };
        let accepted = (scene.0).run(|groups, turn| groups.accept_transactional(turn, commit));
        assert_eq!(accepted.map(|(records, _)| records.len()), expected);
    }
}

#[test]
fn offsets_keep_their_group_when_the_record_of_its_successor_is_skipped() {
    let mut scene = Scene::new().forgetful();
    scene.commit(Identity::default(), -1).unwrap();
    plant(&scene.0.log, 0, &[("0002 0001 67", None)]);
    scene.restart();
    assert_eq!(scene.0.machine.list(&Filter::default(), "").0.len(), 1);
    scene.0.advance(2 * MINUTE);
    assert_eq!(scene.offset(false), None);
}

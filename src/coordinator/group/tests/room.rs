//! Very many groups: what is refused when memory is short, and the walks that go in steps.

use std::rc::Rc;
use std::time::Duration;

use super::offsets::{all_of, commit, image};
use super::scene::{Scene, again, consumer, protocols};
use crate::config::Config;
use crate::coordinator::group::classic::Join;
use crate::coordinator::group::{Commit, Filter, GroupError, Groups};
use crate::coordinator::testing::Bench;
use crate::coordinator::{CoordinatorError, Machine, Room};

const FULL: GroupError = GroupError::Coordinator(CoordinatorError::Full);
const MANY: usize = 2500;

fn store(bench: &mut Bench<Groups>, commit: Commit) -> Result<(), GroupError> {
    bench
        .run(|groups, turn| groups.commit(turn, commit))
        .map(drop)
}

fn offset_count(bench: &mut Bench<Groups>, group: &str) -> usize {
    let fetched = bench.run(|groups, turn| groups.fetch(turn, &all_of(group)));
    fetched.unwrap().len()
}

fn crowd() -> Bench<Groups> {
    let mut bench = Bench::new(0, Config::default(), image(1));
    for id in 0..MANY {
        store(&mut bench, commit(&format!("{id:04}"), 1, 0..2, 5)).unwrap();
    }
    bench
}

#[test]
fn new_groups_are_refused_first_then_growth_and_never_a_new_value() {
    let mut bench = Bench::new(0, Config::default(), image(1));
    store(&mut bench, commit("old", 1, 0..1, 5)).unwrap();
    bench.room = Room::ToGrow;
    assert_eq!(store(&mut bench, commit("new", 1, 0..1, 5)), Err(FULL));
    assert_eq!(store(&mut bench, commit("old", 1, 0..2, 6)), Ok(()));
    bench.room = Room::None;
    let size_bytes = bench.machine.size_bytes();
    let mut wordy = commit("old", 1, 0..1, 7);
    wordy.offsets[0].metadata = "more".into();
    assert_eq!(store(&mut bench, wordy), Err(FULL));
    assert_eq!(store(&mut bench, commit("old", 1, 0..3, 7)), Err(FULL));
    assert_eq!(store(&mut bench, commit("old", 1, 0..2, 7)), Ok(()));
    assert_eq!(bench.machine.size_bytes(), size_bytes);
    assert_eq!(bench.loaded().size_bytes(), size_bytes);
    bench
        .run(|groups, turn| groups.delete(turn, "old"))
        .unwrap();
    assert_eq!(bench.machine.size_bytes(), 0);
}

#[test]
fn without_room_a_group_rebalances_but_does_not_grow() {
    let (mut scene, [member]) = Scene::stable([consumer()]);
    scene.0.room = Room::None;
    let larger = Join {
        protocols: protocols(&["range", "sticky"], b't'),
        ..again(&member)
    };
    assert_eq!(scene.join(consumer()).refusal(), FULL);
    assert_eq!(scene.join(larger).refusal(), FULL);
    let member = scene.join(again(&member)).answer();
    scene.sync(&member).answer();
    assert_eq!((member.generation, scene.state()), (2, ("Stable", 1)));
}

#[test]
fn invitations_count_until_they_lapse() {
    let (mut scene, [member]) = Scene::stable([consumer()]);
    let size_bytes = scene.0.machine.size_bytes();
    let guest = Join {
        can_be_invited: true,
        client_id: "x".repeat(10_000),
        ..consumer()
    };
    scene.join(guest).refusal();
    assert!(scene.0.machine.size_bytes() > size_bytes + 10_000);
    scene.live(11, &[&member]);
    assert_eq!(scene.0.machine.size_bytes(), size_bytes);
}

#[test]
fn many_groups_are_listed_and_started_in_steps() {
    let mut bench = crowd();
    let (mut sizes, mut next) = (Vec::new(), Some(Rc::from("")));
    while let Some(first) = next {
        let listed;
        (listed, next) = bench.machine.list(&Filter::default(), &first);
        sizes.push(listed.len());
    }
    assert_eq!(sizes, [1000, 1000, 500]);
    let next = bench.run(|groups, turn| groups.start(turn, ""));
    assert_eq!(next.as_deref(), Some("0999\0"));
    bench.crash(bench.log.end.get());
    assert_eq!(bench.machine.census(), (MANY, 0));
    assert!(bench.machine.deadline().is_some());
}

#[test]
fn the_offsets_of_a_deleted_topic_go_in_steps_and_spare_those_of_its_successor() {
    let mut bench = crowd();
    bench.follow(image(2));
    assert_eq!(bench.machine.offsets.count_of("0000"), 0);
    assert_eq!(bench.machine.offsets.count_of("2000"), 2);
    assert_eq!(offset_count(&mut bench, "2000"), 0);
    for group in ["0000", "2000", "new"] {
        store(&mut bench, commit(group, 2, 0..1, 9)).unwrap();
        assert_eq!(offset_count(&mut bench, group), 1);
    }
    bench.advance(Duration::ZERO);
    let offsets = &bench.machine.offsets;
    let left = Vec::from_iter(
        offsets
            .groups_from("")
            .map(|id| (&**id, offsets.count_of(id))),
    );
    assert_eq!(left, [("0000", 1), ("2000", 1), ("new", 1)]);
}

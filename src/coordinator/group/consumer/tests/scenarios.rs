//! The rules of the protocol, one at a time.

use std::time::Duration;

use super::clients::{Client, Kind};
use super::*;
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::{Commit, Fetch, NewOffset};
use crate::metadata::Scope;
use crate::types::{KIB, LeaderEpoch, Offset, PartitionId};

const NOTHING: &Partitions = &Partitions::new();
const SECOND: Duration = Duration::from_secs(1);

/// `t` has four partitions, and every epoch gets its target at once.
fn eager_bench(settings: &[&str]) -> Bench {
    let settings = [&["group.consumer.assignment.interval.ms=0"], settings].concat();
    let mut bench = bench(0, &settings);
    put_topic(&mut bench, "t", 4);
    bench
}

#[track_caller]
fn expect(bench: &mut Bench, request: Request, epoch: i32, size: usize) -> Partitions {
    let answer = send(bench, request).unwrap();
    let partitions = assigned(&answer).unwrap();
    assert_eq!((answer.member_epoch, partitions.len()), (epoch, size));
    partitions
}

fn state(bench: &Bench) -> (&'static str, &'static str, usize) {
    let group = bench.machine.table.get(GROUP).unwrap();
    (group.kind(), group.state(), group.member_count())
}

fn commit(
    bench: &mut Bench,
    member: &str,
    epoch: i32,
    partition: PartitionId,
) -> Option<GroupError> {
    let commit = Commit {
        group: GROUP.into(),
        identity: Identity {
            member_id: member.into(),
            instance_id: None,
        },
        generation: epoch,
        predates_epochs: false,
        retention_ms: None,
        offsets: vec![NewOffset {
            partition,
            offset: Offset(1),
            leader_epoch: LeaderEpoch::NONE,
            metadata: String::new(),
        }],
    };
    bench.run(|groups, turn| groups.commit(turn, commit)).err()
}

/// `a` has been told, in epoch 2, to give half of all to `b`. Gives all, and what `a` keeps.
fn halfway(bench: &mut Bench) -> (Partitions, Partitions) {
    let all = expect(bench, request("a", 0, NOTHING), 2, 4);
    expect(bench, request("b", 0, NOTHING), 3, 0);
    let kept = expect(bench, request("a", 2, &all), 2, 2);
    (all, kept)
}

#[test]
fn a_partition_is_assigned_only_after_it_was_revoked() {
    let bench = &mut eager_bench(&[]);
    let (all, kept) = halfway(bench);
    let waiting = send(bench, request("b", 3, NOTHING)).unwrap();
    assert_eq!(
        (
            assigned(&waiting).unwrap().len(),
            waiting.heartbeat_interval_ms
        ),
        (0, 500)
    );
    assert_eq!(state(bench), ("consumer", "Reconciling", 2));
    expect(bench, request("a", 2, &kept), 3, 2);
    assert_eq!(expect(bench, request("b", 3, NOTHING), 3, 2), &all - &kept);
    assert_eq!(state(bench), ("consumer", "Stable", 2));

    let end = bench.log.end.get();
    let mut idle = request("a", 3, &kept);
    idle.subscribed_topic_names = None;
    let idle = send(bench, idle).unwrap();
    assert_eq!((idle.assignment, idle.heartbeat_interval_ms), (None, 5000));
    assert_eq!(bench.log.end.get(), end);
}

#[test]
fn only_a_harmless_lost_answer_is_forgiven() {
    let bench = &mut eager_bench(&[]);
    let (all, kept) = halfway(bench);
    expect(bench, request("a", 2, &kept), 3, 2);
    for (epoch, owned) in [(2, &all), (1, &kept), (4, &kept)] {
        assert_eq!(
            send(bench, request("a", epoch, owned)),
            Err(GroupError::FencedEpoch)
        );
    }
    assert_eq!(
        send(bench, request("c", 3, NOTHING)),
        Err(GroupError::UnknownMember)
    );
    expect(bench, request("a", 2, &kept), 3, 2);
}

#[test]
fn an_old_epoch_commits_only_what_the_member_has_had_since() {
    let bench = &mut eager_bench(&[]);
    let (all, kept) = halfway(bench);
    let (own, lost) = (*kept.first().unwrap(), *(&all - &kept).first().unwrap());
    assert_eq!(commit(bench, "a", 2, lost), None);
    expect(bench, request("a", 2, &kept), 3, 2);
    expect(bench, request("b", 3, NOTHING), 3, 2);
    bench.crash(bench.log.end.get());
    assert_eq!(commit(bench, "a", 2, own), None);
    for (member, epoch, partition) in [("a", 2, lost), ("a", 4, own), ("b", 2, lost)] {
        assert_eq!(
            commit(bench, member, epoch, partition),
            Some(GroupError::StaleEpoch)
        );
    }
    assert_eq!(commit(bench, "", -1, own), Some(GroupError::UnknownMember));
    for (epoch, expected) in [(3, Ok(2)), (2, Err(GroupError::StaleEpoch))] {
        let fetch = Fetch {
            group: GROUP.into(),
            member: Some(("a".into(), epoch)),
            ..Fetch::default()
        };
        let fetched = bench.run(|groups, turn| groups.fetch(turn, &fetch));
        assert_eq!(fetched.map(|offsets| offsets.len()), expected);
    }
}

#[test]
fn heartbeats_do_not_save_a_member_that_will_not_revoke() {
    let bench = &mut eager_bench(&[]);
    let (all, _) = halfway(bench);
    bench.advance(9 * SECOND);
    expect(bench, request("a", 2, &all), 2, 2);
    bench.advance(SECOND);
    assert_eq!(
        send(bench, request("a", 2, &all)),
        Err(GroupError::UnknownMember)
    );
    expect(bench, request("b", 3, NOTHING), 4, 4);
}

#[test]
fn a_group_can_have_its_own_session_timeout() {
    let bench = &mut eager_bench(&[]);
    let own = BTreeMap::from([("consumer.session.timeout.ms".into(), "60000".into())]);
    let record = metadata::Record::Settings((Scope::Group(GROUP.into()), own.into()));
    bench.image.replay(2, &[record]).unwrap();
    expect(bench, request("a", 0, NOTHING), 2, 4);
    bench.advance(59 * SECOND);
    assert_eq!(state(bench), ("consumer", "Stable", 1));
    bench.advance(SECOND);
    assert_eq!(state(bench), ("consumer", "Empty", 0));
}

#[test]
fn a_static_member_returns_to_its_partitions_without_a_new_epoch() {
    let bench = &mut eager_bench(&["group.consumer.max.size=1"]);
    let of_instance = |id, epoch| Request {
        instance_id: Some("i".into()),
        ..request(id, epoch, NOTHING)
    };
    expect(bench, of_instance("a", 0), 2, 4);
    assert_eq!(
        send(bench, of_instance("b", 0)),
        Err(GroupError::UnreleasedInstance)
    );
    assert_eq!(
        send(bench, request("c", 0, NOTHING)),
        Err(GroupError::GroupFull)
    );
    assert_eq!(send(bench, of_instance("a", -2)).unwrap().member_epoch, -2);
    expect(bench, of_instance("b", 0), 2, 4);
    assert_eq!(
        send(bench, of_instance("a", 2)),
        Err(GroupError::FencedInstance)
    );
}

#[test]
fn members_that_arrive_together_share_one_target() {
    let bench = &mut eager_bench(&["group.consumer.assignment.interval.ms=1000"]);
    expect(bench, request("a", 0, NOTHING), 2, 4);
    expect(bench, request("b", 0, NOTHING), 2, 0);
    expect(bench, request("c", 0, NOTHING), 2, 0);
    assert_eq!(state(bench), ("consumer", "Assigning", 3));
    bench.advance(SECOND);
    expect(bench, request("c", 2, NOTHING), 4, 0);
}

#[test]
fn a_pattern_follows_the_topics_also_after_a_restart() {
    let bench = &mut eager_bench(&[]);
    // More names than one step reads.
    (0..20).for_each(|topic| put_topic(bench, &format!("t{topic:0200}"), 1));
    let by_pattern = |epoch| Request {
        subscribed_topic_names: None,
        subscribed_topic_regex: Some(r"t\d+".into()),
        ..request("a", epoch, NOTHING)
    };
    expect(bench, by_pattern(0), 1, 0);
    bench.advance(SECOND);
    expect(bench, by_pattern(1), 2, 20);
    put_topic(bench, "other", 1);
    bench.advance(SECOND);
    expect(bench, by_pattern(2), 2, 20);
    put_topic(bench, "t1", 3);
    bench.crash(bench.log.end.get());
    bench.advance(SECOND);
    expect(bench, by_pattern(2), 3, 23);
    put_topic(bench, "t1", 0);
    bench.advance(SECOND);
    expect(bench, by_pattern(3), 4, 20);
}

#[test]
fn a_group_id_that_no_record_can_hold_is_refused() {
    let bench = &mut eager_bench(&[]);
    let mut join = request("a", 0, NOTHING);
    join.group_id = String::from_utf8_lossy(&[0xff; 11_000]).into();
    assert_eq!(send(bench, join).err(), Some(GroupError::InvalidGroupId));
    assert_eq!(bench.machine.census(), (0, 0));
}

#[test]
fn a_target_may_be_larger_than_a_batch() {
    let bench = &mut eager_bench(&["group.consumer.assignment.interval.ms=1000"]);
    put_topic(bench, "t", 100);
    bench.log.batch_bytes_max.set(2 * KIB);
    for member in 0..100 {
        send(bench, request(&member.to_string(), 0, NOTHING)).unwrap();
    }
    bench.advance(SECOND);
    expect(bench, request("0", 2, NOTHING), 101, 1);
    expect(bench, request("99", 2, NOTHING), 101, 1);
    assert_eq!(stored(&bench.loaded()), stored(&bench.machine));
}

#[test]
fn a_group_moves_between_the_protocols_as_the_policy_allows() {
    for (policy, upgraded, downgraded) in [
        ("bidirectional", "consumer", "classic"),
        ("upgrade", "consumer", "consumer"),
        ("downgrade", "classic", "classic"),
        ("disabled", "classic", "classic"),
    ] {
        let policy = format!("group.consumer.migration.policy={policy}");
        let bench = &mut eager_bench(&[&policy]);
        let random = &mut fastrand::Rng::with_seed(0);
        let mut classic = Client::new(random, Kind::Cooperative, vec!["t".into()], bench.clock);
        let mut settle = |bench: &mut Bench| {
            for _ in 0..8 {
                classic.act(bench, random, true);
                bench.advance(SECOND);
                classic.listen(bench);
            }
            classic.owned.len()
        };
        assert_eq!(settle(bench), 4);
        let joined = send(bench, request("a", 0, NOTHING));
        assert_eq!(state(bench).0, upgraded);
        if let Ok(joined) = joined {
            assert_eq!(settle(bench), 2);
            expect(bench, request("a", joined.member_epoch, NOTHING), 2, 2);
            send(bench, request("a", -1, NOTHING)).unwrap();
            // A successor must know that the partitions of `a` have no owner.
            bench.crash(bench.log.end.get());
        }
        assert_eq!(settle(bench), 4);
        assert_eq!(state(bench), (downgraded, "Stable", 1));
    }
}

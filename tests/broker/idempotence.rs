//! An idempotent producer's batches are stored once and in order, whatever happens between tries.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError::{InvalidProducerEpoch, OutOfOrderSequenceNumber};

use crate::support::batches::sequenced;
use crate::support::{Broker, Client, OK};

#[test]
fn the_last_five_batches_keep_their_offsets_across_restarts() {
    let (mut broker, mut client) = Broker::with_topic(3);
    let id = client.new_producer_id();
    let mut end = 0;
    let mut retry_and_continue = |client: &mut Client| {
        for index in 0..3 {
            // Up to five repeats, six new batches, and five repeats of those.
            let sequences = ((end - 10).max(0)..end + 12).chain(end + 2..end + 12);
            for sequence in sequences.step_by(2) {
                assert_eq!(
                    client.produce("t", index, sequenced(id, 0, sequence)),
                    i64::from(sequence)
                );
            }
            let forgotten = client.try_produce("t", index, sequenced(id, 0, end));
            assert_eq!(forgotten.error_code, OutOfOrderSequenceNumber.code());
            assert_eq!(client.values("t", index).len() as i32, end + 12);
        }
        end += 12;
    };
    retry_and_continue(&mut client);
    retry_and_continue(&mut broker.restart(Broker::stop));
    for shards in ["num.shards=2", "num.shards=5"] {
        broker.set(shards);
        retry_and_continue(&mut broker.restart(Broker::kill));
    }
}

#[test]
fn gaps_and_old_epochs_are_refused() {
    let (_broker, mut client) = Broker::with_topic(1);
    let (gap, fenced) = (OutOfOrderSequenceNumber.code(), InvalidProducerEpoch.code());
    let steps = [
        ("an unknown producer starts anywhere", (1, 3, 7), OK, 0),
        ("a gap", (1, 3, 10), gap, -1),
        ("an overlap", (1, 3, 8), gap, -1),
        ("an older epoch", (1, 2, 9), fenced, -1),
        ("the next sequence", (1, 3, 9), OK, 2),
        ("a new epoch that does not start at 0", (1, 4, 11), gap, -1),
        ("a new epoch", (1, 4, 0), OK, 4),
        ("a repeat from the old epoch", (1, 3, 9), fenced, -1),
        ("an epoch below none", (2, -5, 0), fenced, -1),
        ("no epoch", (2, -1, 0), OK, 6),
        ("a gap with no epoch", (2, -1, 9), OK, 8),
        ("a repeat with no epoch", (2, -1, 9), OK, 8),
        ("a first epoch starts anywhere", (2, 0, 4), OK, 10),
    ];
    for (step, (id, epoch, sequence), code, offset) in steps {
        let answer = client.try_produce("t", 0, sequenced(id, epoch, sequence));
        assert_eq!(
            (
                answer.error_code,
                answer.base_offset,
                answer.log_start_offset
            ),
            (code, offset, 0),
            "{step}"
        );
    }
    assert_eq!(client.end_offset("t", 0), 12);
}

#[test]
fn a_repeat_gets_its_first_append_time() {
    let (mut broker, mut client) = Broker::with_topic(1);
    client.create("stamped", 1, &["message.timestamp.type=LogAppendTime"]);
    let first = client.try_produce("stamped", 0, sequenced(1, 0, 0));
    assert!(first.log_append_time_ms > 1000);
    let mut client = broker.restart(Broker::kill);
    assert_eq!(client.try_produce("stamped", 0, sequenced(1, 0, 0)), first);
}

#[test]
fn producer_ids_never_repeat() {
    let mut broker = Broker::running(&[]);
    let mut seen = BTreeSet::new();
    for end in [Broker::kill, Broker::stop, Broker::kill] {
        broker.restart(end);
        for _ in 0..6 {
            let id = broker.connect().new_producer_id();
            assert!(id >= 0 && seen.insert(id), "{id} after {seen:?}");
        }
    }
}

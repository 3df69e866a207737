//! The backup of `docs/backup.md`: a copy of the files as they are at one instant.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use crate::support::batches::batch;
use crate::support::commands::ask;
use crate::support::{Broker, corelane, wait_until};

const PARTITIONS: usize = 4;

fn value(number: usize) -> String {
    format!("{number:02000}")
}

#[test]
fn a_copy_taken_under_load_has_all_that_was_acknowledged_before_it() {
    let settings = [
        "log.flush.offset.checkpoint.interval.ms=20",
        "offsets.topic.num.partitions=1",
    ];
    let mut broker = Broker::running(&settings);
    broker
        .connect()
        .create("t", PARTITIONS as i32, &["segment.ms=30"]);
    ask(&broker, "group reset g --topic t --to start --yes");
    let mut restored = Broker::new(&["num.shards=2"]);
    let (counts, is_over) = (
        [0; PARTITIONS].map(AtomicUsize::new),
        AtomicBool::new(false),
    );
    let acknowledged = thread::scope(|scope| {
        for (index, count) in (0..).zip(&counts) {
            let (mut client, is_over) = (broker.connect(), &is_over);
            scope.spawn(move || {
                while !is_over.load(SeqCst) {
                    client.produce("t", index, batch(&[&value(count.load(SeqCst))]));
                    count.fetch_add(1, SeqCst);
                }
            });
        }
        wait_until("all write", || {
            counts.iter().all(|it| it.load(SeqCst) > 100)
        });
        broker.pause();
        let acknowledged = counts.each_ref().map(|it| it.load(SeqCst));
        let copied = Command::new("cp")
            .arg("-a")
            .args([broker.data(), restored.data()])
            .status();
        broker.resume();
        is_over.store(true, SeqCst);
        assert!(copied.unwrap().success());
        acknowledged
    });

    restored.start();
    for (index, count) in (0..).zip(acknowledged) {
        let values = restored.connect().values("t", index);
        assert!(
            values.len() >= count,
            "{} of {count} in {index}",
            values.len()
        );
        assert!(values.iter().enumerate().all(|(at, it)| *it == value(at)));
    }
    assert_eq!(ask(&restored, "group list"), "g\n");
    restored.stop();
    assert!(
        corelane()
            .arg("verify")
            .arg(restored.data())
            .output()
            .unwrap()
            .status
            .success()
    );
}

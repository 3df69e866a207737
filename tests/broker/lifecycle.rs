//! Starting and stopping: a start that cannot work names the cause and the fix, and harms nothing.

use std::fs;
use std::net::TcpListener;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::batches::batch;
use crate::support::{Broker, OK, assert_mentions, corelane, requests};

#[test]
fn a_taken_port() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = Broker::new(&[&format!("listeners=PLAINTEXT://{address}")]).refusal();
    assert_mentions(
        &message,
        &[&address, "in use", "choose another in listeners"],
    );
}

#[test]
fn a_locked_directory() {
    let (owner, mut client) = Broker::with_topic(1);
    let data = owner.data().display().to_string();
    let message = Broker::new(&[&format!("log.dirs={data}")]).refusal();
    assert_mentions(
        &message,
        &[&data, "another process has locked it", "change log.dirs"],
    );
    assert_eq!(client.produce("t", 0, batch(&["a"])), 0);
}

#[test]
fn a_file_in_place_of_the_directory() {
    let mut broker = Broker::new(&[]);
    fs::write(broker.data(), "a file").unwrap();
    assert_mentions(
        &broker.refusal(),
        &[broker.data().to_str().unwrap(), "make it a directory"],
    );
}

#[test]
fn too_little_locked_memory() {
    let mut broker = Broker::new(&[]);
    broker.limit("-l 64");
    assert_mentions(
        &broker.refusal(),
        &["locked memory is 65536 bytes", "ulimit -l"],
    );
}

#[test]
fn io_uring_blocked_as_in_a_container() {
    let filter = SeccompFilter::new(
        [(libc::SYS_io_uring_setup, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // The filter binds this one thread, and the process that it starts.
    let confined = std::thread::spawn(move || {
        seccompiler::apply_filter(&program).unwrap();
        Broker::new(&[]).refusal()
    });
    assert_mentions(
        &confined.join().unwrap(),
        &["io_uring cannot be used", "seccomp"],
    );
}

#[test]
fn a_bad_value_or_half_of_tls_stops_the_start_before_anything_is_written() {
    let cases = [
        (
            "num.partitions=many",
            ["num.partitions", "\"many\"", "whole number"],
        ),
        (
            "listeners=SSL://127.0.0.1:0",
            ["listener SSL", "TLS", "ssl.keystore.location"],
        ),
        (
            "ssl.engine.factory.class=Own",
            ["ssl.engine.factory.class", "TLS", "remove"],
        ),
    ];
    for (setting, phrases) in cases {
        let mut broker = Broker::new(&[setting]);
        assert_mentions(&broker.refusal(), &phrases);
        assert!(!broker.data().exists());
    }
}

#[test]
fn an_unknown_setting_is_a_warning() {
    let broker = Broker::running(&["num.partition=2"]);
    assert_mentions(
        &broker.log(),
        &["\"num.partition\"; did you mean num.partitions?"],
    );
}

#[test]
fn the_abort_file_tells_a_crash_from_a_clean_stop() {
    let (mut broker, mut client) = Broker::with_topic(1);
    let (abort, warning) = (broker.data().join("abort"), "did not stop cleanly");
    client.produce("t", 0, batch(&["a"]));
    broker.kill();
    assert!(abort.exists());
    broker.start();
    assert_mentions(&broker.log(), &[warning]);
    broker.stop();
    assert!(!abort.exists());
    broker.start();
    assert!(!broker.log().contains(warning));
    assert_eq!(broker.connect().values("t", 0), ["a"]);
}

/// Has a record in each of two partitions, and has ended by `end`.
fn ended(end: fn(&mut Broker)) -> Broker {
    let (mut broker, mut client) = Broker::with_topic(2);
    for index in 0..2 {
        client.produce("t", index, batch(&["a"]));
    }
    end(&mut broker);
    broker
}

#[test]
fn a_missing_folder_stops_the_start_and_nothing_is_lost_once_it_is_back() {
    let crash_after_a_checkpoint = |broker: &mut Broker| {
        broker.restart(Broker::stop);
        broker.kill();
    };
    for end in [Broker::stop, Broker::kill, crash_after_a_checkpoint] {
        for (folder, advice) in [
            ("metadata", "must be restored"),
            ("t-1", "log.dirs.abandon.missing"),
        ] {
            let mut broker = ended(end);
            let (home, away) = (broker.data().join(folder), broker.root().join("away"));
            fs::rename(&home, &away).unwrap();
            for _ in 0..2 {
                assert_mentions(&broker.refusal(), &[folder, advice]);
            }
            // A refused start may have left an empty one in its place.
            drop(fs::remove_dir_all(&home));
            fs::rename(&away, &home).unwrap();
            broker.start();
            let mut client = broker.connect();
            assert_eq!(
                [0, 1].map(|index| client.values("t", index)),
                [["a"], ["a"]]
            );
        }
    }
}

#[test]
fn a_missing_partition_can_be_given_up() {
    let mut broker = ended(Broker::stop);
    fs::remove_dir_all(broker.data().join("t-1")).unwrap();
    broker.set("log.dirs.abandon.missing=true");
    broker.start();
    assert_mentions(&broker.log(), &["giving up", "t-1"]);
    assert_eq!(broker.connect().produce("t", 1, batch(&["b"])), 0);
    broker.set("log.dirs.abandon.missing=false");
    let mut client = broker.restart(Broker::kill);
    assert_eq!(
        [0, 1].map(|index| client.values("t", index)),
        [["a"], ["b"]]
    );
}

#[test]
fn a_thousand_partitions_need_few_open_files() {
    let mut broker = Broker::new(&[]);
    broker.limit("-n 256");
    broker.start();
    let mut client = broker.connect();
    client.create("t", 1000, &[]);
    let request = requests::produce(
        "t",
        (0..1000).map(|index| (index, batch(&[&index.to_string()]))),
    );
    for end in [Broker::kill, Broker::stop] {
        let answers = client
            .call(12, &request)
            .responses
            .remove(0)
            .partition_responses;
        assert!(answers.iter().all(|answer| answer.error_code == OK));
        client = broker.restart(end);
    }
    for index in 0..1000 {
        assert_eq!(
            client.values("t", index),
            [index.to_string(), index.to_string()]
        );
    }
}

#[test]
fn the_load_generator_reads_back_what_it_wrote() {
    let broker = Broker::running(&[]);
    let records = |arguments: &str| {
        let output = corelane()
            .args(["--bootstrap-server", &broker.address(), "bench"])
            .args(arguments.split(' '))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["records"].clone()
    };
    assert_eq!(
        records("produce --json --records 2000 --partitions 4 --connections 2 --idempotent"),
        2000
    );
    assert_eq!(records("consume --json"), 2000);
}

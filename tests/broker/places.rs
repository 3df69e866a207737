//! Files that settings put elsewhere, and directories that are somebody else's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::batches::batch;
use crate::support::{Broker, assert_mentions};

/// A broker that was started with `settings`, and has one record.
fn with_record(settings: &[&str]) -> Broker {
    let broker = Broker::running(settings);
    let mut client = broker.connect();
    client.create("t", 1, &[]);
    client.produce("t", 0, batch(&["a"]));
    broker
}

/// Starts it, expects `count` records, and adds one.
fn resume(broker: &mut Broker, count: usize) {
    broker.start();
    let mut client = broker.connect();
    assert_eq!(client.values("t", 0).len(), count);
    client.produce("t", 0, batch(&["a"]));
}

fn rename(broker: &Broker, from: &str, to: &str) {
    fs::rename(broker.root().join(from), broker.root().join(to)).unwrap();
}

fn tree(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.flat_map(|entry| tree(&entry.unwrap().path())));
    paths.push(path.to_owned());
    paths.sort();
    paths
}

#[test]
fn a_commit_log_moves_after_a_clean_stop_or_with_its_files() {
    let mut broker = with_record(&[]);
    broker.kill();
    broker.set("commitlog.dir=fast");
    assert_mentions(
        &broker.refusal(),
        &["did not stop cleanly", "data/commitlog"],
    );
    broker.set("commitlog.dir=");
    resume(&mut broker, 1);
    broker.stop();

    broker.set("commitlog.dir=fast");
    resume(&mut broker, 2);
    broker.stop();
    broker.set("commitlog.dir=faster");
    resume(&mut broker, 3);
    broker.kill();
    for stale in ["commitlog.dir=fast", "commitlog.dir="] {
        broker.set(stale);
        assert_mentions(&broker.refusal(), &["is missing", "faster"]);
    }
    rename(&broker, "faster", "moved");
    broker.set("commitlog.dir=moved");
    resume(&mut broker, 4);
    broker.stop();
    broker.set("commitlog.dir=");
    resume(&mut broker, 5);
}

#[test]
fn a_missing_commit_log_is_refused_until_it_is_given_up() {
    for end in [Broker::stop, Broker::kill] {
        let mut broker = with_record(&["commitlog.dir=fast"]);
        broker.restart(Broker::stop);
        end(&mut broker);
        rename(&broker, "fast", "unmounted");
        assert_mentions(&broker.refusal(), &["fast", "commit log is missing"]);
        broker.set("log.dirs.abandon.missing=true");
        resume(&mut broker, 1);
    }
}

#[test]
fn a_commit_log_directory_must_be_this_nodes_alone() {
    let mut owner = with_record(&["commitlog.dir=fast"]);
    let mut plain = with_record(&[]);
    plain.stop();
    let refusal =
        |path: PathBuf| Broker::new(&[&format!("commitlog.dir={}", path.display())]).refusal();
    assert_mentions(
        &refusal(owner.root().join("fast")),
        &["locked", "commitlog.dir"],
    );
    owner.stop();
    assert_mentions(&refusal(owner.root().join("fast")), &["another node"]);
    assert_mentions(&refusal(owner.data()), &["not labelled as a commit log"]);
    fs::create_dir_all(owner.root().join("photos/2024/june")).unwrap();
    for other in [plain.data().join("commitlog"), owner.root().join("photos")] {
        assert_mentions(&refusal(other), &["not a commit log of this node"]);
    }
    owner.set("commitlog.dir=data");
    assert_mentions(&owner.refusal(), &["it is in log.dirs"]);
}

#[test]
fn the_checkpoint_and_the_abort_file_follow_their_settings() {
    let mut broker = with_record(&[]);
    broker.kill();
    broker.set("storeCheckpoint=other/point");
    broker.set("abortFile=other/running");
    broker.set("storePathCommitLog=data/commitlog");
    resume(&mut broker, 1);
    assert_mentions(&broker.log(), &["did not stop cleanly"]);
    assert_eq!(broker.files("../other"), ["point", "running"]);
    assert!(!broker.data().join("checkpoint").exists() && !broker.data().join("abort").exists());
    broker.stop();
    assert_eq!(broker.files("../other"), ["point"]);

    fs::write(broker.root().join("notes"), "mine").unwrap();
    for name in ["storeCheckpoint", "abortFile"] {
        broker.set(&format!("{name}=notes"));
        assert_mentions(&broker.refusal(), &["notes", name]);
        broker.set(&format!("{name}="));
    }
    resume(&mut broker, 2);
    assert_eq!(fs::read(broker.root().join("notes")).unwrap(), b"mine");
}

#[test]
fn another_brokers_store_is_refused_untouched() {
    for (file, phrase) in [
        ("meta.properties", "corelane import-kafka"),
        ("recovery-point-offset-checkpoint", "belongs to Kafka"),
        ("commitlog/00000000000000000000", "belongs to RocketMQ"),
        (
            "consumequeue/t/0/00000000000000000000",
            "belongs to RocketMQ",
        ),
        ("t-0/00000000000000000000.jafka", "belongs to Jafka"),
    ] {
        let mut broker = Broker::new(&["log.dirs=new,data"]);
        let path = broker.data().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "version=1\n").unwrap();
        let before = tree(&broker.data());
        assert_mentions(&broker.refusal(), &[phrase]);
        assert_eq!(tree(&broker.data()), before);
        assert!(!broker.root().join("new").exists());
    }
}

#[test]
fn a_stale_copy_of_the_data_directory_cannot_take_the_commit_log() {
    let mut broker = with_record(&["commitlog.dir=fast"]);
    broker.stop();
    let mut copy = Command::new("cp");
    copy.args(["-a", "data", "copy"]).current_dir(broker.root());
    assert!(copy.status().unwrap().success());
    resume(&mut broker, 1);
    broker.kill();
    broker.set("log.dirs=copy");
    assert_mentions(&broker.refusal(), &["another copy"]);
    broker.set("commitlog.dir=own");
    resume(&mut broker, 1);
    broker.stop();
    broker.set("log.dirs=data");
    broker.set("commitlog.dir=fast");
    resume(&mut broker, 2);
}

//! The files in `config/`, which show the topics, the groups and their offsets as JSON.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::commits::commit;
use crate::group_command::AWKWARD;
use crate::support::{Broker, OK, wait_until};

fn exported(broker: &Broker) -> Value {
    let text = fs::read(broker.data().join("config/topics.json")).unwrap();
    serde_json::from_slice::<Value>(&text).unwrap()["topicConfigTable"].take()
}

#[test]
fn topics_json_follows_the_topics_and_outlasts_a_failure() {
    let mut broker = Broker::running(&[]);
    assert_eq!(exported(&broker), json!({}));
    let mut client = broker.connect();
    client.create("a", 3, &["segment.ms=5"]);
    wait_until("a is exported", || exported(&broker)["a"].is_object());
    let topic = &exported(&broker)["a"];
    assert_eq!(topic["topicName"], "a");
    assert_eq!(topic["writeQueueNums"], 3);
    assert_eq!(topic["attributes"], json!({"segment.ms": "5"}));

    let obstacle = broker.data().join("config/topics.json.tmp");
    fs::create_dir(&obstacle).unwrap();
    client.create("b", 1, &[]);
    wait_until("it warns", || broker.log().contains("stays out of date"));
    fs::remove_dir(obstacle).unwrap();
    wait_until("b is exported", || exported(&broker)["b"].is_object());

    assert_eq!(client.delete("a"), OK);
    broker.stop();
    assert!(exported(&broker)["a"].is_null());
}

#[test]
fn the_exports_follow_groups_and_offsets() {
    let (mut broker, mut client) = Broker::with_topic(1);
    let folder = broker.data().join("config");
    let (offsets, groups) = (
        folder.join("consumerOffset.json"),
        folder.join("subscriptionGroup.json"),
    );
    let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    client.call(9, &commit(AWKWARD, &[(0, 5)]));
    let key = format!("t@{AWKWARD}");
    wait_until("the group is exported", || {
        groups.exists() && read(&groups)["subscriptionGroupTable"][AWKWARD]["groupName"] == AWKWARD
    });
    assert_eq!(read(&offsets)["offsetTable"], json!({&key: {"0": 5}}));

    let inode = groups.metadata().unwrap().ino();
    client.call(9, &commit(AWKWARD, &[(0, 6)]));
    broker.stop();
    assert_eq!(read(&offsets)["offsetTable"], json!({&key: {"0": 6}}));
    assert_eq!(groups.metadata().unwrap().ino(), inode);
}

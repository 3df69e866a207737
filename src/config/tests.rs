//! Settings as an operator gives them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::topic_defaults::Source;
use super::*;
use crate::types::{Compression, NodeId};

/// What the `server.properties` that ships with Kafka 4 sets.
const KAFKAS_OWN: &str = "\
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,\
SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=2
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
";

/// Loads `text` as a file. Messages have the file's directory taken out.
fn load(text: &str, overrides: &[&str]) -> Result<(Config, Vec<String>), String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    std::fs::write(&path, text).unwrap();
    let plain = |message: String| message.replace(path.to_str().unwrap(), "file");
    let overrides = Vec::from_iter(overrides.iter().map(ToString::to_string));
    match Config::load(Some(&path), &overrides) {
        Ok((config, warnings)) => Ok((
            // Settings that mean the same are equal, however they were spelt.
            Config {
                described: Vec::new(),
                ..config
            },
            warnings
                .iter()
                .map(ToString::to_string)
                .map(plain)
                .collect(),
        )),
        Err(error) => Err(plain(error.to_string())),
    }
}

/// Each listener as `NAME host port advertised-host advertised-port`.
fn listeners(text: &str) -> Vec<String> {
    let show = |l: &Listener| {
        format!(
            "{} {} {} {} {:?}",
            l.name, l.host, l.port, l.advertised_host, l.advertised_port
        )
    };
    load(text, &[])
        .unwrap()
        .0
        .listeners
        .iter()
        .map(show)
        .collect()
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    (pairs.iter())
        .map(|&(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn the_tables_are_consistent() {
    let own = broker::all_settings();
    for setting in broker::all_settings()
        .chain(topic::all_settings())
        .chain(group::SETTINGS)
    {
        assert!((setting.accepts)(setting.default), "{}", setting.name);
    }
    let topic_defaults = topic::all_settings()
        .flat_map(|setting| setting.synonyms)
        .copied();
    let mut seen = BTreeSet::new();
    for name in own.flat_map(table::Setting::names).chain(topic_defaults) {
        assert!(seen.insert(name), "{name} is declared twice");
        let is_ignored = foreign::MEANINGLESS.contains(&name) || foreign::NOT_BUILT.contains(&name);
        assert!(!is_ignored, "{name} is also listed as ignored");
    }
}

#[test]
fn no_settings_give_a_local_node() {
    let config = Config {
        described: Vec::new(),
        ..Config::default()
    };
    assert_eq!(config.node_id, NodeId(1));
    assert_eq!(config.log_dirs, [Path::new("./corelane-data")]);
    assert_eq!(config.socket_send_buffer_bytes, None);
    assert_eq!(listeners(""), ["PLAINTEXT 127.0.0.1 9092 127.0.0.1 None"]);
    assert_eq!(load("", &[]), Ok((config, Vec::new())));
}

#[test]
fn kafkas_own_file_starts_with_a_warning_of_each_kind() {
    let (config, warnings) = load(KAFKAS_OWN, &[]).unwrap();
    assert_eq!(config.socket_send_buffer_bytes, Some(102_400));
    assert_eq!(
        listeners(KAFKAS_OWN),
        ["PLAINTEXT 0.0.0.0 9092 localhost Some(9092)"]
    );
    let [meaningless, not_built] = &warnings[..] else {
        panic!("{warnings:?}");
    };
    assert!(meaningless.contains("num.io.threads, num.network.threads"));
    assert!(not_built.contains("share.coordinator.state.topic.replication.factor"));
}

#[test]
fn later_values_and_first_names_win() {
    let text = "broker.id=4\nlog.dirs=/a, /b,/a/\nlog.dir=/c\nnum.shards=1\nnum.shards=2";
    let (config, warnings) = load(text, &["num.shards = 3", "broker.rack=a=b"]).unwrap();
    assert_eq!((config.node_id, config.num_shards), (NodeId(4), Some(3)));
    assert_eq!(config.log_dirs, ["/a", "/b"].map(PathBuf::from));
    assert_eq!(config.broker_rack.unwrap(), "a=b");
    assert_eq!(
        warnings,
        ["file, line 5: num.shards replaces its value from line 4"]
    );
}

#[test]
fn a_bad_value_is_named_with_its_place() {
    assert_eq!(
        load("# shards\nnum.shards=0", &[]).unwrap_err(),
        "file, line 2: num.shards is \"0\", but must be a whole number from 1 to 1024"
    );
    assert_eq!(
        load("", &["delete.topic.enable=yes"]).unwrap_err(),
        "--override: delete.topic.enable is \"yes\", but must be true or false"
    );
    assert_eq!(
        load("", &["node.id"]).unwrap_err(),
        "--override takes KEY=VALUE, not \"node.id\""
    );
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    let lines = [
        "node.id=-1",
        "broker.id=2",
        "cluster.id=short",
        "memory.bytes=1000",
        "log.dirs=",
        "log.dirs=\"/data\"",
        "log.dirs=/data # the fast disk",
        "log.roll.hours=0",
        "log.retention.hours=a week",
        "log.cleaner.min.compaction.lag.ms=2\nlog.cleaner.max.compaction.lag.ms=1",
        "listeners=PLAINTEXT://host",
        "listeners=PLAINTEXT://:65536",
        "listeners=UNMAPPED://:9092",
        "listeners=CONTROLLER://:9093",
        "listeners=PLAINTEXT://:1,PLAINTEXT://:2",
        "listeners=PLAINTEXT://:1,B://:1\nlistener.security.protocol.map=B:PLAINTEXT",
        "advertised.listeners=PLAINTEXT://0.0.0.0:9092",
        "advertised.listeners=PLAINTEXT://[::]:9092",
        "advertised.listeners=OTHER://host:9092",
        "controller.quorum.voters=2@a:9093",
        "controller.quorum.voters=1@a:9093,2@b:9093,2@c:9093",
        "inter.broker.listener.name=CONTROLLER",
        "broker.session.timeout.ms=500",
        "group.min.session.timeout.ms=1800001",
        "group.max.session.timeout.ms=5999",
        "controller.quorum.voters=1@a:9093,2@b:9093",
        "controller.quorum.bootstrap.servers=elsewhere:9093",
        "controller.quorum.bootstrap.servers=localhost:9093,localhost:9094",
        "ssl.engine.factory.class=secret",
        "ssl.client.auth=yes",
        "security.inter.broker.protocol=SSL",
        "sasl.enabled.mechanisms=GSSAPI",
        "listener.name.plaintext.gssapi.sasl.kerberos.service.name=secret",
        "authorizer.class.name=Standard",
        "create.topic.policy.class.name=Strict",
    ];
    let line = KAFKAS_OWN.lines().count() + 1;
    for added in lines {
        let error = load(&format!("{KAFKAS_OWN}{added}"), &[]).expect_err(added);
        let (name, _) = added.split_once('=').unwrap();
        assert!(
            error.starts_with(&format!("file, line {line}: {name} ")),
            "{error}"
        );
        assert!(!error.contains("secret"), "{error}");
    }
    let harmless = "authorizer.class.name=\nssl.engine.factory.class=";
    assert_eq!(load(harmless, &[]), load("", &[]));
}

#[test]
fn an_unknown_setting_warns_with_the_nearest_name() {
    let (_, warnings) = load("NUM_SHARDS=2\nlisteneres=x\nretention.ms=1\nzebra=1", &[]).unwrap();
    let endings = Vec::from_iter(warnings.iter().map(|text| text.rsplit(' ').next().unwrap()));
    assert_eq!(
        endings,
        [
            "num.shards?",
            "listeners?",
            "log.retention.ms?",
            "\"zebra\""
        ]
    );
}

#[test]
fn each_listener_advertises_an_address_that_can_be_reached() {
    let host = rustix::system::uname()
        .nodename()
        .to_str()
        .unwrap()
        .to_owned();
    let text = "listeners=0.0.0.0:0,a://[::]:1,B://127.0.0.1:1,C://[::1]:0
        listener.security.protocol.map=A:plaintext, B:PLAINTEXT, C:PLAINTEXT
        advertised.listeners=B://outside:2,C://:0";
    let expected = [
        format!("PLAINTEXT 0.0.0.0 0 {host} None"),
        format!("A :: 1 {host} None"),
        "B 127.0.0.1 1 outside Some(2)".into(),
        format!("C ::1 0 {host} None"),
    ];
    assert_eq!(listeners(text), expected);
}

#[test]
fn a_topic_takes_its_own_value_then_the_brokers_then_kafkas() {
    let text =
        "log.roll.hours=2\nlog.retention.hours=5\nlog.retention.minutes=-1\ncompression.type=lz4";
    let defaults = load(text, &[]).unwrap().0.topic_defaults;
    let own = overrides(&[
        ("cleanup.policy", "delete, compact"),
        ("compression.type", " zstd "),
        ("file.delete.delay.ms", "5"),
    ]);
    defaults.validate(&own).unwrap();
    let topic = defaults.resolve(&own);
    assert_eq!(
        (topic.segment_ms, topic.segment_bytes),
        (7_200_000, 1 << 30)
    );
    assert_eq!(topic.compression_type, Some(Compression::Zstd));
    assert!(topic.is_compacted());
    assert_eq!(TopicConfig::not_acted_on(&own), ["file.delete.delay.ms"]);

    let described = defaults.describe(&own);
    let find = |name| {
        let setting = described.iter().find(|setting| setting.name == name)?;
        Some((setting.value, setting.source))
    };
    assert_eq!(find("compression.type"), Some(("zstd", Source::Topic)));
    assert_eq!(find("retention.ms"), Some(("-1", Source::Broker)));
    assert_eq!(find("preallocate"), Some(("false", Source::Default)));
    assert_eq!(find("internal.segment.bytes"), None);
    let tiny = defaults.resolve(&overrides(&[("internal.segment.bytes", "100")]));
    assert_eq!(tiny.segment_bytes, 100);
}

#[test]
fn a_bad_topic_setting_is_refused_but_never_breaks_a_stored_topic() {
    let defaults = load("log.cleaner.max.compaction.lag.ms=10", &[])
        .unwrap()
        .0
        .topic_defaults;
    let cases = [
        ("segment.bytes", "1048575", "from 1048576 to"),
        ("max.message.bytes", "2147483648", "to 2147483647"),
        ("compression.gzip.level", "0", "from 1 to 9, or -1"),
        (
            "message.timestamp.type",
            "createtime",
            "CreateTime or LogAppendTime",
        ),
        ("cleanup.policy", "compact,", "compact or delete"),
        ("min.cleanable.dirty.ratio", "NaN", "from 0 to 1"),
        (
            "leader.replication.throttled.replicas",
            "0:1,*",
            "PARTITION:BROKER",
        ),
        ("min.compaction.lag.ms", "11", "above max.compaction.lag.ms"),
        ("remote.storage.enable", "TRUE", "no tiered storage"),
        ("retension.ms", "1", "did you mean retention.ms?"),
        ("log.roll.hours", "1", "did you mean segment.ms?"),
    ];
    for (name, value, cause) in cases {
        let own = overrides(&[(name, value)]);
        let error = defaults.validate(&own).expect_err(name).to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
        // Each of the two lags is valid alone, and so is used.
        let resolved = TopicConfig {
            min_compaction_lag_ms: 0,
            ..defaults.resolve(&own)
        };
        assert_eq!(resolved, defaults.resolve(&Overrides::new()));
    }
}

#[test]
fn ported_settings_mean_what_ours_do() {
    let cases = [
        (
            "storePathRootDir=/s\nstorePathCommitLog=/c",
            "log.dirs=/s\ncommitlog.dir=/c",
        ),
        ("fileReservedTime=48", "log.retention.hours=48"),
        (
            "fileReservedTime=1\nlog.retention.minutes=60",
            "log.retention.hours=1",
        ),
        ("flushDiskType=SYNC_FLUSH", ""),
        ("flushDiskType=ASYNC_FLUSH", "log.flush.interval.ms=500"),
        (
            "flushDiskType=ASYNC_FLUSH\nlog.flush.interval=9",
            "log.flush.interval.messages=9",
        ),
        ("brokerid=0\nbroker.id=0", "node.id=0"),
        ("log.file.size=536870912", "log.segment.bytes=536870912"),
        ("log.file.size=100", "log.segment.bytes=1048576"),
        ("log.retention.size=7", "log.retention.bytes=7"),
        ("log.default.flush.interval.ms=7", "log.flush.interval.ms=7"),
        (
            "log.cleanup.interval.mins=2",
            "log.retention.check.interval.ms=120000",
        ),
        (
            "hostname=far\nport=7",
            "listeners=:7\nadvertised.listeners=far:0",
        ),
        ("port=7\nlisteners=near:8", "listeners=near:8"),
    ];
    for (theirs, ours) in cases {
        let (config, warnings) = load(theirs, &[]).unwrap();
        assert_eq!(config, load(ours, &[]).unwrap().0, "{theirs}");
        assert!(!warnings.concat().contains("unknown"), "{warnings:?}");
    }
    let node_id = |text, overrides| load(text, overrides).unwrap().0.node_id.0;
    assert_eq!(node_id("brokerid=2", &["node.id=3"]), 3);
    assert_eq!(node_id("broker.id=2", &["brokerid=3"]), 3);

    let (_, notes) = load("storePathIndex=/i\nstorepathrootdir=/s", &[]).unwrap();
    assert!(notes[0].starts_with("file, line 1: storePathIndex has no effect: each key index"));
    assert!(notes[1].ends_with("did you mean storePathRootDir?"));
}

#[test]
fn a_ported_setting_that_is_wrong_or_contradicted_is_refused_under_its_own_name() {
    let cases = [
        (
            "storePathRootDir=/a\nlog.dir=/b",
            "log.dir is \"/b\" (file, line 2)",
        ),
        ("storePathCommitLog=/a,/b", "one path"),
        (
            "fileReservedTime=72\nlog.retention.ms=72",
            "sets the same thing",
        ),
        ("fileReservedTime=3d", "hours"),
        ("flushDiskType=sync", "SYNC_FLUSH or ASYNC_FLUSH"),
        (
            "flushDiskType=SYNC_FLUSH\nlog.flush.interval=9",
            "put syncs off",
        ),
        (
            "flushDiskType=ASYNC_FLUSH\nlog.flush.interval=1",
            "before every answer",
        ),
        ("port=65536", "to 65535"),
        ("hostname=0.0.0.0", "can reach"),
        ("topic.partition.count.map=a:0", "TOPIC:NUMBER"),
    ];
    for (text, cause) in cases {
        let (error, (name, _)) = (load(text, &[]).unwrap_err(), text.split_once('=').unwrap());
        assert!(
            error.starts_with(&format!("file, line 1: {name} ")) && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn the_sample_file_loads_without_a_warning() {
    let (_, warnings) = Config::load(Some("tuning/corelane.properties".as_ref()), &[]).unwrap();
    assert_eq!(warnings, []);
}

#[test]
fn a_slip_in_the_setting_of_a_listener_stops_the_start() {
    let listeners = "listeners=SSL://:1,SASL_SSL://:2\nsasl.enabled.mechanisms=SCRAM-SHA-256";
    for (slip, meant) in [
        ("ssl.client.auth=required", "ssl.ssl.client.auth"),
        ("ssl.plain.ssl.client.auth=required", "ssl.ssl.client.auth"),
        (
            "sasl_ssl.SCRAM-SHA-256.connections.max.reauth.ms=1",
            "sasl_ssl.connections.max.reauth.ms, or put a mechanism",
        ),
        (
            "sasl_ssl.plain.sasl.enabled.mechanisms=PLAIN",
            "sasl_ssl.sasl.enabled.mechanisms",
        ),
    ] {
        let error = load(listeners, &[&format!("listener.name.{slip}")]).expect_err(slip);
        let advice = format!("; write listener.name.{meant}");
        assert!(error.contains(&advice), "{error}");
    }
    let right = "listener.name.sasl_ssl.scram-sha-256.connections.max.reauth.ms=1";
    assert!(load(listeners, &[right]).unwrap().1.is_empty());
}

#[test]
fn settings_of_tls_or_sasl_for_a_plaintext_listener_are_named() {
    for setting in [
        "ssl.client.auth=required",
        "listener.name.plaintext.ssl.client.auth=required",
        "listener.name.plaintext.sasl.enabled.mechanisms=PLAIN",
    ] {
        let (name, _) = setting.split_once('=').unwrap();
        let expected = "ignoring settings of TLS or SASL for listeners whose protocol has none";
        let (_, warnings) = load(setting, &[]).unwrap();
        assert_eq!(warnings, [format!("{expected}: {name}")]);
    }
    assert!(load("ssl.client.auth=none", &[]).unwrap().1.is_empty());
}

#[test]
fn a_placeholder_of_a_config_provider_is_not_taken_for_a_password() {
    let line = "sasl.jaas.config=PlainLoginModule required user_a=\"${env:PASSWORD}\";";
    let providers = "config.providers=file, env";
    let refusal = "sasl.jaas.config refers to one of config.providers";
    let for_listener = format!("listener.name.plaintext.plain.{line}");
    let error = load(providers, &[&for_listener]).unwrap_err();
    assert!(error.contains(refusal), "{error}");
    assert!(load("config.providers=file", &[&for_listener]).is_ok());
    assert!(load(providers, &["metric.reporters=${env:REPORTERS}"]).is_ok());

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{providers}\n{line}")).unwrap();
    let error = CommandConfig::load(file.path()).unwrap_err().to_string();
    assert!(error.contains(refusal), "{error}");
}

#[test]
fn a_pasted_key_is_not_quoted_as_unknown_settings() {
    let lines = ["-----BEGIN KEY-----", "hush", "hush", "-----END KEY-----"];
    for start in ["ssl.keystore.key=", "ssl.keystore.key=\n", ""] {
        let error = load(&format!("{start}{}", lines.join("\n")), &[]).unwrap_err();
        assert!(error.contains("breaks off") && !error.contains("hush"));
    }
    assert!(load(&format!("ssl.keystore.key={}", lines.join("\\\n")), &[]).is_ok());
}

//! Writes `docs/configuration.md` from the tables, and fails if the file differs.

use super::table::Setting;
use super::{
    broker, connections, dialling, foreign, group, logins, node, ported, throttle, tls, topic,
};

const INTRODUCTION: &str = "\
# Configuration

<!-- Generated from src/config. To update: CORELANE_UPDATE_DOCS=1 cargo test config::docs -->

```sh
corelane serve server.properties --override num.partitions=8 --override log.dirs=/data/corelane
```

Every setting has a default, so the file is optional. It is a Java properties file in UTF-8, UTF-16
or Latin-1. An override replaces the file's value. The file is read once, at start; some settings
can also [change while the broker runs](#changes-while-the-broker-runs).

Settings have Kafka's names and meanings wherever Kafka has one, and Kafka's own single-node
`server.properties` works as it is. A bad value stops the start, with the setting, the value and
the line. An unknown setting gives a warning that suggests the nearest name.
";

const TOPICS: &str = "\
A topic takes these when it is created, and `corelane topic alter` changes them while it serves.
Where it has no value of its own, the first of the broker settings beside the name that is set gives
one. Names that end in `hours` or `minutes` count in those units.";

const LIVE: &str = "\
```sh
kafka-configs.sh --bootstrap-server HOST:PORT --alter --entity-type brokers --entity-default \\
    --add-config log.retention.ms=86400000      # or --entity-name 1, for one broker
```

The limits on [connections](#connections) and [replication](#replication-throttle) can change, and so
can the first broker setting beside each [topic setting](#topics), and a listener's [stores](#tls). Any other is refused by name. A change is kept in the metadata, survives
restarts, and is in effect when it is answered. The first of these that has a value gives it: the
topic, this broker, all brokers, the properties file. `min.insync.replicas` and
`unclean.leader.election.enable` can be given to all brokers, but not to one, and the controllers' files
should agree on them. The latter acts within `leader.imbalance.check.interval.seconds`.

With `--entity-type broker-loggers`, the level of `root`, or of a module such as `corelane::storage`,
can be set to `ERROR`, `WARN`, `INFO`, `DEBUG` or `TRACE` until the next start.";

const TLS: &str = "\
`listener.name.<name>.<setting>`, with the name in lower case, gives one listener its own value. In that
form the `ssl.key*` and `ssl.truststore.*` settings can change while the broker runs. See
[Security](security.md#tls).";

const CONNECTIONS: &str = "\
Lowering a limit closes no open connection. A running broker refuses limits that admit nobody.";

const LOGINS: &str = "\
[Logins](logins.md) explains these. Each can be given to one listener as
`listener.name.<listener>.<setting>`, and all but the first three to one of its mechanisms as
`listener.name.<listener>.<mechanism>.<setting>`, both in lower case.";

const THROTTLE: &str = "\
These slow only the copying to replicas that are not in sync. See [Cluster](cluster.md#moving-replicas).";

const GROUPS: &str = "\
`kafka-configs.sh --entity-type groups` sets these for a group that uses the consumer protocol, before
or while it has members; they outlast the group. The broker's `group.consumer.min.*` and
`group.consumer.max.*` bound them.";

const STORED: &str = "\
These are checked as Kafka checks them, stored with the topic and reported to clients, but have no
effect yet.";

const REFUSED: &str = "\
To ignore these would leave open what they were meant to close, so they stop the start, unless they
are empty or ask for nothing. Names in the tables above are not meant.";

const PORTED: &str = "\
These keep the meanings and units that they have there. One that is given together with our name
for it must agree with that, or the start stops; an override wins over the file under either name.
A `log.file.size` below 1 MiB is raised to that, with a warning. `storeCheckpoint`, `abortFile`,
`log.dir` and Jafka's `topic.*` lists are in the broker's table above. What is not set has our
default, not theirs.";

fn ported_table() -> String {
    let renamed = ported::RENAMED.iter().map(|setting| {
        let (ours, values) = (setting.ours[0], setting.value.1);
        format!("| `{}` | Sets `{ours}`, from {values}. |\n", setting.name)
    });
    let interpreted = ported::INTERPRETED.iter();
    let interpreted = interpreted.map(|(name, meaning)| format!("| `{name}` | {meaning} |\n"));
    let rows = String::from_iter(renamed.chain(interpreted));
    format!("| setting | meaning |\n| --- | --- |\n{rows}")
}

fn page() -> String {
    let refused = foreign::REFUSED.iter();
    let refused = refused.map(|(feature, names)| format!("| {feature} | {} |\n", list(names)));
    let topic_table = |settings| table("setting | broker setting", settings, true);
    [
        INTRODUCTION.into(),
        format!("## Broker\n\n{}", table("setting", broker::SETTINGS, false)),
        format!(
            "## Listeners and roles\n\n{}",
            table("setting", node::SETTINGS, false)
        ),
        format!(
            "## Authorization\n\nSee [ACLs](acls.md).\n\n{}",
            table("setting", super::authorization::SETTINGS, false)
        ),
format!(
            "## TLS\n\n{TLS}\n\n{}",
            table("setting", tls::SETTINGS, false)
        ),
        format!(
            "## Logins between nodes\n\n{}",
            table("setting", dialling::SETTINGS, false)
        ),
        format!(
            "## Connections\n\n{CONNECTIONS}\n\n{}",
            table("setting", connections::SETTINGS, false)
        ),
        format!(
            "## Logins\n\n{LOGINS}\n\n{}\n{}\n{}",
            table("setting", logins::SETTINGS, false),
            table("setting", logins::TOKEN_SETTINGS, false),
            table("setting", logins::OTHER_SETTINGS, false)
        ),
        format!(
            "## Replication throttle\n\n{THROTTLE}\n\n{}",
            table("setting", throttle::SETTINGS, false)
        ),
        format!("## Topics\n\n{TOPICS}\n\n{}", topic_table(topic::SETTINGS)),
        format!(
            "### Not acted on yet\n\n{STORED}\n\n{}",
            topic_table(topic::STORED)
        ),
        format!("## Groups\n\n{GROUPS}\n\n{}", topic_table(group::SETTINGS)),
        format!("## Changes while the broker runs\n\n{LIVE}\n"),
        format!(
            "## RocketMQ's and Jafka's settings\n\n{PORTED}\n\n{}",
            ported_table()
        ),
        "## Fixed limits\n\nThose that have no setting are in [Limits](limits.md).\n".into(),
        format!(
            "## Kafka's other broker settings\n\n### Refused\n\n{REFUSED}\n\n\
             | missing feature | settings |\n| --- | --- |\n{}",
            String::from_iter(refused)
        ),
        format!(
            "### Without meaning here\n\nThese tune parts of Kafka that Corelane's design does \
             without. One warning lists those that are set.\n\n{}\n",
            list(foreign::MEANINGLESS)
        ),
        format!(
            "### Not built yet\n\nThese, apart from the settings in the tables above. One warning lists \
             those that are set.\n\n{}\n",
            list(foreign::NOT_BUILT)
        ),
    ]
    .join("\n")
}

fn table(heading: &str, settings: &[Setting], has_synonym_column: bool) -> String {
    let rule = "| --- ".repeat(4 + usize::from(has_synonym_column));
    let rows = settings.iter().map(|setting| {
        let names = match has_synonym_column {
            true => format!("`{}` | {}", setting.name, list(setting.synonyms)),
            false => list(&Vec::from_iter(setting.names())),
        };
        let default = match setting.default {
            "" => "not set".into(),
            text => format!("`{text}`"),
        };
        let (values, meaning) = ((setting.expected)(), setting.meaning.trim());
        format!("| {names} | {default} | {values} | {meaning} |\n")
    });
    format!(
        "| {heading} | default | values | meaning |\n{rule}|\n{}",
        String::from_iter(rows)
    )
}

fn list(names: &[&str]) -> String {
    let code = |name: &&str| format!("`{name}{}`", if name.ends_with('.') { "*" } else { "" });
    Vec::from_iter(names.iter().map(code)).join(", ")
}

#[test]
fn the_page_matches_the_tables() {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/configuration.md");
    if std::env::var_os("CORELANE_UPDATE_DOCS").is_some_and(|value| value == "1") {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).is_ok_and(|written| written == page()),
        "docs/configuration.md is stale; run this test with CORELANE_UPDATE_DOCS=1"
    );
}

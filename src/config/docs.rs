//! Writes `docs/configuration.md` from the tables, and fails if the file differs.

use super::table::Setting;
use super::{PARTITIONS_MAX, PARTITIONS_PER_REQUEST_MAX, broker, foreign, node, ported, topic};

const INTRODUCTION: &str = "\
# Configuration

<!-- Generated from src/config. To update: CORELANE_UPDATE_DOCS=1 cargo test config::docs -->

```sh
corelane serve server.properties --override num.partitions=8 --override log.dirs=/data/corelane
```

Every setting has a default, so the file is optional. It is a Java properties file in UTF-8, UTF-16
or Latin-1. An override replaces the file's value. Settings are read once, at start.

Settings have Kafka's names and meanings wherever Kafka has one, and Kafka's own single-node
`server.properties` works as it is. A bad value stops the start, with the setting, the value and
the line. An unknown setting gives a warning that suggests the nearest name.
";

const TOPICS: &str = "\
A topic takes these when it is created, and `corelane topic alter` changes them while it serves.
Where it has no value of its own, the first of the broker settings beside the name that is set gives
one. Names that end in `hours` or `minutes` count in those units.";

const STORED: &str = "\
These are checked as Kafka checks them, stored with the topic and reported to clients, but have no
effect yet.";

const REFUSED: &str = "\
To ignore these would leave open what they were meant to close, so they stop the start, unless they
are empty or ask for nothing (`ssl.client.auth=none`, for one). So does a client listener with any
protocol but `PLAINTEXT`.";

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
        format!("## Topics\n\n{TOPICS}\n\n{}", topic_table(topic::SETTINGS)),
        format!(
            "### Not acted on yet\n\n{STORED}\n\n{}",
            topic_table(topic::STORED)
        ),
        format!(
            "## RocketMQ's and Jafka's settings\n\n{PORTED}\n\n{}",
            ported_table()
        ),
        format!(
            "## Fixed limits\n\nA cluster has at most {PARTITIONS_MAX} partitions, and one request \
             creates at most {PARTITIONS_PER_REQUEST_MAX}. More are refused with \
             `POLICY_VIOLATION`.\n"
        ),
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
            "### Not built yet\n\nOne warning lists those that are set.\n\n{}\n",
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

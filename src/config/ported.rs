//! Turns RocketMQ's and Jafka's settings into ours, with the meanings and units they have there.
//!
//! This runs before any table is read, so nothing else knows these names.

use super::error::Origin;
use super::given::Given;
use super::listener::Address;
use super::syntax::{INT_MAX, LONG_MAX, NODE_ID, NODE_ID_EXPECTED, PATH, Parsed, Syntax, Whole};
use super::topic_defaults::in_topic_units;
use super::{ConfigError, Overrides, TopicDefaults, Warning};
use crate::types::{MIB, TopicName};

/// How often RocketMQ syncs with `ASYNC_FLUSH`, unless it is told otherwise.
const ASYNC_FLUSH_MS: &str = "500";
const FLUSH_MS: &str = "log.flush.interval.ms";
const SEGMENT_BYTES_MIN: usize = MIB;

/// A setting that is one of ours under another name, and perhaps in another unit.
pub struct Renamed {
    pub name: &'static str,
    /// The name that takes the value, and then the other names of that setting.
    pub ours: &'static [&'static str],
    /// Gives the value as ours has it.
    pub value: Parsed<String>,
}

const ONE_PATH: Parsed<String> = Parsed(
    |text| {
        let is_one = !text.is_empty() && !text.contains(',');
        PATH.parse(text).filter(|_| is_one).map(|_| text.into())
    },
    "one path without quotes, ~ or a comment",
);

pub const RENAMED: &[Renamed] = &[
    Renamed {
        name: "storePathRootDir",
        ours: &["log.dirs", "log.dir"],
        value: ONE_PATH,
    },
    Renamed {
        name: "storePathCommitLog",
        ours: &["commitlog.dir"],
        value: ONE_PATH,
    },
    Renamed {
        name: "fileReservedTime",
        ours: &[
            "log.retention.ms",
            "log.retention.minutes",
            "log.retention.hours",
        ],
        value: Parsed(
            |text| scale(text, Whole(0, INT_MAX), 3_600_000),
            "a number of hours from 0 up",
        ),
    },
    Renamed {
        name: "brokerid",
        ours: &["node.id", "broker.id"],
        value: Parsed(
            |text| Some(NODE_ID.parse(text)?.to_string()),
            NODE_ID_EXPECTED,
        ),
    },
    Renamed {
        name: "log.file.size",
        ours: &["log.segment.bytes"],
        value: Parsed(
            |text| {
                let bytes: usize = Whole(1, INT_MAX).parse(text)?;
                Some(bytes.max(SEGMENT_BYTES_MIN).to_string())
            },
            "a number of bytes from 1 to 2147483647",
        ),
    },
    Renamed {
        name: "log.retention.size",
        ours: &["log.retention.bytes"],
        value: Parsed(
            |text| scale(text, Whole(-1, LONG_MAX), 1),
            "a number of bytes for each partition, or -1",
        ),
    },
    Renamed {
        name: "log.flush.interval",
        ours: &["log.flush.interval.messages"],
        value: Parsed(
            |text| scale(text, Whole(1, INT_MAX), 1),
            "a number of records from 1 up",
        ),
    },
    Renamed {
        name: "log.default.flush.interval.ms",
        ours: &[FLUSH_MS],
        value: Parsed(
            |text| scale(text, Whole(0, INT_MAX), 1),
            "a number of milliseconds from 0 up",
        ),
    },
    Renamed {
        name: "log.cleanup.interval.mins",
        ours: &["log.retention.check.interval.ms"],
        value: Parsed(
            |text| scale(text, Whole(1, INT_MAX), 60_000),
            "a number of minutes from 1 up",
        ),
    },
];

/// The settings that need more than a new name, each with its meaning here.
pub const INTERPRETED: &[(&str, &str)] = &[
    (
        "flushDiskType",
        "`SYNC_FLUSH` is the default. `ASYNC_FLUSH` is `log.flush.interval.ms=500`, unless other \
         flush settings already relax every topic. Flush settings that contradict it are refused.",
    ),
    (
        "storePathConsumeQueue",
        "Has no effect, and the start says so: each tag index lies beside its segment.",
    ),
    (
        "storePathIndex",
        "Has no effect, and the start says so: each key index lies beside its segment.",
    ),
    (
        "port",
        "Listens on this port of **every interface**, as Jafka does. `listeners` wins, with a \
         warning.",
    ),
    (
        "hostname",
        "The host that clients are told. Without `listeners` and `port`, it implies `port=9092`. \
         `advertised.listeners` wins, with a warning.",
    ),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    let renamed = RENAMED.iter().map(|setting| setting.name);
    renamed.chain(INTERPRETED.iter().map(|&(name, _)| name))
}

/// Gives our settings the values that the ported ones stand for.
pub fn translate(given: &mut Given) -> Result<Vec<Warning>, ConfigError> {
    let mut notes = Vec::new();
    for setting in RENAMED {
        setting.translate(given)?;
    }
    translate_flush_type(given)?;
    translate_address(given, &mut notes)?;
    let file_bytes = given.get("log.file.size").map(str::parse::<usize>);
    if matches!(file_bytes, Some(Ok(..SEGMENT_BYTES_MIN))) {
        let text = format!("is raised to {SEGMENT_BYTES_MIN}, the smallest segment");
        notes.push(given.note("log.file.size", text));
    }
    for (name, kind) in [("storePathConsumeQueue", "tag"), ("storePathIndex", "key")] {
        if read(given, name, &ONE_PATH)?.is_some() {
            let text = format!("has no effect: each {kind} index lies beside its segment");
            notes.push(given.note(name, text));
        }
    }
    Ok(notes)
}

impl Renamed {
    /// An override wins over the file under any name. Otherwise two names must agree.
    fn translate(&self, given: &mut Given) -> Result<(), ConfigError> {
        let Some(value) = read(given, self.name, &self.value)? else {
            return Ok(());
        };
        let is_override = |name| given.origin(name) == Origin::Override;
        let rivals = (self.ours.iter()).filter_map(|&name| Some((name, given.get(name)?)));
        for (rival, text) in rivals {
            match (is_override(self.name), is_override(rival)) {
                (false, true) => return Ok(()),
                (true, false) => {}
                _ if in_topic_units(rival, text) == value => {}
                _ => {
                    let problem = format!(
                        "{rival} is {text:?} ({}) and sets the same thing; remove one of the two",
                        given.origin(rival)
                    );
                    return Err(given.bad_value(self.name, problem));
                }
            }
        }
        self.ours.iter().for_each(|name| given.remove(name));
        given.derive(self.ours[0], value, self.name);
        Ok(())
    }
}

fn translate_flush_type(given: &mut Given) -> Result<(), ConfigError> {
    const NAME: &str = "flushDiskType";
    let is_relaxed = |given: &Given| {
        TopicDefaults::read(given).map(|all| all.resolve(&Overrides::new()).is_relaxed())
    };
    let problem = match given.get(NAME) {
        None => return Ok(()),
        Some("SYNC_FLUSH") if !is_relaxed(given)? => return Ok(()),
        Some("SYNC_FLUSH") => "the log.flush settings put syncs off; remove it or them",
        Some("ASYNC_FLUSH") => {
            if given.get(FLUSH_MS).is_none() && !is_relaxed(given)? {
                given.derive(FLUSH_MS, ASYNC_FLUSH_MS.into(), NAME);
            }
            if is_relaxed(given)? {
                return Ok(());
            }
            "the log.flush settings ask for a sync before every answer; remove it or them"
        }
        Some(_) => "must be SYNC_FLUSH or ASYNC_FLUSH",
    };
    Err(given.bad_value(NAME, problem))
}

fn translate_address(given: &mut Given, notes: &mut Vec<Warning>) -> Result<(), ConfigError> {
    const HOST: Parsed<String> = Parsed(
        |text| {
            let address = Address::parse(&format!("{text}:0"))?;
            (!address.is_wildcard()).then_some(address.host)
        },
        "a host that clients can reach",
    );
    let port: Option<u16> = read(given, "port", &Whole(0, u16::MAX.into()))?;
    let host = read(given, "hostname", &HOST)?.filter(|host| !host.is_empty());
    let source = if port.is_some() { "port" } else { "hostname" };
    match (given.get("listeners"), port, &host) {
        (Some(_), Some(_), _) => notes.push(given.note("port", "is ignored: listeners is set")),
        (Some(_), None, _) | (None, None, None) => {}
        (None, ..) => {
            let listener = format!("PLAINTEXT://:{}", port.unwrap_or(9092));
            let text = format!("means listeners={listener}, which is every interface");
            notes.push(given.note(source, text));
            given.derive("listeners", listener, source);
        }
    }
    match (given.get("advertised.listeners"), host) {
        (_, None) => {}
        (Some(_), Some(_)) => {
            notes.push(given.note("hostname", "is ignored: advertised.listeners is set"));
        }
        // Port 0 stands for the port that is bound.
        (None, Some(host)) => {
            let listener = format!("PLAINTEXT://{host}:0");
            given.derive("advertised.listeners", listener, "hostname");
        }
    }
    Ok(())
}

fn read<T>(given: &Given, name: &str, syntax: &impl Syntax<T>) -> Result<Option<T>, ConfigError> {
    let refuse = || given.bad_value(name, format!("must be {}", syntax.expected()));
    let parse = |text| syntax.parse(text).ok_or_else(refuse);
    given.get(name).map(parse).transpose()
}

fn scale(text: &str, range: Whole, unit: i64) -> Option<String> {
    let count: i64 = range.parse(text)?;
    Some((count * unit).to_string())
}

/// One item of Jafka's lists by topic.
pub const TOPIC_NUMBER: Parsed<(String, i32)> = Parsed(
    |text| {
        let (topic, number) = text.split_once(':')?;
        let topic: TopicName = topic.trim().parse().ok()?;
        Some((topic.to_string(), Whole(1, INT_MAX).parse(number.trim())?))
    },
    "TOPIC:NUMBER, with a number from 1 up",
);

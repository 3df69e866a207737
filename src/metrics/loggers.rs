//! The process's log, whose levels can change while it runs.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, OnceLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, reload};

/// Gives its level to every logger that has none of its own.
pub const ROOT: &str = "root";

/// The loggers whose levels can be changed while the broker runs.
pub const MODULES: &[&str] = &[
    "corelane::audit",
    "corelane::broker",
    "corelane::coordinator",
    "corelane::delay",
    "corelane::http",
    "corelane::kafka",
    "corelane::partition",
    "corelane::quorum",
    "corelane::replication",
    "corelane::security",
    "corelane::server",
    "corelane::storage",
    "corelane::view",
];

/// At their finer levels, these and `ureq_proto` log what they send and receive: passwords and tokens.
const INDISCREET: [&str; 2] = ["rustls", "ureq"];

static LEVELS: Mutex<BTreeMap<String, LevelFilter>> = Mutex::new(BTreeMap::new());
static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// Logs to standard error. `wanted` is a level, or a list of levels and `MODULE=LEVEL`.
pub fn start(wanted: Option<&str>, is_json: bool) {
    let wanted: Targets = wanted
        .filter(|it| !it.is_empty())
        .and_then(|it| it.parse().ok())
        .unwrap_or_default();
    let mut levels = levels();
    levels.insert(
        ROOT.into(),
        wanted.default_level().unwrap_or(LevelFilter::INFO),
    );
    levels.extend(wanted);
    let (filter, handle) = reload::Layer::new(targets(&levels));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    let lines = match is_json {
        true => lines.json().flatten_event(true).boxed(),
        false => (lines
            .with_ansi(io::stderr().is_terminal())
            .with_target(false))
        .boxed(),
    };
    tracing_subscriber::registry()
        .with(filter)
        .with(lines)
        .init();
    FILTER.get_or_init(|| handle);
}

pub fn level(logger: &str) -> LevelFilter {
    let levels = levels();
    let level = levels.get(logger).or(levels.get(ROOT));
    level.copied().unwrap_or(LevelFilter::OFF)
}

/// With `None` a module goes back to the root's level.
pub fn set_level(logger: &str, level: Option<LevelFilter>) {
    let mut levels = levels();
    match level {
        Some(level) => levels.insert(logger.into(), level),
        None => levels.remove(logger),
    };
    if let Some(filter) = FILTER.get() {
        filter
            .reload(targets(&levels))
            .expect("the log lasts as long as the process");
    }
}

fn levels() -> MutexGuard<'static, BTreeMap<String, LevelFilter>> {
    LEVELS.lock().expect("a panic ends the process")
}

fn targets(levels: &BTreeMap<String, LevelFilter>) -> Targets {
    let root = levels.get(ROOT).copied().unwrap_or(LevelFilter::INFO);
    let mut levels = levels.clone();
    levels.retain(|logger, _| !INDISCREET.iter().any(|it| logger.starts_with(it)));
    levels.extend(INDISCREET.map(|it| (it.into(), root.min(LevelFilter::INFO))));
    Targets::from_iter(levels).with_default(root)
}

#[test]
fn no_level_lets_a_library_log_its_traffic() {
    let levels = [ROOT, "ureq_proto::util"].map(|it| (it.into(), LevelFilter::TRACE));
    let targets = targets(&levels.into());
    assert!(targets.would_enable("corelane::server", &tracing::Level::TRACE));
    for library in ["ureq::run", "ureq_proto::util", "rustls::client::hs"] {
        assert!(!targets.would_enable(library, &tracing::Level::DEBUG));
    }
}

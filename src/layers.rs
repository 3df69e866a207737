//! Rules for all modules, tested on their text: above all their order, which
//! `docs/architecture.md` explains.

use std::path::{Path, PathBuf};

/// A module may use only those that come after it.
const ORDER: &[&str] = &[
    "cli",
    "server",
    "bench",
    "kafka",
    "http",
    "operator",
    "broker",
    "import",
    "quorum",
    "replication",
    "coordinator",
    "view",
    "delay",
    "partition",
    "controller",
    "client",
    "storage",
    "security",
    "metadata",
    "protocol",
    "filter",
    "record",
    "runtime",
    "config",
    "metrics",
    "types",
];
/// Wire messages never reach these, so that another protocol can have a front door of its own.
const WITHOUT_WIRE_MESSAGES: [&str; 4] = ["broker", "view", "partition", "storage"];

fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![(path.to_owned(), std::fs::read_to_string(path).unwrap())],
    }
}

fn sources_of(module: &str) -> Vec<(PathBuf, String)> {
    sources(&Path::new("src").join(module))
}

/// The modules that `source` names. An import that hides its module in braces counts as unknown.
fn modules_used(source: &str) -> impl Iterator<Item = &str> {
    let paths = source.split("crate::").skip(1);
    paths.map(|path| {
        path.split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap()
    })
}

#[test]
fn every_module_has_a_place() {
    let folders = Path::new("src")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for folder in folders.filter(|path| path.is_dir()) {
        assert!(
            ORDER.iter().any(|module| folder.ends_with(module)),
            "{folder:?}"
        );
    }
}

#[test]
fn a_module_uses_only_those_after_it() {
    for (place, module) in ORDER.iter().enumerate() {
        for (path, source) in sources_of(module) {
            for used in modules_used(&source) {
                let is_wire = used == "protocol" && WITHOUT_WIRE_MESSAGES.contains(module);
                assert!(
                    ORDER[place..].contains(&used) && !is_wire,
                    "{path:?} uses {used:?}"
                );
            }
        }
    }
}

#[test]
fn only_the_runtime_names_glommio_or_is_unsafe() {
    for module in ORDER.iter().filter(|&&module| module != "runtime") {
        for (path, source) in sources_of(module) {
            assert!(
                !source.contains("glommio::") && !source.contains("unsafe_code"),
                "{path:?}"
            );
        }
    }
}

#[test]
fn every_module_that_logs_has_a_level_that_can_be_changed() {
    // These log only while the process starts, or as it ends.
    let exempt = ["cli", "runtime"];
    let levels = ["error", "warn", "info", "debug", "trace"];
    let macros = levels.map(|level| format!("tracing::{level}!"));
    for module in ORDER.iter().filter(|module| !exempt.contains(module)) {
        let logger = format!("corelane::{module}");
        let is_listed = crate::metrics::loggers::MODULES.contains(&logger.as_str());
        for (path, source) in sources_of(module) {
            let logs = macros.iter().any(|name| source.contains(name));
            assert!(
                is_listed || !logs,
                "{path:?} logs, and {logger} is not listed"
            );
        }
    }
}

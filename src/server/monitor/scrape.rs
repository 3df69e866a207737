//! Gathers the shards' figures into the page that Prometheus reads.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures_lite::future::zip;
use futures_util::future::join_all;

use super::Phase;
use super::lag::LagMeter;
use super::probe::Probe;
use super::topics;
use crate::broker::{Broker, Figures, Node};
use crate::metrics::Kind::{Counter, Gauge, Histogram};
use crate::metrics::{self, COUNTERS, Counts, Page, RequestKind};
use crate::protocol::{ApiKey, ErrorCode};
use crate::runtime::{Executor, host, time};
use crate::storage;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct Scraper {
    control: Probe<Counts>,
    shards: Vec<Probe<Figures>>,
    directories: Vec<PathBuf>,
    lag: LagMeter,
}

/// The shards that answered, by number. Every series of theirs has that number as a label, so
/// that a silent shard leaves a gap, where a sum would look like a counter's reset.
pub type Shards = BTreeMap<usize, Figures>;

impl Scraper {
    pub fn new(control: &Executor, shards: &[Executor], directories: Vec<PathBuf>) -> Self {
        let probe = |shard| Probe::new(shard, || Figures::of(&Broker::current()));
        Self {
            control: Probe::new(control, metrics::snapshot),
            shards: shards.iter().map(probe).collect(),
            directories,
            lag: LagMeter::default(),
        }
    }

    pub(super) async fn scrape(&self, phase: &Phase) -> String {
        let mut page = Page::default();
        page.family(Gauge, "build_info", "Always 1; names the release.")
            .sample(&[("version", &env!("CARGO_PKG_VERSION"))], 1);
        page.family(Gauge, "ready", "1 unless recovering or stopping.")
            .sample(&[], u8::from(matches!(phase, Phase::Serving(_))));
        if let Some(bytes) = host::resident_bytes() {
            page.family(Gauge, "resident_memory_bytes", "Of the whole process.")
                .sample(&[], bytes);
        }
        self.add_disks(&mut page);
        if let Phase::Serving(node) | Phase::Stopping(node) = phase {
            page.family(Gauge, "node_info", "Always 1; names the node.")
                .sample(
                    &[
                        ("cluster", &node.cluster_id),
                        ("node", &node.config.node_id),
                    ],
                    1,
                );
            add_state(&mut page, node);
            let leads = time::timeout(PATIENCE, node.quorum.is_leading());
            let answers = join_all(self.shards.iter().map(Probe::ask));
            let of_shards = zip(answers, self.lag.measure(node, PATIENCE));
            let ((leads, control), (answers, lags)) =
                zip(zip(leads, self.control.ask()), of_shards).await;
            let control = control.filter(|_| node.config.role.controller_listener.is_some());
            page.family(Gauge, "quorum_leader", "1 if this node leads the quorum.")
                .sample(&[], u8::from(leads == Some(true)));
            let mut up = page.family(Gauge, "shard_up", "1 if the shard answered this scrape.");
            for (shard, answer) in answers.iter().enumerate() {
                up.sample(&[("shard", &shard)], u8::from(answer.is_some()));
            }
            let answers = answers.into_iter().enumerate();
            let shards = Shards::from_iter(answers.filter_map(|(at, answer)| Some((at, answer?))));
            add_requests(&mut page, &shards);
            add_counters(&mut page, &shards, control.as_ref());
            add_gauges(&mut page, &shards);
            // A sum that lacked a shard would look like a counter's reset.
            if shards.len() == self.shards.len()
                && let Some(image) = time::timeout(PATIENCE, node.image()).await.flatten()
            {
                topics::add_traffic(&mut page, &shards, &image);
            }
            topics::add_lags(&mut page, &lags);
        }
        page.finish()
    }

    fn add_disks(&self, page: &mut Page) {
        let disks = Vec::from_iter(self.directories.iter().filter_map(|directory| {
            Some((directory.display(), rustix::fs::statvfs(directory).ok()?))
        }));
        let mut free = page.family(Gauge, "disk_free_bytes", "Space that the broker may use.");
        for (directory, disk) in &disks {
            free.sample(&[("directory", directory)], disk.f_bavail * disk.f_frsize);
        }
        let mut size = page.family(Gauge, "disk_size_bytes", "The size of the file system.");
        for (directory, disk) in &disks {
            size.sample(&[("directory", directory)], disk.f_blocks * disk.f_frsize);
        }
    }
}

fn add_state(page: &mut Page, node: &Node) {
    let help = "What counts against state.max.bytes.";
    let mut family = page.family(Gauge, "state_bytes", help);
    for (kind, bytes) in [
        ("groups", node.group_memory.used_bytes()),
        ("transactions", node.transaction_memory.used_bytes()),
        ("producers", storage::producer_state_bytes()),
    ] {
        family.sample(&[("kind", &kind)], bytes);
    }
}

fn add_requests(page: &mut Page, shards: &Shards) {
    let mut requests = page.family(Counter, "requests_total", "Requests received.");
    for (shard, figures) in shards {
        for (&key, count) in &figures.counts.requests {
            requests.sample(&[("shard", shard), ("api", &ApiKey(key))], count);
        }
    }
    let help = "From a request's arrival until its answer is ready to be sent.";
    let mut latency = page.family(Histogram, "request_seconds", help);
    for (shard, figures) in shards {
        for (kind, histogram) in RequestKind::NAMES
            .iter()
            .zip(&figures.counts.request_latency)
        {
            latency.histogram(&[("shard", shard), ("kind", kind)], histogram);
        }
    }
    let help = "Error codes in responses: one for each partition or topic that failed.";
    let mut errors = page.family(Counter, "request_errors_total", help);
    for (shard, figures) in shards {
        for (&(key, code), count) in &figures.counts.errors {
            let (api, error) = (ApiKey(key), ErrorCode(code));
            errors.sample(&[("shard", shard), ("api", &api), ("error", &error)], count);
        }
    }
}

/// The control thread has the controller listener, and counts whom that lets in.
fn add_counters(page: &mut Page, shards: &Shards, control: Option<&Counts>) {
    use metrics::Counter::{FailedLogins, Logins, Refusals, TlsRefusals};
    let of_http = metrics::snapshot();
    for &(counter, name, help) in COUNTERS {
        let mut family = page.family(Counter, name, help);
        for (shard, figures) in shards {
            family.sample(&[("shard", shard)], figures.counts.total(counter));
        }
        if let (Some(counts), FailedLogins | Logins | Refusals | TlsRefusals) = (control, counter) {
            family.sample(&[("shard", &"control")], counts.total(counter));
        }
        if let FailedLogins | TlsRefusals = counter {
            family.sample(&[("shard", &"http")], of_http.total(counter));
        }
    }
    let mut add_time = |name, help, read: fn(&Figures) -> Duration| {
        let mut family = page.family(Counter, name, help);
        for (shard, figures) in shards {
            family.sample(&[("shard", shard)], read(figures).as_secs_f64());
        }
    };
    let help = "The CPU time of the shard's thread, without the kernel's workers.";
    add_time("shard_cpu_seconds_total", help, |it| it.cpu_time);
    let help = "How long requests over a quota were told to wait.";
    add_time("throttled_seconds_total", help, |it| it.counts.throttled);
    let help = "How long each sync of the commit log or a segment took.";
    let mut syncs = page.family(Histogram, "sync_seconds", help);
    for (shard, figures) in shards {
        syncs.histogram(&[("shard", shard)], &figures.counts.sync_latency);
    }
    let help = "How long after it was due each delayed record was committed in its target.";
    let mut lateness = page.family(Histogram, "delay_lateness_seconds", help);
    for (shard, figures) in shards {
        lateness.histogram(&[("shard", shard)], &figures.counts.delay_lateness);
    }
}

fn add_gauges(page: &mut Page, shards: &Shards) {
    let mut add = |name, help, read: fn(&Figures) -> usize| {
        let mut family = page.family(Gauge, name, help);
        for (shard, figures) in shards {
            family.sample(&[("shard", shard)], read(figures));
        }
    };
    add("connections", "Open connections.", |it| it.connections);
    let help = "Partitions with batches that wait for the next round.";
    add("commit_queue_partitions", help, |it| it.commit_queue);
    add("partitions", "Partitions owned.", |it| it.partitions);
    let help = "Partitions that are damaged, and not served.";
    add("offline_partitions", help, |it| it.offline_partitions);
    add("led_partitions", "Partitions led.", |it| it.leadership.led);
    let help = "Led partitions with a replica that is not in sync.";
    add("under_replicated_partitions", help, |it| {
        it.leadership.under_replicated
    });
    let help = "Led partitions that refuse writes with acks=all.";
    add("under_min_isr_partitions", help, |it| {
        it.leadership.under_min_isr
    });
    let help = "Partitions of the whole cluster that have no leader.";
    add("leaderless_partitions", help, |it| it.leadership.leaderless);
    let help = "The version of the metadata in use.";
    add("metadata_version", help, |it| it.metadata_version as usize);
    add("groups", "Groups coordinated.", |it| it.groups);
    add("group_members", "Their members.", |it| it.group_members);
    let help = "Offsets that the indexes of tags have yet to cover.";
    add("tag_index_lag", help, |it| it.index_lag[0] as usize);
    let help = "Offsets that the indexes of keys have yet to cover.";
    add("key_index_lag", help, |it| it.index_lag[1] as usize);
    let help = "Records that wait in led delay partitions.";
    add("delay_waiting", help, |it| it.delay_waiting);
    let help = "Committed offsets that the schedules of delay partitions have yet to cover.";
    add("delay_scan_lag", help, |it| it.delay_scan_lag);

    let mut used = page.family(Gauge, "memory_used_bytes", "What is taken of a budget.");
    for (shard, figures) in shards {
        for usage in &figures.memory {
            let budget = &usage.budget;
            used.sample(&[("shard", shard), ("budget", budget)], usage.used_bytes);
        }
    }
    let mut limit = page.family(Gauge, "memory_limit_bytes", "The size of a budget.");
    for (shard, figures) in shards {
        for usage in &figures.memory {
            let budget = &usage.budget;
            limit.sample(&[("shard", shard), ("budget", budget)], usage.limit_bytes);
        }
    }
}

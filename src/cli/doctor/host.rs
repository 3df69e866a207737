//! The checks of the kernel, the process's limits and the cores.

use std::collections::BTreeSet;
use std::fs;

use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

use super::Finding;
use crate::runtime::{Executor, host};

const KERNEL_MIN: (u32, u32) = (5, 8);
/// For a thread's rings, with room to spare.
const LOCKED_BYTES_PER_THREAD: u64 = 1 << 20;
/// The control thread and the monitor.
const OTHER_THREADS: u64 = 2;
/// For 10,000 connections beside as many partitions.
const OPEN_FILES_WANTED: u64 = 32_768;
const BACKLOG_WANTED: u64 = 4096;

pub fn check() -> Vec<Finding> {
    let (cores, memory) = (host::usable_cpu_count(), ByteSize(host::memory_bytes()));
    let governors = (host::allowed_cpus().unwrap_or_default().into_iter()).filter_map(|cpu| {
        read(&format!(
            "/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"
        ))
    });
    let mut findings = vec![
        kernel(&rustix::system::uname().release().to_string_lossy()),
        io_uring(),
        locked_memory(getrlimit(Resource::Memlock).current, cores),
        open_files(getrlimit(Resource::Nofile).maximum),
        Finding::new("cores", format!("{cores}, with {memory} of memory")),
        governor(&governors.collect()),
    ];
    findings.extend(number("/proc/sys/net/core/somaxconn").map(|backlog| {
        Finding::new("listen queue", format!("net.core.somaxconn is {backlog}")).warn_if(
            backlog < BACKLOG_WANTED,
            format!("sysctl -w net.core.somaxconn={BACKLOG_WANTED}"),
        )
    }));
    let has_swap = rustix::system::sysinfo().totalswap > 0;
    findings.extend(
        (number("/proc/sys/vm/swappiness").filter(|_| has_swap)).map(|it| {
            Finding::new("swap", format!("vm.swappiness is {it}"))
                .warn_if(it > 10, "sysctl -w vm.swappiness=1")
        }),
    );
    findings
}

pub fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn number(path: &str) -> Option<u64> {
    read(path)?.parse().ok()
}

fn kernel(release: &str) -> Finding {
    let mut numbers = (release.split(|it: char| !it.is_ascii_digit())).map(str::parse);
    let version = (numbers.next().and_then(Result::ok)).zip(numbers.next().and_then(Result::ok));
    Finding::new("kernel", format!("Linux {release}")).fail_if(
        version.is_some_and(|it| it < KERNEL_MIN),
        "install Linux 5.8 or later",
    )
}

fn io_uring() -> Finding {
    match Executor::start("doctor", None) {
        Ok(_) => Finding::new("io_uring", "an executor starts"),
        Err(error) => {
            Finding::new("io_uring", "no executor starts").fail_if(true, error.to_string())
        }
    }
}

fn locked_memory(limit: Option<u64>, cores: usize) -> Finding {
    let wanted_bytes = (cores as u64 + OTHER_THREADS) * LOCKED_BYTES_PER_THREAD;
    let found = limit.map_or("unlimited".into(), |it| ByteSize(it).to_string());
    Finding::new("locked memory", found).warn_if(
        limit.is_some_and(|it| it < wanted_bytes),
        "ulimit -l 1048576, or LimitMEMLOCK=1G, which corelane.service has",
    )
}

/// The broker raises its soft limit to the hard one.
fn open_files(limit: Option<u64>) -> Finding {
    let found = limit.map_or("unlimited".into(), |it| format!("up to {it}"));
    Finding::new("open files", found).warn_if(
        limit.is_some_and(|it| it < OPEN_FILES_WANTED),
        "ulimit -Hn 1048576, or LimitNOFILE=1048576, which corelane.service has",
    )
}

fn governor(names: &BTreeSet<String>) -> Finding {
    let found = match names.is_empty() {
        true => "none; this host does not scale its cores' speed".into(),
        false => Vec::from_iter(names.iter().map(String::as_str)).join(", "),
    };
    Finding::new("CPU governor", found).warn_if(
        names.iter().any(|it| it != "performance"),
        "echo performance | tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor",
    )
}

#[test]
fn each_poor_setting_is_found_and_has_a_fix() {
    use super::Verdict::{Failure, Ok, Warning};
    let governors = |names: &[&str]| governor(&names.iter().map(|it| it.to_string()).collect());
    for (finding, verdict) in [
        (kernel("5.4.0-216-generic"), Failure),
        (kernel("5.10.0-rc1"), Ok),
        (kernel("10.0+"), Ok),
        (locked_memory(Some(8 << 20), 4), Ok),
        (locked_memory(Some(8 << 20), 64), Warning),
        (locked_memory(None, 64), Ok),
        (open_files(Some(4096)), Warning),
        (governors(&[]), Ok),
        (governors(&["performance", "powersave"]), Warning),
    ] {
        assert_eq!(finding.verdict, verdict, "{finding:?}");
        assert_eq!(finding.fix.is_some(), verdict != Ok);
    }
}

//! The checks of one data directory: its file system, direct I/O, and how long a sync takes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use rustix::fs::{major, minor};

use super::Finding;
use super::host::read;
use crate::runtime::disk::BLOCK_BYTES;
use crate::runtime::host::{self, DirectIo};

const SYNCS: usize = 200;
const SYNCING_TIME_MAX: Duration = Duration::from_secs(3);
const SLOW_SYNC: Duration = Duration::from_millis(5);
const FREE_BYTES_WANTED: u64 = 4 << 30;
const OTHER_DISK: &str = "point log.dirs at ext4 or XFS on a local disk";

#[derive(Debug, PartialEq)]
struct Mount {
    point: PathBuf,
    kind: String,
    options: Vec<String>,
}

/// A directory that a start would create is judged by the nearest one above it.
pub fn check(directory: &Path) -> Vec<Finding> {
    let existing = directory.ancestors().find_map(|it| it.canonicalize().ok());
    let existing = existing.unwrap_or_else(|| "/".into());
    let mut findings = vec![space(directory, &existing)];
    let table = read("/proc/self/mountinfo").unwrap_or_default();
    findings.extend(mount_of(&table, &existing).iter().flat_map(file_system));
    findings.extend(scheduler(&existing));
    let probe = existing.join(format!(".corelane-doctor-{}", std::process::id()));
    if let Err(error) = File::create_new(&probe).and_then(|_| {
        let outcome = try_writes(&probe, &mut findings);
        fs::remove_file(&probe).and(outcome)
    }) {
        let found = format!("cannot write in {}: {error}", existing.display());
        let fix = "run this as the broker's user, and give that user the directory";
        findings.push(Finding::new("direct I/O", found).fail_if(true, fix));
    }
    findings
}

fn space(directory: &Path, existing: &Path) -> Finding {
    let status = rustix::fs::statvfs(existing);
    let free_bytes = status.map_or(0, |it| it.f_bavail * it.f_frsize);
    let found = format!(
        "{}, with {} free",
        directory.display(),
        ByteSize(free_bytes)
    );
    Finding::new("directory", found).warn_if(
        free_bytes < FREE_BYTES_WANTED,
        "free some space or shorten retention; a full disk refuses writes",
    )
}

/// The last of the deepest mounts above `path`, in the format of `/proc/self/mountinfo`.
fn mount_of(table: &str, path: &Path) -> Option<Mount> {
    let mounts = table.lines().filter_map(|line| {
        let (own, shared) = line.split_once(" - ")?;
        let (mut own, mut shared) = (own.split(' ').skip(4), shared.split(' '));
        let (point, kind) = (own.next()?.replace(r"\040", " "), shared.next()?);
        let options = own.next()?.split(',').chain(shared.nth(1)?.split(','));
        Some(Mount {
            point: point.into(),
            kind: kind.into(),
            options: options.map(String::from).collect(),
        })
    });
    let above = mounts.filter(|mount| path.starts_with(&mount.point));
    above.max_by_key(|mount| mount.point.as_os_str().len())
}

fn file_system(mount: &Mount) -> [Finding; 2] {
    let has = |option| mount.options.iter().any(|it| it == option);
    let (kind, point) = (&*mount.kind, mount.point.display());
    let remount = |option| format!("mount -o remount,{option} {point}, and the same in /etc/fstab");
    [
        Finding::new("file system", format!("{kind} on {point}"))
            .warn_if(!matches!(kind, "ext4" | "xfs"), OTHER_DISK),
        Finding::new("mount options", mount.options.join(","))
            .fail_if(
                has("nobarrier") || has("barrier=0"),
                remount("barrier") + "; without it a power cut loses acknowledged records",
            )
            .warn_if(
                has("discard"),
                remount("nodiscard") + "; run fstrim on a timer",
            )
            .warn_if(!has("noatime") && !has("relatime"), remount("noatime")),
    ]
}

fn scheduler(path: &Path) -> Option<Finding> {
    let device = path.metadata().ok()?.dev();
    let folder = PathBuf::from(format!(
        "/sys/dev/block/{}:{}",
        major(device),
        minor(device)
    ));
    // A partition has the queue of its disk.
    let queue = ["queue", "../queue"]
        .iter()
        .find_map(|it| folder.join(it).canonicalize().ok())?;
    let queue = queue.display();
    let choices = read(&format!("{queue}/scheduler"))?;
    let chosen = choices.split(['[', ']']).nth(1).unwrap_or(&choices);
    let rotates = read(&format!("{queue}/rotational"))? == "1";
    let fix = format!("echo none > {queue}/scheduler");
    Some(Finding::new("I/O scheduler", chosen).warn_if(chosen != "none" && !rotates, fix))
}

fn try_writes(probe: &Path, findings: &mut Vec<Finding>) -> io::Result<()> {
    let obstacle = match host::probe_direct_io(probe)? {
        DirectIo::Supported => {
            findings.push(Finding::new("direct I/O", "works"));
            findings.push(sync_latency(time_syncs(probe)?));
            return Ok(());
        }
        DirectIo::InMemory => "the directory is in memory, and lost at a reboot".into(),
        DirectIo::Refused => "the file system refuses it".into(),
        DirectIo::BlocksTooLarge(bytes) => format!("it needs blocks of {bytes} bytes"),
    };
    findings.push(Finding::new("direct I/O", obstacle).fail_if(true, OTHER_DISK));
    Ok(())
}

/// As a quiet shard commits: one block after another, each durable when its write returns.
fn time_syncs(probe: &Path) -> io::Result<Vec<Duration>> {
    let mut options = File::options();
    let file = (options
        .write(true)
        .custom_flags(libc::O_DIRECT | libc::O_DSYNC))
    .open(probe)?;
    let memory = vec![1_u8; 2 * BLOCK_BYTES];
    let block = &memory[memory.as_ptr().align_offset(BLOCK_BYTES)..][..BLOCK_BYTES];
    let (deadline, mut times) = (Instant::now() + SYNCING_TIME_MAX, Vec::new());
    while times.is_empty() || (times.len() < SYNCS && Instant::now() < deadline) {
        let began = Instant::now();
        file.write_all_at(block, (times.len() * BLOCK_BYTES) as u64)?;
        times.push(began.elapsed());
    }
    Ok(times)
}

fn sync_latency(mut times: Vec<Duration>) -> Finding {
    times.sort_unstable();
    let (median, tail) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    let found = format!(
        "median {median:.2?}, p99 {tail:.2?}, over {} writes",
        times.len()
    );
    Finding::new("sync latency", found).warn_if(
        median > SLOW_SYNC,
        "every acknowledgement waits this long; put commitlog.dir on an SSD with power-loss protection",
    )
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::*;

    const TABLE: &str = "\
        1 0 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw,discard\n\
        2 1 8:2 / /mnt/my\\040disk rw,noatime - ext4 /dev/sdb rw,nobarrier,discard\n\
        3 1 0:9 / /mnt/far rw,noatime - xfs /dev/sdc rw\n\
        4 3 0:9 / /mnt/far rw,noatime - nfs4 host:/ rw\n";

    #[test]
    fn a_directory_is_judged_by_the_mount_that_holds_it() {
        use Verdict::{Failure, Ok, Warning};
        for (path, verdicts) in [
            ("/mnt/farther", [Ok, Warning]),
            ("/mnt/my disk/data", [Ok, Failure]),
            ("/mnt/far", [Warning, Ok]),
        ] {
            let mount = mount_of(TABLE, Path::new(path)).unwrap();
            assert_eq!(file_system(&mount).map(|it| it.verdict), verdicts, "{path}");
        }
    }

    #[test]
    fn slow_syncs_are_told_by_their_median() {
        let verdict = |times_ms: [u64; 3]| sync_latency(times_ms.map(Duration::from_millis).into());
        assert_eq!(verdict([1, 90, 1]).verdict, Verdict::Ok);
        assert_eq!(verdict([9, 1, 9]).verdict, Verdict::Warning);
    }
}

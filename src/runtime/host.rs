//! What the host allows this process: cores, memory, open files and direct I/O.

use std::fs;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, StatxFlags};
use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};
use rustix::time::{ClockId, clock_gettime};

use super::disk::BLOCK_BYTES;
use crate::types::MIB;

/// The cores of the affinity mask, which need not start at 0.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let mask = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU)
        .filter(|&cpu| mask.is_set(cpu))
        .collect())
}

/// How many cores the affinity mask and the cgroup's quota let the process keep busy.
pub fn usable_cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What the calling thread has used, in the kernel too.
pub fn thread_cpu_time() -> Duration {
    let used = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(used.tv_sec as u64, used.tv_nsec as u32)
}

pub fn resident_bytes() -> Option<usize> {
    let figures = fs::read_to_string("/proc/self/statm").ok()?;
    Some(figures.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}

/// The host's memory, or the lowest limit of the process's cgroups if that is less.
pub fn memory_bytes() -> u64 {
    let host = rustix::system::sysinfo();
    let host_bytes = host.totalram * u64::from(host.mem_unit);
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_memory_limit_files(&membership)
        .iter()
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .fold(host_bytes, u64::min)
}

/// The limit files of the cgroups named in `/proc/self/cgroup`, and of their ancestors.
fn cgroup_memory_limit_files(membership: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in membership.lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|group| Path::new(mount).join(group).join(file)));
    }
    files
}

/// Keeps huge pages out of the memory that the allocator hands out next. Each thread touches a
/// little of several, which would double what an empty broker holds.
#[allow(unsafe_code)]
pub fn begin_with_small_pages() {
    const SPAN_BYTES: usize = 32 * MIB;
    let probe = Box::new(0_u8);
    let page = (&raw const *probe).map_addr(|it| it - it % rustix::param::page_size());
    // SAFETY: this advice changes no contents, whatever is mapped there.
    unsafe { libc::madvise(page.cast_mut().cast(), SPAN_BYTES, libc::MADV_NOHUGEPAGE) };
}

/// Makes the allocator keep freed memory for about a minute, not four seconds. Tails fill and
/// empty in waves, and giving their pages back between two waves costs up to half of a shard's time.
#[allow(unsafe_code)]
pub fn keep_freed_memory() {
    const PURGE_DELAY_MS: std::ffi::c_long = 15_000;
    // SAFETY: this only stores a number, and is called before there are other threads.
    unsafe {
        libmimalloc_sys::mi_option_set_default(
            libmimalloc_sys::mi_option_purge_delay,
            PURGE_DELAY_MS,
        )
    }
}

/// Raises the limit on open files as far as is allowed, and returns it.
pub fn raise_open_files_limit() -> u64 {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[derive(Debug, PartialEq, Eq)]
pub enum DirectIo {
    Supported,
    /// The file system is in memory: it ignores direct I/O, and keeps nothing over a reboot.
    InMemory,
    Refused,
    /// It needs blocks of this many bytes, which is more than [`BLOCK_BYTES`].
    BlocksTooLarge(u32),
}

/// Finds out whether the file system of the existing file at `path` does direct I/O as we need it.
pub fn probe_direct_io(path: &Path) -> io::Result<DirectIo> {
    if rustix::fs::statfs(path)?.f_type == libc::TMPFS_MAGIC {
        return Ok(DirectIo::InMemory);
    }
    let mut options = fs::File::options();
    let file = match options.read(true).custom_flags(libc::O_DIRECT).open(path) {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Ok(DirectIo::Refused),
        result => result?,
    };
    // Kernels before 6.1 leave the alignment at 0.
    let status = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)?;
    Ok(match status.stx_dio_offset_align {
        bytes if bytes as usize > BLOCK_BYTES => DirectIo::BlocksTooLarge(bytes),
        _ => DirectIo::Supported,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_limits_are_sought_in_both_cgroup_versions_up_to_the_root() {
        let files = cgroup_memory_limit_files("3:cpu:/x\n4:memory:/a\n0::/b/c\n");
        let expected = [
            "/sys/fs/cgroup/memory/a/memory.limit_in_bytes",
            "/sys/fs/cgroup/memory/memory.limit_in_bytes",
            "/sys/fs/cgroup/b/c/memory.max",
            "/sys/fs/cgroup/b/memory.max",
            "/sys/fs/cgroup/memory.max",
        ];
        assert_eq!(files, expected.map(PathBuf::from));
    }
}

//! The real runtime and its twin must agree; only the twin can lose power.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_lite::future::block_on;

use super::disk::{self, BLOCK_BYTES, File, WriteBuffer, WriteThrough};
use super::sim::Simulation;
use super::{Executor, spawn, time};

async fn write(file: &File, position: u64, bytes: &[u8]) {
    let mut buffer = WriteBuffer::with_capacity(bytes.len());
    buffer.put(bytes);
    file.write(position, &buffer.finish()).await.unwrap();
}

async fn exercise(root: PathBuf) -> Bytes {
    let (first, second) = (root.join("first"), root.join("second"));
    assert!(File::open(&first).await.is_err_and(|e| e.is_not_found()));
    let file = File::open_or_create(&first).await.unwrap();
    assert!(file.read(0, 10).await.unwrap().is_empty());
    write(&file, 0, &[7; 5000]).await;
    file.sync().await.unwrap();
    assert_eq!(file.read(4998, 4).await.unwrap(), [7, 7, 0, 0][..]);
    disk::truncate(&first, 5000).await.unwrap();
    assert_eq!(file.read(4998, 100).await.unwrap(), [7, 7][..]);
    assert!(file.read(6000, 100).await.unwrap().is_empty());

    let entries = Bytes::from_static(b"aaccee");
    disk::replace_file(&second, entries).await.unwrap();
    let found = disk::search_entries(&second, 3, |entry| entry < b"dd").await;
    assert_eq!(found.unwrap(), Some(*b"cc"));
    disk::write_synced(&second, 2, "x".into()).await.unwrap();
    assert_eq!(disk::read_file(&second).await.unwrap().unwrap(), "aax");
    disk::remove(&second).await.unwrap();
    assert_eq!(disk::read_file(&second).await.unwrap(), None);
    let listed = disk::list(&root).await.unwrap();
    assert_eq!((listed.len(), listed[0].size_bytes), (1, 5000));

    let start = time::now();
    let sleeper = spawn(time::sleep(Duration::from_millis(2)));
    let cut_short = time::timeout(Duration::from_millis(1), time::sleep(Duration::MAX));
    assert_eq!(cut_short.await, None);
    sleeper.await;
    assert!(time::now() - start >= Duration::from_millis(2));
    file.read(10, 3).await.unwrap()
}

#[test]
fn both_runtimes_behave_alike() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_owned();
    let executor = Executor::start("test", None).unwrap();
    let lent = block_on(executor.call(move || exercise(root)));
    drop(executor);
    assert_eq!(lent, [7; 3][..]);
    assert_eq!(Simulation::new(1).run(exercise("/".into())), lent);
}

#[test]
fn a_power_cut_keeps_what_was_synced_and_loses_or_tears_the_rest() {
    let path = Path::new("/file");
    let (mut lost, mut torn, mut reordered, mut whole, mut unnamed) = (0, 0, 0, 0, 0);
    for seed in 0..200 {
        let simulation = Simulation::new(seed);
        simulation.run(async {
            let file = File::open_or_create(path).await.unwrap();
            write(&file, 0, &[1; BLOCK_BYTES]).await;
            file.sync().await.unwrap();
            write(&file, BLOCK_BYTES as u64, &[2; BLOCK_BYTES]).await;
        });
        simulation.disk().cut_power();
        let Ok(bytes) = simulation.disk().contents(path) else {
            unnamed += 1;
            continue;
        };
        let (synced, rest) = bytes.split_at(BLOCK_BYTES);
        assert_eq!(synced, [1; BLOCK_BYTES]);
        match rest.iter().filter(|&&byte| byte == 2).count() {
            0 => lost += 1,
            BLOCK_BYTES => whole += 1,
            _ if rest[0] == 0 => reordered += 1,
            _ => torn += 1,
        }
    }
    assert!(
        [lost, torn, reordered, whole, unnamed]
            .iter()
            .all(|&n| n > 0)
    );
}

/// With glommio's preemption timer in use, an executor that loses its core at the wrong moment goes
/// to sleep with a job waiting.
#[test]
fn executors_that_fight_for_a_core_miss_no_wake_up() {
    let cpu = super::host::allowed_cpus().unwrap()[0];
    let start = |_| Executor::start("test", Some(cpu)).unwrap();
    let [first, second, third] = [0, 1, 2].map(start);
    let (done, finished) = std::sync::mpsc::channel();
    let relay = first.call(async move || {
        for _ in 0..1000 {
            let hog = third.call(async || spin(Duration::from_micros(600)));
            second.call(async || ()).await;
            hog.await;
        }
        done.send(()).unwrap();
    });
    finished
        .recv_timeout(Duration::from_secs(120))
        .expect("an executor is stuck");
    block_on(relay);
}

#[test]
fn a_task_that_never_waits_lets_timers_and_background_tasks_run() {
    let executor = Executor::start("test", None).unwrap();
    block_on(executor.call(async || {
        let done = std::rc::Rc::new(super::sync::Latch::default());
        let in_background = done.clone();
        super::spawn_background(async move {
            time::sleep(Duration::from_millis(1)).await;
            in_background.set();
        });
        while !done.is_set() {
            super::yield_if_needed().await;
        }
    }));
}

fn spin(duration: Duration) {
    let start = time::now();
    while start.elapsed() < duration {}
}

#[test]
fn a_task_may_end_while_another_thread_lets_go_of_its_waker() {
    const TASKS: u64 = 20_000;
    let (wakers, lent) = std::sync::mpsc::channel::<std::task::Waker>();
    let borrower = std::thread::spawn(move || lent.iter().map(std::task::Waker::wake).count());
    let executor = Executor::start("test", None).unwrap();
    let sum = block_on(executor.call(move || async move {
        let mut sum = 0;
        for number in 0..TASKS {
            let wakers = wakers.clone();
            sum += spawn(std::future::poll_fn(move |context| {
                wakers.send(context.waker().clone()).unwrap();
                std::task::Poll::Ready(number)
            }))
            .await;
        }
        sum
    }));
    assert_eq!(borrower.join().unwrap() as u64, TASKS);
    assert_eq!(sum, (0..TASKS).sum::<u64>());
}

/// No test can cut a real disk's power, so this asks the kernel what the file was opened for.
#[test]
fn a_write_through_file_is_synchronous() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("file");
    let executor = Executor::start("test", None).unwrap();
    let flags = block_on(executor.call(async move || {
        std::fs::write(&path, "").unwrap();
        let _file = WriteThrough::open(&path).await.unwrap();
        let mut open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let ours = open.find(|fd| fd.path().read_link().is_ok_and(|target| target == path));
        let facts = Path::new("/proc/self/fdinfo").join(ours.unwrap().file_name());
        let facts = std::fs::read_to_string(facts).unwrap();
        let flags = facts.lines().find_map(|line| line.strip_prefix("flags:"));
        i32::from_str_radix(flags.unwrap().trim(), 8).unwrap()
    }));
    assert_eq!(flags & libc::O_DSYNC, libc::O_DSYNC);
}

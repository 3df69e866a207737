//! Threads that each run one glommio executor.

use std::io;

use futures_channel::mpsc;
use futures_lite::StreamExt;
use glommio::{CpuSet, LocalExecutorBuilder, Placement, PoolPlacement};
use rustix::process::{Resource, getrlimit};

use super::{disk, slice, task, time};
use crate::types::KIB;

/// Threads for the file operations that io_uring lacks. They sleep in the kernel, so several
/// share the executor's core.
const HELPER_THREADS: usize = 4;
/// The least that glommio registers with a ring. Registered memory counts as locked, so buffers
/// come from the heap instead.
const REGISTERED_BYTES: usize = 64 * KIB;
const LOCKED_BYTES_MIN: u64 = 512 * KIB as u64;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "the limit on locked memory is {0} bytes, and io_uring needs at least {LOCKED_BYTES_MIN}; \
         raise it with `ulimit -l 8192`, systemd's LimitMEMLOCK=8M or Docker's \
         `--ulimit memlock=8388608`"
    )]
    LockedMemory(u64),
    #[error(
        "io_uring cannot be used: {0}. Corelane needs Linux 5.8 or later with the sysctl \
         kernel.io_uring_disabled=0, and in a container a seccomp profile that allows \
         io_uring_setup, io_uring_enter and io_uring_register"
    )]
    IoUring(String),
    #[error(
        "cannot start an executor: {0}. Each needs locked memory, threads and files; raise \
         `ulimit -l`, `ulimit -u` and `ulimit -n`, or lower num.shards"
    )]
    Resources(String),
}

type Job = Box<dyn FnOnce() + Send>;

/// A thread that runs the jobs sent to it, in order, and the tasks that they spawn. It ends when
/// its last handle is dropped.
///
/// The queue has no limit of its own: a sender holds a share of a memory budget for as long as
/// its job is outstanding.
#[derive(Clone)]
pub struct Executor {
    jobs: mpsc::UnboundedSender<Job>,
}

impl Executor {
    /// Starts an executor, pinned to `cpu` if one is given.
    pub fn start(name: &str, cpu: Option<usize>) -> Result<Self, StartError> {
        if let Some(limit) = getrlimit(Resource::Memlock).current
            && limit < LOCKED_BYTES_MIN
        {
            return Err(StartError::LockedMemory(limit));
        }
        let (jobs, mut inbox) = mpsc::unbounded::<Job>();
        let (report, outcome) = std::sync::mpsc::channel();
        let thread_name = name.to_owned();
        let run = move || match build(&thread_name, cpu) {
            Err(error) => drop(report.send(Err(error))),
            Ok(executor) => executor.run(slice::metered(async move {
                task::create_queues();
                disk::start_taking_back_loans();
                let started = time::start_timer()
                    .and_then(|()| slice::start())
                    .map_err(resources);
                drop(report.send(started));
                while let Some(job) = inbox.next().await {
                    job();
                    task::yield_if_needed().await;
                }
            })),
        };
        let builder = std::thread::Builder::new().name(name.to_owned());
        builder.spawn(run).map_err(resources)?;
        outcome.recv().map_err(resources)??;
        Ok(Self { jobs })
    }

    /// Runs `job` on the executor's thread, after all jobs that this thread sent before it.
    pub fn submit(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs
            .unbounded_send(Box::new(job))
            .expect("an executor outlives its handles");
    }

    /// Runs the future that `make` returns as a task of the executor, and gives its result. The
    /// task starts whether or not the result is awaited.
    pub fn call<T, F, M>(&self, make: M) -> impl Future<Output = T> + Send + use<T, F, M>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        M: FnOnce() -> F + Send + 'static,
    {
        let (reply, result) = futures_channel::oneshot::channel();
        self.submit(move || {
            let work = make();
            task::spawn(async move { drop(reply.send(work.await)) });
        });
        async { result.await.expect("a task runs to its end") }
    }
}

fn build(name: &str, cpu: Option<usize>) -> Result<glommio::LocalExecutor, StartError> {
    let (placement, helpers) = match cpu {
        None => (Placement::Unbound, PoolPlacement::Unbound(HELPER_THREADS)),
        Some(cpu) => {
            let core = CpuSet::online().map_err(resources)?;
            let core = core.filter(|location| location.cpu == cpu);
            let helpers = PoolPlacement::Custom(vec![core; HELPER_THREADS]);
            (Placement::Fixed(cpu), helpers)
        }
    };
    LocalExecutorBuilder::new(placement)
        .name(name)
        .io_memory(REGISTERED_BYTES)
        .preempt_timer(slice::GLOMMIO_PREEMPT_TIMER)
        .blocking_thread_pool_placement(helpers)
        .make()
        .map_err(|error| match io::Error::from(error) {
            error if error.kind() == io::ErrorKind::Unsupported => {
                StartError::IoUring(error.to_string())
            }
            error => resources(error),
        })
}

fn resources(error: impl ToString) -> StartError {
    StartError::Resources(error.to_string())
}

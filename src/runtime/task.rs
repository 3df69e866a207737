//! Tasks of the current executor.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use futures_util::FutureExt;
use glommio::{Latency, Shares, TaskQueueHandle};

use super::slice;

/// Against the 1,000 shares of the queue that serves requests.
const BACKGROUND_SHARES: usize = 300;

thread_local! {
    static BACKGROUND: Cell<TaskQueueHandle> = Cell::default();
}

/// A task's result. Dropping this leaves the task running, so that a write is never cancelled.
pub struct Task<T>(oneshot::Receiver<T>);

/// Starts a task. It is first polled after the caller yields, never within this call.
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    spawn_into(TaskQueueHandle::default(), future)
}

/// Like [`spawn`], for work that gets the smaller share of a busy core.
pub fn spawn_background<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    spawn_into(BACKGROUND.get(), future)
}

/// Lets I/O and other tasks in if the executor has been busy for a while. Nothing else interrupts
/// a task, so every loop that can go on without waiting must call this.
pub async fn yield_if_needed() {
    #[cfg(test)]
    if super::sim::current().is_some() {
        return futures_lite::future::yield_now().await;
    }
    slice::yield_if_spent().await;
}

/// Runs a long computation on a helper thread, with which the kernel shares the core fairly.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    glommio::executor().spawn_blocking(work).await
}

/// Runs work that waits for the network on a new thread, so that the helpers stay free.
pub fn on_own_thread<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    name: &str,
    work: W,
) -> impl Future<Output = std::io::Result<T>> + use<T, W> {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name(name.into());
    let started = thread.spawn(move || drop(sender.send(work()))).map(drop);
    async {
        started?;
        Ok(result.await.expect("a panic ends the process"))
    }
}

pub(super) fn create_queues() {
    let shares = Shares::Static(BACKGROUND_SHARES);
    let queue = glommio::executor().create_task_queue(shares, Latency::NotImportant, "background");
    BACKGROUND.set(queue);
}

fn spawn_into<T: 'static>(
    queue: TaskQueueHandle,
    future: impl Future<Output = T> + 'static,
) -> Task<T> {
    #[cfg(test)]
    if let Some(world) = super::sim::current() {
        return Task(world.spawn(future));
    }
    // glommio's own handle must be gone before the task runs. Dropped later, it can free the task
    // while another thread is letting go of its last waker, and still writes to it.
    let (sender, result) = oneshot::channel();
    let work = slice::metered(future).map(|output| drop(sender.send(output)));
    let task = glommio::spawn_local_into(work, queue).expect("task queues are never removed");
    drop(task.detach());
    Task(result)
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let result = Pin::new(&mut self.0).poll(context);
        result.map(|result| result.expect("a task runs to its end"))
    }
}

//! Tasks of the current executor.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use glommio::{Latency, Shares, TaskQueueHandle};

use super::slice;

/// Against the 1,000 shares of the queue that serves requests.
const BACKGROUND_SHARES: usize = 300;

thread_local! {
    static BACKGROUND: Cell<TaskQueueHandle> = Cell::default();
}

/// A task's result. Dropping this leaves the task running, so that a write is never cancelled.
pub struct Task<T>(Handle<T>);

enum Handle<T> {
    Real(glommio::task::JoinHandle<T>),
    #[cfg(test)]
    Simulated(futures_channel::oneshot::Receiver<T>),
}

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
        return Task(Handle::Simulated(world.spawn(future)));
    }
    let task = glommio::spawn_local_into(slice::metered(future), queue)
        .expect("task queues are never removed");
    Task(Handle::Real(task.detach()))
}

impl<T> Unpin for Task<T> {}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let result = match &mut self.0 {
            Handle::Real(handle) => Pin::new(handle).poll(context),
            #[cfg(test)]
            Handle::Simulated(receiver) => Pin::new(receiver).poll(context).map(Result::ok),
        };
        result.map(|result| result.expect("a task runs to its end"))
    }
}

//! Sends a connection's replies in the order of their requests, as many at once as are ready.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::time::Duration;

use futures_lite::future::poll_once;

use crate::kafka::{Hangup, Reply, Response};
use crate::runtime::net::Socket;
use crate::runtime::sync::{Budget, Event};
use crate::runtime::time;
use crate::types::{KIB, MIB};

/// How much one connection may have unanswered. This is all that a client which has stopped
/// reading can hold, and it keeps a shard's budget from going to a single client.
const REQUESTS_MAX: usize = 1024;
const REQUEST_BYTES_MAX: usize = 32 * MIB;
/// A client that takes nothing of a large reply for this long is dropped if memory is short.
const STALL_MAX: Duration = Duration::from_secs(3);
const SMALL_REPLY_BYTES: usize = 64 * KIB;
/// The kernel's `IOV_MAX`.
const SLICES_MAX: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Hangup(#[from] Hangup),
    #[error("it has stopped reading its replies, and others need that memory")]
    Stalled,
}

#[derive(Default)]
pub struct Replies {
    /// Each with the size of its request.
    queue: RefCell<VecDeque<(Reply, usize)>>,
    /// The number and size of the requests whose replies are queued or being sent.
    unanswered: Cell<(usize, usize)>,
    queued: Event,
    sent: Event,
}

impl Replies {
    pub fn push(&self, reply: Reply, request_bytes: usize) {
        self.unanswered
            .update(|(count, bytes)| (count + 1, bytes + request_bytes));
        self.queue.borrow_mut().push_back((reply, request_bytes));
        self.queued.notify();
    }

    pub async fn until_room(&self) {
        let has_room = |(count, bytes)| count < REQUESTS_MAX && bytes < REQUEST_BYTES_MAX;
        self.sent.until(|| has_room(self.unanswered.get())).await;
    }

    pub async fn until_all_sent(&self) {
        self.sent.until(|| self.unanswered.get().0 == 0).await;
    }

    pub async fn send(&self, socket: &Socket, memory: &Budget) -> Result<Infallible, SendError> {
        loop {
            self.queued.until(|| !self.queue.borrow().is_empty()).await;
            let first = self.queue.borrow_mut().pop_front();
            let (first, mut request_bytes) = first.expect("a reply is queued");
            let mut responses = vec![match first {
                Reply::Ready(response) => response,
                Reply::Pending(task) => task.await?,
            }];
            while let Some((response, bytes)) = self.take_ready().await? {
                responses.push(response);
                request_bytes += bytes;
            }
            write_all(socket, &responses, memory).await?;
            self.unanswered
                .update(|(count, bytes)| (count - responses.len(), bytes - request_bytes));
            self.sent.notify();
        }
    }

    async fn take_ready(&self) -> Result<Option<(Response, usize)>, Hangup> {
        let next = self.queue.borrow_mut().pop_front();
        match next {
            None => Ok(None),
            Some((Reply::Ready(response), bytes)) => Ok(Some((response, bytes))),
            Some((Reply::Pending(mut task), bytes)) => {
                let response = poll_once(&mut task).await.transpose()?;
                if response.is_none() {
                    self.queue
                        .borrow_mut()
                        .push_front((Reply::Pending(task), bytes));
                }
                Ok(response.map(|response| (response, bytes)))
            }
        }
    }
}

async fn write_all(
    socket: &Socket,
    responses: &[Response],
    memory: &Budget,
) -> Result<(), SendError> {
    let chunks = responses.iter().flat_map(|response| &response.chunks.0);
    let mut slices: Vec<IoSlice<'_>> = chunks.map(|chunk| IoSlice::new(chunk)).collect();
    let is_large = slices.iter().map(|slice| slice.len()).sum::<usize>() > SMALL_REPLY_BYTES;
    let mut unsent = &mut slices[..];
    while !unsent.is_empty() {
        let write = socket.write(&unsent[..unsent.len().min(SLICES_MAX)]);
        let sent_bytes = match time::timeout(STALL_MAX, write).await {
            Some(sent) => sent?,
            None if memory.used() > memory.limit() / 4 * 3 && is_large => {
                return Err(SendError::Stalled);
            }
            None => 0,
        };
        IoSlice::advance_slices(&mut unsent, sent_bytes);
        crate::runtime::yield_if_needed().await;
    }
    Ok(())
}

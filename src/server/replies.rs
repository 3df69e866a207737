//! Sends a connection's replies in the order of their requests, as many at once as are ready.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::time::{Duration, Instant};

use futures_lite::future::poll_once;

use super::frames::FrameMemory;
use crate::broker::Memory;
use crate::kafka::{Hangup, Reply, Response};
use crate::metrics::{self, RequestKind};
use crate::runtime::net::Socket;
use crate::runtime::sync::Event;
use crate::runtime::{self, time};
use crate::types::{KIB, MIB};

/// How much one connection may have unanswered. This is all that a client which has stopped
/// reading can hold, and it keeps a shard's budget from going to a single client.
const REQUESTS_MAX: usize = 1024;
const REQUEST_BYTES_MAX: usize = 32 * MIB;
/// A client that takes nothing of a large reply for this long is dropped if memory is short.
const STALL_MAX: Duration = Duration::from_secs(3);
const SMALL_REPLY_BYTES: usize = 64 * KIB;
/// While requests wait for the memory of replies, a client that takes nothing for this long is
/// dropped.
const URGENT_STALL_MAX: Duration = Duration::from_secs(1);
/// So is one that takes this long over all the replies that were ready together.
const URGENT_WRITE_MAX: Duration = Duration::from_secs(10);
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

/// What is kept of a request until its reply is sent.
#[derive(Clone, Copy, Default)]
pub struct Stub {
    pub bytes: usize,
    /// When it had arrived whole. The steps of a login are not timed.
    pub timing: Option<(RequestKind, Instant)>,
}

#[derive(Default)]
pub struct Replies {
    queue: RefCell<VecDeque<(Reply, Stub)>>,
    /// The number and size of the requests whose replies are queued or being sent.
    unanswered: Cell<(usize, usize)>,
    is_writing: Cell<bool>,
    queued: Event,
    sent: Event,
}

impl Replies {
    pub fn push(&self, reply: Reply, request: Stub) {
        self.unanswered
            .update(|(count, bytes)| (count + 1, bytes + request.bytes));
        self.queue.borrow_mut().push_back((reply, request));
        self.queued.notify();
    }

    pub async fn until_room(&self) {
        let has_room = |(count, bytes)| count < REQUESTS_MAX && bytes < REQUEST_BYTES_MAX;
        self.sent.until(|| has_room(self.unanswered.get())).await;
    }

    pub async fn until_all_sent(&self) {
        self.sent.until(|| self.unanswered.get().0 == 0).await;
    }

    /// Like [`Self::until_all_sent`], for a request whose `frame` others may be waiting for.
    pub async fn until_all_sent_ahead_of(&self, frame: &FrameMemory) -> Result<(), SendError> {
        while time::timeout(STALL_MAX, self.until_all_sent())
            .await
            .is_none()
        {
            if self.is_writing.get() && frame.is_scarce() {
                return Err(SendError::Stalled);
            }
        }
        Ok(())
    }

    pub async fn send(&self, socket: &Socket, memory: &Memory) -> Result<Infallible, SendError> {
        loop {
            self.queued.until(|| !self.queue.borrow().is_empty()).await;
            let first = self.queue.borrow_mut().pop_front();
            let (first, request) = first.expect("a reply is queued");
            let mut responses = vec![match first {
                Reply::Ready(response) => response,
                Reply::Pending(task) => task.await?,
            }];
            let now = time::now();
            let settle = |request: Stub| {
                if let Some((kind, arrived_at)) = request.timing {
                    metrics::count_answer(kind, now.saturating_duration_since(arrived_at));
                }
                request.bytes
            };
            let mut request_bytes = settle(request);
            while let Some((response, request)) = self.take_ready().await? {
                responses.push(response);
                request_bytes += settle(request);
            }
            self.is_writing.set(true);
            write_all(socket, &responses, memory).await?;
            self.is_writing.set(false);
            self.unanswered
                .update(|(count, bytes)| (count - responses.len(), bytes - request_bytes));
            self.sent.notify();
        }
    }

    async fn take_ready(&self) -> Result<Option<(Response, Stub)>, Hangup> {
        let next = self.queue.borrow_mut().pop_front();
        match next {
            None => Ok(None),
            Some((Reply::Ready(response), request)) => Ok(Some((response, request))),
            Some((Reply::Pending(mut task), request)) => {
                let response = poll_once(&mut task).await.transpose()?;
                if response.is_none() {
                    self.queue
                        .borrow_mut()
                        .push_front((Reply::Pending(task), request));
                }
                Ok(response.map(|response| (response, request)))
            }
        }
    }
}

async fn write_all(
    socket: &Socket,
    responses: &[Response],
    memory: &Memory,
) -> Result<(), SendError> {
    let chunks = responses.iter().flat_map(|response| &response.chunks.0);
    let mut slices: Vec<IoSlice<'_>> = chunks.map(|chunk| IoSlice::new(chunk)).collect();
    let is_large = slices.iter().map(|slice| slice.len()).sum::<usize>() > SMALL_REPLY_BYTES;
    let mut unsent = &mut slices[..];
    let (began, mut stalled_for) = (time::now(), Duration::ZERO);
    while !unsent.is_empty() {
        let write = socket.write(&unsent[..unsent.len().min(SLICES_MAX)]);
        let sent = time::timeout(URGENT_STALL_MAX, write).await.transpose()?;
        stalled_for = sent.map_or(stalled_for + URGENT_STALL_MAX, |_| Duration::ZERO);
        let is_short = memory.replies.used() > memory.replies.limit() / 4 * 3;
        if is_short && is_large && stalled_for >= STALL_MAX
            || memory.are_replies_far_over()
                && (sent.is_none() || time::now() - began > URGENT_WRITE_MAX)
        {
            socket.discard_on_close()?;
            return Err(SendError::Stalled);
        }
        IoSlice::advance_slices(&mut unsent, sent.unwrap_or(0));
        runtime::yield_if_needed().await;
    }
    Ok(())
}

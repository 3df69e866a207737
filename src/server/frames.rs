//! Cuts a connection's bytes into frames, without trusting the lengths that they claim.
//!
//! Small frames are read many at a time into one buffer, which is given up whenever it is empty. A
//! large frame gets an allocation of its own, so that its batch can be kept without a copy. That
//! grows with what has arrived, or to twice the largest frame that the connection has completed.

use std::io;
use std::mem;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future::or;

use crate::broker::{Arriving, Memory};
use crate::config::Config;
use crate::runtime::net::Socket;
use crate::runtime::sync::{Share, Turn};
use crate::runtime::time;
use crate::types::{KIB, MIB};

const LENGTH_BYTES: usize = 4;
const BUFFER_BYTES: usize = 64 * KIB;
/// What a connection may have whatever the budget says. A longer frame then counts as large.
const LEAST_BUFFER_BYTES: usize = 4 * KIB;
/// For the rest of a frame that seemed to have arrived, as it can with TLS.
const EXPRESS_PATIENCE: Duration = Duration::from_secs(2);
const LARGE_BYTES_MAX: usize = 2 * MIB;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("it announced a request of {claimed} bytes, and {setting} is {limit}{}", hint(*claimed))]
    Length {
        claimed: i32,
        limit: usize,
        setting: &'static str,
    },
    #[error("it took longer than socket.request.read.timeout.ms over sending one request")]
    Stalled,
}

pub struct Frame {
    /// Without the length.
    pub bytes: Bytes,
    /// The size of the allocation that `bytes` lies in.
    pub allocated_bytes: usize,
    pub memory: FrameMemory,
}

/// What a frame has taken, to be held until its request is served.
pub struct FrameMemory {
    bytes: Share,
    /// The right to exceed the budget.
    turn: Option<Turn>,
}

pub struct FrameReader<'a> {
    socket: &'a Socket,
    memory: &'a Memory,
    config: &'a Config,
    buffer: BytesMut,
    buffer_memory: Share,
    largest_frame_bytes: usize,
    /// How much longer the frame that has begun may keep this waiting for its sender.
    patience: Duration,
}

impl FrameMemory {
    /// Whether other frames may be waiting for it.
    pub fn is_scarce(&self) -> bool {
        self.turn.is_some() || self.bytes.units() > BUFFER_BYTES && self.bytes.is_scarce()
    }
}

impl<'a> FrameReader<'a> {
    pub fn new(socket: &'a Socket, memory: &'a Memory, config: &'a Config) -> Self {
        Self {
            socket,
            memory,
            config,
            buffer: BytesMut::new(),
            buffer_memory: memory.small_frames.bytes.charge(0),
            largest_frame_bytes: 0,
            patience: Duration::ZERO,
        }
    }

    /// Whether all that it has read from the socket has been given out.
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub async fn next(&mut self) -> Result<Frame, FrameError> {
        self.next_within(
            self.config.socket_request_max_bytes,
            "socket.request.max.bytes",
        )
        .await
    }

    /// With another limit on its length, which `setting` gives.
    pub async fn next_within(
        &mut self,
        limit: usize,
        setting: &'static str,
    ) -> Result<Frame, FrameError> {
        while self.buffer.is_empty() {
            drop(self.take_buffer());
            self.socket.readable().await?;
            self.make_room(LENGTH_BYTES);
            self.read_some()?;
        }
        self.patience = Duration::from_millis(self.config.socket_request_read_timeout_ms);
        self.make_room(LENGTH_BYTES);
        self.fill(LENGTH_BYTES).await?;
        let claimed = self.buffer.get_i32();
        let length = usize::try_from(claimed)
            .ok()
            .filter(|&length| length <= limit);
        let length = length.ok_or(FrameError::Length {
            claimed,
            limit,
            setting,
        })?;
        let frame = if self.make_room(length) {
            self.fill(length).await?;
            Frame {
                bytes: self.buffer.split_to(length).freeze(),
                allocated_bytes: BUFFER_BYTES,
                memory: FrameMemory {
                    bytes: match self.buffer.is_empty() {
                        true => self.take_buffer().1,
                        false => self.memory.small_frames.bytes.charge(0),
                    },
                    turn: None,
                },
            }
        } else {
            self.read_large(length).await?
        };
        self.largest_frame_bytes = self.largest_frame_bytes.max(length);
        Ok(frame)
    }

    fn take_buffer(&mut self) -> (BytesMut, Share) {
        let nothing = self.memory.small_frames.bytes.charge(0);
        let memory = mem::replace(&mut self.buffer_memory, nothing);
        (mem::take(&mut self.buffer), memory)
    }

    /// Lets the buffer hold `bytes`, unless no buffer that large is to be had.
    fn make_room(&mut self, bytes: usize) -> bool {
        if self.buffer.capacity() >= bytes {
            return true;
        }
        let (capacity, charged_bytes) = match self.memory.small_frames.bytes.available() {
            0 => (LEAST_BUFFER_BYTES, 0),
            _ => (BUFFER_BYTES, BUFFER_BYTES),
        };
        if capacity >= bytes {
            self.buffer = moved(&self.buffer, capacity);
            self.buffer_memory.resize(charged_bytes);
        }
        capacity >= bytes
    }

    /// Reads until the buffer, which has room for them, holds at least `bytes`.
    async fn fill(&mut self, bytes: usize) -> Result<(), FrameError> {
        while self.buffer.len() < bytes {
            self.wait_for_sender().await?;
            self.read_some()?;
        }
        Ok(())
    }

    fn read_some(&mut self) -> io::Result<usize> {
        let room_bytes = self.buffer.capacity() - self.buffer.len();
        self.socket.try_read(&mut self.buffer, room_bytes)
    }

    async fn wait_for_sender(&mut self) -> Result<(), FrameError> {
        let since = time::now();
        let readable = time::timeout(self.patience, self.socket.readable()).await;
        self.patience = self.patience.saturating_sub(time::now() - since);
        Ok(readable.ok_or(FrameError::Stalled)??)
    }

    async fn read_large(&mut self, length: usize) -> Result<Frame, FrameError> {
        let (mut frame, buffer_memory) = self.take_buffer();
        let mut buffer_memory = Some(buffer_memory);
        let arriving = match length {
            ..=BUFFER_BYTES => &self.memory.small_frames,
            _ if length <= LARGE_BYTES_MAX => &self.memory.large_frames,
            _ => &self.memory.huge_frames,
        };
        let (mut bytes, mut turn) = (arriving.bytes.charge(0), None);
        self.patience += Duration::from_secs((length / MIB) as u64);
        while frame.len() < length {
            self.wait_for_sender().await?;
            if frame.len() >= bytes.units() {
                if turn.is_none() && arriving.bytes.available() == 0 {
                    turn = Box::pin(self.wait_for_memory(arriving, length - frame.len())).await;
                }
                let earned_bytes = frame
                    .len()
                    .max(self.largest_frame_bytes)
                    .max(BUFFER_BYTES / 2);
                bytes.resize(length.min(2 * earned_bytes));
                frame = moved(&frame, bytes.units());
                drop(buffer_memory.take());
            }
            let room_bytes = bytes.units() - frame.len();
            self.socket.try_read(&mut frame, room_bytes)?;
        }
        Ok(Frame {
            bytes: frame.freeze(),
            allocated_bytes: length,
            memory: FrameMemory { bytes, turn },
        })
    }

    /// Waits for memory, or for the right to do without. Slow senders can hold both for long, so a
    /// frame whose `missing_bytes` are all in the kernel has a way past them.
    async fn wait_for_memory(&mut self, arriving: &Arriving, missing_bytes: usize) -> Option<Turn> {
        let in_line = async {
            let _first = arriving.line.take().await;
            let has_room = async {
                arriving
                    .bytes
                    .until(|| arriving.bytes.available() > 0)
                    .await;
                None
            };
            or(has_room, async { Some(arriving.overdraft.take().await) }).await
        };
        let express = async {
            match missing_bytes {
                ..=LARGE_BYTES_MAX => self.socket.until_arrived(missing_bytes).await,
                _ => std::future::pending().await,
            }
            let turn = arriving.express.take().await;
            self.patience = self.patience.min(EXPRESS_PATIENCE);
            Some(turn)
        };
        or(in_line, express).await
    }
}

fn moved(bytes: &[u8], capacity: usize) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(capacity);
    buffer.extend_from_slice(bytes);
    buffer
}

/// Names the protocols whose first bytes are most often taken for a length.
fn hint(claimed: i32) -> &'static str {
    match &claimed.to_be_bytes() {
        [0x16, 0x03, ..] => " (this looks like TLS, and the listener is plaintext)",
        b"GET " | b"POST" | b"HEAD" => " (this looks like HTTP)",
        _ => "",
    }
}

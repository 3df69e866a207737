//! Cuts a connection's bytes into frames, without trusting the lengths that they claim.
//!
//! Small frames are read many at a time into one buffer, which is given up whenever it is empty. A
//! large frame gets an allocation of its own, so that its batch can be kept without a copy. That
//! grows with what has arrived, or to twice the largest frame that the connection has completed.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures_lite::future::or;

use crate::broker::{Arriving, Memory};
use crate::runtime::net::Socket;
use crate::runtime::sync::Share;
use crate::runtime::time;
use crate::types::{KIB, MIB};

const LENGTH_BYTES: usize = 4;
const BUFFER_BYTES: usize = 64 * KIB;
/// A large frame holds memory that others may be waiting for, so its sender has this long,
/// and a second more for each MiB.
const PATIENCE: Duration = Duration::from_secs(30);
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
    #[error("it took too long over sending one request")]
    Stalled,
}

pub struct Frame {
    /// Without the length.
    pub bytes: Bytes,
    /// The size of the allocation that `bytes` lies in.
    pub allocated_bytes: usize,
    /// What a large frame has taken, to be held until its request is served.
    pub memory: Option<(Share, Option<Share>)>,
}

pub struct FrameReader<'a> {
    socket: &'a Socket,
    memory: &'a Memory,
    frame_bytes_max: usize,
    buffer: BytesMut,
    largest_frame_bytes: usize,
}

impl<'a> FrameReader<'a> {
    pub fn new(socket: &'a Socket, memory: &'a Memory, frame_bytes_max: usize) -> Self {
        Self {
            socket,
            memory,
            frame_bytes_max,
            buffer: BytesMut::new(),
            largest_frame_bytes: 0,
        }
    }

    pub async fn next(&mut self) -> Result<Frame, FrameError> {
        self.next_within(self.frame_bytes_max, "socket.request.max.bytes")
            .await
    }

    /// With another limit on its length, which `setting` gives.
    pub async fn next_within(
        &mut self,
        limit: usize,
        setting: &'static str,
    ) -> Result<Frame, FrameError> {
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
        let frame = if length <= BUFFER_BYTES {
            self.fill(length).await?;
            Frame {
                bytes: self.buffer.split_to(length).freeze(),
                allocated_bytes: BUFFER_BYTES,
                memory: None,
            }
        } else {
            self.read_large(length).await?
        };
        if self.buffer.is_empty() {
            self.buffer = BytesMut::new();
        }
        self.largest_frame_bytes = self.largest_frame_bytes.max(length);
        Ok(frame)
    }

    /// Reads until the buffer holds at least `bytes`.
    async fn fill(&mut self, bytes: usize) -> io::Result<()> {
        while self.buffer.len() < bytes {
            self.socket.readable().await?;
            if self.buffer.capacity() < bytes {
                self.buffer = moved(&self.buffer, BUFFER_BYTES);
            }
            let room_bytes = self.buffer.capacity() - self.buffer.len();
            self.socket.try_read(&mut self.buffer, room_bytes)?;
            if self.buffer.is_empty() {
                self.buffer = BytesMut::new();
            }
        }
        Ok(())
    }

    async fn read_large(&mut self, length: usize) -> Result<Frame, FrameError> {
        let mut frame = std::mem::take(&mut self.buffer);
        let arriving = match length {
            ..=LARGE_BYTES_MAX => &self.memory.large_frames,
            _ => &self.memory.huge_frames,
        };
        let (mut memory, mut overdraft) = (arriving.bytes.charge(0), None);
        let mut patience = PATIENCE + Duration::from_secs((length / MIB) as u64);
        while frame.len() < length {
            let waiting_since = time::now();
            time::timeout(patience, self.socket.readable())
                .await
                .ok_or(FrameError::Stalled)??;
            patience = patience.saturating_sub(time::now() - waiting_since);
            if frame.len() >= memory.units() {
                if overdraft.is_none() {
                    overdraft = wait_for_memory(arriving).await;
                }
                let earned_bytes = frame
                    .len()
                    .max(self.largest_frame_bytes)
                    .max(BUFFER_BYTES / 2);
                memory.resize(length.min(2 * earned_bytes));
                frame = moved(&frame, memory.units());
            }
            let room_bytes = memory.units() - frame.len();
            self.socket.try_read(&mut frame, room_bytes)?;
        }
        Ok(Frame {
            bytes: frame.freeze(),
            allocated_bytes: length,
            memory: Some((memory, overdraft)),
        })
    }
}

/// Waits for memory, or for the right to do without.
async fn wait_for_memory(Arriving { bytes, overdraft }: &Arriving) -> Option<Share> {
    let has_room = async {
        bytes.until(|| bytes.available() > 0).await;
        None
    };
    or(has_room, async { Some(overdraft.take(1).await) }).await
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

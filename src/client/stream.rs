//! Reads and writes whole pieces on a socket between two nodes, and gives up on a silent peer.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};

use crate::protocol::{Chunks, Request, RequestHeader, decode_response, encode_request};
use crate::runtime::net::Socket;
use crate::runtime::{self, time};
use crate::types::{KIB, MIB};

const CLIENT_ID: &str = "corelane-broker";
const RESPONSE_BYTES_MAX: usize = 256 * MIB;
const LENGTH_BYTES: usize = 4;
const BUFFER_BYTES: usize = 64 * KIB;
/// The kernel's `IOV_MAX`.
const SLICES_MAX: usize = 1024;

/// One task may write while another reads. After either is dropped midway, this is of no use.
pub struct Stream {
    socket: Socket,
    silence_max: Duration,
    received: RefCell<BytesMut>,
    next_correlation_id: Cell<i32>,
}

impl Stream {
    pub fn new(socket: Socket, silence_max: Duration) -> Self {
        Self {
            socket,
            silence_max,
            received: RefCell::default(),
            next_correlation_id: Cell::new(0),
        }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Sends one of Kafka's requests, and waits for the answer.
    pub async fn call<R: Request>(&self, request: &R, version: i16) -> io::Result<R::Response> {
        let correlation_id = self.next_correlation_id.get();
        self.next_correlation_id.set(correlation_id.wrapping_add(1));
        let header = RequestHeader {
            api_key: R::KEY,
            api_version: version,
            correlation_id,
            client_id: Some(CLIENT_ID.to_owned()),
        };
        self.write(&encode_request(&header, request)).await?;
        let frame = self.read_frame(RESPONSE_BYTES_MAX).await?;
        match decode_response::<R>(&frame, version).map_err(invalid)? {
            (received, response) if received == correlation_id => Ok(response),
            _ => Err(invalid("it answered another request")),
        }
    }

    pub async fn write(&self, chunks: &Chunks) -> io::Result<()> {
        let mut slices = Vec::from_iter(chunks.0.iter().map(|chunk| IoSlice::new(chunk)));
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            let write = self.socket.write(&unsent[..unsent.len().min(SLICES_MAX)]);
            let sent_bytes = self.patiently(write).await?;
            IoSlice::advance_slices(&mut unsent, sent_bytes);
            runtime::yield_if_needed().await;
        }
        Ok(())
    }

    async fn readable(&self) -> io::Result<()> {
        self.patiently(self.socket.readable()).await
    }

    /// Whether the peer has neither spoken nor hung up since the last read.
    pub fn is_quiet(&self) -> bool {
        let read = self.socket.try_read(&mut BytesMut::with_capacity(1), 1);
        self.received.borrow().is_empty() && matches!(read, Ok(0)) && !self.socket.has_news()
    }

    /// Reads a length of four bytes, and gives that many more.
    pub async fn read_frame(&self, bytes_max: usize) -> io::Result<Bytes> {
        let length = self.read(LENGTH_BYTES).await?.get_u32() as usize;
        if length > bytes_max {
            return Err(invalid(format!("it announced a message of {length} bytes")));
        }
        self.read(length).await
    }

    /// The buffer grows with what has arrived, never with what was announced.
    pub async fn read(&self, bytes: usize) -> io::Result<Bytes> {
        let mut buffer = self.received.take();
        while buffer.len() < bytes {
            self.readable().await?;
            let missing_bytes = bytes - buffer.len();
            if buffer.capacity() - buffer.len() < missing_bytes.min(BUFFER_BYTES) {
                buffer.reserve(missing_bytes.min(16 * buffer.len()).max(BUFFER_BYTES));
            }
            let room_bytes = buffer.capacity() - buffer.len();
            self.socket.try_read(&mut buffer, room_bytes)?;
            runtime::yield_if_needed().await;
        }
        let taken = buffer.split_to(bytes).freeze();
        self.received.replace(buffer);
        Ok(taken)
    }

    async fn patiently<T>(&self, wait: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let result = time::timeout(self.silence_max, wait).await;
        result.unwrap_or_else(|| Err(ErrorKind::TimedOut.into()))
    }
}

pub fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

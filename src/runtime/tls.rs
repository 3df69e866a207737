//! One end of a TLS connection, without its socket.
//!
//! rustls does the protocol and owns no buffer. Records pass through space that belongs to the
//! thread, many to a system call. A session keeps only the start of a record that is still arriving,
//! plaintext beyond what its reader asked for, and records that the socket had no room for.

use std::cell::RefCell;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, UnbufferedStatus, WriteTraffic,
};
use rustls::{ClientConfig, CommonState, ServerConfig};

use crate::types::KIB;

const PLAIN_RECORD_BYTES: usize = 16 * KIB;
const SEALED_RECORD_BYTES_MAX: usize = PLAIN_RECORD_BYTES + 2 * KIB + 5;
/// Bounds a message of the handshake, and so a chain of certificates.
const HELD_BYTES_MAX: usize = 64 * KIB;
/// The same for a client's, which any stranger can leave unfinished. A whole record fits.
const HELD_FOR_CLIENT_BYTES_MAX: usize = 20 * KIB;
const READ_BYTES_MAX: usize = 256 * KIB;
/// Also the most that a peer which has stopped reading makes a session keep.
const WRITE_BYTES_MAX: usize = 128 * KIB;
/// For the headers and tags of one write, and a change of keys ahead of it.
const WRITE_OVERHEAD_BYTES_MAX: usize = 4 * KIB;

thread_local! {
    static INBOX: RefCell<Inbox> = RefCell::new(Inbox(vec![0; HELD_BYTES_MAX + READ_BYTES_MAX]));
    static OUTBOX: RefCell<Outbox> = RefCell::new(Outbox {
        gathered: Vec::with_capacity(PLAIN_RECORD_BYTES),
        sealed: vec![0; WRITE_BYTES_MAX + WRITE_OVERHEAD_BYTES_MAX],
        sealed_bytes: 0,
    });
}

/// Where a thread receives records. What a session holds goes in front of them.
pub struct Inbox(Vec<u8>);

/// Where a thread makes records.
pub struct Outbox {
    gathered: Vec<u8>,
    sealed: Vec<u8>,
    sealed_bytes: usize,
}

pub struct Session {
    side: Side,
    /// Received records that are incomplete, or that wait for the handshake.
    held: Vec<u8>,
    /// Plaintext beyond what the reader asked for.
    opened: BytesMut,
    /// Records that have yet to reach the socket.
    unsent: BytesMut,
    /// The plaintext in `unsent`, which its writer has not yet been told is written.
    unreported_bytes: usize,
    is_closed_by_peer: bool,
    failure: Option<rustls::Error>,
}

enum Side {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

/// The two sides have methods of the same names, and no trait for them.
macro_rules! either {
    ($side:expr, $connection:ident => $body:expr) => {
        match $side {
            Side::Client($connection) => $body,
            Side::Server($connection) => $body,
        }
    };
}

enum Step {
    Advanced,
    NeedsRecords,
    Closed,
}

impl Inbox {
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        INBOX.with_borrow_mut(work)
    }

    /// Where to read to, for about `plain_bytes` of plaintext.
    pub fn room(&mut self, plain_bytes: usize) -> &mut [u8] {
        let bytes = READ_BYTES_MAX.min(plain_bytes + SEALED_RECORD_BYTES_MAX);
        &mut self.0[HELD_BYTES_MAX..][..bytes]
    }
}

impl Outbox {
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        OUTBOX.with_borrow_mut(work)
    }

    pub fn records(&self) -> &[u8] {
        &self.sealed[..self.sealed_bytes]
    }

    /// Every record but the last is full, however small the slices.
    fn fill<Data>(
        &mut self,
        mut writer: WriteTraffic<'_, Data>,
        slices: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        let Self {
            gathered,
            sealed,
            sealed_bytes,
        } = self;
        gathered.clear();
        *sealed_bytes = 0;
        let mut seal = |plain: &[u8]| {
            let count = writer.encrypt(plain, &mut sealed[*sealed_bytes..]);
            count.map(|count| *sealed_bytes += count).map_err(invalid)
        };
        let mut room_bytes = WRITE_BYTES_MAX;
        for slice in slices {
            let mut rest = &slice[..slice.len().min(room_bytes)];
            room_bytes -= rest.len();
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.len().min(PLAIN_RECORD_BYTES - gathered.len()));
                if piece.len() == PLAIN_RECORD_BYTES {
                    seal(piece)?;
                    continue;
                }
                gathered.extend_from_slice(piece);
                if gathered.len() == PLAIN_RECORD_BYTES {
                    seal(gathered)?;
                    gathered.clear();
                }
            }
            if room_bytes == 0 {
                break;
            }
        }
        seal(gathered)?;
        Ok(WRITE_BYTES_MAX - room_bytes)
    }
}

impl Session {
    pub fn server(config: Arc<ServerConfig>) -> io::Result<Self> {
        let connection = UnbufferedServerConnection::new(config).map_err(invalid)?;
        Ok(Self::new(Side::Server(connection)))
    }

    /// Its greeting is among the unsent.
    pub fn client(config: Arc<ClientConfig>, server: ServerName<'static>) -> io::Result<Self> {
        let connection = UnbufferedClientConnection::new(config, server).map_err(invalid)?;
        let mut this = Self::new(Side::Client(connection));
        this.shake_hands()?;
        Ok(this)
    }

    fn new(side: Side) -> Self {
        Self {
            side,
            held: Vec::new(),
            opened: BytesMut::new(),
            unsent: BytesMut::new(),
            unreported_bytes: 0,
            is_closed_by_peer: false,
            failure: None,
        }
    }

    pub fn is_handshaking(&self) -> bool {
        self.state().is_handshaking()
    }

    /// The peer's own, which the handshake has verified.
    pub fn peer_certificate(&self) -> Option<&CertificateDer<'static>> {
        self.state().peer_certificates()?.first()
    }

    /// Keeps what has arrived, for [`Self::shake_hands`].
    pub fn hold(&mut self, records: &[u8]) -> io::Result<()> {
        self.hold_within(records, HELD_BYTES_MAX)
    }

    fn hold_within(&mut self, records: &[u8], bytes_max: usize) -> io::Result<()> {
        if self.held.len() + records.len() > bytes_max {
            let cause = format!("a message of the handshake has over {bytes_max} bytes");
            return Err(invalid(
                self.failure.insert(rustls::Error::General(cause)).clone(),
            ));
        }
        self.held.extend_from_slice(records);
        Ok(())
    }

    /// Takes the handshake as far as what is held allows, which can take milliseconds. Afterwards
    /// the unsent is to be sent, after a failure too.
    pub fn shake_hands(&mut self) -> io::Result<()> {
        let mut records = std::mem::take(&mut self.held);
        self.process(&mut records, 0, &mut |_| {})?;
        match self.is_closed_by_peer && self.is_handshaking() {
            true => Err(ErrorKind::UnexpectedEof.into()),
            false => Ok(()),
        }
    }

    /// Records that must go out ahead of any that are sealed later.
    pub fn take_unsent(&mut self) -> BytesMut {
        std::mem::take(&mut self.unsent)
    }

    /// What has been read from the socket, and not yet delivered.
    pub fn held_bytes(&self) -> usize {
        self.held.len() + self.opened.len()
    }

    pub fn has_plaintext(&self) -> bool {
        !self.opened.is_empty()
    }

    /// Whether [`Self::take`] has an answer without further records.
    pub fn has_news(&self) -> bool {
        self.has_plaintext() || self.is_closed_by_peer || self.failure.is_some()
    }

    /// Delivers up to `limit` bytes that an earlier read had no room for. Only if there are none may
    /// [`Self::open`] follow. The end of the stream is an `UnexpectedEof`.
    pub fn take(&mut self, limit: usize, deliver: &mut dyn FnMut(&[u8])) -> io::Result<usize> {
        self.check()?;
        if self.is_closed_by_peer && !self.has_plaintext() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let count = limit.min(self.opened.len());
        deliver(&self.opened[..count]);
        self.opened.advance(count);
        if self.opened.is_empty() {
            self.opened = BytesMut::new();
        }
        Ok(count)
    }

    /// Decrypts the `count` bytes that were read into the inbox, delivers up to `limit` bytes, and
    /// says how many.
    pub fn open(
        &mut self,
        inbox: &mut Inbox,
        count: usize,
        limit: usize,
        deliver: &mut dyn FnMut(&[u8]),
    ) -> io::Result<usize> {
        let held = std::mem::take(&mut self.held);
        let records = &mut inbox.0[HELD_BYTES_MAX - held.len()..HELD_BYTES_MAX + count];
        records[..held.len()].copy_from_slice(&held);
        self.process(records, limit, deliver)
    }

    /// Encrypts a prefix of `slices` into the outbox, and says how long it was.
    pub fn seal(&mut self, slices: &[IoSlice<'_>], outbox: &mut Outbox) -> io::Result<usize> {
        self.check()?;
        either!(&mut self.side, it => match it.process_tls_records(&mut self.held).state {
            Ok(ConnectionState::WriteTraffic(writer)) => outbox.fill(writer, slices),
            _ => Err(ErrorKind::BrokenPipe.into()),
        })
    }

    /// Writes through a `send` that does not wait. Bytes count as written once all their records
    /// have gone, so after 0 or `WouldBlock` the next call must begin with the same bytes.
    pub fn write(
        &mut self,
        slices: &[IoSlice<'_>],
        send: impl FnOnce(&[u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.unsent.is_empty() {
            Outbox::with(|outbox| {
                self.unreported_bytes = self.seal(slices, outbox)?;
                let sent_bytes = match send(outbox.records()) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                    result => result?,
                };
                self.unsent
                    .extend_from_slice(&outbox.records()[sent_bytes..]);
                io::Result::Ok(())
            })?;
        } else {
            let sent_bytes = send(&self.unsent)?;
            self.unsent.advance(sent_bytes);
        }
        if !self.unsent.is_empty() {
            return Ok(0);
        }
        self.unsent = BytesMut::new();
        Ok(std::mem::take(&mut self.unreported_bytes))
    }

    /// Whether the records of a write have gone only in part.
    pub fn is_writing(&self) -> bool {
        self.unreported_bytes > 0
    }

    /// The last records to send: they tell the peer that the stream has not been cut short.
    pub fn farewell(mut self) -> BytesMut {
        let mut record = [0; WRITE_OVERHEAD_BYTES_MAX];
        if self.failure.is_none() {
            let count = either!(&mut self.side, it => {
                match it.process_tls_records(&mut self.held).state {
                    Ok(ConnectionState::WriteTraffic(mut writer)) => {
                        writer.queue_close_notify(&mut record).unwrap_or(0)
                    }
                    _ => 0,
                }
            });
            self.unsent.extend_from_slice(&record[..count]);
        }
        self.unsent
    }

    fn state(&self) -> &CommonState {
        either!(&self.side, it => it)
    }

    fn check(&self) -> io::Result<()> {
        self.failure.clone().map(invalid).map_or(Ok(()), Err)
    }

    /// Works through every whole record, and holds the rest.
    fn process(
        &mut self,
        mut records: &mut [u8],
        limit: usize,
        deliver: &mut dyn FnMut(&[u8]),
    ) -> io::Result<usize> {
        self.check()?;
        let mut room_bytes = limit;
        let (opened, unsent) = (&mut self.opened, &mut self.unsent);
        let mut accept = |plain: &[u8]| {
            let (wanted, excess) = plain.split_at(plain.len().min(room_bytes));
            room_bytes -= wanted.len();
            deliver(wanted);
            opened.extend_from_slice(excess);
        };
        // After a failure, all that is left to do is to fetch the alert.
        while self.failure.is_none() || either!(&self.side, it => it.wants_write()) {
            let (used_bytes, step) = either!(&mut self.side, it => {
                act(it.process_tls_records(records), unsent, &mut accept)
            });
            records = &mut records[used_bytes..];
            match step {
                Ok(Step::Advanced) => {}
                Ok(Step::Closed) => self.is_closed_by_peer = true,
                Ok(Step::NeedsRecords) => break,
                Err(_) if self.failure.is_some() => break,
                Err(error) => self.failure = Some(error),
            }
        }
        self.check()?;
        let bytes_max = match self.side {
            Side::Client(_) => HELD_BYTES_MAX,
            Side::Server(_) => HELD_FOR_CLIENT_BYTES_MAX,
        };
        self.hold_within(
            if self.is_closed_by_peer { &[] } else { records },
            bytes_max,
        )?;
        Ok(limit - room_bytes)
    }
}

/// Does what rustls asks for, and says how much of the records it has finished with.
fn act<Data>(
    status: UnbufferedStatus<'_, '_, Data>,
    unsent: &mut BytesMut,
    accept: &mut impl FnMut(&[u8]),
) -> (usize, Result<Step, rustls::Error>) {
    let mut used_bytes = status.discard;
    let step = status.state.and_then(|state| {
        match state {
            ConnectionState::ReadTraffic(mut reader) => {
                while let Some(record) = reader.next_record().transpose()? {
                    used_bytes += record.discard;
                    accept(record.payload);
                }
            }
            ConnectionState::EncodeTlsData(encoder) => encode(encoder, unsent),
            ConnectionState::TransmitTlsData(transmission) => transmission.done(),
            ConnectionState::PeerClosed => return Ok(Step::Closed),
            _ => return Ok(Step::NeedsRecords),
        }
        Ok(Step::Advanced)
    });
    (used_bytes, step)
}

fn encode<Data>(mut encoder: EncodeTlsData<'_, Data>, unsent: &mut BytesMut) {
    let start = unsent.len();
    while let Err(EncodeError::InsufficientSize(size)) = encoder.encode(&mut unsent[start..]) {
        unsent.resize(start + size.required_size, 0);
    }
}

fn invalid(cause: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

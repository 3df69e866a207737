//! TCP sockets, with or without TLS.
//!
//! The ring reports readiness, and the transfer is a plain non-blocking call. So the kernel never
//! holds a buffer of ours, an idle connection needs none, and any future here may be dropped.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::fmt;
use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use glommio::io::PollableFd;
use rustls::pki_types::CertificateDer;
use socket2::{Domain, SockRef, Type};

use super::sync::Turns;
use super::tls::{Inbox, Session};
use crate::metrics::{self, Counter};

const BACKLOG: i32 = 4096;
/// Most waits for bytes to arrive are given up sooner, and then cost no further system call.
const ARRIVAL_DELAY_MIN: Duration = Duration::from_millis(5);
const ARRIVAL_DELAY_MAX: Duration = Duration::from_secs(1);

thread_local! {
    /// Handshakes share one helper thread, so that a flood of them leaves the others to storage.
    static HANDSHAKES: Turns = Turns::new(1);
}

/// Opens a listening socket that no other process can share. Buffer sizes, where given, pass on to
/// its connections.
pub fn listen(
    address: SocketAddr,
    send_buffer_bytes: Option<usize>,
    receive_buffer_bytes: Option<usize>,
) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if let Some(bytes) = send_buffer_bytes {
        socket.set_send_buffer_size(bytes)?;
    }
    if let Some(bytes) = receive_buffer_bytes {
        socket.set_recv_buffer_size(bytes)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

/// Two connected sockets that have no address, for a client within this process. They are Unix
/// sockets, in the type that all connections have.
pub fn pair() -> io::Result<(TcpStream, TcpStream)> {
    let (one, other) = socket2::Socket::pair(Domain::UNIX, Type::STREAM, None)?;
    Ok((one.into(), other.into()))
}

/// Connects to the first of the host's addresses that accepts within `patience`.
pub async fn connect(host: &str, port: u16, patience: Duration) -> io::Result<Socket> {
    let addresses = match host.parse() {
        Ok(ip) => vec![SocketAddr::new(ip, port)],
        Err(_) => {
            let name = (host.to_owned(), port);
            super::offload(move || name.to_socket_addrs().map(Vec::from_iter)).await?
        }
    };
    let mut result = Err(io::Error::other("the host has no address"));
    for address in addresses {
        let attempt = super::time::timeout(patience, connect_to(address)).await;
        result = attempt.unwrap_or_else(|| Err(ErrorKind::TimedOut.into()));
        if result.is_ok() {
            break;
        }
    }
    result
}

async fn connect_to(address: SocketAddr) -> io::Result<Socket> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    // So that the port which it happens to get stays free for a node that is about to listen there.
    socket.set_reuse_address(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => {}
    }
    let socket = Socket::new(socket.into())?;
    socket.stream.writable().await?;
    let stream = socket.stream.get_ref();
    stream.take_error()?.map_or(Ok(()), Err)?;
    // Dialling a free port of this host can connect a socket to itself.
    match stream.local_addr()? == stream.peer_addr()? {
        true => Err(ErrorKind::ConnectionRefused.into()),
        false => Ok(socket),
    }
}

/// A listening socket, bound to the current executor.
pub struct Acceptor(PollableFd<TcpListener>);

impl Acceptor {
    pub fn new(listener: TcpListener) -> io::Result<Self> {
        Ok(Self(PollableFd::new(listener)?))
    }

    /// The next connection, which any executor may take on as a [`Socket`].
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        loop {
            match self.0.get_ref().accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.0.readable().await?,
                result => return result,
            }
        }
    }
}

/// A connection, bound to the current executor. One task may read while another writes.
pub struct Socket {
    stream: PollableFd<TcpStream>,
    /// The last read emptied the socket, so trying again without waiting would be a wasted call.
    is_drained: Cell<bool>,
    last_transfer: Cell<Instant>,
    is_handed_over: Cell<bool>,
    tls: RefCell<Option<Box<Session>>>,
}

/// A connection on its way to another executor.
pub struct Detached {
    stream: TcpStream,
    tls: Option<Box<Session>>,
}

impl fmt::Debug for Detached {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stream.fmt(formatter)
    }
}

impl Detached {
    pub fn attach(self) -> io::Result<Socket> {
        let socket = Socket::new(self.stream)?;
        socket.tls.replace(self.tls);
        Ok(socket)
    }
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        match stream.set_nodelay(true) {
            // One of a `pair`.
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {}
            result => result?,
        }
        SockRef::from(&stream).set_keepalive(true)?;
        Ok(Self {
            stream: PollableFd::new(stream)?,
            is_drained: Cell::new(true),
            last_transfer: Cell::new(Instant::now()),
            is_handed_over: Cell::new(false),
            tls: RefCell::default(),
        })
    }

    /// Shakes hands, for as long as the caller lets it, and gives the peer's certificate. All that
    /// is read and written afterwards goes through `session`. Its faults are `InvalidData`.
    pub async fn secure(&self, session: Session) -> io::Result<Option<CertificateDer<'static>>> {
        let (mut session, mut outcome) = (Box::new(session), Ok(()));
        loop {
            let unsent = session.take_unsent();
            let sent = self.write_all(&unsent).await;
            outcome.and(sent)?;
            if !session.is_handshaking() {
                let certificate = session.peer_certificate().cloned();
                self.tls.replace(Some(session));
                return Ok(certificate);
            }
            self.readable().await?;
            Inbox::with(|inbox| {
                let count = self.receive(inbox.room(0))?;
                session.hold(&inbox.room(0)[..count])
            })?;
            let _turn = HANDSHAKES.with(Turns::clone).take().await;
            (outcome, session) = super::offload(move || (session.shake_hands(), session)).await;
        }
    }

    /// Has the kernel drop what is unsent when this is closed, instead of sending it on for minutes.
    pub fn discard_on_close(&self) -> io::Result<()> {
        SockRef::from(self.stream.get_ref()).set_linger(Some(Duration::ZERO))
    }

    /// The same connection, for any executor to take on. This must not be used any more.
    pub fn hand_over(&self) -> io::Result<Detached> {
        let stream = self.stream.get_ref().try_clone()?;
        self.is_handed_over.set(true);
        let tls = self.tls.take();
        Ok(Detached { stream, tls })
    }

    /// Whether the kernel holds written bytes for which the peer or the network has had no room.
    pub fn has_backlog(&self) -> bool {
        let (descriptor, mut bytes) = (self.stream.get_ref().as_raw_fd(), 0 as libc::c_int);
        // SAFETY: the descriptor is open, and this request writes one `int`, to `bytes`.
        unsafe { libc::ioctl(descriptor, libc::SIOCOUTQNSD as _, &raw mut bytes) };
        bytes > 0
    }

    /// How long ago a byte was last read or written.
    pub fn idle_for(&self) -> Duration {
        self.last_transfer.get().elapsed()
    }

    /// Whether TLS holds back bytes, or the end of the stream, from an earlier read.
    pub fn has_news(&self) -> bool {
        self.tls.borrow().as_ref().is_some_and(|tls| tls.has_news())
    }

    /// Waits until [`Socket::try_read`] is worth calling.
    pub async fn readable(&self) -> io::Result<()> {
        if self.tls.borrow().is_some() {
            // Decrypting can be slower than the peer sends, and then no read ever waits.
            super::yield_if_needed().await;
        }
        if self.is_drained.get() && !self.has_news() {
            self.stream.readable().await?;
            self.is_drained.set(false);
        }
        Ok(())
    }

    /// Appends what has arrived, up to `limit` bytes, to the spare capacity of `buffer`, and says
    /// how much that was. The end of the stream is an `UnexpectedEof`.
    pub fn try_read(&self, buffer: &mut BytesMut, limit: usize) -> io::Result<usize> {
        if let Some(session) = &mut *self.tls.borrow_mut() {
            let deliver = &mut |plain: &[u8]| buffer.extend_from_slice(plain);
            return match session.take(limit, deliver)? {
                0 => Inbox::with(|inbox| {
                    let count = self.receive(inbox.room(limit))?;
                    session.open(inbox, count, limit, deliver)
                }),
                count => Ok(count),
            };
        }
        let spare = &mut buffer.spare_capacity_mut()[..limit];
        let count = self.note_read(SockRef::from(self.stream.get_ref()).recv(spare), limit)?;
        // SAFETY: the kernel has written `count` bytes at the start of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(count)
    }

    /// Returns once `bytes` wait to be read, counting the framing of TLS. The kernel enlarges its
    /// buffer for them, if it may.
    pub async fn until_arrived(&self, bytes: usize) {
        let stream = self.stream.get_ref();
        let held_bytes = self.tls.borrow().as_ref().map_or(0, |tls| tls.held_bytes());
        let bytes = bytes.saturating_sub(held_bytes);
        let is_enough = |count| count as usize >= bytes;
        let has_arrived = || rustix::io::ioctl_fionread(stream).is_ok_and(is_enough);
        let mut delay = ARRIVAL_DELAY_MIN;
        // The socket also turns readable when its window is shut, and at the end of the stream.
        while !has_arrived() {
            super::time::sleep(delay).await;
            delay = ARRIVAL_DELAY_MAX.min(2 * delay);
            let _mark = LowWaterMark::raise(stream, bytes);
            let _ = self.stream.readable().await;
        }
    }

    /// Returns once the peer has stopped sending and all that it sent has been read. While unread
    /// bytes are in the way, it never returns.
    pub async fn ended(&self) {
        if self.tls.borrow().is_some() {
            return self.ended_with_tls().await;
        }
        while self.stream.readable().await.is_ok() {
            match self.stream.get_ref().peek(&mut [0]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(1) => std::future::pending().await,
                _ => return,
            }
        }
    }

    /// The peer's farewell is itself a record, so peeking would not tell.
    async fn ended_with_tls(&self) {
        while self.readable().await.is_ok() {
            if (self.tls.borrow().as_ref()).is_some_and(|tls| tls.has_plaintext()) {
                return std::future::pending().await;
            } else if self.try_read(&mut BytesMut::new(), 0).is_err() {
                return;
            }
        }
    }

    /// Writes a prefix of `slices`, waiting until something fits, and says how long it was. With
    /// TLS that may be 0. The next call must go on from there, also if this one is dropped.
    pub async fn write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        loop {
            let attempt = match &mut *self.tls.borrow_mut() {
                None => self.send(slices),
                Some(tls) => tls.write(slices, |records| self.send(&[IoSlice::new(records)])),
            };
            match attempt {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.stream.writable().await?;
                }
                result => return result,
            }
        }
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(&[IoSlice::new(bytes)]).await?..];
        }
        Ok(())
    }

    /// Tells the peer that nothing follows. What is read from now on is no longer decrypted.
    pub fn end_writing(&self) -> io::Result<()> {
        // Records that were given up on must not be sent after all.
        if let Some(session) = self.tls.take().filter(|tls| !tls.is_writing()) {
            let _ = self.send(&[IoSlice::new(&session.farewell())]);
        }
        self.stream.get_ref().shutdown(Shutdown::Write)
    }

    fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let socket = SockRef::from(self.stream.get_ref());
        let count = socket.send_vectored_with_flags(slices, libc::MSG_NOSIGNAL)?;
        metrics::add(Counter::SentBytes, count);
        self.last_transfer.set(Instant::now());
        Ok(count)
    }

    fn receive(&self, room: &mut [u8]) -> io::Result<usize> {
        self.note_read(self.stream.get_ref().read(room), room.len())
    }

    fn note_read(&self, read: io::Result<usize>, limit: usize) -> io::Result<usize> {
        let count = match read {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result?,
        };
        metrics::add(Counter::ReceivedBytes, count);
        self.is_drained.set(count < limit);
        self.last_transfer.set(Instant::now());
        Ok(count)
    }
}

/// While this lives, fewer bytes do not make the socket readable.
struct LowWaterMark<'a>(&'a TcpStream);

impl<'a> LowWaterMark<'a> {
    fn raise(stream: &'a TcpStream, bytes: usize) -> Self {
        let mark = Self(stream);
        // The buffer that the kernel picks for a mark is too tight for its own overheads.
        mark.set(2 * bytes);
        mark.set(bytes);
        // Only a read tells the peer that the window has opened.
        let _ = stream.peek(&mut [0]);
        mark
    }

    /// It can fail only for a descriptor that is no socket.
    fn set(&self, bytes: usize) {
        let bytes = i32::try_from(bytes).unwrap_or(i32::MAX);
        let (level, name) = (libc::SOL_SOCKET, libc::SO_RCVLOWAT);
        let (value, length) = ((&raw const bytes).cast(), size_of::<i32>() as _);
        // SAFETY: the descriptor is open, and `value` points to `length` bytes that outlive the call.
        unsafe { libc::setsockopt(self.0.as_raw_fd(), level, name, value, length) };
    }
}

impl Drop for LowWaterMark<'_> {
    fn drop(&mut self) {
        self.set(1);
    }
}

impl Drop for Socket {
    /// A poll that is still on the ring keeps the socket open past its `close`; shutting it down
    /// ends that poll and tells the peer now.
    fn drop(&mut self) {
        if !self.is_handed_over.get() {
            let _ = self.end_writing();
            let _ = self.stream.get_ref().shutdown(Shutdown::Read);
        }
    }
}

//! A blocking socket, with or without TLS. One thread may read it while another writes a clone.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::BufMut;

use crate::runtime::tls::{Inbox, Outbox, Session};

pub struct Link {
    socket: TcpStream,
    /// Never locked across a call that waits.
    tls: Option<Arc<Mutex<Session>>>,
}

impl Link {
    /// To the first of the host's addresses that accepts. `timeout` also limits each later wait.
    pub fn connect(address: &str, timeout: Duration) -> io::Result<Self> {
        let mut result = Err(io::Error::other("the host has no address"));
        for address in address.to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = result?;
        socket.set_nodelay(true)?;
        Self::over(socket, timeout)
    }

    pub fn over(socket: TcpStream, timeout: Duration) -> io::Result<Self> {
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(Self { socket, tls: None })
    }

    pub fn secure(&mut self, mut session: Session) -> io::Result<()> {
        let mut outcome = Ok(());
        loop {
            outcome.and(self.socket.write_all(&session.take_unsent()))?;
            if !session.is_handshaking() {
                self.tls = Some(Arc::new(Mutex::new(session)));
                return Ok(());
            }
            Inbox::with(|inbox| {
                let count = receive(&self.socket, inbox.room(0))?;
                session.hold(&inbox.room(0)[..count])
            })?;
            outcome = session.shake_hands();
        }
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        let (socket, tls) = (self.socket.try_clone()?, self.tls.clone());
        Ok(Self { socket, tls })
    }

    /// Writes a prefix of `slices`, and says how long it was.
    pub fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let Some(tls) = &self.tls else {
            return self.socket.write_vectored(slices);
        };
        Outbox::with(|outbox| {
            let mut session = lock(tls);
            let (earlier, count) = (session.take_unsent(), session.seal(slices, outbox)?);
            drop(session);
            self.socket.write_all(&earlier)?;
            self.socket.write_all(outbox.records())?;
            Ok(count)
        })
    }

    pub fn shut_down(&self) -> io::Result<()> {
        self.socket.shutdown(Shutdown::Both)
    }
}

impl Read for Link {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else {
            return self.socket.read(buffer);
        };
        let limit = buffer.len();
        let deliver = &mut |plain: &[u8]| buffer.put_slice(plain);
        loop {
            let mut count = lock(tls).take(limit, deliver)?;
            if count == 0 && limit > 0 {
                count = Inbox::with(|inbox| {
                    let count = receive(&self.socket, inbox.room(limit))?;
                    lock(tls).open(inbox, count, limit, deliver)
                })?;
            }
            if count > 0 || limit == 0 {
                return Ok(count);
            }
        }
    }
}

fn receive(mut socket: &TcpStream, room: &mut [u8]) -> io::Result<usize> {
    match socket.read(room) {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
        result => result,
    }
}

fn lock(tls: &Mutex<Session>) -> MutexGuard<'_, Session> {
    tls.lock().expect("a panic ends the process")
}

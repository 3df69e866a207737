//! One connection to one broker: version negotiation, framing, and matching answers to requests.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read};
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::ActForRequest;
use super::dialer::{self, Dialer};
use super::error::{ClientError, Failure};
use super::link::Link;
use crate::config::Address;
use crate::protocol::{
    ApiKey, ApiVersionRange, ApiVersionsRequest, Chunks, Request, RequestHeader,
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, decode_response,
    encode_request,
};
use crate::security::sasl::Identity;
use crate::security::tls;
use crate::types::{KIB, MIB};

pub const CLIENT_ID: &str = "corelane";

/// Far above any response asked for, and below what a TLS alert or an HTTP status line claims.
const RESPONSE_BYTES_MAX: usize = 256 * MIB;

/// After a [`ClientError::Exchange`], a connection is of no further use.
pub struct Connection {
    sender: Sender,
    receiver: Receiver,
    /// From then on a request might find its login expired.
    stale_at: Option<Instant>,
}

/// The half of a connection that writes requests.
pub struct Sender {
    socket: Link,
    peer: Peer,
    served: Vec<ApiVersionRange>,
    next_correlation_id: i32,
}

/// The half of a connection that reads responses, in the order of their requests.
pub struct Receiver {
    socket: BufReader<Link>,
    peer: Peer,
    /// Used again once the caller has dropped the response that was read into it.
    buffer: Bytes,
    last_correlation_id: i32,
}

/// A request that has been sent. Drop it only if the broker will not answer, as with `acks=0`.
#[must_use]
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<fn() -> R>,
}

#[derive(Clone)]
struct Peer {
    address: String,
    timeout: Duration,
}

impl Connection {
    /// Connects to `HOST:PORT`, learns what the broker serves, and logs in. `timeout` limits
    /// connecting, and later each wait for the broker to take or send bytes.
    pub fn open(address: &str, dialer: &Dialer, timeout: Duration) -> Result<Self, ClientError> {
        let peer = Peer {
            address: address.to_owned(),
            timeout,
        };
        let (writing, reading) = peer.connect(dialer)?;
        let mut sender = Sender {
            socket: writing,
            peer: peer.clone(),
            served: Vec::new(),
            next_correlation_id: 0,
        };
        let mut receiver = Receiver {
            socket: BufReader::new(reading),
            peer,
            buffer: Bytes::new(),
            last_correlation_id: -1,
        };
        // Every broker serves version 0, and later ones add nothing that is needed here.
        let pending = sender.send_version(&ApiVersionsRequest::default(), 0)?;
        let response = receiver.receive(pending)?;
        ClientError::check(response.error_code, None, || {
            format!("asking {address} for its versions")
        })?;
        sender.served = response.api_keys;
        let mut this = Self {
            sender,
            receiver,
            stale_at: None,
        };
        if (dialer.agent.as_ref()).is_some_and(|agent| agent.own_address == address) {
            return Ok(this);
        }
        if let Some(Ok(identity)) = &dialer.identity {
            this.log_in(identity, address)?;
        }
        if let Some(agent) = &dialer.agent {
            let (user, host) = (agent.user.name().into(), agent.host.to_string());
            let pending = this.sender.send_version(&ActForRequest { user, host }, 0)?;
            ClientError::check(this.receiver.receive(pending)?.error_code, None, || {
                format!("this node's right to act for a user on {address}")
            })?;
        }
        Ok(this)
    }

    /// Whether its login is about to expire, and no answer would be lost with it.
    pub fn wants_replacing(&self) -> bool {
        self.stale_at.is_some_and(|it| it <= Instant::now())
            && self.receiver.last_correlation_id.wrapping_add(1) == self.sender.next_correlation_id
    }

    fn log_in(&mut self, identity: &Identity, address: &str) -> Result<(), ClientError> {
        let (began, mechanism) = (Instant::now(), identity.mechanism());
        let failure = |cause| ClientError::Login {
            address: address.into(),
            mechanism,
            cause,
        };
        let offer = self.call(&SaslHandshakeRequest {
            mechanism: mechanism.name().into(),
        })?;
        dialer::check_offer(&offer).map_err(failure)?;
        let (mut login, mut last) = (identity.login(), SaslAuthenticateResponse::default());
        while let Some(auth_bytes) =
            (login.answer(&last.auth_bytes)).map_err(|cause| failure(cause.to_string()))?
        {
            last = self.call(&SaslAuthenticateRequest { auth_bytes })?;
            dialer::check_verdict(&last).map_err(failure)?;
        }
        self.stale_at = dialer::stale_at(began, &last);
        Ok(())
    }

    /// Sends `request` in the newest version that both sides know, and waits for the answer.
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        let pending = self.sender.send(request)?;
        self.receiver.receive(pending)
    }

    /// For keeping several requests in flight. A broker may stop reading until its answers are
    /// read, so the halves belong on two threads unless the requests are small.
    pub fn halves(&mut self) -> (&mut Sender, &mut Receiver) {
        (&mut self.sender, &mut self.receiver)
    }
}

impl Sender {
    /// Writes `request` in the newest version that both sides know. Where versions name a topic
    /// differently, the caller fills in both its name and its id.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<Pending<R>, ClientError> {
        let version = self
            .served
            .iter()
            .find(|range| range.api_key == R::KEY)
            .map(|range| (range.min_version, range.max_version.min(*R::VERSIONS.end())))
            .filter(|(oldest, newest)| oldest <= newest && R::VERSIONS.contains(newest));
        match version {
            Some((_, newest)) => self.send_version(request, newest),
            None => Err(self.peer.error(R::KEY, Failure::Unsupported)),
        }
    }

    fn send_version<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<Pending<R>, ClientError> {
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1);
        let header = RequestHeader {
            api_key: R::KEY,
            api_version: version,
            correlation_id,
            client_id: Some(CLIENT_ID.to_owned()),
        };
        self.write(&encode_request(&header, request))
            .map_err(|cause| self.peer.error(R::KEY, cause.into()))?;
        Ok(Pending {
            correlation_id,
            version,
            request: PhantomData,
        })
    }

    fn write(&mut self, frame: &Chunks) -> io::Result<()> {
        let mut slices: Vec<_> = frame.0.iter().map(|piece| IoSlice::new(piece)).collect();
        let mut rest = slices.as_mut_slice();
        while !rest.is_empty() {
            match self.socket.write(rest) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Receiver {
    /// Waits for the answer to the oldest request in flight, which `pending` must be.
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> Result<R::Response, ClientError> {
        self.read_response(pending)
            .map_err(|cause| self.peer.error(R::KEY, cause))
    }

    /// Ends the connection, which also frees a [`Sender`] that is blocked on it.
    pub fn hang_up(&mut self) {
        // This fails only if the connection has ended already.
        let _ = self.socket.get_ref().shut_down();
    }

    fn read_response<R: Request>(&mut self, pending: Pending<R>) -> Result<R::Response, Failure> {
        let (received, response) = decode_response::<R>(&self.read_frame()?, pending.version)?;
        let expected = pending.correlation_id;
        self.last_correlation_id = received;
        if received != expected {
            return Err(Failure::Correlation { expected, received });
        }
        Ok(response)
    }

    fn read_frame(&mut self) -> Result<Bytes, Failure> {
        let mut prefix = [0; 4];
        self.socket.read_exact(&mut prefix)?;
        let claimed = u32::from_be_bytes(prefix);
        let length = claimed as usize;
        if length > RESPONSE_BYTES_MAX {
            return Err(match claimed.to_be_bytes() {
                // The start of an alert.
                [0x15, 0x03, ..] => Failure::Tls,
                _ => Failure::Length(claimed),
            });
        }
        let mut buffer = std::mem::take(&mut self.buffer)
            .try_into_mut()
            .unwrap_or_default();
        let mut filled = 0;
        while filled < length {
            if filled == buffer.len() {
                buffer.resize(length.min(2 * filled + 64 * KIB), 0);
            }
            let end = length.min(buffer.len());
            self.socket.read_exact(&mut buffer[filled..end])?;
            filled = end;
        }
        self.buffer = buffer.freeze();
        Ok(self.buffer.slice(..length))
    }
}

impl Peer {
    /// Two handles to one socket.
    fn connect(&self, dialer: &Dialer) -> Result<(Link, Link), ClientError> {
        let failure = |cause| ClientError::Connect {
            address: self.address.clone(),
            cause,
        };
        let inside = (dialer.agent.as_ref()).filter(|agent| agent.own_address == self.address);
        let link = match inside {
            Some(agent) => (agent.enter)().and_then(|socket| Link::over(socket, self.timeout)),
            None => Link::connect(&self.address, self.timeout),
        };
        let mut link = link.map_err(failure)?;
        if let (Some(tls), None) = (&dialer.tls, inside) {
            let host = Address::parse(&self.address).map(|it| it.host);
            let secured = tls
                .greet(&host.unwrap_or_default())
                .and_then(|it| link.secure(it));
            secured.map_err(|cause| self.error(ApiKey::API_VERSIONS, cause.into()))?;
        }
        Ok((link.try_clone().map_err(failure)?, link))
    }

    fn error(&self, api: ApiKey, cause: Failure) -> ClientError {
        let cause = match cause {
            Failure::Socket(error) => match error.kind() {
                ErrorKind::WouldBlock => Failure::TimedOut(self.timeout),
                ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
                    Failure::Closed
                }
                ErrorKind::InvalidData => {
                    let (address, cause) = (self.address.clone(), tls::explain(error));
                    return ClientError::Tls { address, cause };
                }
                _ => Failure::Socket(error),
            },
            other => other,
        };
        ClientError::Exchange {
            address: self.address.clone(),
            api,
            cause,
        }
    }
}

//! One client's connection.
//!
//! Its requests are applied in order. Produce requests overlap while they wait for their syncs, so
//! that many share a round, and so do commits of offsets. Any other request waits until all before
//! it have been answered.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use super::admission::Place;
use super::affinity::Affinity;
use super::doorman::{Dismissal, Doorman, Pass};
use super::frames::{FrameError, FrameReader};
use super::replies::{Replies, SendError, Stub};
use crate::broker::{self, Broker};
use crate::kafka::{Hangup, Reply, Request, Session};
use crate::metrics::{self, Counter};
use crate::runtime::net::{Detached, Socket};
use crate::runtime::{self, time};
use crate::security::{FailureLog, Principal};
use crate::types::ShardId;

/// How long a stop waits for a client to take its last replies.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

/// How long a connection beyond the limits has to become a stream of replication.
const TRIAL_PATIENCE: Duration = Duration::from_secs(2);

/// A connection whose replies take longer than this is read on, instead of moved.
const MOVE_PATIENCE: Duration = Duration::from_millis(100);

static HANGUPS: FailureLog = FailureLog::with_lines_a_minute(200);

#[derive(Debug, thiserror::Error)]
enum End {
    /// Not worth a line in the log: clients come and go.
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error("the broker is stopping")]
    Stopping,
    #[error("it has become a stream of replication")]
    Replication,
    #[error("it moves to shard {0}")]
    Moving(ShardId, Box<(Detached, Luggage)>),
    #[error("there are too many, and it is not another broker's")]
    Excess,
    #[error("its TLS handshake failed: {0}")]
    Handshake(io::Error),
    #[error("its TLS handshake took longer than connection.login.timeout.ms")]
    SlowHandshake,
    #[error(transparent)]
    Login(#[from] Dismissal),
    #[error(transparent)]
    Frame(FrameError),
    #[error(transparent)]
    Send(SendError),
    #[error(transparent)]
    Hangup(#[from] Hangup),
}

/// What holds of a connection on whichever shard serves it.
struct Origin {
    peer: SocketAddr,
    listener: Arc<str>,
    /// `None` within the process.
    place: Option<Place>,
    accepted_at: Instant,
}

/// What a connection that has been let in takes along to another shard.
#[derive(Debug)]
struct Luggage {
    principal: Principal,
    pass: Pass,
    affinity: Affinity,
}

struct Connection<'a> {
    broker: Rc<Broker>,
    socket: Socket,
    session: Session,
    replies: Replies,
    origin: &'a Origin,
    luggage: Option<Luggage>,
}

/// Serves `stream` on the current shard.
pub fn start(stream: TcpStream, peer: SocketAddr, listener: Arc<str>, place: Place) {
    metrics::add(Counter::Connections, 1);
    let origin = Origin {
        peer,
        listener,
        place: Some(place),
        accepted_at: time::now(),
    };
    take_on(Socket::new(stream), origin, None);
}

/// Serves a connection from within the process, for a user whom the HTTP API has let in. It is told
/// of the other brokers as those know each other.
pub fn start_for(principal: Principal, stream: TcpStream, peer: SocketAddr) {
    let broker = Broker::current();
    let origin = Origin {
        peer,
        listener: broker.config().role.peer_listener.as_str().into(),
        place: None,
        accepted_at: time::now(),
    };
    let luggage = Luggage {
        principal,
        pass: Pass::default(),
        affinity: Affinity::new(broker.shard()),
    };
    take_on(Socket::new(stream), origin, Some(luggage));
}

impl Origin {
    fn is_on_trial(&self) -> bool {
        self.place.as_ref().is_some_and(Place::is_on_trial)
    }
}

fn take_on(socket: io::Result<Socket>, origin: Origin, luggage: Option<Luggage>) {
    let broker = Broker::current();
    let counted = broker.connections.charge(1);
    runtime::spawn(async move {
        let peer = origin.peer;
        let end = match socket {
            Ok(socket) => {
                let known = luggage.as_ref().map(|it| it.principal.clone());
                let principal = known.unwrap_or_else(Principal::anonymous);
                let listener = origin.listener.clone();
                let connection = Connection {
                    session: Session::new(broker.clone(), listener, peer.ip(), principal),
                    broker: broker.clone(),
                    socket,
                    replies: Replies::default(),
                    origin: &origin,
                    luggage,
                };
                // Boxed, since a task would reserve room for a future that it holds inline twice.
                Box::pin(connection.serve()).await
            }
            Err(error) => End::Socket(error),
        };
        match end {
            End::Moving(shard, moving) => broker.node.shards[shard.index()].submit(move || {
                metrics::add(Counter::Moves, 1);
                let (stream, luggage) = *moving;
                take_on(stream.attach(), origin, Some(luggage));
            }),
            End::Socket(_)
            | End::Idle
            | End::Stopping
            | End::Replication
            | End::Excess
            | End::Handshake(_)
            | End::SlowHandshake
            | End::Login(_) => {
                tracing::debug!("closed the connection from {peer}: {end}")
            }
            End::Frame(_) | End::Send(_) | End::Hangup(_) => {
                metrics::add(Counter::Hangups, 1);
                HANGUPS.warn(format_args!("closed the connection from {peer}: {end}"));
            }
        }
        drop(counted);
    });
}

impl Connection<'_> {
    async fn serve(&self) -> End {
        let read_then_finish = async {
            let Err(end) = self.read_requests().await;
            self.replies.until_all_sent().await;
            end
        };
        let send = async {
            let Err(error) = self.replies.send(&self.socket, &self.broker.memory).await;
            error.into()
        };
        or(or(read_then_finish, send), or(self.idle(), self.overdue())).await
    }

    async fn read_requests(&self) -> Result<std::convert::Infallible, End> {
        let Self {
            broker,
            socket,
            session,
            replies,
            origin,
            ..
        } = self;
        let patience = Duration::from_millis(broker.config().connection_login_timeout_ms);
        let mut frames = FrameReader::new(socket, &broker.memory, broker.config());
        let (pass, mut affinity) = match &self.luggage {
            Some(luggage) => (luggage.pass, luggage.affinity),
            None => (Pass::default(), Affinity::new(broker.shard())),
        };
        let doorman = |gate| Doorman::new(gate, session, replies, origin.peer, patience, pass);
        let mut doorman = session.gate().map(doorman);
        if self.luggage.is_none() {
            or(self.stopping(), self.shake_hands(patience)).await?;
            if let Some(doorman) = &mut doorman {
                let admit = async { Ok(doorman.admit(&mut frames, origin.accepted_at).await?) };
                or(self.stopping(), admit).await?;
            }
        }
        let mut overlapping = None;
        loop {
            let next = async {
                if let Some(unmuted_at) = session.throttle.take_mute() {
                    or(time::sleep_until(unmuted_at), socket.ended()).await;
                }
                if frames.is_empty() && affinity.is_due() {
                    let pass = doorman.as_ref().map_or(pass, Doorman::pass);
                    Box::pin(self.move_if_better(&mut affinity, pass)).await?;
                }
                replies.until_room().await;
                Ok(frames.next().await?)
            };
            let frame = or(self.stopping(), next).await?;
            if let Some(doorman) = &mut doorman
                && doorman.intercept(&mut frames, &frame.bytes).await?
            {
                continue;
            }
            let bytes = frame.bytes.len();
            let request = Request::parse(frame.bytes, frame.allocated_bytes)?;
            let timing = Some((request.kind(), time::now()));
            if let Some(request) = request.stream_request(session)? {
                replies.until_all_sent().await;
                let (stream, shard) = (socket.hand_over()?, usize::from(request.shard));
                broker.node.shards[shard].submit(move || broker::feed(stream, request));
                return Err(End::Replication);
            } else if origin.is_on_trial() && !request.is_among_peers() {
                return Err(End::Excess);
            }
            let reply = if let Some(key) = request.overlapping_type() {
                // An offset must not be durable before the records that were sent ahead of it.
                if overlapping
                    .replace(key)
                    .is_some_and(|earlier| earlier != key)
                {
                    replies.until_all_sent_ahead_of(&frame.memory).await?;
                }
                let requests = &broker.memory.requests;
                requests.until(|| requests.available() > 0).await;
                drop(frame.memory);
                request.serve(session).await?
            } else {
                replies.until_all_sent_ahead_of(&frame.memory).await?;
                let _working_memory =
                    (request.until_affordable(session, || socket.has_backlog())).await;
                drop(frame.memory);
                or(request.serve(session), self.hurry_when_ending()).await?
            };
            replies.push(reply, Stub { bytes, timing });
            affinity.note(session.take_sole_owner());
            runtime::yield_if_needed().await;
        }
    }

    /// The caller's buffer of frames must be empty. Every request that has been read is answered
    /// before the move, so none on the new shard can overtake one here.
    async fn move_if_better(&self, affinity: &mut Affinity, pass: Pass) -> Result<(), End> {
        let answered = time::timeout(MOVE_PATIENCE, self.replies.until_all_sent());
        if let Some(shard) = affinity.destination(&self.broker).await
            && self.session.is_replaceable()
            && answered.await.is_some()
            && let Ok(stream) = self.socket.hand_over()
        {
            let luggage = Luggage {
                principal: self.session.principal(),
                pass,
                affinity: *affinity,
            };
            return Err(End::Moving(shard, Box::new((stream, luggage))));
        }
        Ok(())
    }

    /// Does nothing without TLS. The time that it takes counts against that for the login.
    async fn shake_hands(&self, patience: Duration) -> Result<(), End> {
        let Some(tls) = self.broker.node.keyring.get(self.session.listener()) else {
            return Ok(());
        };
        let end = match Box::pin(time::timeout(patience, tls.accept(&self.socket))).await {
            Some(Ok(principal)) => {
                self.session.note_certificate(principal);
                return Ok(());
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => End::Handshake(error),
            Some(Err(error)) => return Err(error.into()),
            None => End::SlowHandshake,
        };
        let peer = self.origin.peer;
        (tls.failures).warn(format_args!("closed the connection from {peer}: {end}"));
        Err(end)
    }

    /// Never returns; it only cuts short a long poll that nobody should wait for.
    async fn hurry_when_ending(&self) -> Result<Reply, Hangup> {
        or(self.socket.ended(), self.broker.draining.wait()).await;
        self.session.ending.set();
        std::future::pending().await
    }

    async fn stopping<T>(&self) -> Result<T, End> {
        self.broker.draining.wait().await;
        Err(End::Stopping)
    }

    async fn overdue(&self) -> End {
        self.broker.draining.wait().await;
        time::sleep(DRAIN_PATIENCE).await;
        End::Stopping
    }

    async fn idle(&self) -> End {
        if self.origin.is_on_trial() {
            time::sleep(TRIAL_PATIENCE).await;
            return End::Excess;
        }
        let limit = self
            .broker
            .config()
            .connections_max_idle_ms
            .map_or(Duration::MAX, Duration::from_millis);
        while let Some(remaining) = limit.checked_sub(self.socket.idle_for()) {
            time::sleep(remaining).await;
        }
        End::Idle
    }
}

impl From<FrameError> for End {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Socket(error) => Self::Socket(error),
            error => Self::Frame(error),
        }
    }
}

impl From<SendError> for End {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Socket(error) => Self::Socket(error),
            error => Self::Send(error),
        }
    }
}

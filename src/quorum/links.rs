//! The connections that the quorum's messages travel on.
//!
//! Every node dials every controller, and a connection carries messages both ways, so a broker needs
//! no listener for this. Two controllers have two connections, of which either will do.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_lite::future::or;
use slab::Slab;

use super::gate::Gate;
use super::message::Envelope;
use super::participant::Destination;
use crate::client::{Channel, Dialer, Stream, Terms};
use crate::config::Address;
use crate::runtime::net::Acceptor;
use crate::runtime::sync::{Event, Latch};
use crate::runtime::{self, time};
use crate::types::{Incarnation, MIB};

static TERMS: Terms = Terms {
    tag: *b"CLQM",
    versions: 1..=1,
    message_bytes_max: 256 * MIB,
    silence_max: Duration::from_secs(10),
};

const CONNECT_PATIENCE: Duration = Duration::from_secs(1);
const REDIAL_DELAY: Duration = Duration::from_millis(100);
/// A connection that has been quiet for this long gives way to another to the same node.
const ROUTE_PATIENCE: Duration = Duration::from_secs(1);
/// Further messages for a connection are dropped, which the quorum is built to bear.
const QUEUE_MAX: usize = 4096;
const LINKS_MAX: usize = 256;
/// Connections that have yet to prove themselves. A further one displaces the oldest, so that silent
/// ones cannot keep the nodes out.
const STRANGERS_MAX: usize = 64;
const ENTRY_PATIENCE: Duration = Duration::from_secs(5);
/// A refusal lasts until somebody mends it, and each attempt costs both sides a handshake.
const REDIAL_DELAY_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// How a node reaches the controllers and, if it is one, how it is reached.
#[derive(Default)]
pub struct Network {
    pub dialer: Dialer,
    pub listener: Option<(TcpListener, Gate)>,
}

pub enum Arrival {
    Message(Envelope),
    /// The last connection to that process has been closed by the other side.
    Hangup(Incarnation),
}

pub struct Links {
    dialer: Dialer,
    deliver: Box<dyn Fn(Arrival)>,
    open: RefCell<Slab<Rc<Link>>>,
    /// Sticking to one connection keeps a node's messages in order.
    routes: RefCell<BTreeMap<Incarnation, Rc<Link>>>,
    /// Whether each address that has a task is still wanted.
    dialled: RefCell<BTreeMap<Address, bool>>,
    closed: Latch,
}

/// Why a controller cannot be reached, the lesser cause first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Outage {
    Unreachable,
    Refused,
}

struct Link {
    queue: RefCell<VecDeque<Envelope>>,
    queued: Event,
    peer: Cell<Option<Incarnation>>,
    heard_at: Cell<Instant>,
}

impl Links {
    pub fn new(dialer: Dialer, deliver: impl Fn(Arrival) + 'static) -> Rc<Self> {
        Rc::new(Self {
            dialer,
            deliver: Box::new(deliver),
            open: RefCell::default(),
            routes: RefCell::default(),
            dialled: RefCell::default(),
            closed: Latch::default(),
        })
    }

    pub fn listen(self: &Rc<Self>, listener: TcpListener, gate: Gate) {
        let acceptor = Acceptor::new(listener).unwrap_or_else(|error| runtime::halt(error));
        let (gate, mut strangers) = (Rc::new(gate), VecDeque::<oneshot::Sender<()>>::new());
        self.spawn(async move |this| {
            loop {
                match acceptor.accept().await {
                    Ok(_) if this.open.borrow().len() >= LINKS_MAX => {}
                    Ok((stream, from)) => {
                        strangers.retain(|place| !place.is_canceled());
                        strangers.drain(..strangers.len().saturating_sub(STRANGERS_MAX - 1));
                        let (gate, (place, displaced)) = (gate.clone(), oneshot::channel());
                        strangers.push_back(place);
                        this.spawn(async move |this| {
                            this.welcome(stream, from, &gate, displaced).await
                        });
                    }
                    Err(_) => time::sleep(REDIAL_DELAY).await,
                }
                runtime::yield_if_needed().await;
            }
        });
    }

    /// Keeps a connection to each of `addresses`, and dials no others any more.
    pub fn dial(self: &Rc<Self>, addresses: BTreeSet<Address>) {
        let mut dialled = self.dialled.borrow_mut();
        dialled
            .values_mut()
            .for_each(|is_wanted| *is_wanted = false);
        for address in addresses {
            if dialled.insert(address.clone(), true).is_none() {
                self.spawn(async move |this| this.keep_dialling(address).await);
            }
        }
    }

    pub fn send(&self, destination: Destination, envelope: Envelope) {
        match destination {
            Destination::All => {
                (self.open.borrow().iter()).for_each(|(_, link)| link.push(envelope.clone()));
            }
            Destination::One(peer) => {
                if let Some(link) = self.routes.borrow().get(&peer) {
                    link.push(envelope);
                }
            }
        }
    }

    pub fn close(&self) {
        self.closed.set();
    }

    fn spawn(self: &Rc<Self>, work: impl AsyncFnOnce(&Rc<Self>) + 'static) {
        let this = self.clone();
        runtime::spawn(async move { or(this.closed.wait(), work(&this)).await });
    }

    async fn welcome(
        &self,
        stream: TcpStream,
        from: SocketAddr,
        gate: &Gate,
        displaced: oneshot::Receiver<()>,
    ) {
        let give_up = async {
            time::timeout(ENTRY_PATIENCE, displaced).await;
            Err(ErrorKind::TimedOut.into())
        };
        let entry = or(gate.admit(stream, TERMS.silence_max), give_up).await;
        let Err(error) = self.serve(entry).await;
        if error.kind() == ErrorKind::InvalidData {
            (gate.failures).warn(format_args!(
                "closed {from} on the controller listener: {error}"
            ));
        }
    }

    async fn keep_dialling(&self, address: Address) {
        let mut logged = None;
        while self.dialled.borrow()[&address] {
            let stream = self.dialer.stream(&address, CONNECT_PATIENCE, &TERMS).await;
            let began = time::now();
            let Err(error) = self.serve(stream).await;
            let outage = match error.kind() {
                ErrorKind::InvalidData => Outage::Refused,
                _ => Outage::Unreachable,
            };
            // Once for each outage, and again if that turns out to be a refusal.
            logged = logged.filter(|_| time::now() - began < ROUTE_PATIENCE);
            if logged < Some(outage) {
                logged = Some(outage);
                tracing::info!("no connection to the controller at {address}: {error}");
            }
            time::sleep(match outage {
                Outage::Refused => REDIAL_DELAY_AFTER_REFUSAL,
                Outage::Unreachable => REDIAL_DELAY,
            })
            .await;
        }
        self.dialled.borrow_mut().remove(&address);
    }

    async fn serve(&self, stream: io::Result<Stream>) -> io::Result<Infallible> {
        let stream = stream?;
        let link = Rc::new(Link {
            queue: RefCell::default(),
            queued: Event::default(),
            peer: Cell::new(None),
            heard_at: Cell::new(time::now()),
        });
        let key = self.open.borrow_mut().insert(link.clone());
        let converse = async {
            let channel = Channel::open(stream, &TERMS).await?;
            or(self.receive(&channel, &link), link.send(&channel)).await
        };
        let Err(error) = converse.await;
        self.open.borrow_mut().remove(key);
        if let Some(peer) = link.peer.get() {
            let open = self.open.borrow().clone();
            match open.into_iter().find(|(_, it)| it.peer.get() == Some(peer)) {
                Some((_, other)) => drop(self.routes.borrow_mut().insert(peer, other)),
                None => {
                    self.routes.borrow_mut().remove(&peer);
                    (self.deliver)(Arrival::Hangup(peer));
                }
            }
        }
        Err(error)
    }

    async fn receive(&self, channel: &Channel, link: &Rc<Link>) -> io::Result<Infallible> {
        loop {
            let envelope: Envelope = channel.receive().await?;
            let (peer, now) = (envelope.sender.incarnation, time::now());
            if link.peer.get().is_some_and(|former| former != peer) {
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    "it changed its name",
                ));
            }
            link.peer.set(Some(peer));
            link.heard_at.set(now);
            let is_fresh = |route: &Rc<Link>| now - route.heard_at.get() < ROUTE_PATIENCE;
            if !self.routes.borrow().get(&peer).is_some_and(is_fresh) {
                self.routes.borrow_mut().insert(peer, link.clone());
            }
            (self.deliver)(Arrival::Message(envelope));
            runtime::yield_if_needed().await;
        }
    }
}

impl Link {
    fn push(&self, envelope: Envelope) {
        let mut queue = self.queue.borrow_mut();
        if queue.len() < QUEUE_MAX {
            queue.push_back(envelope);
            self.queued.notify();
        }
    }

    async fn send(&self, channel: &Channel) -> io::Result<Infallible> {
        loop {
            self.queued.until(|| !self.queue.borrow().is_empty()).await;
            for envelope in self.queue.take() {
                channel.send(&envelope).await?;
            }
        }
    }
}

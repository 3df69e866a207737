//! What the handlers know of one connection, and keep from one of its requests to the next.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use super::Hangup;
use super::access::Remembered;
use super::fetch_session::FetchSession;
use super::throttle::Throttle;
use crate::broker::{Broker, Standing};
use crate::config::SecurityProtocol;
use crate::runtime::sync::Latch;
use crate::security::sasl::Gate;
use crate::security::{Caller, Principal};
use crate::types::ShardId;

pub struct Session {
    pub(super) broker: Rc<Broker>,
    pub(super) listener: Arc<str>,
    protocol: SecurityProtocol,
    pub(super) peer: Cell<IpAddr>,
    pub(super) principal: RefCell<Principal>,
    /// Whether `peer` and `principal` are those of a user for whom another broker acts.
    pub(super) is_borrowed: Cell<bool>,
    pub(super) rights: Remembered,
    pub(super) standing: Cell<Standing>,
    pub(super) fetch_session: RefCell<Option<FetchSession>>,
    /// Set when nothing will follow the request being served, which then should not linger.
    pub ending: Latch,
    pub throttle: Throttle,
    /// Set by a handler that closes the connection before another request is read.
    pub(super) hangup: Cell<Option<Hangup>>,
    /// See [`Self::take_sole_owner`].
    pub(super) wrote_to: Cell<Option<ShardId>>,
}

impl Session {
    pub fn new(broker: Rc<Broker>, listener: Arc<str>, peer: IpAddr, principal: Principal) -> Self {
        let mut listeners = broker.config().listeners.iter();
        let found = listeners.find(|it| *it.name == *listener);
        Self {
            protocol: found.expect("it came through a listener").protocol,
            broker,
            listener,
            peer: Cell::new(peer),
            is_borrowed: Cell::new(false),
            principal: RefCell::new(principal),
            rights: Remembered::default(),
            standing: Cell::default(),
            fetch_session: RefCell::default(),
            ending: Latch::default(),
            throttle: Throttle::default(),
            hangup: Cell::default(),
            wrote_to: Cell::default(),
        }
    }

    /// What the listener checks logins against, if it uses SASL.
    pub fn gate(&self) -> Option<&Gate> {
        self.broker.node.gates.get(&*self.listener)
    }

    /// Whether requests that are ours alone, and only for brokers, can be meant for this connection.
    pub(super) fn check_serves_peers(&self) -> Result<(), &'static str> {
        if *self.listener != self.broker.config().role.peer_listener {
            Err("this is not the listener that inter.broker.listener.name names")
        } else if self.broker.newest_image().members().len() < 2 {
            Err("this node is the only one of its cluster")
        } else {
            Ok(())
        }
    }

    pub fn listener(&self) -> &str {
        &self.listener
    }

    /// Whom the TLS handshake has proved. With SASL only the login counts.
    pub fn note_certificate(&self, principal: Principal) {
        if self.gate().is_none() {
            self.principal.replace(principal);
        }
    }

    /// The shard that owns all that the last request wrote, if one does.
    pub fn take_sole_owner(&self) -> Option<ShardId> {
        self.wrote_to.take()
    }

    /// Whether a new session with the same principal could take its place unnoticed.
    pub fn is_replaceable(&self) -> bool {
        self.fetch_session.borrow().is_none() && !self.is_borrowed.get()
    }

    pub fn protocol(&self) -> SecurityProtocol {
        self.protocol
    }

    pub fn principal(&self) -> Principal {
        self.principal.borrow().clone()
    }

    pub(super) fn caller(&self) -> Caller {
        Caller::new(self.principal(), self.peer.get())
    }
}

//! A shard's connections to the other brokers. Each lasts while the metadata calls that process
//! active, so nobody goes on waiting for a broker that has been fenced.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::client::Dialer;
use crate::config::Address;
use crate::coordinator::transaction::RemoteBroker;
use crate::delay::RemoteTarget;
use crate::metadata::Image;
use crate::types::{Incarnation, NodeId};

pub struct Peers {
    dialer: Dialer,
    open: RefCell<BTreeMap<NodeId, Peer>>,
}

#[derive(Clone)]
struct Peer {
    incarnation: Incarnation,
    transactions: Rc<RemoteBroker>,
    deliveries: Rc<RemoteTarget>,
}

impl Peers {
    pub fn new(dialer: Dialer) -> Self {
        let open = RefCell::default();
        Self { dialer, open }
    }

    /// `image` must be the one last given to [`Self::follow`]. `None` unless `id` is active in it.
    pub fn get(&self, image: &Image, id: NodeId) -> Option<Rc<RemoteBroker>> {
        Some(self.find(image, id)?.transactions)
    }

    /// Like [`Self::get`], for due records.
    pub fn for_deliveries(&self, image: &Image, id: NodeId) -> Option<Rc<RemoteTarget>> {
        Some(self.find(image, id)?.deliveries)
    }

    fn find(&self, image: &Image, id: NodeId) -> Option<Peer> {
        let broker = image.broker(id).filter(|broker| broker.is_active())?;
        let endpoint = broker.peer_endpoint()?;
        let open = || {
            let address = Address {
                host: endpoint.host.clone(),
                port: endpoint.port,
            };
            Peer {
                incarnation: broker.incarnation,
                transactions: Rc::new(RemoteBroker::new(address.clone(), &self.dialer)),
                deliveries: RemoteTarget::new(address, &self.dialer),
            }
        };
        Some(
            self.open
                .borrow_mut()
                .entry(id)
                .or_insert_with(open)
                .clone(),
        )
    }

    pub fn follow(&self, image: &Image) {
        self.open.borrow_mut().retain(|&id, peer| {
            let lasts = (image.broker(id))
                .is_some_and(|broker| broker.is_active() && broker.incarnation == peer.incarnation);
            if !lasts {
                peer.transactions.close();
                peer.deliveries.close();
            }
            lasts
        });
    }
}

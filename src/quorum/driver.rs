//! Gives a [`Participant`] its clock, its disk, its connections and its commands.
//!
//! Each has a task of its own, so that neither a slow disk nor a stuck shard silences the node.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use futures_channel::{mpsc, oneshot};
use futures_lite::future::{or, zip};
use futures_util::StreamExt;

use super::errands::ErrandId;
use super::gate::Gate;
use super::handle::{Answer, Request};
use super::links::{Arrival, Links};
use super::participant::Participant;
use super::store::Store;
use super::timing::TICK;
use super::{QuorumError, explain};
use crate::client::Dialer;
use crate::config::{Address, Config};
use crate::metadata::Image;
use crate::runtime::sync::Event;
use crate::runtime::{self, time};

const HAND_OVER_PATIENCE: Duration = Duration::from_secs(1);

pub struct Driver {
    config: Arc<Config>,
    participant: RefCell<Participant>,
    links: Rc<Links>,
    askers: RefCell<BTreeMap<ErrandId, oneshot::Sender<Answer>>>,
    is_disk_full: Cell<bool>,
    is_stopping: Cell<bool>,
    changed: Event,
}

impl Driver {
    pub fn new(config: Arc<Config>, participant: Participant, dialer: Dialer) -> Rc<Self> {
        Rc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let deliver = move |arrival| {
                let Some(this) = this.upgrade() else { return };
                this.tell(|participant| match arrival {
                    Arrival::Message(envelope) => participant.receive(envelope),
                    Arrival::Hangup(peer) => participant.note_disconnection(peer),
                });
            };
            Self {
                config,
                participant: RefCell::new(participant),
                links: Links::new(dialer, deliver),
                askers: RefCell::default(),
                is_disk_full: Cell::new(false),
                is_stopping: Cell::new(false),
                changed: Event::default(),
            }
        })
    }

    pub async fn run(
        &self,
        store: Store,
        listener: Option<(TcpListener, Gate)>,
        requests: mpsc::UnboundedReceiver<Request>,
        publish: impl AsyncFnMut(Image),
    ) {
        if let Some((listener, gate)) = listener {
            self.links.listen(listener, gate);
        }
        self.dial_controllers(&self.image());
        let serve = async {
            or(self.serve(requests), self.tick()).await;
            self.is_stopping.set(true);
            self.changed.notify();
        };
        zip(serve, zip(self.write(store), self.publish(publish))).await;
        self.links.close();
    }

    /// Passes on whatever the participant has to say after `input`.
    fn tell<T>(&self, input: impl FnOnce(&mut Participant) -> T) -> T {
        let mut participant = self.participant.borrow_mut();
        let result = input(&mut participant);
        for (destination, envelope) in participant.take_messages() {
            self.links.send(destination, envelope);
        }
        self.changed.notify();
        result
    }

    async fn until(&self, mut condition: impl FnMut(&mut Participant) -> bool) {
        let holds = || condition(&mut self.participant.borrow_mut());
        self.changed.until(holds).await;
    }

    fn image(&self) -> Image {
        self.participant.borrow().image().clone()
    }

    async fn serve(&self, mut requests: mpsc::UnboundedReceiver<Request>) {
        while let Some(request) = requests.next().await {
            match request {
                // A broker that cannot store metadata would never learn of the partitions that it
                // is given, so it lets itself be fenced.
                Request::Progress
                    if self.is_disk_full.get() && self.image().members().len() > 1 => {}
                Request::Progress => self.tell(Participant::note_progress),
                Request::IsLeading(asker) => {
                    asker
                        .send(self.participant.borrow().is_leading())
                        .unwrap_or_default();
                }
                Request::Command(command, asker) => {
                    let id = self.tell(|participant| participant.submit(command));
                    self.askers.borrow_mut().insert(id, asker);
                }
            }
        }
        self.until(|participant| participant.is_idle()).await;
        // So that the others need not wait for an election.
        if self.tell(Participant::hand_over) {
            let relieved = self.until(|participant| participant.has_successor());
            time::timeout(HAND_OVER_PATIENCE, relieved).await;
        }
    }

    async fn tick(&self) {
        if !self.participant.borrow().needs_ticks() {
            return std::future::pending().await;
        }
        loop {
            time::sleep(TICK).await;
            self.tell(Participant::tick);
        }
    }

    async fn write(&self, mut store: Store) {
        loop {
            let mut write = None;
            self.until(|participant| {
                if let Some(fault) = participant.fault() {
                    runtime::halt(explain(fault, &store));
                }
                write = participant.take_write();
                write.is_some() || self.is_stopping.get()
            })
            .await;
            let Some(write) = write else { return };
            match store.write(write).await {
                Ok(()) => {
                    self.is_disk_full.set(false);
                    self.tell(Participant::written);
                }
                Err(error @ QuorumError::DiskFull(_)) => {
                    if !self.is_disk_full.replace(true) {
                        tracing::warn!("refusing changes to the metadata: {error}");
                    }
                    let stored = store.read_log().await;
                    let stored = stored.unwrap_or_else(|error| runtime::halt(error));
                    self.tell(|participant| participant.write_refused(stored));
                }
                Err(error) => runtime::halt(error),
            }
        }
    }

    async fn publish(&self, mut publish: impl AsyncFnMut(Image)) {
        let mut published = self.image();
        loop {
            let mut results = Vec::new();
            let is_news = |image: &Image| image.version() > published.version();
            self.until(|participant| {
                results = participant.take_results();
                !results.is_empty() || is_news(participant.image()) || self.is_stopping.get()
            })
            .await;
            let image = self.image();
            if is_news(&image) {
                self.dial_controllers(&image);
                publish(image.clone()).await;
                published = image;
            } else if results.is_empty() {
                return;
            }
            for (id, result) in results {
                let asker = self.askers.borrow_mut().remove(&id);
                let answer = result.map(|reply| (reply, published.clone()));
                drop(asker.expect("an errand has an asker").send(answer));
            }
        }
    }

    /// Those in the metadata too, so that a voter can be replaced without restarting the others.
    fn dial_controllers(&self, image: &Image) {
        let listed = self.config.role.voters.iter();
        let members = image.members().filter(|member| !member.host.is_empty());
        let known = members.map(|member| {
            let (host, port) = (member.host.clone(), member.port);
            (member.node_id, Address { host, port })
        });
        let all = known.chain(listed.map(|voter| (voter.id, voter.address.clone())));
        // An address in this node's own settings is the one that it can reach.
        let mut by_id = BTreeMap::from_iter(all);
        by_id.remove(&self.config.node_id);
        self.links.dial(BTreeSet::from_iter(by_id.into_values()));
    }
}

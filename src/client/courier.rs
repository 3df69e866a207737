//! Takes one kind of Kafka request from a shard to another broker.
//!
//! Each request in flight has a connection to itself, so a slow one holds up no other. When all are
//! busy, the items that arrive meanwhile travel together in the next request. Nothing is repeated
//! here: the caller knows whether that is safe, and whom to ask by then.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_lite::future::or;

use super::Dialer;
use super::dialer::Dialled;
use super::stream::{Stream, invalid};
use crate::config::Address;
use crate::protocol::{ApiVersionsRequest, Request};
use crate::runtime;
use crate::runtime::sync::Latch;

const CONNECTIONS_MAX: usize = 8;
const ITEMS_PER_REQUEST_MAX: usize = 256;
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
/// Kafka's default `request.timeout.ms`.
const SILENCE_MAX: Duration = Duration::from_secs(30);

/// A request that is a list of independent items, which are answered in their order.
pub trait Batched: Request + 'static {
    type Item;
    type Answer;

    const OLDEST_USABLE_VERSION: i16;
    /// A request of our own is not, and is sent in its oldest usable version.
    const IS_ADVERTISED: bool = true;

    fn of(items: Vec<Self::Item>) -> Self;

    fn answers(response: Self::Response) -> Vec<Self::Answer>;
}

/// Why an item has no answer. It may have taken effect all the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no answer from {address}: {cause}")]
pub struct Unanswered {
    address: Address,
    cause: String,
}

pub struct Courier<R: Batched> {
    address: Address,
    dialer: Dialer,
    queue: RefCell<VecDeque<(R::Item, Addressee<R>)>>,
    idle: RefCell<Vec<Connection>>,
    /// The tasks that are working off the queue, each with one connection.
    carriers: Cell<usize>,
    closed: Latch,
}

type Addressee<R> = oneshot::Sender<Result<<R as Batched>::Answer, Unanswered>>;
type Batch<R> = (Vec<<R as Batched>::Item>, Vec<Addressee<R>>);

struct Connection {
    stream: Stream,
    /// The newest that both sides know, of the courier's request.
    version: i16,
    stale_at: Option<Instant>,
}

impl<R: Batched> Courier<R> {
    /// Connects only when there is something to send.
    pub fn new(address: Address, dialer: &Dialer) -> Rc<Self> {
        Rc::new(Self {
            address,
            dialer: dialer.clone(),
            queue: RefCell::default(),
            idle: RefCell::default(),
            carriers: Cell::new(0),
            closed: Latch::default(),
        })
    }

    /// An item whose future is dropped before its turn is not sent.
    pub async fn send(self: &Rc<Self>, item: R::Item) -> Result<R::Answer, Unanswered> {
        let (addressee, answer) = oneshot::channel();
        if !self.closed.is_set() {
            self.queue.borrow_mut().push_back((item, addressee));
            if self.carriers.get() < CONNECTIONS_MAX {
                self.carriers.update(|count| count + 1);
                runtime::spawn(self.clone().carry());
            }
            if let Ok(answer) = answer.await {
                return answer;
            }
        }
        Err(self.unanswered("the broker has left the cluster"))
    }

    /// Fails whatever is under way, and all that is sent later.
    pub fn close(&self) {
        self.closed.set();
        self.queue.take();
        self.idle.take();
    }

    async fn carry(self: Rc<Self>) {
        let work = async {
            while let Some((items, addressees)) = self.next_batch() {
                let mut answers = self.exchange(items).await.map(Vec::into_iter);
                for addressee in addressees {
                    let _unless_dropped = addressee.send(match &mut answers {
                        Ok(answers) => (answers.next())
                            .ok_or_else(|| self.unanswered("its response is incomplete")),
                        Err(cause) => Err(self.unanswered(cause)),
                    });
                }
                runtime::yield_if_needed().await;
            }
        };
        or(self.closed.wait(), work).await;
        self.carriers.update(|count| count - 1);
    }

    fn next_batch(&self) -> Option<Batch<R>> {
        let mut queue = self.queue.borrow_mut();
        queue.retain(|(_, addressee)| !addressee.is_canceled());
        let count = queue.len().min(ITEMS_PER_REQUEST_MAX);
        (count > 0).then(|| queue.drain(..count).unzip())
    }

    async fn exchange(&self, items: Vec<R::Item>) -> io::Result<Vec<R::Answer>> {
        let kept = std::iter::from_fn(|| self.idle.borrow_mut().pop()).find(Connection::is_usable);
        let connection = match kept {
            Some(connection) => connection,
            None => Connection::open::<R>(&self.address, &self.dialer).await?,
        };
        let response = connection
            .stream
            .call(&R::of(items), connection.version)
            .await?;
        self.idle.borrow_mut().push(connection);
        Ok(R::answers(response))
    }

    fn unanswered(&self, cause: impl ToString) -> Unanswered {
        Unanswered {
            address: self.address.clone(),
            cause: cause.to_string(),
        }
    }
}

impl Connection {
    async fn open<R: Batched>(address: &Address, dialer: &Dialer) -> io::Result<Self> {
        let Dialled { stream, stale_at } =
            dialer.dial(address, CONNECT_PATIENCE, SILENCE_MAX).await?;
        // A marker that was given up on could otherwise arrive in the producer's next transaction.
        stream.socket().discard_on_close()?;
        let mut this = Self {
            stream,
            version: 0,
            stale_at,
        };
        if !R::IS_ADVERTISED {
            this.version = R::OLDEST_USABLE_VERSION;
            return Ok(this);
        }
        let served = this
            .stream
            .call(&ApiVersionsRequest::default(), 0)
            .await?
            .api_keys;
        let shared = (served.iter().filter(|range| range.api_key == R::KEY)).find_map(|range| {
            let newest = range.max_version.min(*R::VERSIONS.end());
            (newest >= range.min_version.max(R::OLDEST_USABLE_VERSION)).then_some(newest)
        });
        let refusal = || invalid(format!("it serves no usable version of {}", R::KEY));
        this.version = shared.ok_or_else(refusal)?;
        Ok(this)
    }

    /// The broker closes connections that have been idle for long, or whose login has expired.
    fn is_usable(&self) -> bool {
        self.stream.is_quiet() && self.stale_at.is_none_or(|it| Instant::now() < it)
    }
}

//! Questions to threads that may never answer.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};

use crate::runtime::{Executor, time};

/// A busy thread answers within milliseconds.
const PATIENCE: Duration = Duration::from_secs(2);

/// One question, which can be put to one thread again and again.
pub struct Probe<T> {
    thread: Executor,
    question: fn() -> T,
    /// Askers share a question that is still open, so that none pile up before a stuck thread.
    last: RefCell<Option<Shared<BoxFuture<'static, T>>>>,
}

impl<T: Clone + Send + 'static> Probe<T> {
    pub fn new(thread: &Executor, question: fn() -> T) -> Self {
        Self {
            thread: thread.clone(),
            question,
            last: RefCell::default(),
        }
    }

    /// `None` if the thread does not answer in time.
    pub async fn ask(&self) -> Option<T> {
        let question = self.question;
        let open = (self.last.take()).filter(|answer| answer.clone().now_or_never().is_none());
        let ask = || self.thread.call(async move || question()).boxed().shared();
        let answer = open.unwrap_or_else(ask);
        self.last.replace(Some(answer.clone()));
        time::timeout(PATIENCE, answer).await
    }
}

/// Whether the control thread and every shard still run their tasks.
pub struct Health(Vec<(String, Probe<()>)>);

#[derive(Debug, thiserror::Error)]
#[error("no answer within {} s from {}", PATIENCE.as_secs(), .0.join(", "))]
pub struct Silent(Vec<String>);

impl Health {
    pub fn new(control: &Executor, shards: &[Executor]) -> Self {
        let shards = shards.iter().enumerate();
        let threads = shards
            .map(|(shard, thread)| (format!("shard {shard}"), thread))
            .chain([("the control thread".to_owned(), control)]);
        let probes = threads.map(|(name, thread)| (name, Probe::new(thread, || ())));
        Self(probes.collect())
    }

    pub async fn check(&self) -> Result<(), Silent> {
        let answers = join_all(self.0.iter().map(|(_, probe)| probe.ask())).await;
        let silent = self.0.iter().zip(answers).filter(|(_, it)| it.is_none());
        let names = Vec::from_iter(silent.map(|((name, _), _)| name.clone()));
        match names.is_empty() {
            true => Ok(()),
            false => Err(Silent(names)),
        }
    }
}

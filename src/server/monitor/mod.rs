//! Tells the outside how the process is doing: over HTTP, and to systemd.
//!
//! It has a thread of its own, so that it still answers when a shard does not, and its clients
//! cost the shards no more than a message. The API and the console share its listener.

mod lag;
mod probe;
mod scrape;
mod systemd;
#[cfg(test)]
mod tests;
mod topics;

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use self::probe::Health;
use self::scrape::Scraper;
pub use self::systemd::Systemd;
use super::connection;
use crate::broker::Node;
use crate::config::{Config, HttpListener};
use crate::http::{self, Door, Request, Response, Status};
use crate::metrics;
use crate::runtime::{self, Executor, StartError};
use crate::security::tls::Keyring;

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Recovering,
    Serving(Arc<Node>),
    Stopping(Arc<Node>),
}

/// What the main thread, which moves the phase on, shares with the monitor's.
#[derive(Default)]
struct Shared {
    phase: Mutex<Phase>,
    systemd: Option<Systemd>,
}

pub struct Monitor {
    shared: Arc<Shared>,
    _thread: Option<Executor>,
}

struct Pages {
    shared: Arc<Shared>,
    health: Rc<Health>,
    scraper: Scraper,
    door: Door,
}

impl Monitor {
    /// With neither a listener nor systemd there is nobody to tell, and no thread.
    pub fn start(
        config: &Config,
        keyring: &Keyring,
        listener: Option<TcpListener>,
        systemd: Option<Systemd>,
        control: &Executor,
        shards: &[Executor],
    ) -> Result<Self, StartError> {
        let is_wanted = listener.is_some() || systemd.is_some();
        let thread = is_wanted.then(|| Executor::start("monitor", None));
        let thread = thread.transpose()?;
        let shared = Arc::new(Shared {
            systemd,
            ..Shared::default()
        });
        shared.enter(Phase::Recovering, "STATUS=Recovering");
        if let Some(thread) = &thread {
            let (shared, control, shards) = (shared.clone(), control.clone(), shards.to_vec());
            let directories = config.locked_directories();
            let has_tls = config.http_listener.as_ref().is_some_and(|it| it.has_tls);
            let tls = keyring.get(HttpListener::NAME).filter(|_| has_tls).cloned();
            thread.submit(move || {
                let health = Rc::new(Health::new(&control, &shards));
                runtime::spawn(systemd::keep_alive(shared.clone(), health.clone()));
                let pages = Pages {
                    shared,
                    health,
                    scraper: Scraper::new(&control, &shards, directories),
                    door: Door::new(connection::start_for),
                };
                if let Some(listener) = listener {
                    runtime::spawn(http::serve(
                        listener,
                        tls,
                        async move |request: &Request<'_>| pages.answer(request).await,
                    ));
                }
            });
        }
        Ok(Self {
            shared,
            _thread: thread,
        })
    }

    pub fn serving(&self, node: &Arc<Node>, addresses: &str) {
        let news = format!("READY=1\nSTATUS=Serving on {addresses}");
        self.shared.enter(Phase::Serving(node.clone()), &news);
    }

    pub fn stopping(&self, node: &Arc<Node>) {
        let news = "STOPPING=1\nSTATUS=Stopping";
        self.shared.enter(Phase::Stopping(node.clone()), news);
    }
}

impl Shared {
    fn phase(&self) -> MutexGuard<'_, Phase> {
        self.phase.lock().expect("no holder of the phase panics")
    }

    fn enter(&self, phase: Phase, news: &str) {
        *self.phase() = phase;
        if let Some(systemd) = &self.systemd {
            systemd.send(news);
        }
    }
}

impl Pages {
    async fn answer(&self, request: &Request<'_>) -> Response {
        let phase = self.shared.phase().clone();
        match (&*request.path, phase) {
            ("/healthz" | "/readyz" | "/metrics", _) if !request.only_reads() => {
                Response::only_for("GET, HEAD")
            }
            ("/readyz", Phase::Recovering) => Response::text(Status::Unavailable, "recovering"),
            ("/readyz", Phase::Stopping(_)) => Response::text(Status::Unavailable, "stopping"),
            ("/healthz" | "/readyz", _) => match self.health.check().await {
                Ok(()) => Response::text(Status::Ok, "ok"),
                Err(silent) => Response::text(Status::Unavailable, silent),
            },
            ("/metrics", phase) => {
                let page = self.scraper.scrape(&phase).await;
                Response::new(metrics::CONTENT_TYPE, page.into_bytes())
            }
            (_, Phase::Serving(node)) => self.door.answer(&node, request).await,
            (_, Phase::Recovering) => {
                Response::error(Status::Unavailable, "the node is recovering")
            }
            (_, Phase::Stopping(_)) => Response::error(Status::Unavailable, "the node is stopping"),
        }
    }
}

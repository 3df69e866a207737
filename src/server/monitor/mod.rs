//! Tells the outside how the process is doing: over HTTP, and to systemd.
//!
//! It has a thread of its own, so that it still answers when a shard does not, and its clients
//! cost the shards no more than a message. It only looks on: nothing here changes the broker.

mod probe;
mod scrape;
mod systemd;
#[cfg(test)]
mod tests;

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use self::probe::Health;
use self::scrape::Scraper;
pub use self::systemd::Systemd;
use crate::broker::Node;
use crate::config::Config;
use crate::http::{self, Response, Status};
use crate::metrics;
use crate::runtime::{self, Executor, StartError};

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
}

impl Monitor {
    /// With neither a listener nor systemd there is nobody to tell, and no thread.
    pub fn start(
        config: &Config,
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
            thread.submit(move || {
                let health = Rc::new(Health::new(&control, &shards));
                runtime::spawn(systemd::keep_alive(shared.clone(), health.clone()));
                let pages = Pages {
                    shared,
                    health,
                    scraper: Scraper::new(&control, &shards, directories),
                };
                if let Some(listener) = listener {
                    runtime::spawn(http::serve(listener, async move |path| {
                        pages.get(path).await
                    }));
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
    async fn get(&self, path: &str) -> Response {
        let phase = self.shared.phase().clone();
        match (path, phase) {
            ("/readyz", Phase::Recovering) => Response::text(Status::Unavailable, "recovering"),
            ("/readyz", Phase::Stopping(_)) => Response::text(Status::Unavailable, "stopping"),
            ("/healthz" | "/readyz", _) => match self.health.check().await {
                Ok(()) => Response::text(Status::Ok, "ok"),
                Err(silent) => Response::text(Status::Unavailable, silent),
            },
            ("/metrics", phase) => Response {
                status: Status::Ok,
                content_type: metrics::CONTENT_TYPE,
                body: self.scraper.scrape(&phase).await,
            },
            _ => Response::text(Status::NotFound, "try /healthz, /readyz or /metrics"),
        }
    }
}

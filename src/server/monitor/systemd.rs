//! The notifications of a `Type=notify` service, as `sd_notify(3)` describes them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::probe::Health;
use super::{Phase, Shared};
use crate::runtime::time;

const BEAT_INTERVAL_MAX: Duration = Duration::from_secs(1);
/// How much longer each beat asks systemd to wait for a start or a stop.
const EXTENSION: Duration = Duration::from_secs(30);
/// A stop that takes longer is left to be killed, which costs only a recovery.
const STOP_TIME_MAX: Duration = Duration::from_secs(600);
/// How long a message waits for room in the socket.
const SEND_PATIENCE: Duration = Duration::from_secs(5);

pub struct Systemd {
    socket: UnixDatagram,
    address: SocketAddr,
    /// How long systemd waits for a sign of life, if it expects any.
    watchdog: Option<Duration>,
}

impl Systemd {
    /// `None` unless the environment, which `variable` reads, names a socket.
    pub fn find(variable: impl Fn(&'static str) -> Option<OsString>) -> Option<Self> {
        let name = variable("NOTIFY_SOCKET").filter(|name| !name.is_empty())?;
        let number = |name| variable(name)?.to_str()?.parse::<u64>().ok();
        let is_ours = number("WATCHDOG_PID").is_none_or(|id| id == u64::from(std::process::id()));
        let watchdog_us = number("WATCHDOG_USEC").filter(|&micros| is_ours && micros > 0);
        Self::open(&name, watchdog_us.map(Duration::from_micros))
            .inspect_err(|error| tracing::warn!("cannot use NOTIFY_SOCKET {name:?}: {error}"))
            .ok()
    }

    fn open(name: &OsStr, watchdog: Option<Duration>) -> io::Result<Self> {
        let address = match name.as_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name)?,
            None => SocketAddr::from_pathname(name)?,
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(SEND_PATIENCE))?;
        Ok(Self {
            socket,
            address,
            watchdog,
        })
    }

    pub(super) fn send(&self, news: &str) {
        if let Err(error) = self.socket.send_to_addr(news.as_bytes(), &self.address) {
            tracing::warn!("cannot tell systemd {news:?}: {error}");
        }
    }
}

/// For as long as every thread answers, feeds the watchdog, and asks for the time that a start or
/// a stop needs.
pub(super) async fn keep_alive(shared: Arc<Shared>, health: Rc<Health>) {
    let Some(systemd) = &shared.systemd else {
        return;
    };
    let interval = (systemd.watchdog).map_or(BEAT_INTERVAL_MAX, |limit| limit / 4);
    let mut stop_began = None;
    loop {
        match health.check().await {
            Ok(()) => {
                let needs_time = match *shared.phase() {
                    Phase::Recovering => true,
                    Phase::Serving(_) => false,
                    Phase::Stopping(_) => {
                        time::now() < *stop_began.get_or_insert_with(time::now) + STOP_TIME_MAX
                    }
                };
                if needs_time {
                    systemd.send(&format!("EXTEND_TIMEOUT_USEC={}", EXTENSION.as_micros()));
                }
                if systemd.watchdog.is_some() {
                    systemd.send("WATCHDOG=1");
                }
            }
            Err(silent) => tracing::warn!("{silent}; systemd gets no sign of life"),
        }
        time::sleep(interval.min(BEAT_INTERVAL_MAX)).await;
    }
}

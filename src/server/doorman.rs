//! Has a connection log in before anything else, and again before its login expires.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::frames::{FrameError, FrameReader};
use super::replies::{Replies, Stub};
use crate::config::{Config, Mechanism};
use crate::kafka::Session;
use crate::kafka::login::{self, Conversation, LoginFailure, Outcome, Turn};
use crate::metrics::{self, Counter};
use crate::runtime::time;
use crate::security::sasl::{Gate, KeysError};

/// As in Kafka, a login that is renewed sooner than this is out of turn.
const RENEWAL_INTERVAL_MIN: Duration = Duration::from_secs(1);

/// Why a connection ends. What an operator should know of it has been logged.
#[derive(Debug, thiserror::Error)]
pub enum Dismissal {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("its login failed")]
    Failed,
    #[error("its login has expired")]
    Expired,
}

pub struct Doorman<'a> {
    gate: &'a Gate,
    session: &'a Session,
    replies: &'a Replies,
    peer: SocketAddr,
    patience: Duration,
    pass: Pass,
    has_failed: bool,
}

/// What is kept of a login.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    mechanism: Option<Mechanism>,
    expiry: Option<Instant>,
    renewed_at: Option<Instant>,
}

/// For every listener with SASL. The HTTP API takes the users of all.
pub fn open_gates(config: &Config) -> Result<BTreeMap<String, Gate>, KeysError> {
    let all = config.logins.iter();
    (all.map(|(name, logins)| Ok((name.clone(), Gate::open(name, logins)?)))).collect()
}

impl<'a> Doorman<'a> {
    pub fn new(
        gate: &'a Gate,
        session: &'a Session,
        replies: &'a Replies,
        peer: SocketAddr,
        patience: Duration,
        pass: Pass,
    ) -> Self {
        Self {
            gate,
            session,
            replies,
            peer,
            patience,
            pass,
            has_failed: false,
        }
    }

    pub fn pass(&self) -> Pass {
        self.pass
    }

    /// The first login, on a connection that was accepted at `since`.
    pub async fn admit(
        &mut self,
        frames: &mut FrameReader<'_>,
        since: Instant,
    ) -> Result<(), Dismissal> {
        Box::pin(self.log_in(frames, None, since)).await
    }

    /// Sees each later frame. True if that began another login, which has now succeeded.
    pub async fn intercept(
        &mut self,
        frames: &mut FrameReader<'_>,
        frame: &Bytes,
    ) -> Result<bool, Dismissal> {
        let Some(expiry) = self.pass.expiry else {
            return Ok(false);
        };
        let now = time::now();
        let may_renew =
            (self.pass.renewed_at).is_none_or(|last| now - last >= RENEWAL_INTERVAL_MIN);
        if may_renew && login::is_handshake(frame) {
            self.pass.renewed_at = Some(now);
            Box::pin(self.log_in(frames, Some(frame.clone()), now)).await?;
            return Ok(true);
        } else if now >= expiry {
            metrics::add(Counter::ExpiredLogins, 1);
            return Err(Dismissal::Expired);
        }
        Ok(false)
    }

    async fn log_in(
        &mut self,
        frames: &mut FrameReader<'_>,
        first: Option<Bytes>,
        since: Instant,
    ) -> Result<(), Dismissal> {
        let remaining = self.patience.saturating_sub(time::now() - since);
        let outcome = time::timeout(remaining, self.converse(frames, first)).await;
        outcome
            .unwrap_or_else(|| Err(self.fail(&"it took longer than connection.login.timeout.ms")))
    }

    async fn converse(
        &mut self,
        frames: &mut FrameReader<'_>,
        mut first: Option<Bytes>,
    ) -> Result<(), Dismissal> {
        let mut conversation = Conversation::new(self.gate, self.session, self.pass.mechanism);
        loop {
            let frame = match first.take() {
                Some(frame) => frame,
                None => self.read(frames).await?,
            };
            let turn = conversation.take(frame).await;
            let Turn { reply, outcome } = turn.map_err(|cause| self.fail(&cause))?;
            if let Outcome::Doomed(failure) | Outcome::Refused(failure) = &outcome {
                self.hold_back(failure).await;
            }
            self.replies.push(reply, Stub::default());
            match outcome {
                Outcome::Open | Outcome::Doomed(_) => {}
                Outcome::Refused(_) => return Err(Dismissal::Failed),
                Outcome::Admitted(mechanism, admission) => {
                    metrics::add(Counter::Logins, 1);
                    let (peer, user) = (self.peer, admission.principal.name());
                    tracing::debug!("{peer} logged in as {user:?} by {mechanism}");
                    self.pass.mechanism = Some(mechanism);
                    self.pass.expiry = admission.lifetime.map(|lifetime| time::now() + lifetime);
                    return Ok(());
                }
            }
        }
    }

    async fn read(&mut self, frames: &mut FrameReader<'_>) -> Result<Bytes, Dismissal> {
        let (limit, setting) = (self.gate.request_bytes_max, "sasl.server.max.receive.size");
        match frames.next_within(limit, setting).await {
            Ok(frame) => Ok(frame.bytes),
            Err(FrameError::Socket(error)) => Err(error.into()),
            Err(cause) => Err(self.fail(&cause)),
        }
    }

    async fn hold_back(&mut self, failure: &LoginFailure) {
        if !self.has_failed {
            self.fail(failure);
            time::sleep(self.gate.failure_delay).await;
        }
    }

    /// A login fails only once, whatever else goes wrong while its client is being told.
    fn fail(&mut self, cause: &dyn std::fmt::Display) -> Dismissal {
        if !std::mem::replace(&mut self.has_failed, true) {
            self.gate.note_failure(self.peer, cause);
        }
        Dismissal::Failed
    }
}

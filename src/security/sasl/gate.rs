//! The server's side of a login, whatever its mechanism.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use super::bearer::Validator;
use super::plain::Passwords;
use super::scram_server::{Challenged, Expected, Verifier};
use super::{Denial, KeysError, Step};
use crate::config::{Logins, Mechanism, Offer, Proof, Secret};
use crate::metadata::Users;
use crate::metrics::{self, Counter};
use crate::runtime;
use crate::runtime::sync::Turns;
use crate::security::{FailureLog, Principal};
use crate::types::Timestamp;

/// Clients multiply a lifetime into nanoseconds, which must not overflow 64 bits.
const LIFETIME_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);

thread_local! {
    /// One password is stretched at a time, so that the other helpers stay free for the disk.
    static STRETCHING: Turns = Turns::new(1);
}

/// What one listener checks its clients against. All threads share it.
pub struct Gate {
    pub request_bytes_max: usize,
    pub failure_delay: Duration,
    listener: String,
    ways: Vec<Way>,
    failures: FailureLog,
}

struct Way {
    checker: Checker,
    session_max: Option<Duration>,
}

enum Checker {
    Plain(Passwords),
    Scram(Verifier),
    Bearer(Box<Validator>),
}

/// One client's login. It is over after an admission or a denial.
pub struct Attempt<'a> {
    way: &'a Way,
    challenged: Option<Challenged>,
}

impl Gate {
    /// Blocks, to stretch the passwords in the settings and to read an issuer's keys.
    pub fn open(listener: &str, logins: &Logins) -> Result<Self, KeysError> {
        Ok(Self {
            request_bytes_max: logins.request_bytes_max,
            failure_delay: logins.failure_delay,
            listener: listener.into(),
            ways: (logins.offers.iter().map(Way::open)).collect::<Result<_, _>>()?,
            failures: FailureLog::default(),
        })
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.ways.iter().map(Way::mechanism)
    }

    /// `None` if the mechanism is not on offer.
    pub fn attempt(&self, mechanism: &str) -> Option<Attempt<'_>> {
        let mut ways = self.ways.iter();
        Some(Attempt {
            way: ways.find(|way| way.mechanism().name() == mechanism)?,
            challenged: None,
        })
    }

    /// Counts a login that has failed, and logs it unless there have been too many.
    pub fn note_failure(&self, peer: SocketAddr, cause: &dyn Display) {
        metrics::add(Counter::FailedLogins, 1);
        let listener = &self.listener;
        (self.failures).warn(format_args!(
            "{peer} failed to log in on {listener}: {cause}"
        ));
    }

    /// For a front door that gets a password as it is. Any user of PLAIN or SCRAM on this listener
    /// passes. Passwords are stretched on a helper thread, one at a time.
    pub async fn check_password(
        &self,
        name: &str,
        password: Secret,
        users: &Users,
    ) -> Result<Principal, Denial> {
        let (mut outcome, mut scram) = (Err(Denial::UnknownUser), Vec::new());
        for way in &self.ways {
            match &way.checker {
                Checker::Plain(passwords) => outcome = passwords.check(name, password.expose()),
                Checker::Scram(verifier) => scram.push(verifier.expected(name, users)),
                Checker::Bearer(_) => {}
            }
        }
        if let Some(expected) = scram.into_iter().min_by_key(Expected::is_decoy)
            && outcome.is_err()
        {
            let turn = STRETCHING.with(Turns::clone).take().await;
            // A task of its own keeps the turn until the work is done, even if the caller leaves.
            let stretch = runtime::spawn(async move {
                let _turn = turn;
                runtime::offload(move || expected.check(&password)).await
            });
            outcome = match stretch.await {
                Err(Denial::UnknownUser) => outcome,
                decided => decided,
            };
        }
        outcome.map(|()| Principal::user(name))
    }

    /// For a front door that gets a token as it is. `None` if this listener takes none.
    pub fn check_token(&self, token: &str, now: Timestamp) -> Option<Result<Principal, Denial>> {
        self.ways.iter().find_map(|way| match &way.checker {
            Checker::Bearer(validator) => Some(validator.check(token, now).map(|it| it.principal)),
            _ => None,
        })
    }
}

impl Way {
    fn open(offer: &Offer) -> Result<Self, KeysError> {
        let checker = match &offer.proof {
            Proof::Plain(users) => Checker::Plain(Passwords::new(users)),
            Proof::Scram(hash, users) => Checker::Scram(Verifier::new(*hash, users)),
            Proof::Bearer(keys, rules) => Checker::Bearer(Validator::open(keys, rules)?.into()),
        };
        Ok(Self {
            checker,
            session_max: offer.session_max,
        })
    }

    fn mechanism(&self) -> Mechanism {
        match &self.checker {
            Checker::Plain(_) => Mechanism::Plain,
            Checker::Scram(verifier) => Mechanism::Scram(verifier.hash),
            Checker::Bearer(_) => Mechanism::OAuthBearer,
        }
    }
}

impl Attempt<'_> {
    pub fn mechanism(&self) -> Mechanism {
        self.way.mechanism()
    }

    /// Takes the client's next token. It neither blocks nor stretches a password. Whoever has no
    /// metadata passes `Users::default()`, which leaves the users of the settings.
    pub fn step(&mut self, token: &[u8], users: &Users, now: Timestamp) -> Result<Step, Denial> {
        let message = str::from_utf8(token).or(Err(Denial::Malformed))?;
        let mut admission = match (&self.way.checker, self.challenged.take()) {
            (Checker::Plain(passwords), _) => passwords.admit(message)?,
            (Checker::Bearer(validator), _) => validator.admit(message, now)?,
            (Checker::Scram(verifier), Some(asked)) => verifier.admit(&asked, message, users)?,
            (Checker::Scram(verifier), None) => {
                let (challenged, challenge) = verifier.challenge(message, users)?;
                self.challenged = Some(challenged);
                return Ok(Step::Challenge(challenge.into()));
            }
        };
        let limits = admission.lifetime.into_iter().chain(self.way.session_max);
        admission.lifetime = limits.min().map(|least| least.min(LIFETIME_MAX));
        Ok(Step::Admitted(admission))
    }
}

//! A login in Kafka's protocol: ApiVersions if the client likes, SaslHandshake, and then tokens.
//!
//! No other request is decoded before it has succeeded.

use bytes::{Buf, Bytes};

use super::{Handler, Hangup, Reply, Request, Response, Session};
use crate::config::Mechanism;
use crate::metrics;
use crate::protocol::{
    ApiKey, Chunks, ErrorCode, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest, SaslHandshakeResponse,
};
use crate::runtime::time;
use crate::security::sasl::{Admission, Attempt, Denial, Gate, Step};

/// A client asks again if it was too new for the broker.
const VERSION_REQUESTS_MAX: usize = 3;

pub struct Conversation<'a> {
    gate: &'a Gate,
    session: &'a Session,
    /// That of the login which this one renews.
    former: Option<Mechanism>,
    version_requests: usize,
    attempt: Option<Attempt<'a>>,
    /// After version 0 of the handshake, tokens have no header.
    is_raw: bool,
    /// Set when the next token is refused, whatever it is.
    verdict: Option<LoginFailure>,
}

/// What follows one frame. The reply is sent in each case.
pub struct Turn {
    pub reply: Reply,
    pub outcome: Outcome,
}

pub enum Outcome {
    Open,
    /// The session has its principal now.
    Admitted(Mechanism, Admission),
    /// The client has one more frame to send, and will then be refused.
    Doomed(LoginFailure),
    Refused(LoginFailure),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginFailure {
    #[error("by {0}, {1}")]
    Denied(Mechanism, Denial),
    #[error("it asked for a mechanism that is not in sasl.enabled.mechanisms")]
    UnknownMechanism,
    #[error("it sent {0} out of turn; its security.protocol may lack SASL")]
    OutOfTurn(ApiKey),
    #[error("a connection cannot change its user or its mechanism")]
    Changed,
}

/// Whether `frame` starts a login.
pub fn is_handshake(mut frame: &[u8]) -> bool {
    frame.try_get_i16() == Ok(ApiKey::SASL_HANDSHAKE.0)
}

impl<'a> Conversation<'a> {
    pub fn new(gate: &'a Gate, session: &'a Session, former: Option<Mechanism>) -> Self {
        Self {
            gate,
            session,
            former,
            version_requests: 0,
            attempt: None,
            is_raw: false,
            verdict: None,
        }
    }

    pub async fn take(&mut self, frame: Bytes) -> Result<Turn, Hangup> {
        if self.is_raw {
            let (token, outcome) = self.step(&frame);
            let reply = Reply::Ready(token.map(unheaded).unwrap_or_default());
            return Ok(Turn { reply, outcome });
        }
        let request = Request::parse(frame, 0)?;
        match (request.frame.header.api_key, self.attempt.is_some()) {
            (ApiKey::API_VERSIONS, false) if self.version_requests < VERSION_REQUESTS_MAX => {
                self.version_requests += 1;
                let (reply, outcome) = (request.serve(self.session).await?, Outcome::Open);
                Ok(Turn { reply, outcome })
            }
            (ApiKey::SASL_HANDSHAKE, _) => self.shake_hands(&request),
            (ApiKey::SASL_AUTHENTICATE, true) => self.authenticate(&request),
            (key, _) => Ok(Turn {
                reply: Reply::Ready(Response::default()),
                outcome: Outcome::Refused(LoginFailure::OutOfTurn(key)),
            }),
        }
    }

    fn shake_hands(&mut self, request: &Request) -> Result<Turn, Hangup> {
        let asked: SaslHandshakeRequest = body(request)?;
        let mut response = SaslHandshakeResponse {
            error_code: ErrorCode::NONE,
            mechanisms: (self.gate.mechanisms().map(|it| it.name().into())).collect(),
        };
        let outcome = if self.attempt.is_some() {
            response.error_code = ErrorCode::ILLEGAL_SASL_STATE;
            response.mechanisms.clear();
            Outcome::Refused(LoginFailure::OutOfTurn(ApiKey::SASL_HANDSHAKE))
        } else if let Some(attempt) = self.gate.attempt(&asked.mechanism) {
            let is_changed = self.former.is_some_and(|it| it != attempt.mechanism());
            self.verdict = is_changed.then_some(LoginFailure::Changed);
            self.is_raw = request.frame.header.api_version == 0;
            self.attempt = Some(attempt);
            Outcome::Open
        } else {
            response.error_code = ErrorCode::UNSUPPORTED_SASL_MECHANISM;
            Outcome::Refused(LoginFailure::UnknownMechanism)
        };
        let reply = self.answer::<SaslHandshakeRequest>(request, &response);
        Ok(Turn { reply, outcome })
    }

    fn authenticate(&mut self, request: &Request) -> Result<Turn, Hangup> {
        let asked: SaslAuthenticateRequest = body(request)?;
        let (token, outcome) = self.step(&asked.auth_bytes);
        let mut response = SaslAuthenticateResponse {
            auth_bytes: token.unwrap_or_default(),
            ..Default::default()
        };
        match &outcome {
            Outcome::Open | Outcome::Doomed(_) => {}
            Outcome::Admitted(_, Admission { lifetime, .. }) => {
                response.session_lifetime_ms = lifetime.map_or(0, |it| it.as_millis() as i64);
            }
            Outcome::Refused(failure) => {
                response.error_code = ErrorCode::SASL_AUTHENTICATION_FAILED;
                response.error_message = Some(match failure {
                    LoginFailure::Denied(_, denial) => denial.public().into(),
                    other => format!("Authentication failed: {other}"),
                });
            }
        }
        let reply = self.answer::<SaslAuthenticateRequest>(request, &response);
        Ok(Turn { reply, outcome })
    }

    /// Also gives the token to answer with, if there is one.
    fn step(&mut self, token: &[u8]) -> (Option<Bytes>, Outcome) {
        if let Some(failure) = self.verdict.take() {
            return (None, Outcome::Refused(failure));
        }
        let attempt = self.attempt.as_mut().expect("a handshake came first");
        let (mechanism, topics) = (attempt.mechanism(), self.session.broker.topics());
        match attempt.step(token, topics.image().users(), time::wall_clock()) {
            Ok(Step::Challenge(token)) => (Some(token), Outcome::Open),
            Ok(Step::Admitted(admission)) => {
                if self.former.is_some() && admission.principal != self.session.principal() {
                    return (None, Outcome::Refused(LoginFailure::Changed));
                }
                self.session.principal.replace(admission.principal.clone());
                let token = admission.last_token.clone();
                (Some(token), Outcome::Admitted(mechanism, admission))
            }
            Err(denial) => {
                let challenge = denial.challenge();
                let failure = LoginFailure::Denied(mechanism, denial);
                if challenge.is_none() {
                    return (None, Outcome::Refused(failure));
                }
                self.verdict = Some(failure.clone());
                (challenge, Outcome::Doomed(failure))
            }
        }
    }

    fn answer<R: Handler>(&self, request: &Request, response: &R::Response) -> Reply {
        let (header, memory) = (&request.frame.header, &self.session.broker.memory.replies);
        let (correlation_id, version) = (header.correlation_id, header.api_version);
        Reply::Ready(Response::of::<R>(response, correlation_id, version, memory))
    }
}

fn body<R: Handler>(request: &Request) -> Result<R, Hangup> {
    if !R::SERVED.contains(&request.frame.header.api_version) {
        return Err(request.unsupported());
    }
    metrics::count_request(R::KEY.0);
    Ok(request.frame.body()?)
}

fn unheaded(token: Bytes) -> Response {
    let frame = [&(token.len() as u32).to_be_bytes()[..], &token].concat();
    Response {
        chunks: Chunks(vec![frame.into()]),
        ..Default::default()
    }
}

//! Who gets onto the quorum's listener. Whoever does can read and change all metadata.
//!
//! A node must decide this before it has any metadata, so only its own settings count: their users
//! for a login and, with an authorizer, their `super.users`.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use crate::client::Stream;
use crate::config::Authorization;
use crate::metadata::Users;
use crate::metrics::{self, Counter};
use crate::protocol::{
    ErrorCode, Request, RequestFrame, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest, SaslHandshakeResponse, encode_response,
};
use crate::runtime::net::Socket;
use crate::runtime::time;
use crate::security::tls::Tls;
use crate::security::{FailureLog, Principal, sasl};

/// A node that is turned away without a word would dial again at once.
const SILENT_REFUSAL_DELAY: Duration = Duration::from_secs(1);

pub struct Gate {
    pub tls: Option<Arc<Tls>>,
    pub logins: Option<sasl::Gate>,
    pub authorization: Authorization,
    pub failures: FailureLog,
}

impl Gate {
    /// The caller limits the time. A refusal is `InvalidData`.
    pub async fn admit(&self, stream: TcpStream, silence_max: Duration) -> io::Result<Stream> {
        let socket = Socket::new(stream)?;
        let certified = match &self.tls {
            Some(tls) => tls.accept(&socket).await?,
            None => Principal::anonymous(),
        };
        let stream = Stream::new(socket, silence_max);
        if let Some(logins) = &self.logins {
            let outcome = self.log_in(&stream, logins).await;
            match outcome.as_ref().map_err(io::Error::kind) {
                Ok(()) => metrics::add(Counter::Logins, 1),
                Err(ErrorKind::InvalidData) => metrics::add(Counter::FailedLogins, 1),
                Err(_) => {}
            }
            outcome?;
        } else if let Err(cause) = self.check_is_node(&certified) {
            metrics::add(Counter::Refusals, 1);
            time::sleep(SILENT_REFUSAL_DELAY).await;
            return Err(refusal(cause));
        }
        Ok(stream)
    }

    fn check_is_node(&self, principal: &Principal) -> Result<(), String> {
        let settings = &self.authorization;
        // Nothing could tell nodes from others there, and to make ANONYMOUS a super user is worse.
        let is_open = settings.allows_without_acl && self.tls.is_none() && self.logins.is_none();
        match !settings.is_enabled || is_open || settings.super_users.contains(principal.name()) {
            true => Ok(()),
            false => Err(format!(
                "{:?} is not in super.users, as every node must be",
                principal.to_string()
            )),
        }
    }

    async fn log_in(&self, stream: &Stream, logins: &sasl::Gate) -> io::Result<()> {
        let (frame, asked) = receive::<SaslHandshakeRequest>(stream, logins).await?;
        let attempt = logins.attempt(&asked.mechanism);
        let offer = SaslHandshakeResponse {
            error_code: match attempt {
                Some(_) => ErrorCode::NONE,
                None => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
            },
            mechanisms: logins.mechanisms().map(|it| it.name().into()).collect(),
        };
        answer::<SaslHandshakeRequest>(stream, &frame, &offer).await?;
        let unknown = || refusal("it asked for a mechanism that is not in sasl.enabled.mechanisms");
        let mut attempt = attempt.ok_or_else(unknown)?;
        loop {
            let (frame, asked) = receive::<SaslAuthenticateRequest>(stream, logins).await?;
            let step = attempt.step(&asked.auth_bytes, &Users::default(), time::wall_clock());
            let (token, outcome) = match step {
                Ok(sasl::Step::Challenge(token)) => (Ok(token), None),
                Ok(sasl::Step::Admitted(admission)) => {
                    let outcome = self.check_is_node(&admission.principal);
                    (outcome.clone().and(Ok(admission.last_token)), Some(outcome))
                }
                Err(denial) => {
                    time::sleep(logins.failure_delay).await;
                    (Err(denial.public().into()), Some(Err(denial.to_string())))
                }
            };
            let mut response = SaslAuthenticateResponse::default();
            match token {
                Ok(token) => response.auth_bytes = token,
                Err(message) => {
                    response.error_code = ErrorCode::SASL_AUTHENTICATION_FAILED;
                    response.error_message = Some(message);
                }
            }
            answer::<SaslAuthenticateRequest>(stream, &frame, &response).await?;
            if let Some(outcome) = outcome {
                return outcome.map_err(refusal);
            }
        }
    }
}

async fn receive<R: Request>(
    stream: &Stream,
    logins: &sasl::Gate,
) -> io::Result<(RequestFrame, R)> {
    let out_of_turn = || refusal("it did not log in as a node does");
    let frame = stream.read_frame(logins.request_bytes_max).await?;
    let frame = RequestFrame::parse(&frame).map_err(|_| out_of_turn())?;
    if frame.header.api_key != R::KEY || !R::VERSIONS.contains(&frame.header.api_version) {
        return Err(out_of_turn());
    }
    let request = frame.body().map_err(|_| out_of_turn())?;
    Ok((frame, request))
}

async fn answer<R: Request>(
    stream: &Stream,
    asked: &RequestFrame,
    response: &R::Response,
) -> io::Result<()> {
    let (id, version) = (asked.header.correlation_id, asked.header.api_version);
    stream
        .write(&encode_response::<R>(id, version, response))
        .await
}

fn refusal(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.into())
}

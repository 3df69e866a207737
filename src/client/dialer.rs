//! What a command or a node connects with, and the one place where a node dials another.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::stream::{Stream, invalid};
use super::{Agent, Terms};
use crate::config::{Address, CommandConfig, Route};
use crate::protocol::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use crate::runtime::{net, time};
use crate::security::sasl::Identity;
use crate::security::tls::{self, Keyring, Tls, TlsError};

/// For the handshake and the login, which may have to wait for the issuer of a token.
const ENTRY_PATIENCE: Duration = Duration::from_secs(15);

/// The default is for plaintext with no login.
#[derive(Clone, Default)]
pub struct Dialer {
    pub(super) tls: Option<Arc<Tls>>,
    /// Or why there is none, although the listener wants one.
    pub(super) identity: Option<Result<Identity, String>>,
    /// Heeded only by blocking connections.
    pub(super) agent: Option<Agent>,
}

/// A connection to a node, which has let this one in.
pub(super) struct Dialled {
    pub stream: Stream,
    /// From then on a request might find its login expired.
    pub stale_at: Option<Instant>,
}

impl Dialer {
    pub fn for_command(config: CommandConfig) -> Result<Self, TlsError> {
        Ok(Self {
            tls: config.tls.map(Tls::for_command).transpose()?.map(Arc::new),
            identity: config.credentials.map(Identity::new).map(Ok),
            agent: None,
        })
    }

    pub fn along(route: &Route, keyring: &Keyring) -> Self {
        Self {
            tls: keyring.get(&route.listener).cloned(),
            identity: route.login.clone().map(|login| login.map(Identity::new)),
            agent: None,
        }
    }

    pub fn as_agent(&self, agent: Agent) -> Self {
        let agent = Some(agent);
        Self {
            agent,
            ..self.clone()
        }
    }

    /// For a conversation of our own, which outlasts its login.
    pub async fn stream(
        &self,
        address: &Address,
        patience: Duration,
        terms: &Terms,
    ) -> io::Result<Stream> {
        Ok(self
            .dial(address, patience, terms.silence_max)
            .await?
            .stream)
    }

    /// `patience` is for connecting. A refusal is `InvalidData`.
    pub(super) async fn dial(
        &self,
        address: &Address,
        patience: Duration,
        silence_max: Duration,
    ) -> io::Result<Dialled> {
        let identity = self.identity.clone().transpose().map_err(invalid)?;
        let socket = net::connect(&address.host, address.port, patience).await?;
        let enter = async {
            if let Some(tls) = &self.tls {
                socket.secure(tls.greet(&address.host)?).await?;
            }
            let stream = Stream::new(socket, silence_max);
            let stale_at = match &identity {
                Some(identity) => log_in(&stream, identity).await?,
                None => None,
            };
            Ok(Dialled { stream, stale_at })
        };
        let entered = time::timeout(ENTRY_PATIENCE.min(silence_max), enter).await;
        entered.ok_or(ErrorKind::TimedOut)?.map_err(tls::explain)
    }
}

async fn log_in(stream: &Stream, identity: &Identity) -> io::Result<Option<Instant>> {
    let (began, mechanism) = (Instant::now(), identity.mechanism().name().into());
    let offer = stream.call(&SaslHandshakeRequest { mechanism }, 1).await?;
    check_offer(&offer).map_err(invalid)?;
    let (mut login, mut last) = (identity.login(), SaslAuthenticateResponse::default());
    loop {
        let token: Option<Bytes>;
        (login, token) = (login.answer_aside(last.auth_bytes.clone()).await).map_err(invalid)?;
        let Some(auth_bytes) = token else {
            return Ok(stale_at(began, &last));
        };
        last = stream
            .call(&SaslAuthenticateRequest { auth_bytes }, 1)
            .await?;
        check_verdict(&last).map_err(invalid)?;
    }
}

pub(super) fn check_offer(offer: &SaslHandshakeResponse) -> Result<(), String> {
    match (offer.error_code.is_error(), &offer.mechanisms[..]) {
        (false, _) => Ok(()),
        (true, []) => Err(format!("it takes no login here: {}", offer.error_code)),
        (true, offered) => Err(format!("it takes only the mechanisms {offered:?}")),
    }
}

pub(super) fn check_verdict(verdict: &SaslAuthenticateResponse) -> Result<(), String> {
    let (code, message) = (verdict.error_code, verdict.error_message.as_deref());
    match code.is_error() {
        true => Err(format!("{code}: {:?}", message.unwrap_or_default())),
        false => Ok(()),
    }
}

/// Well before the end of a login that `began` then, if it has one.
pub(super) fn stale_at(began: Instant, last: &SaslAuthenticateResponse) -> Option<Instant> {
    let lifetime_ms = u64::try_from(last.session_lifetime_ms).ok();
    began.checked_add(Duration::from_millis(lifetime_ms.filter(|&ms| ms > 0)?) / 4 * 3)
}

//! The client's side of a login.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_channel::oneshot;
use serde_json::Value;

use super::fetch;
use super::scram::{self, Keys};
use crate::config::{Account, Credentials, Mechanism, ScramHash, Secret, TokenSource};

/// For a token whose issuer does not say how long it lasts.
const TOKEN_LIFE_SECONDS: u32 = 60;
/// An issuer that has failed is left alone for this long, however many connections wait for it.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);
/// `n,,` in base64: no channel binding, and no other name to act under.
const NO_BINDING: &str = "biws";

/// The salt and the iterations that a password is stretched with.
type Recipe = (Vec<u8>, u32);

/// Who a command or a node is to brokers. Its clones share what a login has to fetch or compute.
#[derive(Clone)]
pub struct Identity(Arc<Shared>);

struct Shared {
    credentials: Credentials,
    keys: Mutex<Option<(Recipe, Keys)>>,
    /// The issuer's last answer, with the time until which it is reused.
    token: Mutex<Option<(Instant, Result<Secret, LoginError>)>>,
}

/// One login on one connection.
pub struct Login {
    identity: Identity,
    state: State,
}

enum State {
    Silent,
    /// SCRAM's first message has been sent, of which this is the part that gets signed.
    Introduced {
        first: String,
        nonce: String,
    },
    Proved {
        server_signature: Vec<u8>,
    },
    /// All has been sent, and an empty reply accepts it.
    Presented,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("cannot get a token from {place}: {cause}")]
    NoToken { place: String, cause: String },
    #[error("the broker refused the token: {0:?}")]
    TokenRefused(String),
    #[error("the broker's answer does not follow the mechanism")]
    Malformed,
    #[error("the broker could not prove that it knows the password")]
    Impostor,
    #[error("cannot start a thread to log in")]
    NoThread,
}

impl Identity {
    pub fn new(credentials: Credentials) -> Self {
        Self(Arc::new(Shared {
            credentials,
            keys: Mutex::default(),
            token: Mutex::default(),
        }))
    }

    pub fn mechanism(&self) -> Mechanism {
        self.0.credentials.mechanism()
    }

    pub fn login(&self) -> Login {
        let (identity, state) = (self.clone(), State::Silent);
        Login { identity, state }
    }

    fn keys(&self, hash: ScramHash, password: &Secret, recipe: Recipe) -> Keys {
        let mut last = self.0.keys.lock().expect("a panic ends the process");
        last.take_if(|(known, _)| *known != recipe);
        let (_, keys) = last.get_or_insert_with(|| {
            let salted = scram::stretch(hash, password, &recipe.0, recipe.1);
            (recipe, Keys::of(hash, &salted))
        });
        keys.clone()
    }

    fn token(&self, source: &TokenSource) -> Result<Secret, LoginError> {
        let failure = |place: String, cause| LoginError::NoToken { place, cause };
        let (url, client, scope) = match source {
            TokenSource::Issuer { url, client, scope } => (url, client, scope.as_deref()),
            TokenSource::File(path) => {
                let token = fetch::read(path).map(|text| Secret::new(text.trim()));
                return token.map_err(|cause| failure(path.display().to_string(), cause));
            }
        };
        let mut last = self.0.token.lock().expect("a panic ends the process");
        last.take_if(|(until, _)| *until <= Instant::now());
        let (_, token) = last.get_or_insert_with(|| match ask_issuer(url, client, scope) {
            Ok((token, life)) => (Instant::now() + life / 2, Ok(token)),
            Err(cause) => (
                Instant::now() + FAILURE_MEMORY,
                Err(failure(url.clone(), cause)),
            ),
        });
        token.clone()
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.credentials.fmt(formatter)
    }
}

impl Login {
    /// The token to send in answer to the broker's last, which at first is empty. `None` once the
    /// login has succeeded. This may block, to stretch a password or to fetch a token.
    pub fn answer(&mut self, reply: &[u8]) -> Result<Option<Bytes>, LoginError> {
        let reply = str::from_utf8(reply).or(Err(LoginError::Malformed))?;
        let (token, state) = match (&self.state, &self.identity.0.credentials) {
            (State::Silent, Credentials::Plain(Account { name, password })) => {
                (format!("\0{name}\0{}", password.expose()), State::Presented)
            }
            (State::Silent, Credentials::Bearer(source)) => {
                let token = self.identity.token(source)?;
                let message = format!("n,,\x01auth=Bearer {}\x01\x01", token.expose());
                (message, State::Presented)
            }
            (State::Silent, Credentials::Scram(_, account)) => {
                let nonce = scram::random_word();
                let first = format!("n={},r={nonce}", scram::escape(&account.name));
                (format!("n,,{first}"), State::Introduced { first, nonce })
            }
            (State::Introduced { first, nonce }, Credentials::Scram(hash, account)) => {
                let (nonces, recipe) = read_challenge(reply, nonce).ok_or(LoginError::Malformed)?;
                let keys = self.identity.keys(*hash, &account.password, recipe);
                let last = format!("c={NO_BINDING},r={nonces}");
                let transcript = format!("{first},{reply},{last}");
                let proof = BASE64_STANDARD.encode(keys.proof(&transcript));
                let server_signature = scram::sign(*hash, keys.server(), &transcript);
                let server_signature = server_signature.as_ref().to_vec();
                (
                    format!("{last},p={proof}"),
                    State::Proved { server_signature },
                )
            }
            (State::Proved { server_signature }, _) => {
                let shown = scram::attributes(reply, ["v="]);
                return match shown.and_then(|[shown]| BASE64_STANDARD.decode(shown).ok()) {
                    Some(shown) if scram::is_equal(&shown, server_signature) => Ok(None),
                    _ => Err(LoginError::Impostor),
                };
            }
            (State::Presented, _) if reply.is_empty() => return Ok(None),
            (State::Presented, Credentials::Bearer(_)) => {
                return Err(LoginError::TokenRefused(reply.chars().take(200).collect()));
            }
            _ => return Err(LoginError::Malformed),
        };
        self.state = state;
        Ok(Some(token.into()))
    }

    /// [`Self::answer`] for an executor. It takes a thread of its own, because a slow issuer would
    /// hold up the disk's work on a shard's helpers.
    pub async fn answer_aside(mut self, reply: Bytes) -> Result<(Self, Option<Bytes>), LoginError> {
        let (sender, answer) = oneshot::channel();
        let work = move || drop(sender.send(self.answer(&reply).map(|token| (self, token))));
        let thread = std::thread::Builder::new().name("login".into()).spawn(work);
        thread.or(Err(LoginError::NoThread))?;
        answer.await.unwrap_or(Err(LoginError::NoThread))
    }
}

/// The client's and the server's nonce, joined, and how to stretch the password.
fn read_challenge<'a>(reply: &'a str, own_nonce: &str) -> Option<(&'a str, Recipe)> {
    let [nonces, salt, iterations] = scram::attributes(reply, ["r=", "s=", "i="])?;
    let (salt, iterations) = (BASE64_STANDARD.decode(salt).ok()?, iterations.parse().ok()?);
    let is_sound = nonces.starts_with(own_nonce) && scram::ITERATIONS.contains(&iterations);
    is_sound.then_some((nonces, (salt, iterations)))
}

/// A token, and how long it lasts.
fn ask_issuer(
    url: &str,
    client: &Account,
    scope: Option<&str>,
) -> Result<(Secret, Duration), String> {
    let answer = fetch::post_credentials(url, client, scope)?;
    let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
    let token = (answer["access_token"].as_str()).ok_or("its answer has no access_token")?;
    let seconds = (answer["expires_in"].as_u64()).and_then(|it| u32::try_from(it).ok());
    let life = Duration::from_secs(seconds.unwrap_or(TOKEN_LIFE_SECONDS).into());
    Ok((Secret::new(token), life))
}

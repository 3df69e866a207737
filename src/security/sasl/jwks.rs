//! An issuer's public keys (RFC 7517), which a thread of their own keeps fresh.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, RwLock};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;

use super::fetch;
use crate::config::{Location, TokenRules};

/// The most keys that one token is tried against. Each try costs its shard up to a millisecond.
const TRIES_MAX: usize = 4;
const UNCOMPRESSED_POINT: u8 = 4;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the keys in {location} (sasl.oauthbearer.jwks.endpoint.url): {cause}")]
pub struct KeysError {
    location: Location,
    cause: String,
}

/// The keys as they were last read. A login never waits for a refresh.
pub struct KeySource {
    keys: Arc<RwLock<Vec<Key>>>,
    /// Asks for an early refresh, and ends the thread when it is dropped.
    nudge: SyncSender<()>,
}

struct Key {
    id: Option<String>,
    /// If the issuer names one, the only algorithm that the key may be used with.
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// With the one algorithm that its curve has.
    Curve(&'static str, UnparsedPublicKey<Vec<u8>>),
}

struct Refresher {
    location: Location,
    rules: TokenRules,
    keys: Arc<RwLock<Vec<Key>>>,
}

impl KeySource {
    /// A bad file is an error. An issuer that does not answer is not, so that its outage cannot keep
    /// a broker from starting.
    pub fn open(location: &Location, rules: &TokenRules) -> Result<Self, KeysError> {
        let refresher = Refresher {
            location: location.clone(),
            rules: rules.clone(),
            keys: Arc::default(),
        };
        if matches!(location, Location::Web(url) if url[..5].eq_ignore_ascii_case("http:")) {
            tracing::warn!("{location} has no TLS: whoever can change its answers can log in");
        }
        let has_failed = match (refresher.load(), location) {
            (Err(error), Location::File(_)) => return Err(error),
            (outcome, _) => outcome.inspect_err(|it| tracing::warn!("{it}")).is_err(),
        };
        let (keys, (nudge, nudges)) = (refresher.keys.clone(), mpsc::sync_channel(1));
        let builder = thread::Builder::new().name("keys".into());
        match builder.spawn(move || refresher.run(&nudges, has_failed)) {
            Ok(_) => Ok(Self { keys, nudge }),
            Err(error) => Err(KeysError {
                location: location.clone(),
                cause: format!("cannot start a thread: {error}"),
            }),
        }
    }

    /// An error completes "its token ...".
    pub fn verify(
        &self,
        algorithm: &str,
        key_id: Option<&str>,
        signed: &str,
        signature: &[u8],
    ) -> Result<(), &'static str> {
        if rsa_parameters(algorithm).is_none() && !matches!(algorithm, "ES256" | "ES384" | "EdDSA")
        {
            return Err("is not signed by RS256 to RS512, PS256 to PS512, ES256, ES384 or EdDSA");
        }
        let keys = self.keys.read().expect("a panic ends the process");
        let is_named = |key: &&Key| key_id.is_none() || key.id.as_deref() == key_id;
        let usable = keys.iter().filter(is_named).filter(|it| it.fits(algorithm));
        let mut tried = usable.take(TRIES_MAX).peekable();
        let problem = match tried.peek() {
            Some(_) => "has a wrong signature",
            None => "is signed with a key that is not among the issuer's",
        };
        if tried.any(|key| key.verifies(algorithm, signed.as_bytes(), signature)) {
            return Ok(());
        }
        // The issuer may have changed its keys. If this fails, a refresh is already on its way.
        let _ = self.nudge.try_send(());
        Err(problem)
    }
}

impl Refresher {
    fn run(&self, nudges: &Receiver<()>, mut has_failed: bool) {
        let rules = &self.rules;
        let [refresh, backoff_min, backoff_max] =
            [rules.refresh_ms, rules.backoff_ms, rules.backoff_max_ms].map(Duration::from_millis);
        let mut backoff = backoff_min;
        loop {
            // The first part of the wait is one that no client can shorten.
            let (firm, whole) = match has_failed {
                true => (backoff.min(backoff_max), Duration::ZERO),
                false => (backoff_max.min(refresh), refresh),
            };
            thread::sleep(firm);
            if nudges.recv_timeout(whole.saturating_sub(firm))
                == Err(RecvTimeoutError::Disconnected)
            {
                return;
            }
            let outcome = self.load();
            match (&outcome, has_failed) {
                (Err(error), false) => tracing::warn!("{error}"),
                (Ok(()), true) => tracing::info!("read the keys in {}", self.location),
                _ => {}
            }
            has_failed = outcome.is_err();
            backoff = outcome.map_or(backoff.saturating_mul(2), |()| backoff_min);
        }
    }

    /// What cannot be read changes nothing. A set without keys does: it withdraws them all.
    fn load(&self) -> Result<(), KeysError> {
        let error = |cause| KeysError {
            location: self.location.clone(),
            cause,
        };
        let text = match &self.location {
            Location::File(path) => fetch::read(path),
            Location::Web(url) => fetch::get(url),
        };
        let set: Value = serde_json::from_str(&text.map_err(error)?).unwrap_or_default();
        let listed = set["keys"].as_array();
        let listed = listed.ok_or_else(|| error("it is not a JSON web key set".into()))?;
        let keys = Vec::from_iter(listed.iter().filter_map(Key::parse));
        let is_empty = keys.is_empty();
        *self.keys.write().expect("a panic ends the process") = keys;
        match is_empty {
            true => Err(error(
                "it has no RSA, P-256, P-384 or Ed25519 key for signatures".into(),
            )),
            false => Ok(()),
        }
    }
}

impl Key {
    fn parse(key: &Value) -> Option<Self> {
        let text = |name: &str| key[name].as_str();
        let bytes = |name| decode(text(name)?.trim_end_matches('='));
        // Some issuers keep the zero that makes a Java number positive.
        let number = |name| {
            Some(Vec::from_iter(
                bytes(name)?.into_iter().skip_while(|&it| it == 0),
            ))
        };
        let point = |name, algorithm: &'static signature::EcdsaVerificationAlgorithm| {
            let point = [vec![UNCOMPRESSED_POINT], bytes("x")?, bytes("y")?].concat();
            Some(Material::Curve(
                name,
                UnparsedPublicKey::new(algorithm, point),
            ))
        };
        let material = match (text("kty")?, text("crv")) {
            ("RSA", _) => Material::Rsa(RsaPublicKeyComponents {
                n: number("n")?,
                e: number("e")?,
            }),
            ("EC", Some("P-256")) => point("ES256", &signature::ECDSA_P256_SHA256_FIXED)?,
            ("EC", Some("P-384")) => point("ES384", &signature::ECDSA_P384_SHA384_FIXED)?,
            ("OKP", Some("Ed25519")) => Material::Curve(
                "EdDSA",
                UnparsedPublicKey::new(&signature::ED25519, bytes("x")?),
            ),
            _ => return None,
        };
        let operations = key["key_ops"].as_array();
        let is_for_signatures = text("use").is_none_or(|purpose| purpose == "sig")
            && operations.is_none_or(|all| all.iter().any(|it| it == "verify"));
        is_for_signatures.then(|| Self {
            id: text("kid").map(String::from),
            algorithm: text("alg").map(String::from),
            material,
        })
    }

    fn fits(&self, algorithm: &str) -> bool {
        let is_of_its_kind = match self.material {
            Material::Rsa(_) => rsa_parameters(algorithm).is_some(),
            Material::Curve(own, _) => own == algorithm,
        };
        is_of_its_kind && self.algorithm.as_ref().is_none_or(|own| own == algorithm)
    }

    fn verifies(&self, algorithm: &str, signed: &[u8], signature: &[u8]) -> bool {
        match &self.material {
            Material::Rsa(key) => rsa_parameters(algorithm)
                .is_some_and(|parameters| key.verify(parameters, signed, signature).is_ok()),
            Material::Curve(_, key) => key.verify(signed, signature).is_ok(),
        }
    }
}

fn rsa_parameters(algorithm: &str) -> Option<&'static RsaParameters> {
    Some(match algorithm {
        "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
        "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
        "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
        "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
        "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
        "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}

pub fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

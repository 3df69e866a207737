//! The server's side of OAUTHBEARER (RFC 7628), for signed JSON web tokens (RFC 7519).

use std::time::Duration;

use serde_json::Value;

use super::jwks::{KeySource, decode};
use super::verdict::split_header;
use super::{Admission, Denial, KeysError};
use crate::config::{Location, TokenRules, USER_NAME_BYTES_MAX};
use crate::types::Timestamp;

const SEPARATOR: char = '\x01';

pub struct Validator {
    keys: KeySource,
    rules: TokenRules,
}

impl Validator {
    pub fn open(keys: &Location, rules: &TokenRules) -> Result<Self, KeysError> {
        let (keys, rules) = (KeySource::open(keys, rules)?, rules.clone());
        Ok(Self { keys, rules })
    }

    pub fn admit(&self, message: &str, now: Timestamp) -> Result<Admission, Denial> {
        let (acts_as, token) = read_message(message).ok_or(Denial::Malformed)?;
        let admission = self.check(token, now)?;
        match acts_as.is_some_and(|other| other != admission.principal.name()) {
            true => Err(Denial::OtherName),
            false => Ok(admission),
        }
    }

    pub fn check(&self, token: &str, now: Timestamp) -> Result<Admission, Denial> {
        let claims = self.signed_claims(token).map_err(Denial::Token)?;
        judge(&claims, &self.rules, now).map_err(Denial::Token)
    }

    /// A key that the token brings along or points to is never looked at.
    fn signed_claims(&self, token: &str) -> Result<Value, &'static str> {
        const NO_JWT: &str = "is not a signed JSON web token";
        let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let (signed, signature) = token.rsplit_once('.').ok_or(NO_JWT)?;
        let (header, claims) = signed.split_once('.').ok_or(NO_JWT)?;
        let (header, signature) = json(header).zip(decode(signature)).ok_or(NO_JWT)?;
        if header.get("crit").is_some() {
            return Err("has a critical extension");
        }
        let algorithm = header["alg"].as_str().unwrap_or_default();
        (self.keys).verify(algorithm, header["kid"].as_str(), signed, &signature)?;
        json(claims).ok_or(NO_JWT)
    }
}

/// The name that the client wants to act under, and its token. Extensions are passed over.
pub(super) fn read_message(message: &str) -> Option<(Option<String>, &str)> {
    let (_, acts_as, rest) = split_header(message)?;
    let mut pairs = rest.strip_prefix(SEPARATOR)?.split(SEPARATOR);
    let auth = pairs.find_map(|pair| pair.strip_prefix("auth="))?;
    let (scheme, token) = auth.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer")).then_some((acts_as, token.trim()))
}

pub(super) fn judge(
    claims: &Value,
    rules: &TokenRules,
    now: Timestamp,
) -> Result<Admission, &'static str> {
    let time_ms = |name: &str| claims[name].as_f64().map(|seconds| (seconds * 1e3) as i64);
    let skew_ms = rules.skew_seconds * 1000;
    let expiry_ms = time_ms("iat").and(time_ms("exp"));
    let expiry_ms = expiry_ms.ok_or("lacks iat or exp")?.saturating_add(skew_ms);
    let has_begun = time_ms("nbf").is_some_and(|start_ms| start_ms <= now.0 + skew_ms);
    let audiences = match &claims["aud"] {
        Value::Array(several) => several,
        one => std::slice::from_ref(one),
    };
    let is_expected = |audience: &Value| rules.audiences.iter().any(|it| audience == it);
    if expiry_ms <= now.0 {
        return Err("has expired");
    } else if claims.get("nbf").is_some() && !has_begun {
        return Err("is not valid yet");
    } else if (rules.issuer.as_ref()).is_some_and(|issuer| claims["iss"] != *issuer) {
        return Err("is not from sasl.oauthbearer.expected.issuer");
    } else if !rules.audiences.is_empty() && !audiences.iter().any(is_expected) {
        return Err("is not for sasl.oauthbearer.expected.audience");
    }
    let is_name = |name: &&str| !name.trim().is_empty() && name.len() <= USER_NAME_BYTES_MAX;
    let subject = claims[&rules.subject_claim].as_str().filter(is_name);
    Ok(Admission {
        lifetime: Some(Duration::from_millis(expiry_ms.abs_diff(now.0))),
        ..Admission::of(subject.ok_or("names no user in sasl.oauthbearer.sub.claim.name")?)
    })
}

//! The server's side of SCRAM. It stretches no password during a login: the client does that.
//!
//! An unknown user is challenged like any other, and fails only at its proof.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scram::{self, ITERATIONS, Keys};
use super::verdict::split_header;
use super::{Admission, Denial};
use crate::config::{ScramHash, Secret};
use crate::metadata::{Credential, Hidden, Users};
use crate::types::KIB;

/// The challenge repeats the nonce, and must not fill the socket of a stranger who does not read.
const NONCE_BYTES_MAX: usize = 512;
/// The message is kept until the proof comes, outside any budget. The longest name fits, with every
/// byte escaped.
const FIRST_MESSAGE_BYTES_MAX: usize = 4 * KIB;

/// Checks the users of the metadata, and those of the settings whom the metadata does not have.
pub struct Verifier {
    pub hash: ScramHash,
    from_settings: BTreeMap<String, Credential>,
    /// Makes the salts of unknown users, until the metadata has a key that all brokers share.
    decoy_key: Hidden,
}

/// A login that waits for the client's proof.
pub struct Challenged {
    name: String,
    header: String,
    nonces: String,
    /// The two messages so far, as far as they are signed.
    transcript: String,
}

/// What a name is checked against.
pub struct Expected {
    hash: ScramHash,
    credential: Credential,
    is_decoy: bool,
    denial: Denial,
}

impl Verifier {
    /// Stretches each password.
    pub fn new(hash: ScramHash, passwords: &BTreeMap<String, Secret>) -> Self {
        let credential = |(name, password): (&String, _)| {
            let (salt, iterations) = (scram::random_word().into_bytes(), *ITERATIONS.start());
            let keys = Keys::of(hash, &scram::stretch(hash, password, &salt, iterations));
            (name.clone(), keys.credential(salt, iterations))
        };
        Self {
            hash,
            from_settings: passwords.iter().map(credential).collect(),
            decoy_key: scram::random_key(),
        }
    }

    /// Reads the client's first message. Gives the login so far, and the challenge to send.
    pub fn challenge(&self, message: &str, users: &Users) -> Result<(Challenged, String), Denial> {
        let (header, acts_as, first) = split_header(message).ok_or(Denial::Malformed)?;
        let [name, nonce] = scram::attributes(first, ["n=", "r="]).ok_or(Denial::Malformed)?;
        let name = scram::unescape(name).ok_or(Denial::Malformed)?;
        if !(1..=NONCE_BYTES_MAX).contains(&nonce.len()) || message.len() > FIRST_MESSAGE_BYTES_MAX
        {
            return Err(Denial::Malformed);
        } else if acts_as.is_some_and(|other| other != name) {
            return Err(Denial::OtherName);
        }
        let credential = self.expected(&name, users).credential;
        let nonces = format!("{nonce}{}", scram::random_word());
        let salt = BASE64_STANDARD.encode(&credential.salt.0);
        let challenge = format!("r={nonces},s={salt},i={}", credential.iterations);
        let challenged = Challenged {
            name,
            header: header.into(),
            nonces,
            transcript: format!("{first},{challenge}"),
        };
        Ok((challenged, challenge))
    }

    /// The user is looked up again, in case it has been changed since the challenge.
    pub fn admit(
        &self,
        challenged: &Challenged,
        message: &str,
        users: &Users,
    ) -> Result<Admission, Denial> {
        let (last, proof) = challenged.read_proof(message).ok_or(Denial::Malformed)?;
        let transcript = format!("{},{last}", challenged.transcript);
        let expected = self.expected(&challenged.name, users);
        let stored_key = &expected.credential.stored_key.0;
        expected.judge(scram::proves(self.hash, stored_key, &transcript, &proof))?;
        let signature = scram::sign(self.hash, &expected.credential.server_key.0, &transcript);
        Ok(Admission {
            last_token: format!("v={}", BASE64_STANDARD.encode(signature)).into(),
            ..Admission::of(&challenged.name)
        })
    }

    /// The decoy is made in any case, so that a known and an unknown name take the same time.
    pub fn expected(&self, name: &str, users: &Users) -> Expected {
        let key = users.decoy_key().unwrap_or(&self.decoy_key);
        let noise = scram::sign(self.hash, &key.0, name);
        let decoy = Credential {
            salt: Hidden(scram::word_of(noise.as_ref()).into_bytes()),
            iterations: *ITERATIONS.start(),
            stored_key: Hidden(noise.as_ref().to_vec()),
            server_key: Hidden(noise.as_ref().to_vec()),
        };
        let real = match users.get(name) {
            Some(user) => user.credentials.get(&self.hash),
            None => self.from_settings.get(name),
        };
        Expected {
            hash: self.hash,
            credential: real.unwrap_or(&decoy).clone(),
            is_decoy: real.is_none(),
            denial: real.map_or(Denial::UnknownUser, |_| Denial::WrongPassword(name.into())),
        }
    }
}

impl Challenged {
    /// The signed part of the client's last message, and the proof.
    fn read_proof<'a>(&self, message: &'a str) -> Option<(&'a str, Vec<u8>)> {
        let (last, proof) = message.rsplit_once(",p=")?;
        let [header, nonces] = scram::attributes(last, ["c=", "r="])?;
        // Before 2.6.1, librdkafka puts its own nonce in front once more.
        let is_ours =
            nonces.ends_with(&self.nonces) && header == BASE64_STANDARD.encode(&self.header);
        Some((last, BASE64_STANDARD.decode(proof).ok()?)).filter(|_| is_ours)
    }
}

impl Expected {
    pub fn is_decoy(&self) -> bool {
        self.is_decoy
    }

    /// For a password that arrived as it is. This stretches it.
    pub fn check(&self, password: &Secret) -> Result<(), Denial> {
        let Self {
            hash, credential, ..
        } = self;
        let salted = scram::stretch(*hash, password, &credential.salt.0, credential.iterations);
        let stored_key = Keys::of(*hash, &salted).stored();
        self.judge(scram::is_equal(&stored_key, &credential.stored_key.0))
    }

    fn judge(&self, is_right: bool) -> Result<(), Denial> {
        match is_right && !self.is_decoy {
            true => Ok(()),
            false => Err(self.denial.clone()),
        }
    }
}

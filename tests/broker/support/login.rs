//! The client's side of PLAIN and SCRAM-SHA-256, and a broker that asks for them.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use ring::{digest, hmac, pbkdf2};

use super::requests::text;
use super::{Broker, Client, OK};

pub const SCRAM: &str = "SCRAM-SHA-256";

/// `pat` and `pam` log in by PLAIN, and `root` by SCRAM. Each password is `hush-` and the name.
const SETTINGS: [&str; 5] = [
    "listeners=PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
    "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config=\
     org.apache.kafka.common.security.plain.PlainLoginModule required \
     user_pat=\"hush-pat\" user_pam=\"hush-pam\";",
    "sasl.scram.users=root=\"hush-root\"",
    "connection.failed.authentication.delay.ms=1",
];

impl Broker {
    /// Its first listener is open, and its second uses SASL.
    pub fn with_logins(settings: &[&str]) -> Self {
        Self::running(&[&SETTINGS, settings].concat())
    }

    pub fn stranger(&self) -> Client {
        Client::connect(&self.addresses()[1])
    }
}

pub fn salted(password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
    let (algorithm, mut salted) = (pbkdf2::PBKDF2_HMAC_SHA256, vec![0; 32]);
    let iterations = iterations.try_into().unwrap();
    pbkdf2::derive(
        algorithm,
        iterations,
        salt,
        password.as_bytes(),
        &mut salted,
    );
    salted
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
    tag.as_ref().to_vec()
}

impl Client {
    /// Gives the error code.
    pub fn shake_hands(&mut self, version: i16, mechanism: &str) -> i16 {
        let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
        self.call(version, &request).error_code
    }

    pub fn authenticate(&mut self, version: i16, token: &str) -> SaslAuthenticateResponse {
        let token = Bytes::from(token.to_owned());
        self.call(
            version,
            &SaslAuthenticateRequest::default().with_auth_bytes(token),
        )
    }

    pub fn log_in_by_plain(&mut self, name: &str, password: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.shake_hands(1, "PLAIN"), OK);
        self.authenticate(2, &format!("\0{name}\0{password}"))
    }

    pub fn log_in_by_scram(&mut self, name: &str, password: &str) -> SaslAuthenticateResponse {
        assert_eq!(self.shake_hands(1, SCRAM), OK);
        let first = format!("n={name},r=nonce");
        let challenge = self.authenticate(2, &format!("n,,{first}")).auth_bytes;
        let challenge = str::from_utf8(&challenge).unwrap();
        let parts = Vec::from_iter(challenge.split(',').map(|part| &part[2..]));
        let salt = BASE64_STANDARD.decode(parts[1]).unwrap();
        let key = sign(
            &salted(password, &salt, parts[2].parse().unwrap()),
            "Client Key",
        );
        let last = format!("c=biws,r={}", parts[0]);
        let stored = digest::digest(&digest::SHA256, &key);
        let signature = sign(stored.as_ref(), &format!("{first},{challenge},{last}"));
        let proof = Vec::from_iter(key.iter().zip(signature).map(|(a, b)| a ^ b));
        self.authenticate(2, &format!("{last},p={}", BASE64_STANDARD.encode(proof)))
    }
}

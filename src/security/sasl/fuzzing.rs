//! The tokens of a login, one on each line, as either side receives them.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::{Gate, Identity, Step, bearer, jwks};
use crate::config::fuzzing::default_token_rules;
use crate::config::{Account, Credentials, Logins, Mechanism, Offer, Proof, ScramHash, Secret};
use crate::metadata::Users;
use crate::types::Timestamp;
use crate::types::fuzzing::{Target, one_of};

/// In a token, this stands for the nonce of the other side's last.
const NONCE: &str = "NONCE";
const HASH: ScramHash = ScramHash::Sha256;

pub const TARGETS: &[Target] = &[
    Target {
        name: "sasl-server",
        run: serve,
        sample: |random| {
            let samples = [
                "\0alice\0guess",
                "alice\0alice\0guess",
                "n,,n=alice,r=abc\nc=biws,r=NONCE,p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
                "y,a=b=2Cob,n=b=2Cob,r=abc,tokenauth=false\nc=eSws,r=NONCE,p=AA==",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "sasl-client",
        run: log_in,
        sample: |random| {
            let samples = [
                "r=NONCEabc,s=c2FsdA==,i=4096\nv=AAAA",
                "r=NONCE,s=,i=1\ne=other",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "bearer-token",
        run: read_bearer_token,
        sample: |random| {
            let claims = r#"{"sub":"a","iat":1,"exp":9e9,"nbf":0.5,"aud":["b"],"iss":"c"}"#;
            let token = URL_SAFE_NO_PAD.encode(claims);
            one_of(
                random,
                &[
                    claims,
                    &format!("n,a=a,\x01auth=Bearer {token}\x01x=y\x01\x01"),
                ],
            )
        },
    },
];

static GATE: LazyLock<Gate> = LazyLock::new(|| {
    let users = || [("alice".to_owned(), Secret::new(super::scram::random_word()))].into();
    let offer = |proof| Offer {
        proof,
        session_max: None,
    };
    let logins = Logins {
        offers: vec![
            offer(Proof::Plain(users())),
            offer(Proof::Scram(HASH, users())),
        ],
        request_bytes_max: usize::MAX,
        failure_delay: Duration::ZERO,
    };
    Gate::open("FUZZ", &logins).expect("it needs no keys")
});

fn nonce_of(token: &[u8]) -> String {
    let token = String::from_utf8_lossy(token);
    let nonce = token.split(',').find_map(|it| it.strip_prefix("r="));
    nonce.unwrap_or_default().into()
}

fn serve(input: &[u8]) {
    for mechanism in [Mechanism::Plain, Mechanism::Scram(HASH)] {
        let mut attempt = GATE.attempt(mechanism.name()).expect("it is on offer");
        let mut nonce = String::new();
        for token in String::from_utf8_lossy(input).lines() {
            let token = token.replace(NONCE, &nonce);
            match attempt.step(token.as_bytes(), &Users::default(), Timestamp(0)) {
                Ok(Step::Challenge(challenge)) => nonce = nonce_of(&challenge),
                Ok(Step::Admitted(_)) => panic!("it has logged in without the password"),
                Err(_) => break,
            }
        }
    }
}

fn log_in(input: &[u8]) {
    static IDENTITY: LazyLock<Identity> = LazyLock::new(|| {
        let account = Account::new("alice", &super::scram::random_word());
        Identity::new(Credentials::Scram(HASH, account))
    });
    let mut login = IDENTITY.login();
    let first = login.answer(&[]).ok().flatten().expect("the client begins");
    for reply in String::from_utf8_lossy(input).lines() {
        match login.answer(reply.replace(NONCE, &nonce_of(&first)).as_bytes()) {
            Ok(token) => assert!(token.is_some(), "it trusts a broker without the password"),
            Err(_) => break,
        }
    }
}

/// No mutation has a signature, so this also judges the input as claims that have passed one.
fn read_bearer_token(input: &[u8]) {
    if let Some((_, token)) = bearer::read_message(&String::from_utf8_lossy(input)) {
        token.split('.').for_each(|part| drop(jwks::decode(part)));
    }
    if let Ok(claims) = serde_json::from_slice(input) {
        drop(bearer::judge(
            &claims,
            &default_token_rules(),
            Timestamp(1000),
        ));
    }
}

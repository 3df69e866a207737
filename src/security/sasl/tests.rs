//! Both sides against each other, against the RFC's example, and against bad input.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::client::LoginError;
use super::scram::{self, Keys};
use super::{Admission, Denial, Gate, Identity, Step};
use crate::config::ScramHash::{Sha256, Sha512};
use crate::config::{Account, Config, Credentials, Mechanism, ScramHash, Secret, TokenSource};
use crate::metadata::{Hidden, Image, Record, User, Users};
use crate::runtime::Executor;
use crate::types::Timestamp;
use crate::types::seed::for_each_seed;

const NOW_SECONDS: i64 = 1_800_000_000;
const NOW: Timestamp = Timestamp(NOW_SECONDS * 1000);
const PLAIN_LINE: &str = "listener.name.sasl_plaintext.plain.sasl.jaas.config";

fn try_gate(settings: &[&str]) -> Result<Gate, String> {
    let settings = ["listeners=SASL_PLAINTEXT://:0"].iter().chain(settings);
    let loaded = Config::load(None, &Vec::from_iter(settings.map(|it| it.to_string())));
    let (config, _) = loaded.map_err(|error| error.to_string())?;
    Gate::open("L", &config.logins["SASL_PLAINTEXT"]).map_err(|error| error.to_string())
}

fn password_gate() -> Gate {
    let settings = [
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        &format!("{PLAIN_LINE}=PlainLoginModule required username=u password=p user_pat=easy;"),
        r#"sasl.scram.users=first="from file" "a=b,ç"=odd"#,
    ];
    try_gate(&settings).unwrap()
}

fn token_gate(url: &str, more: &[&str]) -> Gate {
    let settings = [
        "sasl.enabled.mechanisms=OAUTHBEARER",
        &format!("sasl.oauthbearer.jwks.endpoint.url={url}"),
        "sasl.oauthbearer.expected.issuer=us",
        "sasl.oauthbearer.expected.audience=other,brokers",
    ];
    try_gate(&[&settings, more].concat()).unwrap()
}

fn users_with(name: &str, password: &str) -> Users {
    let salted = scram::stretch(Sha512, &Secret::new(password), b"salt", 5000);
    let credential = Keys::of(Sha512, &salted).credential(b"salt".into(), 5000);
    let (name, credentials) = (name.into(), [(Sha512, credential)].into());
    let records = [
        Record::User(User { name, credentials }.into()),
        Record::DecoyKey(Hidden(b"key".into()).into()),
    ];
    let (mut image, mut copy) = (Image::default(), Image::default());
    image.replay(1, &records).unwrap();
    let snapshot = Record::decode_all(&Record::encode_all(&image.to_records(), 1));
    copy.replay(1, &snapshot.unwrap()).unwrap();
    assert_eq!(copy, image);
    copy.users().clone()
}

fn by_scram(hash: ScramHash, name: &str, password: &str) -> Identity {
    Identity::new(Credentials::Scram(hash, Account::new(name, password)))
}

/// Gives the name that was admitted.
fn log_in(gate: &Gate, identity: &Identity, users: &Users) -> Result<String, Denial> {
    let mut attempt = gate.attempt(identity.mechanism().name()).unwrap();
    let (mut login, mut reply) = (identity.login(), Bytes::new());
    loop {
        match attempt.step(&login.answer(&reply).unwrap().unwrap(), users, NOW)? {
            Step::Challenge(challenge) => reply = challenge,
            Step::Admitted(admission) => {
                assert_eq!(login.answer(&admission.last_token), Ok(None));
                return Ok(admission.principal.name().into());
            }
        }
    }
}

fn first_step(gate: &Gate, mechanism: &str, token: &str, users: &Users) -> Result<Step, Denial> {
    (gate.attempt(mechanism).unwrap()).step(token.as_bytes(), users, NOW)
}

fn present(gate: &Gate, token: &str) -> Result<Admission, Denial> {
    let message = format!("n,,\x01auth=Bearer {token}\x01extension=1\x01\x01");
    match first_step(gate, "OAUTHBEARER", &message, &Users::default())? {
        Step::Admitted(admission) => Ok(admission),
        Step::Challenge(_) => panic!("a token needs no second step"),
    }
}

struct Issuer(&'static str, EcdsaKeyPair);

impl Issuer {
    fn new(key_id: &'static str) -> Self {
        let random = &SystemRandom::new();
        let private = EcdsaKeyPair::generate_pkcs8(&ES256, random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(&ES256, private.as_ref(), random);
        Self(key_id, pair.unwrap())
    }

    fn keys(&self) -> String {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
        let shared = json!({"kty": "oct", "kid": self.0, "k": "c2hhcmVk"});
        let own = json!({"kty": "EC", "crv": "P-256", "kid": self.0, "x": x, "y": y});
        json!({"keys": [shared, own]}).to_string()
    }

    /// A good token, with these changes to its header and its claims. Null removes a field.
    fn token(&self, header: Value, claims: Value) -> String {
        let part = |mut fields: Value, changes: Value| {
            let fields = fields.as_object_mut().unwrap();
            fields.extend(changes.as_object().unwrap().clone());
            fields.retain(|_, value| !value.is_null());
            BASE64_URL_SAFE_NO_PAD.encode(json!(fields).to_string())
        };
        let (iat, exp) = (NOW_SECONDS, NOW_SECONDS + 600);
        let usual = json!({"sub": "tom", "iss": "us", "aud": "brokers", "iat": iat, "exp": exp});
        let header = part(json!({"alg": "ES256", "kid": self.0}), header);
        let signed = format!("{header}.{}", part(usual, claims));
        let signature = self.1.sign(&SystemRandom::new(), signed.as_bytes());
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature.unwrap());
        format!("{signed}.{signature}")
    }

    fn good_token(&self) -> String {
        self.token(json!({}), json!({}))
    }
}

/// A server on loopback that gives every request the same answer, and keeps their heads.
#[derive(Default)]
struct Site {
    answer: Mutex<(u16, String)>,
    requests: Mutex<Vec<String>>,
}

impl Site {
    fn start(status: u16, body: String) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let site = Arc::new(Self::default());
        site.set(status, body);
        let this = site.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
                let head = lines.by_ref().map_while(Result::ok);
                let head = String::from_iter(head.take_while(|line| !line.is_empty()));
                let (status, body) = this.answer.lock().unwrap().clone();
                this.requests.lock().unwrap().push(head);
                let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}", body.len());
                drop(write!(stream, "{head}\r\n\r\n{body}"));
                drop(lines.next());
            }
        });
        (site, url)
    }

    fn set(&self, status: u16, body: String) {
        *self.answer.lock().unwrap() = (status, body);
    }

    fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn scram_agrees_with_the_example_of_rfc_7677() {
    let nonces = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let salt = "W22ZaJ0SNY7soEsUEjb6gQ==";
    let transcript =
        format!("n=user,r=rOprNGfwEbeRWgbNEkqO,{nonces},s={salt},i=4096,c=biws,{nonces}");
    let salt = BASE64_STANDARD.decode(salt).unwrap();
    let salted = scram::stretch(Sha256, &Secret::new("pencil"), &salt, 4096);
    let keys = Keys::of(Sha256, &salted);
    assert_eq!(
        BASE64_STANDARD.encode(keys.proof(&transcript)),
        "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
    );
    assert_eq!(
        BASE64_STANDARD.encode(scram::sign(Sha256, keys.server(), &transcript)),
        "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    );
}

#[test]
fn plain_admits_only_the_users_of_its_line_under_their_own_names() {
    let (gate, users) = (password_gate(), users_with("sam", "easy"));
    let step = |token| first_step(&gate, "PLAIN", token, &users);
    let identity = Identity::new(Credentials::Plain(Account::new("pat", "easy")));
    assert_eq!(log_in(&gate, &identity, &users).unwrap(), "pat");
    assert!(matches!(step("pat\0pat\0easy"), Ok(Step::Admitted(_))));
    assert_eq!(step("sam\0pat\0easy"), Err(Denial::OtherName));
    for token in ["\0pat\0eas", "\0pat\0", "\0u\0p", "\0sam\0easy", "\0\0"] {
        assert_eq!(
            step(token).unwrap_err().public(),
            Denial::UnknownUser.public()
        );
    }
    for token in ["", "pat\0easy", "\0pat\0easy\0"] {
        assert_eq!(step(token), Err(Denial::Malformed));
    }
}

#[test]
fn a_scram_user_in_the_metadata_hides_the_one_in_the_settings() {
    let (gate, nobody, users) = (
        password_gate(),
        Users::default(),
        users_with("first", "new"),
    );
    for hash in ScramHash::ALL {
        let from_file = by_scram(hash, "first", "from file");
        assert_eq!(log_in(&gate, &from_file, &nobody).unwrap(), "first");
        assert!(log_in(&gate, &from_file, &users).is_err());
        assert!(log_in(&gate, &by_scram(hash, "a=b,ç", "odd"), &users).is_ok());
    }
    assert!(log_in(&gate, &by_scram(Sha512, "first", "new"), &users).is_ok());
    assert!(log_in(&gate, &by_scram(Sha256, "first", "new"), &users).is_err());
}

#[test]
fn an_unknown_user_gets_the_same_salt_from_every_broker_and_fails_like_a_wrong_password() {
    let (gates, users) = ([password_gate(), password_gate()], users_with("sam", "a"));
    let recipe = |gate, name: &str| {
        let step = first_step(gate, "SCRAM-SHA-512", &format!("n,,n={name},r=x"), &users);
        let Ok(Step::Challenge(challenge)) = step else {
            panic!("{step:?}");
        };
        challenge.slice(challenge.iter().position(|&it| it == b',').unwrap()..)
    };
    assert_eq!(recipe(&gates[0], "ghost"), recipe(&gates[1], "ghost"));
    assert_ne!(recipe(&gates[0], "ghost"), recipe(&gates[0], "other"));
    let [wrong, unknown] = ["sam", "ghost"]
        .map(|name| log_in(&gates[0], &by_scram(Sha512, name, "b"), &users).unwrap_err());
    assert_eq!(wrong.public(), unknown.public());
}

#[test]
fn a_first_message_has_room_for_the_longest_name_and_little_more() {
    let name = ",".repeat(crate::config::USER_NAME_BYTES_MAX);
    let (gate, users) = (password_gate(), users_with(&name, "a"));
    assert!(log_in(&gate, &by_scram(Sha512, &name, "a"), &users).is_ok());
    let padded = format!("n,,n=first,r=x,x={}", "x".repeat(5000));
    let step = first_step(&gate, "SCRAM-SHA-512", &padded, &users);
    assert_eq!(step, Err(Denial::Malformed));
}

#[test]
fn a_proof_is_good_for_one_challenge_and_the_client_checks_the_server() {
    let (gate, users) = (password_gate(), users_with("sam", "a"));
    let mut login = by_scram(Sha512, "sam", "a").login();
    let first = login.answer(b"").unwrap().unwrap();
    let [mut attempt, mut replay] = [(); 2].map(|()| gate.attempt("SCRAM-SHA-512").unwrap());
    let Ok(Step::Challenge(challenge)) = attempt.step(&first, &users, NOW) else {
        panic!("no challenge");
    };
    let proof = login.answer(&challenge).unwrap().unwrap();
    replay.step(&first, &users, NOW).unwrap();
    assert!(replay.step(&proof, &users, NOW).is_err());
    let deleted = attempt.step(&proof, &Users::default(), NOW);
    assert_eq!(deleted, Err(Denial::UnknownUser));
    assert_eq!(login.answer(b"v=AAAA"), Err(LoginError::Impostor));
    assert_eq!(login.answer(b""), Err(LoginError::Impostor));
}

#[test]
fn a_password_as_it_is_passes_for_users_of_either_kind() {
    let executor = Executor::start("test", None).unwrap();
    let admitted = futures_lite::future::block_on(executor.call(async || {
        let (gate, users, mut admitted) = (password_gate(), users_with("sam", "a"), Vec::new());
        for name in ["pat", "sam", "first", "ghost"] {
            for password in ["easy", "a", "from file", ""] {
                let outcome = gate.check_password(name, Secret::new(password), &users);
                admitted.extend(outcome.await.map(|user| format!("{user} {password}")));
            }
        }
        admitted
    }));
    assert_eq!(
        admitted,
        ["User:pat easy", "User:sam a", "User:first from file"]
    );
}

#[test]
fn a_token_needs_a_good_signature_and_the_right_claims() {
    let (issuer, file) = (Issuer::new("1"), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, issuer.keys()).unwrap();
    let url = format!("file://{}", file.path().display());
    let gate = token_gate(&url, &[]);
    let lifetime_s =
        |gate, token: &str| present(gate, token).map(|it| it.lifetime.unwrap().as_secs());
    let with_claims = |claims| lifetime_s(&gate, &issuer.token(json!({}), claims));
    assert_eq!(with_claims(json!({"aud": ["x", "brokers"]})), Ok(630));
    assert_eq!(with_claims(json!({"exp": NOW_SECONDS - 29})), Ok(1));
    assert_eq!(with_claims(json!({"nbf": NOW_SECONDS + 30})), Ok(630));
    assert!(with_claims(json!({"exp": 1e300})).is_ok());
    for name in ["sub", "iss", "aud", "iat", "exp"] {
        for value in [json!(null), json!(" "), json!(["x"])] {
            assert!(with_claims(json!({name: value})).is_err(), "{name} {value}");
        }
    }
    assert!(with_claims(json!({"exp": NOW_SECONDS - 30})).is_err());
    assert!(with_claims(json!({"nbf": NOW_SECONDS + 31})).is_err());
    assert!(with_claims(json!({"nbf": "soon"})).is_err());

    let with_header = |header| present(&gate, &issuer.token(header, json!({})));
    assert!(with_header(json!({"kid": null})).is_ok());
    assert!(with_header(json!({"kid": "2"})).is_err());
    assert!(with_header(json!({"crit": ["x"]})).is_err());
    assert!(present(&gate, &Issuer::new("1").good_token()).is_err());
    for algorithm in ["none", "HS256", "RS256", "ES384"] {
        let token = issuer.token(json!({"alg": algorithm}), json!({}));
        let (signed, _) = token.rsplit_once('.').unwrap();
        let keyed = BASE64_URL_SAFE_NO_PAD.encode(scram::sign(Sha256, b"shared", signed));
        for token in [&token, &format!("{signed}."), &format!("{signed}.{keyed}")] {
            assert!(present(&gate, token).is_err(), "{token}");
        }
    }
    let as_other = format!("n,a=root,\x01auth=Bearer {}\x01\x01", issuer.good_token());
    let step = first_step(&gate, "OAUTHBEARER", &as_other, &Users::default());
    assert_eq!(step, Err(Denial::OtherName));

    let own = "listener.name.sasl_plaintext.oauthbearer.connections.max.reauth.ms=5000";
    let gate = token_gate(&url, &["sasl.oauthbearer.sub.claim.name=mail", own]);
    let token = issuer.token(json!({}), json!({"mail": "t@x"}));
    assert_eq!(present(&gate, &token).unwrap().principal.name(), "t@x");
    assert_eq!(lifetime_s(&gate, &token), Ok(5));
}

#[test]
fn keys_follow_their_issuer_and_outlast_its_outages() {
    let (old, new) = (Issuer::new("1"), Issuer::new("2"));
    let (site, url) = Site::start(503, old.keys());
    let gate = token_gate(
        &url,
        &["sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms=5"],
    );
    let admits = |issuer: &Issuer| present(&gate, &issuer.good_token()).is_ok();
    assert!(!admits(&old));
    site.set(200, old.keys());
    eventually(|| admits(&old));
    for broken in ["<html>".into(), " ".repeat(1 << 20) + &new.keys()] {
        site.set(200, broken);
        let count = site.count();
        eventually(|| !admits(&new) && site.count() > count + 1);
        assert!(admits(&old));
    }
    site.set(200, new.keys());
    eventually(|| admits(&new));
    assert!(!admits(&old));
}

#[test]
fn unknown_keys_do_not_flood_the_issuer_and_a_token_is_fetched_once() {
    let issuer = Issuer::new("1");
    let (keys, url) = Site::start(200, issuer.keys());
    let gate = token_gate(
        &url,
        &["sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms=3600000"],
    );
    let strange = Issuer::new("2").good_token();
    assert!((0..100).all(|_| present(&gate, &strange).is_err()));

    let answer = json!({"access_token": issuer.good_token(), "expires_in": 3600});
    let (tokens, url) = Site::start(200, answer.to_string());
    let (client, scope) = (Account::new("id", "word"), None);
    let identity = Identity::new(Credentials::Bearer(TokenSource::Issuer {
        url,
        client,
        scope,
    }));
    for _ in 0..2 {
        assert_eq!(log_in(&gate, &identity, &Users::default()).unwrap(), "tom");
    }
    assert_eq!((keys.count(), tokens.count()), (1, 1));
    assert!(tokens.requests.lock().unwrap()[0].contains("Basic aWQ6d29yZA=="));
}

#[test]
fn a_token_in_a_file_is_read_at_each_login() {
    let (issuer, folder) = (Issuer::new("1"), tempfile::tempdir().unwrap());
    let (_site, url) = Site::start(200, issuer.keys());
    let (gate, path) = (token_gate(&url, &[]), folder.path().join("token"));
    let url = format!("file://{}", path.display());
    let setting = |name: &str| name.ends_with("token.endpoint.url").then_some(&*url);
    let identity = Identity::new(Credentials::read(Mechanism::OAuthBearer, setting).unwrap());
    let missing = identity.login().answer(b"");
    assert!(matches!(missing, Err(LoginError::NoToken { .. })));
    for name in ["ann", "bob"] {
        let token = issuer.token(json!({}), json!({"sub": name}));
        std::fs::write(&path, token + "\n").unwrap();
        assert_eq!(log_in(&gate, &identity, &Users::default()).unwrap(), name);
    }
}

#[test]
fn garbage_admits_nobody() {
    let (_site, url) = Site::start(200, Issuer::new("1").keys());
    let (gates, users) = ([password_gate(), token_gate(&url, &[])], Users::default());
    let pieces = "n,,|n,a=|y,|,|n=|first|r=|c=biws|p=|=2C|=|\0|\x01|auth=Bearer |e30|.|é";
    let pieces = Vec::from_iter(pieces.split('|'));
    for_each_seed(500, |seed| {
        let random = &mut fastrand::Rng::with_seed(seed);
        for (gate, mechanism) in (gates.iter()).flat_map(|it| it.mechanisms().map(move |m| (it, m)))
        {
            let mut attempt = gate.attempt(mechanism.name()).unwrap();
            let mut token =
                String::from(["", "n,,n=first,r=", "n,,\x01auth=Bearer "][random.usize(..3)]);
            for _ in 0..2 {
                token.extend((0..random.u8(..9)).map(|_| pieces[random.usize(..pieces.len())]));
                let step = attempt.step(std::mem::take(&mut token).as_bytes(), &users, NOW);
                assert!(!matches!(step, Ok(Step::Admitted(_))));
            }
        }
    });
}

#[test]
fn settings_that_cannot_work_stop_the_start_without_showing_a_secret() {
    let plain = |line| format!("PLAIN|{PLAIN_LINE}={line}");
    let oauth = "OAUTHBEARER|sasl.oauthbearer.jwks.endpoint.url=file:/dev/null";
    let any_issuer = format!("{oauth}|sasl.oauthbearer.allow.unverified.issuer=true");
    let cases = [
        (String::new(), "the listener SASL_PLAINTEXT needs PLAIN"),
        (
            "PLAIN|sasl.jaas.config=PlainLoginModule required user_a=hush;".into(),
            PLAIN_LINE,
        ),
        (plain("PlainLoginModule required user_a=hush"), "semicolon"),
        (
            plain("PlainLoginModule required user_a=x hush;"),
            "option number 2",
        ),
        (
            plain("hush.Ldap required user_a=hush;"),
            "Kafka's PlainLoginModule",
        ),
        (
            "SCRAM-SHA-256|sasl.scram.users=a:hush".into(),
            "sasl.scram.users is not valid",
        ),
        (
            "SCRAM-SHA-256|sasl.server.callback.handler.class=Own".into(),
            "must be Kafka's",
        ),
        ("OAUTHBEARER".into(), "unsigned tokens are refused"),
        (
            format!("{oauth}|sasl.oauthbearer.token.endpoint.url=http://a:hush@b/"),
            "no password",
        ),
        (oauth.into(), "sasl.oauthbearer.expected.issuer"),
        (any_issuer.clone(), "sasl.oauthbearer.expected.audience"),
        (
            any_issuer + "|sasl.oauthbearer.expected.audience=a",
            "not a JSON web key set",
        ),
    ];
    for (settings, expected) in cases {
        let settings = format!("sasl.enabled.mechanisms={settings}");
        let error = try_gate(&Vec::from_iter(settings.split('|')))
            .err()
            .unwrap();
        assert!(
            error.contains(expected) && !error.contains("hush"),
            "{error}"
        );
    }
}

#[test]
fn mechanisms_that_no_listener_uses_get_a_warning() {
    let (_, warnings) = Config::load(None, &["sasl.enabled.mechanisms=PLAIN".into()]).unwrap();
    assert!(
        warnings[0]
            .to_string()
            .contains("no listener of this node uses SASL")
    );
}

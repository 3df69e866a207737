//! What a connection may do before, during and after its login.

use kafka_protocol::ResponseError::{
    IllegalSaslState, SaslAuthenticationFailed, UnsupportedSaslMechanism,
};
use kafka_protocol::messages::{
    ApiVersionsRequest, MetadataRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};

use crate::support::batches::batch;
use crate::support::http::WITH_HTTP;
use crate::support::login::SCRAM;
use crate::support::metrics::scrape;
use crate::support::requests::{self, text};
use crate::support::{Broker, Client, KIB, OK, assert_mentions, frame, wait_until};
use crate::versions::versions;

fn expect_served(client: &mut Client) {
    assert_eq!(
        client.call(12, &MetadataRequest::default()).brokers.len(),
        1
    );
}

#[test]
fn a_client_logs_in_in_every_version() {
    let broker = Broker::with_logins(&[]);
    let open = &mut broker.connect();
    assert_eq!(versions::<SaslHandshakeRequest>(open), 0..=1);
    for version in versions::<SaslAuthenticateRequest>(open) {
        let mut client = broker.stranger();
        assert_eq!(
            client.call(0, &ApiVersionsRequest::default()).error_code,
            OK
        );
        assert_eq!(client.shake_hands(1, "PLAIN"), OK);
        let answer = client.authenticate(version, "\0pat\0hush-pat");
        assert_eq!((answer.error_code, answer.session_lifetime_ms), (OK, 0));
        expect_served(&mut client);
    }

    let mut old = broker.stranger();
    assert_eq!(old.shake_hands(0, "PLAIN"), OK);
    old.write(&frame(&[b"\0pat\0hush-pat"]));
    assert_eq!(old.read_frame(), "");
    expect_served(&mut old);

    let mut client = broker.stranger();
    assert_eq!(client.log_in_by_scram("root", "hush-root").error_code, OK);
    client.create("t", 1, &[]);
    client.produce("t", 0, batch(&[&"x".repeat(200 * KIB)]));
    for client in [&mut client, open] {
        assert_eq!(client.shake_hands(1, SCRAM), IllegalSaslState.code());
        assert_eq!(
            client.authenticate(2, "").error_code,
            IllegalSaslState.code()
        );
        expect_served(client);
    }
}

#[test]
fn nothing_is_served_before_a_login_or_after_one_that_failed() {
    let broker = Broker::with_logins(&[]);
    let create = requests::create("t", 1, &[]);
    let steps: [fn(&mut Client); 3] = [
        |_| {},
        |client| assert_eq!(client.shake_hands(1, "PLAIN"), OK),
        |client| {
            assert_eq!(client.shake_hands(1, SCRAM), OK);
            assert_eq!(client.authenticate(2, "n,,n=root,r=x").error_code, OK);
        },
    ];
    for step in steps {
        let mut client = broker.stranger();
        step(&mut client);
        client.send(7, &create);
        client.expect_closed();
    }

    let mut hasty = broker.stranger();
    assert_eq!(hasty.shake_hands(1, "PLAIN"), OK);
    let wrong = SaslAuthenticateRequest::default().with_auth_bytes("\0pat\0no".into());
    let ((first, sent), (second, _)) = (hasty.encode(2, &wrong), hasty.encode(7, &create));
    hasty.write(&[frame(&[&first]), frame(&[&second])].concat());
    assert_eq!(
        hasty.receive(sent).error_code,
        SaslAuthenticationFailed.code()
    );
    hasty.expect_closed();

    let mut old = broker.stranger();
    assert_eq!(old.shake_hands(0, "PLAIN"), OK);
    old.write(&frame(&[b"\0pat\0no"]));
    old.expect_closed();

    let mut client = broker.stranger();
    let answer = client.call(
        1,
        &SaslHandshakeRequest::default().with_mechanism(text("GSSAPI")),
    );
    assert_eq!(answer.error_code, UnsupportedSaslMechanism.code());
    assert_eq!(
        answer.mechanisms,
        ["PLAIN", SCRAM, "SCRAM-SHA-512"].map(text)
    );
    client.expect_closed();

    let mut large = broker.stranger();
    large.write(&(64 * KIB as u32 + 1).to_be_bytes());
    large.expect_closed();
    assert_ne!(broker.connect().describe("t").error_code, OK);
    let causes = [
        "CREATE_TOPICS out of turn",
        "sasl.server.max.receive.size is 65536",
    ];
    assert_mentions(&broker.log(), &causes);
}

#[test]
fn a_login_has_a_time_limit_and_a_refusal_is_held_back() {
    let broker = Broker::with_logins(&["connection.login.timeout.ms=50"]);
    let (mut open, mut silent, mut slow) = (broker.connect(), broker.stranger(), broker.stranger());
    slow.write(&[0, 0, 1]);
    silent.expect_closed();
    slow.expect_closed();
    expect_served(&mut open);
    assert_mentions(&broker.log(), &["connection.login.timeout.ms"]);

    let mut broker = Broker::with_logins(&["connection.failed.authentication.delay.ms=600000"]);
    let mut client = broker.stranger();
    client.send(1, &SaslHandshakeRequest::default());
    wait_until("it has failed", || {
        broker.log().contains("failed to log in")
    });
    client.expect_silence();
    broker.stop();
}

#[test]
fn a_login_is_renewed_by_the_same_user_and_mechanism_or_expires() {
    let brief = "listener.name.sasl_plaintext.scram-sha-256.connections.max.reauth.ms=1";
    let broker = Broker::with_logins(&["connections.max.reauth.ms=600000", brief]);
    let logged_in = || {
        let mut client = broker.stranger();
        assert_eq!(
            client
                .log_in_by_plain("pat", "hush-pat")
                .session_lifetime_ms,
            600_000
        );
        client
    };
    let mut client = logged_in();
    assert_eq!(client.log_in_by_plain("pat", "hush-pat").error_code, OK);
    expect_served(&mut client);
    for (mechanism, token) in [
        ("PLAIN", "\0pam\0hush-pam"),
        ("PLAIN", "\0pat\0no"),
        (SCRAM, "n,,n=pat,r=x"),
    ] {
        let mut client = logged_in();
        assert_eq!(client.shake_hands(1, mechanism), OK);
        assert_eq!(
            client.authenticate(2, token).error_code,
            SaslAuthenticationFailed.code()
        );
        client.expect_closed();
    }

    let mut client = broker.stranger();
    assert_eq!(
        client
            .log_in_by_scram("root", "hush-root")
            .session_lifetime_ms,
        1
    );
    client.expect_silence();
    assert_eq!(client.log_in_by_scram("root", "hush-root").error_code, OK);
    client.expect_silence();
    client.send(12, &MetadataRequest::default());
    client.expect_closed();
}

#[test]
fn failures_look_alike_and_are_all_counted_but_not_all_logged() {
    let broker = Broker::with_logins(&[WITH_HTTP, "num.shards=1"]);
    let wrong = broker.stranger().log_in_by_scram("root", "hush");
    assert_eq!(wrong.error_code, SaslAuthenticationFailed.code());
    assert_eq!(broker.stranger().log_in_by_scram("hush", "hush"), wrong);
    for name in ["pat", "hush"].repeat(14) {
        assert_eq!(broker.stranger().log_in_by_plain(name, "hush"), wrong);
    }
    let log = broker.log();
    assert_mentions(
        &log,
        &[
            "by PLAIN, it gave a wrong password for \"pat\"",
            "an unknown user",
        ],
    );
    assert!(
        log.matches("failed to log in").count() < 30 && !log.contains("hush"),
        "{log}"
    );
    let page = scrape(&broker);
    assert_mentions(&page, &["failed_logins_total{shard=\"0\"} 30"]);
}

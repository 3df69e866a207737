//! Whom the API and the console let in, and with which rights.

use serde_json::json;

use crate::acls::AUTHORIZER;
use crate::between_nodes::secured_cluster;
use crate::support::commands::ask;
use crate::support::http::{WITH_HTTP, column};
use crate::support::tls::Authority;
use crate::support::{Broker, Client, assert_mentions, frame, wait_until};

const ACT_FOR: i16 = 10_020;

#[test]
fn without_logins_other_sites_and_foreign_names_are_refused() {
    let broker = Broker::running(&[WITH_HTTP, "http.hosts=mq.example"]);
    let http = broker.http();
    for (header, status) in [
        (format!("Origin: http://{}", http.address).as_str(), 201),
        ("Host: localhost:1", 409),
        ("Host: mq.example", 409),
        ("Host: elsewhere.example", 403),
        ("Origin: http://elsewhere.example", 403),
        ("Origin: http://127.0.0.1:1", 403),
        ("Origin: null", 403),
        ("Sec-Fetch-Site: same-site", 403),
        ("Content-Type: text/plain", 415),
    ] {
        let answer = http.with(header).send("POST topics", json!({"name": "t"}));
        assert_eq!(answer.status, status, "{header}");
    }
    let browser = http
        .with("User-Agent: Mozilla/5.0")
        .with("Accept-Language: en");
    let from = |host| {
        browser
            .with(&format!("Referer: http://{host}/"))
            .status("GET topics")
    };
    assert_eq!(
        [
            from("elsewhere.example"),
            from(&http.address),
            browser.status("GET topics")
        ],
        [403, 200, 403]
    );
    let foreign = http.with("Host: elsewhere.example");
    let statuses = ["GET /", "GET topics", "GET /metrics"].map(|it| foreign.status(it));
    assert_eq!(statuses, [403, 403, 200]);
    let link = http
        .with("Sec-Fetch-Site: cross-site")
        .with("Sec-Fetch-Mode: navigate");
    assert_eq!(
        ["GET /", "GET topics"].map(|it| link.status(it)),
        [200, 403]
    );
    assert_mentions(
        &http.send("GET /", "").head,
        &["frame-ancestors 'none'", "nosniff"],
    );
}

#[test]
fn a_listener_with_logins_brings_its_users_and_acls_to_the_api() {
    let broker = Broker::with_logins(&[
        WITH_HTTP,
        AUTHORIZER,
        "super.users=User:ANONYMOUS;User:root",
    ]);
    let http = broker.http();
    let lines = [
        "GET /",
        "GET /main.js",
        "GET topics",
        "GET load",
        "GET /healthz",
        "GET /metrics",
    ];
    assert_eq!(
        lines.map(|it| http.status(it)),
        [401, 401, 401, 401, 200, 200]
    );
    assert_mentions(&http.send("GET /", "").head, &["WWW-Authenticate: Basic"]);
    for (name, password) in [
        ("pat", "hush-pam"),
        ("root", "hush"),
        ("nobody", ""),
        ("", ""),
    ] {
        assert_eq!(
            http.as_user(name, password).status("GET topics"),
            401,
            "{name}"
        );
    }
    assert!(!broker.log().contains("hush"));

    let [root, pat] = ["root", "pat"].map(|name| http.as_user(name, &format!("hush-{name}")));
    for name in ["open", "secret"] {
        root.call("POST topics", json!({"name": name}));
    }
    ask(&broker, "acl add --user pat --operation read --topic open");
    assert_eq!(
        column(&pat.get("topics")["topics"], "name"),
        json!(["open"])
    );
    assert!(pat.get("topics/open")["configs"].is_null());
    for (line, body, status) in [
        ("GET topics/open/records", "", 200),
        ("GET topics/secret/records", "", 403),
        ("GET topics/secret/find", "", 403),
        ("GET topics/absent", "", 403),
        ("POST topics/open/records", r#"{"records":[{}]}"#, 403),
        ("DELETE topics/open", "", 403),
        ("POST topics", r#"{"name":"mine"}"#, 403),
        (
            "POST groups/g/reset",
            r#"{"to":"end","topics":["open"]}"#,
            403,
        ),
    ] {
        assert_eq!(pat.send(line, body).status, status, "{line}");
    }
    wait_until("the audit log has the user", || {
        broker.log().contains("User:pat")
    });
}

#[test]
fn on_another_broker_a_user_has_its_own_rights_and_not_the_nodes() {
    let authority = Authority::new();
    let mut cluster = secured_cluster(&authority, "SASL_SSL");
    cluster.create("t", 3, 1, &[]);
    let ann = cluster.node(1).http().as_user("ann", "a");
    let read = |index| ann.status(&format!("GET topics/t/records?partition={index}"));
    (0..3).for_each(|index| cluster.produce("t", index, "v"));
    for (operation, status) in [("describe", 403), ("read", 200)] {
        ask(
            cluster.node(1),
            &format!("acl add --user ann --operation {operation} --topic t --host 127.0.0.1"),
        );
        wait_until("all brokers know the right", || {
            ann.status("GET topics/t") == 200
        });
        wait_until("the right decides", || [0, 1, 2].map(read) == [status; 3]);
    }
}

#[test]
fn a_client_cannot_act_for_another_user() {
    let broker = Broker::running(&[]);
    let mut client = Client::connect(&broker.address());
    let header = [
        &ACT_FOR.to_be_bytes()[..],
        &[0, 0, 0, 0, 0, 1, 0xff, 0xff, 0],
    ]
    .concat();
    client.write(&frame(&[&header, b"\x05root\x0a127.0.0.1\0"]));
    client.expect_closed();
}

#[test]
fn over_tls_a_certificate_is_a_login_if_that_is_asked_for_by_name() {
    let authority = Authority::new();
    let identity = authority.write("ann", &authority.issue("ann", &[]));
    let mut broker = Broker::new(&["listeners=SSL://127.0.0.1:0", "ssl.client.auth=required"]);
    broker.set("http.listener=https://127.0.0.1:0");
    (authority.settings("node", &["127.0.0.1"]).iter()).for_each(|it| broker.set(it));
    let send = |broker: &Broker, identity, line| {
        let http = broker.http();
        http.send_on(authority.connect(&http.address, identity).0, line, "")
    };
    broker.start();
    assert_eq!(send(&broker, None, "GET /healthz").status, 200);
    assert_mentions(
        &send(&broker, Some(&identity), "GET load").body,
        &["listener.name.http.ssl.client.auth"],
    );

    broker.stop();
    broker.set("listener.name.http.ssl.client.auth=requested");
    broker.start();
    assert_eq!(send(&broker, None, "GET topics").status, 401);
    assert_eq!(send(&broker, Some(&identity), "GET topics").status, 200);
    assert_mentions(
        &send(&broker, Some(&identity), "GET load").body,
        &[r#""user":"CN=ann""#],
    );
}

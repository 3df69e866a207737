//! Says whose request this is, and keeps out those that a page of another site has made.
//!
//! A browser sends its user's login, and reaches its user's loopback, for any page that asks.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Request, Response, Status};
use crate::broker::Node;
use crate::config::{Config, Secret};
use crate::metadata::Image;
use crate::metrics::{self, Counter};
use crate::runtime::time;
use crate::security::sasl::Denial;
use crate::security::{FailureLog, Principal};

static FAILURES: FailureLog = FailureLog::with_lines_a_minute(20);

pub async fn admit(
    node: &Node,
    image: &Image,
    request: &Request<'_>,
) -> Result<Principal, Response> {
    if is_from_another_site(request) {
        return Err(Response::error(
            Status::Forbidden,
            "requests from other sites are refused",
        ));
    }
    if node.config.requires_login() {
        return log_in(node, image, request).await;
    }
    // Whoever controls a name can point it at this host, and so become the same site.
    if !is_own_name(&node.config, request.header("Host").unwrap_or_default()) {
        let cause = "this node does not know itself by the name in Host; add it to http.hosts";
        return Err(Response::error(Status::Forbidden, cause));
    }
    Ok(request
        .certified
        .clone()
        .unwrap_or_else(Principal::anonymous))
}

/// A link to the console may come from anywhere.
fn is_from_another_site(request: &Request<'_>) -> bool {
    let is_link = request.only_reads()
        && request.path == "/"
        && request.header("Sec-Fetch-Mode") == Some("navigate");
    let is_own = |url: &str| {
        let hosts = url.split('/').nth(2).zip(request.header("Host"));
        hosts.is_some_and(|(theirs, own)| theirs.eq_ignore_ascii_case(own))
    };
    let is_browser = request.header("Accept-Language").is_some()
        && (request.header("User-Agent")).is_some_and(|it| it.starts_with("Mozilla/"));
    let is_foreign = match request.header("Sec-Fetch-Site") {
        Some(site) => !matches!(site, "same-origin" | "none") && !is_link,
        // Without TLS, browsers send that header only to loopback.
        None => {
            is_browser
                && request.path.starts_with("/api/")
                && !request.header("Referer").is_some_and(is_own)
        }
    };
    is_foreign || request.header("Origin").is_some_and(|it| !is_own(it))
}

fn is_own_name(config: &Config, host: &str) -> bool {
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let name = (host.rsplit_once(':').filter(|(_, port)| is_port(port))).map_or(host, |it| it.0);
    let name = name.trim_start_matches('[').trim_end_matches([']', '.']);
    let machine = rustix::system::uname();
    let listeners = config.listeners.iter();
    let mut own = (listeners.flat_map(|it| [&it.host, &it.advertised_host]))
        .chain(config.http_listener.iter().map(|it| &it.address.host))
        .chain(&config.http_hosts)
        .map(String::as_str)
        .chain(["localhost"])
        .chain(machine.nodename().to_str());
    name.parse::<IpAddr>().is_ok()
        || (!name.is_empty() && own.any(|it| it.eq_ignore_ascii_case(name)))
}

async fn log_in(node: &Node, image: &Image, request: &Request<'_>) -> Result<Principal, Response> {
    let refuse = |cause| {
        let challenge = r#"Basic realm="Corelane", charset="UTF-8""#;
        Response::error(Status::Unauthorized, cause).with_header("WWW-Authenticate", challenge)
    };
    let Some(authorization) = request.header("Authorization") else {
        return request
            .certified
            .clone()
            .ok_or_else(|| match node.gates.is_empty() {
                true => refuse(
                    "show a certificate; that needs https:// in http.listener, and \
                 listener.name.http.ssl.client.auth=requested",
                ),
                false => refuse("log in with a name and password, or with a bearer token"),
            });
    };
    let denial = match check(node, image, authorization).await {
        Ok(user) => return Ok(user),
        Err(denial) => denial,
    };
    metrics::add(Counter::FailedLogins, 1);
    FAILURES.warn(format_args!(
        "{} failed to log in over HTTP: {denial}",
        request.peer
    ));
    let delay = node.gates.values().map(|gate| gate.failure_delay).max();
    time::sleep(delay.unwrap_or_default()).await;
    Err(refuse("wrong name, password or token"))
}

/// A browser asks only for a name and a password, so a token may be the password of no name.
async fn check(node: &Node, image: &Image, authorization: &str) -> Result<Principal, Denial> {
    let (scheme, proof) = authorization.split_once(' ').ok_or(Denial::Malformed)?;
    let pair = match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(format!(":{}", proof.trim())),
        "basic" => (BASE64_STANDARD.decode(proof.trim()).ok()).and_then(|it| it.try_into().ok()),
        _ => None,
    };
    let (name, secret) =
        (pair.as_deref().and_then(|it| it.split_once(':'))).ok_or(Denial::Malformed)?;
    let mut denial = Denial::UnknownUser;
    for gate in node.gates.values() {
        let outcome = match name {
            "" => gate.check_token(secret, time::wall_clock()),
            _ => Some(
                gate.check_password(name, Secret::new(secret), image.users())
                    .await,
            ),
        };
        match outcome {
            Some(Ok(user)) => return Ok(user),
            Some(Err(Denial::UnknownUser)) | None => {}
            Some(Err(cause)) => denial = cause,
        }
    }
    Err(denial)
}

#[test]
fn only_addresses_and_this_nodes_names_are_its_own() {
    let settings = [
        "http.hosts=mq.example",
        "advertised.listeners=PLAINTEXT://b1.example:1",
    ];
    let (config, _) = Config::load(None, &settings.map(String::from)).unwrap();
    for host in [
        "127.0.0.1:8092",
        "[::1]:80",
        "[::1]",
        "LocalHost.:1",
        "mq.example",
        "b1.example:2",
    ] {
        assert!(is_own_name(&config, host), "{host}");
    }
    for host in [
        "",
        ":80",
        "x.mq.example",
        "localhost.example",
        "127.0.0.1.example:80",
    ] {
        assert!(!is_own_name(&config, host), "{host}");
    }
}

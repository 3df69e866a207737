//! `/api/v1`: one table of routes, each served on a thread of its own by a blocking client.
//!
//! `openapi.json` describes them, and a test holds the two together.

mod cluster;
mod fault;
mod groups;
mod load;
mod page;
mod records;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use self::fault::{Fault, Result};
use super::{Door, Request, Response, Status};
use crate::broker::Node;
use crate::client::{Agent, Bootstrap, CLIENT_ID, Client};
use crate::config::Address;
use crate::metadata::{Image, Traffic};
use crate::runtime::{self, net, time};
use crate::security::Principal;
use crate::types::TopicName;

/// Each may hold a fetch and an inflated batch, outside `memory.bytes`.
pub const WORKERS: usize = 4;
/// With those that wait for a worker. It leaves connections for health checks.
pub const CALLS_MAX: usize = 48;
/// For each answer of a broker, and for a cluster to settle.
const PATIENCE: Duration = Duration::from_secs(10);

const DESCRIPTION: &str = include_str!("openapi.json");

#[derive(Clone, Copy)]
enum Handler {
    Description,
    Load,
    Blocking(Work),
    /// For one that counts against a quota.
    Metered(Traffic, Work),
}

type Work = fn(Client, &Call) -> Result<Response>;

const ROUTES: &[(&str, &str, Handler)] = {
    use Handler::{Blocking, Description, Load, Metered};
    use Traffic::{Fetch, Produce};
    &[
        ("GET", "openapi.json", Description),
        ("GET", "load", Load),
        ("GET", "cluster", Blocking(cluster::status)),
        ("GET", "brokers", Blocking(cluster::brokers)),
        ("GET", "topics", Blocking(topics::list)),
        ("POST", "topics", Blocking(topics::create)),
        ("GET", "topics/{topic}", Blocking(topics::describe)),
        ("PATCH", "topics/{topic}", Blocking(topics::alter)),
        ("DELETE", "topics/{topic}", Blocking(topics::delete)),
        (
            "GET",
            "topics/{topic}/records",
            Metered(Fetch, records::read),
        ),
        (
            "POST",
            "topics/{topic}/records",
            Metered(Produce, records::write),
        ),
        ("POST", "topics/{topic}/read", Metered(Fetch, records::read)),
        ("GET", "topics/{topic}/find", Metered(Fetch, records::find)),
        ("GET", "groups", Blocking(groups::list)),
        ("GET", "groups/{group}", Blocking(groups::describe)),
        ("DELETE", "groups/{group}", Blocking(groups::delete)),
        ("POST", "groups/{group}/reset", Blocking(groups::reset)),
    ]
};

/// What a handler gets of a request.
struct Call {
    /// The topic or group in the path.
    name: String,
    query: String,
    body: Option<Bytes>,
}

pub async fn answer(
    door: &Door,
    node: &Arc<Node>,
    image: &Image,
    user: Principal,
    path: &str,
    request: &Request<'_>,
) -> Result<Response, Response> {
    let method = if request.only_reads() {
        "GET"
    } else {
        &request.method
    };
    let (handler, name) = route(method, path)?;
    let serve = match handler {
        Handler::Description => return Ok(Response::json(DESCRIPTION.trim_end())),
        Handler::Load => return Ok(load::measure(node, &user).await),
        Handler::Blocking(serve) => serve,
        Handler::Metered(traffic, serve) => {
            check_quota(node, image, &user, traffic).map(|()| serve)?
        }
    };
    let call = Call {
        name,
        query: request.query.clone(),
        body: match method {
            "POST" | "PATCH" => Some(json_body(request).await?),
            _ => None,
        },
    };
    let bootstrap = way_in(door, node, image, user, request)?;
    let _place = door.calls.try_take(1).ok_or_else(|| {
        let cause = format!("{CALLS_MAX} calls are at work or waiting");
        Response::error(Status::Unavailable, cause).with_header("Retry-After", "1")
    })?;
    request.is_at_work.set(true);
    let turn = door.workers.take().await;
    let work = move || serve(Client::connect(&bootstrap, PATIENCE)?, &call);
    // A task of its own keeps the turn until the work is done, even if the client leaves.
    let done = runtime::spawn(async move {
        let _turn = turn;
        runtime::on_own_thread("api", work).await
    });
    match done.await {
        Ok(outcome) => outcome.map_err(Response::from),
        Err(error) => Err(Response::error(
            Status::Unavailable,
            format!("cannot start a thread: {error}"),
        )),
    }
}

/// Each call has new connections, so muting one holds nobody back.
fn check_quota(
    node: &Node,
    image: &Image,
    user: &Principal,
    traffic: Traffic,
) -> Result<(), Response> {
    let quota = image.quotas().find(traffic, user.name(), CLIENT_ID);
    match quota.map(|quota| node.quotas.account(quota).charge(0, time::now())) {
        None | Some(Duration::ZERO) => Ok(()),
        Some(delay) => Err(
            Response::error(Status::TooMany, "this user is over its quota")
                .with_header("Retry-After", &(delay.as_secs() + 1).to_string()),
        ),
    }
}

/// Also gives the name in the path.
fn route(method: &str, path: &str) -> Result<(Handler, String), Response> {
    let mut parts = Vec::from_iter(path.trim_end_matches('/').split('/'));
    let name = parts.get_mut(1).map_or("", std::mem::take);
    let is_at = |pattern: &str| {
        let pattern = pattern
            .split('/')
            .map(|it| if it.starts_with('{') { "" } else { it });
        pattern.eq(parts.iter().copied())
    };
    let routes = Vec::from_iter(ROUTES.iter().filter(|(_, pattern, _)| is_at(pattern)));
    let name = percent_decode_str(name).decode_utf8();
    match (routes.iter().find(|(own, ..)| *own == method), name) {
        (Some((.., handler)), Ok(name)) => Ok((*handler, name.into())),
        (Some(_), Err(_)) => Err(Response::error(Status::BadRequest, "the path is not UTF-8")),
        (None, _) if routes.is_empty() => Err(Response::error(
            Status::NotFound,
            "/api/v1/openapi.json lists the paths",
        )),
        (None, _) => Err(Response::only_for(
            &Vec::from_iter(routes.iter().map(|it| it.0)).join(", "),
        )),
    }
}

/// No form can have this type, and no script of another site without asking first.
async fn json_body(request: &Request<'_>) -> Result<Bytes, Response> {
    let media_type = request
        .header("Content-Type")
        .and_then(|it| it.split(';').next());
    if !media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Response::error(
            Status::UnsupportedType,
            "send Content-Type: application/json",
        ));
    }
    request.body().await
}

fn way_in(
    door: &Door,
    node: &Node,
    image: &Image,
    user: Principal,
    request: &Request<'_>,
) -> Result<Bootstrap, Response> {
    let own = (image.broker(node.config.node_id))
        .and_then(|broker| broker.endpoint(&node.config.role.peer_listener))
        .ok_or_else(|| Response::error(Status::Unavailable, "this node is not in the cluster"))?;
    let (host, port) = (own.host.clone(), own.port);
    let address = Address { host, port }.to_string();
    let shard = node.shards[fastrand::usize(..node.shards.len())].clone();
    let (usher, peer, guest) = (door.usher, request.peer, user.clone());
    let enter = move || {
        let ((inside, outside), guest) = (net::pair()?, guest.clone());
        shard.submit(move || usher(guest, inside, peer));
        Ok(outside)
    };
    let dialer = node.dialer.as_agent(Agent {
        user,
        host: peer.ip(),
        own_address: address.clone(),
        enter: Arc::new(enter),
    });
    Ok(Bootstrap { address, dialer })
}

impl Call {
    fn topic(&self) -> Result<TopicName> {
        self.name.parse().map_err(Fault::bad)
    }

    /// For a change that takes none: a deletion must not pass over `?dry_run=true`.
    fn refuse_parameters(&self) -> Result<()> {
        match self.query.is_empty() {
            true => Ok(()),
            false => Err(Fault::bad("this call takes no parameters")),
        }
    }

    /// From the body if the method has one, and otherwise from the query.
    fn parameters<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        match &self.body {
            // `?dry_run=true` must not be passed over.
            Some(_) if !self.query.is_empty() => Err(Fault::bad("parameters go in the body here")),
            Some(body) => {
                serde_json::from_slice(body).map_err(|it| Fault::bad(format!("in the body, {it}")))
            }
            None => serde_urlencoded::from_str(&self.query)
                .map_err(|it| Fault::bad(format!("in the query, {it}"))),
        }
    }
}

#[test]
fn a_deletion_with_a_query_is_refused() {
    use crate::client::fake::FakeBroker;
    let broker = FakeBroker::start();
    let call = Call {
        name: "t".into(),
        query: "dry_run=true".into(),
        body: None,
    };
    for delete in [topics::delete, groups::delete] {
        let client = Client::connect(&Bootstrap::plain(&broker.address), PATIENCE).unwrap();
        assert!(delete(client, &call).is_err());
    }
    let state = broker.state();
    let mut sent = state.headers.iter().map(|header| header.api_key);
    assert!(sent.all(|key| key == crate::protocol::ApiKey::API_VERSIONS));
}

#[test]
fn the_description_has_exactly_the_routes() {
    let description: serde_json::Value = serde_json::from_str(DESCRIPTION).unwrap();
    let described = description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, item)| {
            let methods = item
                .as_object()
                .unwrap()
                .keys()
                .filter(|it| *it != "parameters");
            methods.map(move |method| (method.to_uppercase(), &path[1..]))
        });
    let served = ROUTES
        .iter()
        .map(|&(method, path, _)| (method.to_owned(), path));
    let sorted = std::collections::BTreeSet::from_iter;
    assert_eq!(
        sorted(Vec::from_iter(described)),
        sorted(Vec::from_iter(served))
    );
}

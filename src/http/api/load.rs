//! This node's counters, for a client that draws their rates. `/metrics` has them too, among more.

use std::rc::Rc;

use serde_json::json;

use crate::broker::{Broker, Node};
use crate::http::Response;
use crate::metrics::{self, Counter};
use crate::runtime::{host, time};
use crate::security::Principal;

pub async fn measure(node: &Node, user: &Principal) -> Response {
    let of_shard = async |shard: Rc<Broker>| {
        json!({
            "cpu_seconds": host::thread_cpu_time().as_secs_f64(),
            "connections": shard.connections.used(),
            "appended_bytes": metrics::total(Counter::AppendedBytes),
            "appended_records": metrics::total(Counter::AppendedRecords),
            "fetched_bytes": metrics::total(Counter::FetchedBytes),
            "fetched_records": metrics::total(Counter::FetchedRecords),
        })
    };
    let shards = node.on_all_shards(of_shard).await;
    Response::json(json!({
        "node": node.config.node_id.0,
        "version": env!("CARGO_PKG_VERSION"),
        "user": (*user != Principal::anonymous()).then(|| user.name()),
        "timestamp": time::wall_clock().0,
        "resident_bytes": host::resident_bytes(),
        "shards": shards,
    }))
}

//! The front door for HTTP: the API, and the console that uses it.
//!
//! The API does its work through Kafka's protocol, as the user who asked, so it has no rules of its
//! own about who may do what. This module does not know about health or metrics.

mod api;
mod console;
mod guard;
mod message;
mod server;

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

pub use self::message::{Request, Response, Status};
pub use self::server::serve;
use crate::broker::Node;
use crate::runtime::sync::{Budget, Turns};
use crate::security::Principal;

/// Makes the current shard serve a connection for a user at some address.
pub type Usher = fn(Principal, TcpStream, SocketAddr);

pub struct Door {
    usher: Usher,
    calls: Budget,
    workers: Turns,
}

impl Door {
    pub fn new(usher: Usher) -> Self {
        Self {
            usher,
            calls: Budget::new(api::CALLS_MAX),
            workers: Turns::new(api::WORKERS),
        }
    }

    /// The request's body is read only once its sender has been let in.
    pub async fn answer(&self, node: &Arc<Node>, request: &Request<'_>) -> Response {
        let outcome = async {
            let image = node.image().await.ok_or_else(|| {
                let cause = "this node is only a controller; ask a broker";
                Response::error(Status::Unavailable, cause)
            })?;
            let user = guard::admit(node, &image, request).await?;
            match request.path.strip_prefix("/api/v1/") {
                Some(path) => api::answer(self, node, &image, user, path, request).await,
                None => console::answer(request),
            }
        };
        outcome.await.unwrap_or_else(|refusal| refusal)
    }
}

//! The cluster and its brokers.

use serde_json::json;

use super::{Call, Result};
use crate::client::Client;
use crate::http::Response;
use crate::operator::status::Status;

pub fn status(mut client: Client, _: &Call) -> Result<Response> {
    Ok(Response::json(Status::read(&mut client)?.to_json()))
}

pub fn brokers(mut client: Client, _: &Call) -> Result<Response> {
    let status = Status::read(&mut client)?.to_json();
    Ok(Response::json(json!({"brokers": status["brokers"]})))
}

//! Connecting on behalf of a user whom this node has let in by another door.
//!
//! Every request is then checked, audited and charged to that user, as if it had come directly.

use std::io;
use std::net::{IpAddr, TcpStream};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::security::Principal;

#[derive(Clone)]
pub struct Agent {
    pub user: Principal,
    pub host: IpAddr,
    /// This node's, as the metadata has it.
    pub own_address: String,
    /// Opens a connection within the process that is the user's already. A node that is alone has
    /// no login of its own.
    pub enter: Arc<dyn Fn() -> io::Result<TcpStream> + Send + Sync>,
}

/// Ours, and not advertised. From then on the connection is the user's.
impl Request for ActForRequest {
    const KEY: ApiKey = ApiKey::ACT_FOR;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FIRST_FLEXIBLE_VERSION: i16 = 0;
    type Response = ActForResponse;
}

message! {
    pub struct ActForRequest {
        user: String,
        host: String,
    }

    pub struct ActForResponse {
        error_code: ErrorCode,
    }
}

//! SASL: both sides of PLAIN, SCRAM and OAUTHBEARER.
//!
//! Each side takes the other's token and gives its own. Whoever has the connection carries them.

mod client;
mod fetch;
pub mod scram;

pub use client::{Identity, Login, LoginError};

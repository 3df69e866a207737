//! SASL: both sides of PLAIN, SCRAM and OAUTHBEARER.
//!
//! Each side takes the other's token and gives its own, and whoever has the connection carries
//! them: a client has an [`Identity`] and makes a [`Login`], a listener has a [`Gate`] and sees an
//! [`Attempt`].

mod bearer;
mod client;
mod fetch;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod gate;
mod jwks;
mod plain;
pub mod scram;
mod scram_server;
#[cfg(test)]
mod tests;
mod verdict;

pub use client::Identity;
pub use gate::{Attempt, Gate};
pub use jwks::KeysError;
pub use verdict::{Admission, Denial, Step};

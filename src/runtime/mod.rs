//! Tasks, time, disk and sockets: the only module that names glommio.
//!
//! Under test, tasks, time, randomness and the disk have a seeded twin ([`sim`]). Code that
//! reaches the outside only through this module runs on either, unchanged. Nothing here knows
//! what the bytes mean.

pub mod disk;
mod executor;
pub mod host;
pub mod net;
#[cfg(test)]
pub mod sim;
mod slice;
pub mod sync;
mod task;
#[cfg(test)]
mod tests;
pub mod time;
pub mod tls;

pub use executor::{Executor, StartError};
pub use task::{Task, offload, on_own_thread, spawn, spawn_background, yield_if_needed};

/// Unpredictable bits from the kernel, for ids; repeatable ones in a simulation.
pub fn random() -> u64 {
    #[cfg(test)]
    if let Some(world) = sim::current() {
        return world.random();
    }
    getrandom::u64().expect("the kernel supplies random bytes")
}

/// Stops the process at once, after a fault that leaves its state in doubt. Nothing is flushed or
/// retried; recovery at the next start takes it from there.
pub fn halt(cause: impl std::fmt::Display) -> ! {
    #[cfg(test)]
    assert!(sim::current().is_none(), "halted: {cause}");
    tracing::error!("stopping at once: {cause}");
    std::process::exit(1)
}

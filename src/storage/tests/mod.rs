//! The real storage code on the simulated disk.

mod aimed;
mod annex_cases;
mod index_cases;
mod model;
pub mod node;
mod places;
mod power_loss;
mod read_cases;
mod recovery_cases;
mod replica_cases;
mod sift_cases;
mod transaction_cases;
mod transactions;
mod verify;
mod workload;

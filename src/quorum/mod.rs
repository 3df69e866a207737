//! The `quorum` module.

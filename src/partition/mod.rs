//! The `partition` module.

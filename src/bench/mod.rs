//! The `bench` module.

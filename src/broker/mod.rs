//! The `broker` module.

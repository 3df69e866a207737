//! Tests of the group machine.

mod classic;
mod expiry;
mod members;
mod offsets;
mod room;
mod scene;
mod simulation;

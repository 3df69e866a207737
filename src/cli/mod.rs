//! The `cli` module.

mod bench;

/// Runs the command named by the process's arguments.
pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}

//! Runs the commands that talk to a broker. A line is split at its spaces.

use std::io::Write;
use std::process::{Child, Output, Stdio};
use std::thread;

use serde_json::Value;

use super::{Broker, corelane};

pub fn spawn(broker: &Broker, line: &str) -> Child {
    let mut command = corelane();
    command.args(line.split(' '));
    command.args(["--bootstrap-server", &broker.address()]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(Stdio::piped()).spawn().unwrap()
}

pub fn run(broker: &Broker, line: &str, input: &[u8]) -> Output {
    let mut child = spawn(broker, line);
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        // A command that fails need not read it all.
        scope.spawn(move || drop(stdin.write_all(input)));
        child.wait_with_output().unwrap()
    })
}

/// Expects success, and gives standard output.
#[track_caller]
pub fn printed(output: Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// Expects failure, and gives standard error.
#[track_caller]
pub fn complaint(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn ask(broker: &Broker, line: &str) -> String {
    printed(run(broker, line, b""))
}

pub fn objects(text: &str) -> Vec<Value> {
    let object = |line| serde_json::from_str(line).unwrap();
    text.lines().map(object).collect()
}

//! What a host needs: `corelane doctor`, the seccomp profile for containers, completions and man pages.

use std::{fs, thread};

use seccompiler::BpfProgram;
use serde_json::{Value, json};

use crate::support::batches::batch;
use crate::support::commands::{objects, printed};
use crate::support::http::WITH_HTTP;
use crate::support::{Broker, assert_mentions, corelane};

/// `None` if this architecture lacks one of `calls`.
fn filter(calls: &[&str], on_match: Value, otherwise: Value) -> Option<BpfProgram> {
    let rules = Vec::from_iter(calls.iter().map(|name| json!({"syscall": name})));
    let text =
        json!({"all": {"match_action": on_match, "mismatch_action": otherwise, "filter": rules}});
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    seccompiler::compile_from_json(text.to_string().as_bytes(), architecture)
        .ok()?
        .remove("all")
}

/// A filter binds one thread, and the processes that it starts.
fn confined(program: Option<BpfProgram>, work: impl FnOnce() + Send + 'static) {
    let thread = thread::spawn(move || {
        seccompiler::apply_filter(&program.unwrap()).unwrap();
        work();
    });
    thread.join().unwrap();
}

/// Gives the exit code, and the finding of the check `name`.
fn doctor(directory: &str, name: &str) -> (Option<i32>, Value) {
    let setting = format!("--override=log.dirs={directory}");
    let output = corelane()
        .args(["doctor", "--json", &setting])
        .output()
        .unwrap();
    let findings = objects(str::from_utf8(&output.stdout).unwrap());
    (
        output.status.code(),
        findings.into_iter().find(|it| it["check"] == name).unwrap(),
    )
}

#[test]
fn the_doctor_times_syncs_and_leaves_nothing_behind() {
    let broker = Broker::new(&[]);
    let (_, finding) = doctor(broker.data().to_str().unwrap(), "sync latency");
    assert_mentions(finding["found"].as_str().unwrap(), &["median", "p99"]);
    assert_eq!(fs::read_dir(broker.root()).unwrap().count(), 0);
}

#[test]
fn the_doctor_fails_where_a_broker_could_not_run_and_says_what_to_do() {
    let (code, finding) = doctor("/proc/corelane", "direct I/O");
    assert_eq!((code, &finding["verdict"]), (Some(3), &json!("failure")));
    confined(
        filter(
            &["io_uring_setup"],
            json!({"errno": libc::EPERM}),
            json!("allow"),
        ),
        || {
            let (code, finding) = doctor(env!("CARGO_TARGET_TMPDIR"), "io_uring");
            assert_eq!(code, Some(3));
            assert_mentions(finding["fix"].as_str().unwrap(), &["seccomp"]);
        },
    );
}

#[test]
fn a_broker_makes_no_system_call_that_the_containers_profile_lacks() {
    let profile: Value = serde_json::from_str(include_str!("../../tuning/seccomp.json")).unwrap();
    let allowing = |calls: &[&str]| filter(calls, json!("allow"), json!("kill_process"));
    let names = profile["syscalls"][0]["names"].as_array().unwrap().iter();
    let known = names
        .map(|it| it.as_str().unwrap())
        .filter(|it| allowing(&[it]).is_some());
    confined(allowing(&Vec::from_iter(known)), || {
        let mut broker = Broker::with_logins(&[WITH_HTTP]);
        let mut client = broker.connect();
        client.create("t", 1, &[]);
        client.produce("t", 0, batch(&["a"]));
        assert_eq!(broker.restart(Broker::kill).values("t", 0), ["a"]);
        assert_eq!(broker.http().status("GET /metrics"), 200);
        broker
            .http()
            .as_user("root", "hush-root")
            .call("DELETE topics/t", "");
        broker.stop();
    });
}

#[test]
fn completions_and_man_pages_reach_the_deepest_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(
            &printed(corelane().args(["completions", shell]).output().unwrap()),
            &["if-not-exists"],
        );
    }
    let folder = Broker::new(&[]);
    printed(corelane().arg("man").arg(folder.data()).output().unwrap());
    let page = fs::read_to_string(folder.data().join("corelane-topic-trim.1")).unwrap();
    assert_mentions(&page, &[r"\-\-before", "corelane topic trim orders"]);
}

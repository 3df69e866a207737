//! A `corelane serve` process, with a directory that outlives its restarts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use super::{Client, KIB, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_corelane");
const READY: &str = ", listening on ";

pub struct Broker {
    directory: TempDir,
    settings: Vec<String>,
    ulimit: Option<&'static str>,
    environment: Vec<(&'static str, String)>,
    process: Option<Child>,
    is_paused: bool,
}

pub fn corelane() -> Command {
    Command::new(BINARY)
}

impl Broker {
    /// A broker with three shards that has not been started.
    pub fn new(settings: &[&str]) -> Self {
        let mut broker = Self {
            directory: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            settings: Vec::new(),
            ulimit: None,
            environment: Vec::new(),
            process: None,
            is_paused: false,
        };
        broker.set(&format!("log.dirs={}", broker.data().display()));
        broker.set("listeners=PLAINTEXT://127.0.0.1:0");
        broker.set("http.listener=");
        broker.set("num.shards=3");
        broker.set("commitlog.file.bytes=1048576");
        for setting in settings {
            broker.set(setting);
        }
        broker
    }

    pub fn running(settings: &[&str]) -> Self {
        let mut broker = Self::new(settings);
        broker.start();
        broker
    }

    /// A running broker with the topic `t`, and a connection. Consecutive partitions belong to
    /// different shards, and so do consecutive connections.
    pub fn with_topic(partitions: i32) -> (Self, Client) {
        let broker = Self::running(&[]);
        let mut client = broker.connect();
        client.create("t", partitions, &[]);
        (broker, client)
    }

    /// Applies from the next start.
    pub fn set(&mut self, setting: &str) {
        self.unset(setting.split_once('=').unwrap().0);
        self.settings.push(setting.to_owned());
    }

    pub fn unset(&mut self, name: &str) {
        self.settings
            .retain(|old| !old.starts_with(&format!("{name}=")));
    }

    /// Arguments for the shell's `ulimit`, from the next start.
    pub fn limit(&mut self, ulimit: &'static str) {
        self.ulimit = Some(ulimit);
    }

    /// A variable of the environment, from the next start.
    pub fn export(&mut self, name: &'static str, value: &str) {
        self.environment.push((name, value.into()));
    }

    pub fn start(&mut self) {
        assert_eq!(self.launch(), None, "the start failed");
    }

    /// Expects the start to fail, and gives the message.
    pub fn refusal(&mut self) -> String {
        assert_eq!(self.launch().and_then(|status| status.code()), Some(1));
        let log = self.log();
        let message = log.find("error: ").or(log.find("stopping at once: "));
        log[message.expect("a refusal is explained")..].to_owned()
    }

    /// Sends SIGTERM, and expects a clean stop.
    pub fn stop(&mut self) {
        kill_process(Pid::from_child(self.process()), Signal::TERM).unwrap();
        wait_until("the broker stops", || self.exit_status().is_some());
        assert_eq!(self.exit_status().unwrap().code(), Some(0));
    }

    pub fn kill(&mut self) {
        assert_eq!(self.exit_status(), None, "the broker had died");
        self.process().kill().unwrap();
        self.process().wait().unwrap();
    }

    /// Holds the process still, with its connections open.
    pub fn pause(&mut self) {
        let pid = Pid::from_child(self.process());
        kill_process(pid, Signal::STOP).unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        kill_process(Pid::from_child(self.process()), Signal::CONT).unwrap();
        self.is_paused = false;
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_some() && self.exit_status().is_none()
    }

    pub fn serves_clients(&mut self) -> bool {
        self.is_running() && !self.is_paused && self.log().contains(&format!("{READY}PLAINTEXT"))
    }

    /// Ends the broker with [`Self::stop`] or [`Self::kill`], and connects to its successor.
    pub fn restart(&mut self, end: fn(&mut Self)) -> Client {
        end(self);
        self.start();
        self.connect()
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.address())
    }

    pub fn address(&self) -> String {
        self.addresses().remove(0)
    }

    /// One for each listener.
    pub fn addresses(&self) -> Vec<String> {
        let log = self.log();
        let listeners = log.split_once(READY).unwrap().1.lines().next().unwrap();
        let address = |listener: &str| listener.split_once("://").unwrap().1.to_owned();
        listeners.split(", ").map(address).collect()
    }

    /// What the last start has written to standard error.
    pub fn log(&self) -> String {
        fs::read_to_string(self.root().join("log")).unwrap_or_default()
    }

    /// The parent of the data directory.
    pub fn root(&self) -> &Path {
        self.directory.path()
    }

    pub fn data(&self) -> PathBuf {
        self.root().join("data")
    }

    /// The sorted names in `folder`, a path from the data directory.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.data().join(folder)).unwrap();
        let mut names: Vec<String> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The base offsets of a partition's segments.
    pub fn segments(&self, folder: &str) -> Vec<i64> {
        let base_offset = |name: &String| name.strip_suffix(".log")?.parse().ok();
        self.files(folder).iter().filter_map(base_offset).collect()
    }

    /// A figure of `/proc/PID/status`, such as `VmRSS`.
    pub fn memory_bytes(&mut self, figure: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process().id())).unwrap();
        let mut words = status.split_once(figure).unwrap().1.split_whitespace();
        words.nth(1).unwrap().parse::<usize>().unwrap() * KIB
    }

    /// Listeners included.
    pub fn open_sockets(&mut self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.process().id())).unwrap();
        descriptors
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count()
    }

    fn launch(&mut self) -> Option<ExitStatus> {
        self.spawn();
        self.await_start()
    }

    /// Begins a start, without waiting for it.
    pub fn spawn(&mut self) {
        self.is_paused = false;
        let mut command = corelane();
        if let Some(ulimit) = self.ulimit {
            command = Command::new("sh");
            command.args([
                "-c",
                &format!("ulimit {ulimit} && exec \"$@\""),
                "sh",
                BINARY,
            ]);
        }
        command
            .arg("serve")
            .args(self.settings.iter().flat_map(|each| ["--override", each]))
            .env_remove("CORELANE_LOG")
            .env_remove("NOTIFY_SOCKET")
            .envs(self.environment.clone())
            .current_dir(self.root())
            .stderr(File::create(self.root().join("log")).unwrap());
        self.process = Some(command.spawn().unwrap());
    }

    /// Returns when the broker is ready, or with the status of its exit.
    pub fn await_start(&mut self) -> Option<ExitStatus> {
        let is_ready = |log: String| log.contains(READY) && log.ends_with('\n');
        wait_until("the broker is ready or has exited", || {
            is_ready(self.log()) || self.exit_status().is_some()
        });
        self.exit_status()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process().try_wait().unwrap()
    }

    fn process(&mut self) -> &mut Child {
        self.process.as_mut().expect("the broker was started")
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            drop(process.kill());
            drop(process.wait());
        }
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the broker's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

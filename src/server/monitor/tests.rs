//! What cannot be arranged from outside the process: a shard that is stuck, and a recovery that
//! lasts.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::sync::mpsc;
use std::time::Duration;

use super::*;
use crate::runtime::net;

fn get(address: SocketAddr, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!("GET {path} HTTP/1.1\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn receive(socket: &UnixDatagram) -> Option<String> {
    let mut buffer = [0; 256];
    let length = socket.recv(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into())
}

#[test]
fn a_stuck_thread_fails_the_health_check_and_starves_the_watchdog() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    let systemd = Systemd::find(|name| match name {
        "NOTIFY_SOCKET" => Some(path.clone().into()),
        "WATCHDOG_USEC" => Some("800000".into()),
        _ => None,
    });
    let listener = net::listen("127.0.0.1:0".parse().unwrap(), None, None).unwrap();
    let address = listener.local_addr().unwrap();
    let [control, shards @ ..] = &["c", "0", "1"].map(|name| Executor::start(name, None).unwrap());
    let _monitor = Monitor::start(
        &Config::default(),
        &Keyring::default(),
        Some(listener),
        systemd,
        control,
        shards,
    )
    .unwrap();

    assert_eq!(receive(&socket).unwrap(), "STATUS=Recovering");
    assert_eq!(receive(&socket).unwrap(), "EXTEND_TIMEOUT_USEC=30000000");
    assert_eq!(receive(&socket).unwrap(), "WATCHDOG=1");
    assert!(get(address, "/healthz").starts_with("HTTP/1.1 200"));
    let readiness = get(address, "/readyz");
    assert!(readiness.starts_with("HTTP/1.1 503") && readiness.ends_with("recovering\n"));
    assert!(get(address, "/metrics").contains("\ncorelane_ready 0\n"));

    for (thread, name) in [(&shards[1], "shard 1"), (control, "the control thread")] {
        let (release, released) = mpsc::channel::<()>();
        thread.submit(move || released.recv().unwrap_or_default());
        let is_named = |response: String| {
            response.starts_with("HTTP/1.1 503") && response.ends_with(&format!("from {name}\n"))
        };
        assert!(is_named(get(address, "/healthz")));
        socket.set_nonblocking(true).unwrap();
        while receive(&socket).is_some() {}
        // This takes as long as many beats would.
        assert!(is_named(get(address, "/healthz")));
        assert_eq!(receive(&socket), None);

        drop(release);
        socket.set_nonblocking(false).unwrap();
        while receive(&socket).unwrap() != "WATCHDOG=1" {}
        assert!(get(address, "/healthz").starts_with("HTTP/1.1 200"));
    }
}

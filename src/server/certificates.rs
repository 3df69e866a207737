//! Has a running node take up renewed certificates.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::broker::Node;

const INTERVAL: Duration = Duration::from_secs(1);

/// The thread is one of its own, because a store may lie on a file system that hangs.
pub fn watch(node: &Arc<Node>) -> io::Result<()> {
    if node.keyring.is_empty() {
        return Ok(());
    }
    node.refresh_certificates();
    let node = Arc::downgrade(node);
    let watch = move || {
        while node.upgrade().map(|it| it.refresh_certificates()).is_some() {
            std::thread::sleep(INTERVAL);
        }
    };
    let thread = std::thread::Builder::new().name("certificates".into());
    thread.spawn(watch).map(drop)
}

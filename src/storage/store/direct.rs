//! The path for bulk data: straight to the segment, so that it is written only once. It is
//! synced even under relaxed flushing, since the rounds that follow must find it durable.

use std::rc::Rc;

use super::Store;
use crate::runtime::sync::Budget;
use crate::storage::error::Result;
use crate::storage::log::Log;
use crate::types::MIB;

/// One being written while the one before is synced.
const PER_LOG_MAX: u8 = 2;
/// Each holds two pieces at most, so this bounds the memory of write buffers.
const PER_SHARD_MAX: usize = 8;
const PIECE_BYTES: usize = 4 * MIB;

pub struct DirectWrites {
    slots: Budget,
}

impl Default for DirectWrites {
    fn default() -> Self {
        let slots = Budget::new(PER_SHARD_MAX);
        Self { slots }
    }
}

/// Makes the log's pending batches durable, or leaves them for when a running write ends.
pub fn start(store: &Rc<Store>, log: &Rc<Log>) {
    let running = &log.schedule.direct_writes;
    if running.get() < PER_LOG_MAX {
        running.set(running.get() + 1);
        store.spawn(write(store.clone(), log.clone()));
    }
}

async fn write(store: Rc<Store>, log: Rc<Log>) -> Result<()> {
    let slot = store.direct.slots.take(1).await;
    let mut taken_bytes = 0;
    store
        .space
        .insist(async || log.write_pending(PIECE_BYTES, &mut taken_bytes).await)
        .await?;
    drop(slot);
    if taken_bytes > 0 {
        log.sync().await?;
        store.resources.pace.note_commit(taken_bytes);
    }
    let running = &log.schedule.direct_writes;
    running.set(running.get() - 1);
    store.schedule(&log);
    store.checkpoints.note_direct_write(&store, taken_bytes);
    Ok(())
}

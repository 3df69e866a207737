//! Opens stored batches without holding up the shard: one that inflates far goes to a helper thread.

use super::{BatchError, BatchHeader, HEADER_BYTES, Records, Retained, codec, retain};
use crate::runtime;
use crate::runtime::sync::{Turn, Turns};
use crate::types::{INFLATED_BATCH_BYTES_MAX, MIB};

/// Inflating this much takes a millisecond or two.
pub const INFLATED_ON_SHARD_BYTES_MAX: usize = 2 * MIB;

/// Lets one large batch be open at a time. Its users are never cancelled, so a turn lasts for as
/// long as its work.
pub struct Inflater(Turns);

pub struct Opened<'a> {
    /// There may be millions, so a loop over them has to yield.
    pub records: Records<'a>,
    batch: &'a [u8],
    /// Held only for a batch that was inflated on a helper thread.
    turn: Option<Turn>,
}

impl Default for Inflater {
    fn default() -> Self {
        Self(Turns::new(1))
    }
}

impl Inflater {
    /// Like [`Records::of`], for exactly one batch. The caller must have no other open.
    pub async fn open<'a>(&self, batch: &'a [u8]) -> Result<Opened<'a>, BatchError> {
        let (records, turn) = match Records::within(batch, INFLATED_ON_SHARD_BYTES_MAX) {
            Err(BatchError::InflatesTooFar) => {
                let turn = self.0.take().await;
                let header = BatchHeader::parse(batch)?;
                let (compression, stored) = (header.compression()?, batch[HEADER_BYTES..].to_vec());
                let inflate =
                    move || codec::inflate(compression, &stored, INFLATED_BATCH_BYTES_MAX);
                let inflated = runtime::offload(inflate).await?;
                (Records::new(header, batch, inflated), Some(turn))
            }
            records => (records?, None),
        };
        Ok(Opened {
            records,
            batch,
            turn,
        })
    }
}

impl Opened<'_> {
    /// The batch with only some of its records. `kept` has an entry for each.
    pub async fn retain(self, kept: Vec<bool>) -> Result<Retained, BatchError> {
        if !kept.contains(&true) {
            return Ok(Retained::Nothing);
        } else if !kept.contains(&false) {
            return Ok(Retained::Unchanged);
        }
        drop(self.records);
        let mut kept = kept.into_iter();
        let mut rewrite = move |batch: &[u8]| retain(batch, None, |_| kept.next() == Some(true));
        let Some(_turn) = self.turn else {
            return rewrite(self.batch);
        };
        let batch = self.batch.to_vec();
        runtime::offload(move || rewrite(&batch)).await
    }
}

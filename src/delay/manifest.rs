//! The file from which a schedule goes on after a restart: its runs, and how far they reach.

use bytes::{Buf, BufMut};

use super::progress::{Intent, Logged};
use super::run::Run;
use crate::storage::{Annex, DELAY_RUN, DELAY_SCHEDULE, Decoded, Format, Log, StorageError};
use crate::types::{LeaderEpoch, Offset};

type Result<T> = std::result::Result<T, StorageError>;

const FORMAT: Format = Format {
    name: "delay schedule",
    tag: *b"CLDS",
    version: 1,
};

pub struct Manifest {
    /// Every record before this is in a run, or has been delivered.
    pub scanned: Offset,
    pub logged: Logged,
    pub runs: Vec<Run>,
}

impl Manifest {
    /// Gives an empty one if what is stored is not to be trusted, or is not true of `log`. Removes
    /// the runs that it does not name.
    pub async fn load(annex: &Annex, log: &Log, is_trusted: bool) -> Result<Self> {
        let files = annex.list().await?;
        let size_of = |name: &str| Some(files.iter().find(|it| it.name == name)?.size_bytes);
        let mut stored = None;
        if let Some(size_bytes) = size_of(DELAY_SCHEDULE) {
            if is_trusted {
                let file = annex.read(DELAY_SCHEDULE, 0, size_bytes as usize).await?;
                let opened = FORMAT.open(&annex.path(DELAY_SCHEDULE), &file, Self::take);
                stored = opened.inspect_err(|error| tracing::warn!("{error}")).ok();
            }
            stored.take_if(|(this, epoch)| {
                let is_there = |run: &Run| size_of(&run.id.file()) >= Some(run.size_bytes);
                this.epoch_in(log) != Some(*epoch) || !this.runs.iter().all(is_there)
            });
            if stored.is_none() {
                tracing::info!("building the schedule of {} anew, from its log", log.name());
                annex.discard(DELAY_SCHEDULE).await?;
            }
        }
        let this = stored.map_or_else(|| Self::empty(log), |(this, _)| this);
        for file in files.iter().filter(|file| file.name.ends_with(DELAY_RUN)) {
            if !this.runs.iter().any(|run| run.id.file() == file.name) {
                annex.discard(&file.name).await?;
            }
        }
        Ok(this)
    }

    pub async fn store(&self, annex: &Annex, log: &Log) -> Result<()> {
        let file = FORMAT.seal(|body| {
            body.put_i64(self.scanned.0);
            body.put_i32(self.epoch_in(log).unwrap_or(LeaderEpoch::NONE).0);
            body.put_i64(self.logged.offset.0);
            self.logged.intent.put(body);
            body.put_u32(self.runs.len() as u32);
            self.runs.iter().for_each(|run| run.put(body));
        });
        annex.replace(DELAY_SCHEDULE, file).await
    }

    pub(super) fn take(body: &mut &[u8]) -> Decoded<(Self, LeaderEpoch)> {
        let (scanned, epoch) = (Offset(body.try_get_i64()?), body.try_get_i32()?);
        let logged = Logged {
            offset: Offset(body.try_get_i64()?),
            intent: Intent::take(body)?,
        };
        let runs = (0..body.try_get_u32()?).map(|_| Run::take(body));
        let this = Self {
            scanned,
            logged,
            runs: runs.collect::<Decoded<_>>()?,
        };
        Ok((this, LeaderEpoch(epoch)))
    }

    fn empty(log: &Log) -> Self {
        Self {
            scanned: log.start_offset(),
            logged: Logged::default(),
            runs: Vec::new(),
        }
    }

    /// The epoch of the last record that this knows of. Two logs that agree in it agree up to
    /// there, so an unclean election shows.
    fn epoch_in(&self, log: &Log) -> Option<LeaderEpoch> {
        let last = (self.scanned + -1).max(self.logged.offset);
        let is_within = (log.start_offset()..log.end_offset()).contains(&last);
        log.epochs().epoch_at(last).filter(|_| is_within)
    }
}

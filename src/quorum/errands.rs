//! This node's commands, on their way to the leader and back.
//!
//! A command is sent again only if it is known to have had no effect, so it happens at most once.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::CommandError;
use super::message::{Answer, Committed, Outcome, Question};
use super::timing::Ticks;

pub type ErrandId = u64;

/// One leader's time in office. A question that it has not answered by the end is in doubt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reign {
    pub raft_id: u64,
    pub term: u64,
}

#[derive(Default)]
pub struct Errands {
    open: BTreeMap<ErrandId, Errand>,
    last_id: ErrandId,
    finished: Vec<(ErrandId, Result<Bytes, CommandError>)>,
}

struct Errand {
    command: Bytes,
    deadline: Ticks,
    stage: Stage,
}

enum Stage {
    /// To be sent from this tick on.
    Waiting(Ticks),
    Sent(Reign),
    /// This node has yet to apply it.
    Committed(Committed),
}

impl Errands {
    pub fn add(&mut self, command: Bytes, deadline: Ticks) -> ErrandId {
        self.last_id += 1;
        let errand = Errand {
            command,
            deadline,
            stage: Stage::Waiting(0),
        };
        self.open.insert(self.last_id, errand);
        self.last_id
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The questions to put to the leader now.
    pub fn send(&mut self, reign: Reign, now: Ticks) -> Vec<Question> {
        let is_due = |errand: &Errand| matches!(errand.stage, Stage::Waiting(due) if due <= now);
        let due = self.open.iter_mut().filter(|(_, errand)| is_due(errand));
        let send = |(&id, errand): (&ErrandId, &mut Errand)| {
            errand.stage = Stage::Sent(reign);
            let command = errand.command.clone();
            Question { id, command }
        };
        due.map(send).collect()
    }

    pub fn note_answer(&mut self, Answer { id, outcome }: Answer, now: Ticks) {
        let Some(errand) = self.open.get_mut(&id) else {
            return;
        };
        match outcome {
            Outcome::Committed(committed) => errand.stage = Stage::Committed(committed),
            Outcome::NotDecided => errand.stage = Stage::Waiting(now + 1),
            Outcome::Uncertain => self.finish(id, Err(CommandError::Uncertain)),
            Outcome::Unknown => self.finish(id, Err(CommandError::Unknown)),
        }
    }

    /// Ends those that this node's image, at `version`, includes, and those past hope.
    pub fn review(&mut self, version: u64, reign: Option<Reign>, now: Ticks) {
        let result = |errand: &Errand| match &errand.stage {
            Stage::Committed(it) if it.version <= version => Some(Ok(it.reply.clone())),
            Stage::Sent(to) if reign.is_some_and(|reign| reign != *to) => {
                Some(Err(CommandError::Uncertain))
            }
            _ if now < errand.deadline => None,
            Stage::Waiting(_) => Some(Err(CommandError::NoQuorum)),
            _ => Some(Err(CommandError::Uncertain)),
        };
        let ended = (self.open.iter()).filter_map(|(&id, errand)| Some((id, result(errand)?)));
        for (id, result) in Vec::from_iter(ended) {
            self.finish(id, result);
        }
    }

    pub fn fail_all(&mut self, error: CommandError) {
        let open = std::mem::take(&mut self.open).into_keys();
        self.finished.extend(open.map(|id| (id, Err(error))));
    }

    pub fn take_finished(&mut self) -> Vec<(ErrandId, Result<Bytes, CommandError>)> {
        std::mem::take(&mut self.finished)
    }

    fn finish(&mut self, id: ErrandId, result: Result<Bytes, CommandError>) {
        self.open.remove(&id);
        self.finished.push((id, result));
    }
}

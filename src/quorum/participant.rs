//! One node's part in the quorum, as a state machine without I/O.
//!
//! Ticks, messages, commands and finished writes go in. Messages, writes, the results of commands
//! and the committed image come out.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;

use super::errands::{ErrandId, Errands, Reign};
use super::leader::{Leader, Office};
use super::memory::MemoryLog;
use super::message::{Answer, Body, Envelope, Outcome, Question, RaftMessage, Sender, Status};
use super::peers::{Hearing, Peers};
use super::refusals::Refusals;
use super::replica::{Replica, Unreadable, Write};
use super::timing::{Ticks, Timing};
use super::{CommandError, admission};
use crate::config::Config;
use crate::metadata::{self, Cluster, Image, Record};
use crate::types::{Incarnation, NodeId, Uuid};

/// What a node knows of itself before it has read its metadata.
#[derive(Clone, Copy)]
pub struct Identity {
    pub incarnation: Incarnation,
    /// Zero if it will take that of the cluster which it joins or founds.
    pub cluster_id: Uuid,
    /// It has served before, so without metadata it must join a quorum, and never begin one.
    pub has_records: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// Every node that this one is connected to.
    All,
    One(Incarnation),
}

/// Why the node cannot go on.
#[derive(Clone, Debug)]
pub enum Fault {
    Unreadable(Unreadable),
    Refused(NodeId, String),
}

pub struct Participant {
    config: Arc<Config>,
    timing: Timing,
    identity: Identity,
    raft_id: u64,
    rng: Rng,
    replica: Replica,
    peers: Peers,
    errands: Errands,
    leader: Option<Leader>,
    /// When all shards last made progress.
    progressed_at: Option<Ticks>,
    refusals: Refusals,
    to_self: VecDeque<Body>,
    outbox: Vec<(Destination, Envelope)>,
    fault: Option<Fault>,
}

impl Participant {
    pub fn new(
        config: Arc<Config>,
        identity: Identity,
        raft_id: u64,
        log: MemoryLog,
        rng: Rng,
    ) -> Result<Self, Unreadable> {
        let timing = Timing::of(&config);
        let mut this = Self {
            replica: Replica::new(raft_id, log, timing)?,
            peers: Peers::new(timing),
            config,
            timing,
            identity,
            raft_id,
            rng,
            errands: Errands::default(),
            leader: None,
            progressed_at: None,
            refusals: Refusals::new(timing),
            to_self: VecDeque::new(),
            outbox: Vec::new(),
            fault: None,
        };
        this.send_status();
        this.advance();
        this.replica.lead_if_sole_voter();
        this.advance();
        Ok(this)
    }

    pub fn image(&self) -> &Image {
        self.replica.committed()
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// A node that nobody else can reach has nothing to time.
    pub fn needs_ticks(&self) -> bool {
        self.config.role.controller_listener.is_some() || !self.replica.is_sole_voter()
    }

    pub fn is_leading(&self) -> bool {
        self.leader.is_some()
    }

    #[cfg(test)]
    pub fn term_of_office(&self) -> Option<u64> {
        self.leader.as_ref().map(|leader| leader.term)
    }

    /// Another node is known to lead.
    pub fn has_successor(&self) -> bool {
        (self.replica.leader()).is_some_and(|leader| leader != self.raft_id)
    }

    /// Nothing is being written, and no command is open.
    pub fn is_idle(&self) -> bool {
        self.replica.is_saved() && self.errands.is_empty()
    }

    pub fn tick(&mut self) {
        self.peers.tick();
        self.replica.tick(&mut self.rng);
        if self.peers.now().is_multiple_of(self.timing.heartbeat) {
            self.send_status();
        }
        self.in_office(|leader, office| leader.tick(office));
        self.advance();
    }

    /// The broker's shards have all just answered.
    pub fn note_progress(&mut self) {
        if self.progressed_at.replace(self.peers.now()).is_none() {
            self.send_status();
            self.advance();
        }
    }

    pub fn receive(&mut self, Envelope { sender, body }: Envelope) {
        // A node may be listed under an address that leads back to it.
        if sender.incarnation != self.identity.incarnation {
            self.handle(sender, body);
            self.advance();
        }
    }

    /// The last connection to that process has been closed.
    pub fn note_disconnection(&mut self, incarnation: Incarnation) {
        self.peers.note_disconnection(incarnation);
    }

    pub fn submit(&mut self, command: Bytes) -> ErrandId {
        let deadline = self.peers.now() + self.timing.command;
        let id = self.errands.add(command, deadline);
        self.replica.lead_if_sole_voter();
        self.advance();
        id
    }

    /// On the only member of a quorum, before any command: records that were decided against
    /// [`Self::image`].
    pub fn propose(&mut self, records: &[Record]) {
        self.replica.propose(records);
        self.advance();
    }

    /// If this node leads, asks the voter that is furthest along to take over. False if there is
    /// nothing to wait for.
    pub fn hand_over(&mut self) -> bool {
        let voters = self.image().members().filter(|member| member.is_voter);
        let successor = (voters.map(|voter| voter.raft_id))
            .filter(|&id| id != self.raft_id && self.is_leading() && !self.peers.is_gone(id))
            .max_by_key(|&id| self.replica.matched(id));
        if let Some(successor) = successor {
            self.replica.hand_over(successor);
            self.advance();
        }
        successor.is_some()
    }

    pub fn take_messages(&mut self) -> Vec<(Destination, Envelope)> {
        std::mem::take(&mut self.outbox)
    }

    /// [`Self::image`] includes the effect of each.
    pub fn take_results(&mut self) -> Vec<(ErrandId, Result<Bytes, CommandError>)> {
        self.errands.take_finished()
    }

    pub fn take_write(&mut self) -> Option<Write> {
        let interval_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
        self.replica.take_write(interval_bytes)
    }

    pub fn written(&mut self) {
        self.replica.written();
        self.advance();
    }

    /// The disk had no room for the last write. Goes on from the `stored` log, as a restart would.
    pub fn write_refused(&mut self, mut stored: MemoryLog) {
        let known = self.image().version().min(stored.end_index() - 1);
        if self.replica.agrees_with(&stored, known) {
            stored.hard_state.commit = stored.hard_state.commit.max(known);
        }
        let is_alone = self.image().members().len() == 1;
        self.errands.fail_all(match is_alone {
            true => CommandError::DiskFull,
            false => CommandError::Uncertain,
        });
        match Replica::new(self.raft_id, stored, self.timing) {
            Ok(replica) => self.replica = replica,
            Err(cause) => self.fault = Some(Fault::Unreadable(cause)),
        }
        self.replica.put_off_snapshot();
        self.advance();
    }

    fn handle(&mut self, sender: Sender, body: Body) {
        let is_foreign = sender
            .quorum_id
            .conflicts_with(self.image().cluster().quorum_id);
        let conflict = match &body {
            Body::Refusal(reason) => return self.note_refusal(sender, reason, is_foreign),
            Body::Status(status) => {
                admission::conflict(self.cluster_id(), self.image(), sender, status)
            }
            _ if is_foreign => return,
            _ => None,
        };
        if let Some(reason) = conflict {
            return self.refuse(sender, reason);
        }
        match self.peers.hear(sender) {
            Hearing::Heard => {}
            Hearing::Ignored => return,
            Hearing::Doubled => return self.refuse(sender, admission::doubled(sender)),
        }
        match body {
            Body::Status(status) => self.note_status(sender, status),
            Body::Raft(message) => {
                let message = message.unpack(sender.raft_id);
                if let Some(message) = message.filter(|message| message.to == self.raft_id) {
                    self.replica.step(message);
                }
            }
            Body::Question(question) => self.take_question(sender, &question),
            Body::Answer(answer) => self.errands.note_answer(answer, self.peers.now()),
            Body::Refusal(_) => {}
        }
    }

    fn note_status(&mut self, sender: Sender, status: Status) {
        self.peers.note_status(sender.raft_id, status, self.raft_id);
        let session = self.timing.session;
        let doubling = admission::doubling(self.image(), &self.peers, sender, session);
        if let Some(reason) = doubling.filter(|_| self.is_leading()) {
            self.refuse(sender, reason);
        }
    }

    /// Answers at once unless the command is decided; then the answer waits for its commit.
    fn take_question(&mut self, sender: Sender, question: &Question) {
        let member = self.image().member(sender.node_id);
        let is_member = member.is_some_and(|member| member.raft_id == sender.raft_id);
        let decide = |leader: &mut Leader, office: Office<'_>| {
            leader.decide(office, sender.incarnation, question)
        };
        let outcome = is_member.then(|| self.in_office(decide)).flatten();
        if let Some(outcome) = outcome.unwrap_or(Some(Outcome::NotDecided)) {
            let id = question.id;
            self.send(sender.incarnation, Body::Answer(Answer { id, outcome }));
        }
    }

    fn refuse(&mut self, sender: Sender, reason: String) {
        (self.refusals).note_given(sender.node_id, &reason, self.peers.now());
        self.send(sender.incarnation, Body::Refusal(reason));
    }

    /// A stranger refuses the cluster just as the cluster refuses it. The one to give up is the one
    /// that its own leader refuses, or most of the voters that it was told of.
    fn note_refusal(&mut self, sender: Sender, reason: &str, is_foreign: bool) {
        let (now, voters) = (self.peers.now(), &self.config.role.voters);
        let is_outvoted = self.refusals.note_received(sender.node_id, voters, now);
        let is_doubled = !is_foreign && reason == admission::doubled(self.sender());
        let is_established = self.replica.leader().is_some() && !self.replica.is_sole_voter();
        if !is_established && (is_doubled || is_outvoted) {
            let reason = reason.replace(char::is_control, " ");
            self.fault = Some(Fault::Refused(sender.node_id, reason));
        }
    }

    /// Works until there is nothing left to do without new input.
    fn advance(&mut self) {
        loop {
            self.found_if_due();
            if let Err(cause) = self.replica.advance() {
                self.fault = Some(Fault::Unreadable(cause));
                return;
            }
            for message in self.replica.take_messages() {
                let to = self.peers.get(message.to).map(|peer| peer.sender);
                if let Some((to, packed)) = to.zip(RaftMessage::pack(&message)) {
                    self.send(to.incarnation, Body::Raft(packed.into()));
                }
            }
            self.review_office();
            self.run_errands();
            if self.to_self.is_empty() {
                return;
            }
            while let Some(body) = self.to_self.pop_front() {
                self.handle(self.sender(), body);
            }
        }
    }

    fn found_if_due(&mut self) {
        let (own_id, role) = (self.config.node_id, &self.config.role);
        let is_due = self.image().version() == 0
            && self.replica.is_saved()
            && role.is_controller
            && admission::should_found(own_id, &role.voters, &self.peers);
        if !is_due {
            return;
        }
        let mut named = self.peers.present().map(|(_, status)| status.cluster_id);
        let mut new_id = || Uuid::generate(|| self.rng.u64(..));
        let cluster = Cluster {
            id: named
                .find(|&id| id != Uuid::ZERO)
                .unwrap_or_else(&mut new_id),
            quorum_id: new_id(),
            format: metadata::FORMAT,
        };
        drop(named);
        let founder = admission::member(self.sender(), &self.status(), true);
        let mut image = Image::default();
        let records = [Record::Cluster(cluster), Record::Member(founder)];
        image.replay(1, &records).expect("the image is empty");
        self.replica = Replica::found(self.raft_id, &image, self.replica.term() + 1, self.timing);
        self.replica.lead_if_sole_voter();
    }

    /// Takes up or lays down the leader's duties, and sends the answers that have become true.
    fn review_office(&mut self) {
        let term = self.replica.proposed().map(|_| self.replica.term());
        let mut answers = Vec::new();
        if let Some(former) = self.leader.take_if(|leader| Some(leader.term) != term) {
            tracing::info!("no longer leading the quorum");
            answers.extend(former.resign());
        }
        if let Some(term) = term {
            let (now, has_company) = (self.peers.now(), self.image().members().len() > 1);
            let leader = self.leader.get_or_insert_with(|| {
                if has_company {
                    tracing::info!("leading the quorum in term {term}");
                }
                Leader::new(term, now, self.timing)
            });
            answers.extend(leader.take_answers(self.replica.committed().version()));
        }
        for (asker, answer) in answers {
            self.send(asker, Body::Answer(answer));
        }
    }

    fn run_errands(&mut self) {
        let (term, now) = (self.replica.term(), self.peers.now());
        let reign = self.replica.leader().map(|raft_id| Reign { raft_id, term });
        self.errands.review(self.image().version(), reign, now);
        // A command that goes to a leader which is gone, or not ready, would end in doubt or delay.
        let can_decide = |id: u64| match id == self.raft_id {
            true => self.is_leading(),
            false => (self.peers.present()).any(|(peer, _)| peer.sender.raft_id == id),
        };
        if let Some(reign) = reign
            && !self.errands.is_empty()
            && can_decide(reign.raft_id)
            && let Some(leader) = self.peers.get(reign.raft_id).map(|peer| peer.sender)
        {
            for question in self.errands.send(reign, now) {
                self.send(leader.incarnation, Body::Question(question));
            }
        }
    }

    /// `None` unless this node leads.
    fn in_office<T>(&mut self, work: impl FnOnce(&mut Leader, Office<'_>) -> T) -> Option<T> {
        let office = Office {
            replica: &mut self.replica,
            peers: &self.peers,
            config: &self.config,
            rng: &mut self.rng,
        };
        Some(work(self.leader.as_mut()?, office))
    }

    fn cluster_id(&self) -> Uuid {
        match self.image().cluster().id {
            Uuid::ZERO => self.identity.cluster_id,
            id => id,
        }
    }

    fn sender(&self) -> Sender {
        Sender {
            node_id: self.config.node_id,
            raft_id: self.raft_id,
            incarnation: self.identity.incarnation,
            quorum_id: self.image().cluster().quorum_id,
        }
    }

    fn status(&self) -> Status {
        let address = self.config.role.controller_address(self.config.node_id);
        let is_recent = |at: Ticks| self.peers.now() - at <= 2 * self.timing.heartbeat;
        Status {
            cluster_id: self.cluster_id(),
            host: address.map(|it| it.host.clone()).unwrap_or_default(),
            port: address.map_or(0, |address| address.port),
            is_new: self.image().version() == 0 && !self.identity.has_records,
            is_serving: self.progressed_at.is_some_and(is_recent),
            hears: (self.peers.present().map(|(peer, _)| peer.sender.raft_id)).collect(),
            format_max: metadata::FORMAT,
        }
    }

    fn send_status(&mut self) {
        let (sender, body) = (self.sender(), Body::Status(self.status()));
        self.to_self.push_back(body.clone());
        (self.outbox).push((Destination::All, Envelope { sender, body }));
    }

    fn send(&mut self, to: Incarnation, body: Body) {
        let sender = self.sender();
        match to == sender.incarnation {
            true => self.to_self.push_back(body),
            false => (self.outbox).push((Destination::One(to), Envelope { sender, body })),
        }
    }
}

//! What the quorum's leader does for one term: it decides commands, answers them once they are
//! committed, and acts on the coming and going of nodes.

use std::collections::VecDeque;

use fastrand::Rng;

use super::admission;
use super::message::{Answer, Committed, Outcome, Question};
use super::peers::Peers;
use super::replica::Replica;
use super::timing::{TICK, Ticks, Timing};
use crate::config::Config;
use crate::controller::{self, Attendance, Context, Decision, MemberAttendance};
use crate::metadata::{Broker, BrokerState, Image, Record};
use crate::types::Incarnation;

pub struct Leader {
    pub term: u64,
    since: Ticks,
    timing: Timing,
    /// In the order of the versions that they wait for.
    undelivered: VecDeque<Undelivered>,
}

/// A reply that is true only once its version is committed.
struct Undelivered {
    asker: Incarnation,
    question_id: u64,
    committed: Committed,
}

/// The parts of a node that its leader works with.
pub struct Office<'a> {
    pub replica: &'a mut Replica,
    pub peers: &'a Peers,
    pub config: &'a Config,
    pub rng: &'a mut Rng,
}

impl Leader {
    pub fn new(term: u64, since: Ticks, timing: Timing) -> Self {
        Self {
            term,
            since,
            timing,
            undelivered: VecDeque::new(),
        }
    }

    /// Gives the outcome at once only if the command was not decided.
    pub fn decide(
        &mut self,
        office: Office<'_>,
        asker: Incarnation,
        question: &Question,
    ) -> Option<Outcome> {
        let Some(image) = office.image() else {
            return Some(Outcome::NotDecided);
        };
        let context = Context {
            image: &image,
            config: office.config,
            attendance: &attendance(&image, office.replica, office.peers),
            rng: office.rng,
        };
        let Some(Decision { records, reply }) = controller::decide(&question.command, context)
        else {
            return Some(Outcome::Unknown);
        };
        let removes_member = |record: &Record| matches!(record, Record::RemoveMember(_));
        if records.iter().any(removes_member) && !office.replica.may_change_members() {
            return Some(Outcome::NotDecided);
        }
        match records.is_empty() {
            // A leader that has been replaced unawares would answer from old metadata.
            true => office.replica.confirm_leadership(),
            false => office.replica.propose(&records),
        }
        let version = office.replica.proposed().map_or(0, Image::version);
        self.undelivered.push_back(Undelivered {
            asker,
            question_id: question.id,
            committed: Committed { version, reply },
        });
        None
    }

    /// The answers that are true now that the log is committed up to `version`.
    pub fn take_answers(&mut self, version: u64) -> Vec<(Incarnation, Answer)> {
        let count = (self.undelivered).partition_point(|it| it.committed.version <= version);
        let answer = |it: Undelivered| {
            let (id, outcome) = (it.question_id, Outcome::Committed(it.committed));
            (it.asker, Answer { id, outcome })
        };
        self.undelivered.drain(..count).map(answer).collect()
    }

    pub fn resign(self) -> impl Iterator<Item = (Incarnation, Answer)> {
        self.undelivered.into_iter().map(|it| {
            let (id, outcome) = (it.question_id, Outcome::Uncertain);
            (it.asker, Answer { id, outcome })
        })
    }

    /// Changes the members, fences brokers and takes them back, and now and then does the upkeep.
    pub fn tick(&self, mut office: Office<'_>) {
        let peers = office.peers;
        office.propose(|image, office| {
            let may_change = office.replica.may_change_members();
            let change = may_change.then(|| admission::next_change(image, peers, office.replica));
            Vec::from_iter(change.flatten().inspect(|record| log_change(image, record)))
        });
        office.propose(|image, office| {
            let review = |broker: &Broker| Some((broker.id, self.new_state(image, peers, broker)?));
            let changes = Vec::from_iter(image.brokers().filter_map(|broker| review(broker)));
            for (id, state) in &changes {
                match state {
                    BrokerState::Active => tracing::info!("broker {id} is back"),
                    _ => tracing::warn!("broker {id} has stopped answering, and is fenced"),
                }
            }
            controller::set_broker_states(image, office.config, &changes)
        });
        if (peers.now() - self.since + 1).is_multiple_of(self.timing.upkeep) {
            office.propose(|image, office| controller::upkeep(image, office.config));
        }
    }

    fn new_state(&self, image: &Image, peers: &Peers, broker: &Broker) -> Option<BrokerState> {
        let raft_id = image.member(broker.id).map_or(0, |member| member.raft_id);
        let has_ended = peers.has_ended(raft_id, broker.incarnation);
        let absence = peers.time_out_of_service(raft_id);
        // A node that was itself cut off until it won needs a moment to hear the others again.
        let has_listened = peers.now() - self.since > 2 * self.timing.heartbeat;
        match broker.state {
            BrokerState::Active if has_ended || has_listened && absence > self.timing.session => {
                Some(BrokerState::Fenced)
            }
            BrokerState::Fenced if !has_ended && absence <= self.timing.heartbeat => {
                let status = peers.get(raft_id)?.status.as_ref()?;
                status.is_serving.then_some(BrokerState::Active)
            }
            _ => None,
        }
    }
}

impl Office<'_> {
    /// `None` while raft would drop a proposal.
    fn image(&self) -> Option<Image> {
        let image = self.replica.proposed().cloned();
        image.filter(|_| !self.replica.is_handing_over())
    }

    fn propose(&mut self, decide: impl FnOnce(&Image, &Self) -> Vec<Record>) {
        if let Some(image) = self.image() {
            let records = decide(&image, self);
            self.replica.propose(&records);
        }
    }
}

fn attendance(image: &Image, replica: &Replica, peers: &Peers) -> Attendance {
    let members = image.members().map(|member| MemberAttendance {
        member: member.clone(),
        stored_version: replica.matched(member.raft_id),
        silence_ms: peers.silence(member.raft_id) * TICK.as_millis() as u64,
        is_gone: peers.is_gone(member.raft_id),
    });
    let leader = (image.members()).find(|member| replica.leader() == Some(member.raft_id));
    Attendance {
        leader: leader.expect("the leader is a member").node_id,
        term: replica.term(),
        committed_version: replica.committed().version(),
        members: members.collect(),
    }
}

fn log_change(image: &Image, record: &Record) {
    match record {
        Record::RemoveMember(id) => tracing::warn!("node {id} has come back without its metadata"),
        Record::Member(new) => match image.member(new.node_id) {
            None => tracing::info!("node {} joins the cluster", new.node_id),
            Some(old) if new.is_voter && !old.is_voter => {
                tracing::info!("node {} becomes a voter", new.node_id);
            }
            Some(_) => {}
        },
        _ => {}
    }
}

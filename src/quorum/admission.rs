//! Who belongs in the quorum: founding it, and the changes of members that its leader makes.
//!
//! Every node is a member, so every node has the metadata. One joins as a learner, and a controller
//! becomes a voter once it has caught up. So new nodes never outvote the one that has the data, and a
//! node that has lost its disk never votes as if it remembered.

use super::message::{Sender, Status};
use super::peers::{Peer, Peers};
use super::replica::Replica;
use super::timing::Ticks;
use crate::config::Voter;
use crate::metadata::{Image, Member, Record};
use crate::types::{NodeId, Uuid};

/// Whether this node is the one to found a quorum now: the first of the listed voters, once every
/// one of them says that it is new.
pub fn should_found(own_id: NodeId, voters: &[Voter], peers: &Peers) -> bool {
    let is_new = |id: NodeId| {
        let claims = (peers.present()).filter(|(peer, _)| peer.sender.node_id == id);
        claims.map(|(_, status)| status.is_new).eq([true])
    };
    is_new(own_id) && (voters.iter()).all(|voter| voter.id >= own_id && is_new(voter.id))
}

/// Why a node that says this of itself cannot be in the cluster of this one, whose id is `own`.
pub fn conflict(own: Uuid, image: &Image, sender: Sender, status: &Status) -> Option<String> {
    let (node, cluster) = (sender.node_id, image.cluster());
    Some(if status.cluster_id.conflicts_with(own) {
        format!(
            "node {node} belongs to cluster {}, and this is cluster {own}; correct its \
             controller.quorum.voters, cluster.id or log.dirs",
            status.cluster_id
        )
    } else if sender.quorum_id.conflicts_with(cluster.quorum_id) {
        format!(
            "node {node} has the metadata of another quorum of cluster {own}. If this one was \
             rebuilt by `corelane cluster recover`, remove that node's metadata folder"
        )
    } else if status.format_max < cluster.format {
        format!(
            "the cluster has been upgraded to format {}, and the release on node {node} knows \
             only {}",
            cluster.format, status.format_max
        )
    } else {
        return None;
    })
}

/// Why a newcomer is not let in, if the member with its node id still speaks a session after the
/// newcomer was first heard. Until then it may be that member, back without its metadata.
pub fn doubling(image: &Image, peers: &Peers, sender: Sender, session: Ticks) -> Option<String> {
    let holder = (image.member(sender.node_id)).filter(|it| it.raft_id != sender.raft_id)?;
    let holder_heard_at = peers.now() - peers.silence(holder.raft_id);
    (holder_heard_at > peers.get(sender.raft_id)?.first_heard_at + session).then(|| doubled(sender))
}

/// The receiver compares this text, so it is part of the protocol.
pub fn doubled(sender: Sender) -> String {
    let node = sender.node_id;
    format!("node.id {node} is in use by a node that is running; give each node its own")
}

/// On the leader: the next step towards a quorum of the nodes that are present.
pub fn next_change(image: &Image, peers: &Peers, replica: &Replica) -> Option<Record> {
    let change = |(peer, status): (&Peer, &Status)| {
        let (sender, is_controller) = (peer.sender, !status.host.is_empty());
        let as_member = |is_voter| member(sender, status, is_voter);
        let wanted = match image.member(sender.node_id) {
            // Once its former self is out, it is a newcomer like any other.
            Some(former) if former.raft_id != sender.raft_id => {
                let may_go = peers.is_gone(former.raft_id);
                return may_go.then_some(Record::RemoveMember(sender.node_id));
            }
            Some(_) if replica.leader() == Some(sender.raft_id) => as_member(true),
            Some(member) if member.is_voter => as_member(is_controller),
            Some(_) => {
                let has_caught_up = replica.matched(sender.raft_id) >= image.version();
                as_member(is_controller && has_caught_up)
            }
            None if image.members().any(|it| it.raft_id == sender.raft_id) => return None,
            None => as_member(false),
        };
        (image.member(sender.node_id) != Some(&wanted)).then_some(Record::Member(wanted))
    };
    peers.present().find_map(change)
}

pub fn member(sender: Sender, status: &Status, is_voter: bool) -> Member {
    Member {
        node_id: sender.node_id,
        raft_id: sender.raft_id,
        is_voter,
        host: status.host.clone(),
        port: status.port,
        format_max: status.format_max,
    }
}

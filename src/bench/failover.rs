//! Finds where a connection's work goes on once its partitions have other leaders.

use std::sync::Mutex;

use crate::client::{Client, ClientError, Connection, Topic};
use crate::protocol::{ErrorCode, ListOffsetsPartition};
use crate::types::{PartitionIndex, ProducerEpoch, ProducerId, TopicName};

/// Shared by the connections of a run.
pub struct Guide(Mutex<Client>);

impl Guide {
    pub fn new(client: Client) -> Self {
        Self(Mutex::new(client))
    }

    pub fn with_client<T>(&self, work: impl FnOnce(&mut Client) -> T) -> T {
        work(&mut self.0.lock().expect("no connection's thread panics"))
    }

    pub fn connect(&self, address: &str) -> Result<Connection, ClientError> {
        self.with_client(|client| client.open(address))
    }

    pub fn producer_id(&self) -> Result<(ProducerId, ProducerEpoch), ClientError> {
        self.with_client(|client| client.settled(Client::producer_id))
    }

    /// Waits until `partitions` are served, and not all at `former`, where they met with `error`.
    /// An error that no change of leader explains is given back.
    pub fn new_leaders(
        &self,
        topic: &TopicName,
        partitions: &[PartitionIndex],
        former: &str,
        error: ClientError,
    ) -> Result<Topic, ClientError> {
        let look = |client: &mut Client| {
            let found = client.layout(topic)?.select(partitions.iter().copied())?;
            if found.leaders.iter().all(|leader| leader.address == former) {
                ClientError::check(ErrorCode::LEADER_NOT_AVAILABLE, None, || topic.to_string())?;
            }
            client.offsets(&found, ListOffsetsPartition::LATEST)?;
            Ok(found)
        };
        let has_moved = error.code() == Some(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        let may_have_moved = has_moved || error.is_lost_connection();
        self.with_client(|client| match may_have_moved && client.knows_cluster() {
            true => client.settled(look).or(Err(error)),
            false => Err(error),
        })
    }
}

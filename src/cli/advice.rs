//! What to do next, for the errors that a broker or the way to it can cause.

use std::error::Error;

use crate::client::{ClientError, Failure};
use crate::operator::group::GroupFault;
use crate::protocol::ErrorCode;

/// Advice on `error`, or on the first of its causes for which there is some.
pub fn on(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes.find_map(|cause| match cause.downcast_ref() {
        Some(GroupFault::Missing(_)) => Some("`corelane group list` shows the groups that exist"),
        Some(GroupFault::NoOffsets(_)) => Some("add --topic"),
        Some(GroupFault::Busy(..)) => on_code(ErrorCode::NON_EMPTY_GROUP),
        _ => on_client_error(cause.downcast_ref()?),
    })
}

fn on_client_error(error: &ClientError) -> Option<&'static str> {
    Some(match error {
        ClientError::Connect { .. } => {
            "start a broker with `corelane serve`, or name one with --bootstrap-server HOST:PORT; \
             if you did not give this address, check the broker's advertised.listeners"
        }
        ClientError::Exchange {
            cause: Failure::Closed | Failure::TimedOut(_),
            ..
        } => {
            "check that this is a plaintext Kafka listener, or else give its security.protocol in \
             --command-config FILE, and see the broker's log"
        }
        ClientError::Exchange {
            cause: Failure::Tls,
            ..
        } => "give --command-config a file with security.protocol=SSL or SASL_SSL",
        ClientError::Tls { .. } | ClientError::Login { .. } => {
            "check the file that --command-config names, and see the broker's log"
        }
        ClientError::Unreadable { .. } => {
            "`corelane verify` checks the files of a stopped broker; \
             --partition and --from OFFSET read on after the batch"
        }
        _ => return on_code(error.code()?),
    })
}

fn on_code(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
            "`corelane topic list` shows the topics, and `corelane topic create NAME` makes one"
        }
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::GROUP_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            "the broker's log says which right this user lacks, and `corelane acl add` grants it"
        }
        ErrorCode::SECURITY_DISABLED => "ACLs need authorizer.class.name in the broker's settings",
        ErrorCode::TOPIC_ALREADY_EXISTS => "`corelane topic alter` changes a topic that exists",
        ErrorCode::INVALID_CONFIG => {
            "`corelane topic describe --all-configs NAME` shows every setting of a topic"
        }
        ErrorCode::INVALID_PARTITIONS => {
            "--partitions is the new total; for fewer partitions, create another topic"
        }
        ErrorCode::INVALID_RECORD => {
            "a compacted topic needs a key in every record: see --key-separator"
        }
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => {
            "raise the topic's max.message.bytes or segment.bytes with `corelane topic alter`"
        }
        ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
            "the topic's min.insync.replicas is above its in-sync replicas: \
             see `corelane topic describe NAME`"
        }
        ErrorCode::KAFKA_STORAGE_ERROR | ErrorCode::LEADER_NOT_AVAILABLE => {
            "the broker's log says whether its disk is full or the partition is offline"
        }
        ErrorCode::OFFSET_OUT_OF_RANGE => {
            "the partition has lost records that were read; `corelane topic describe NAME` shows \
             its offsets"
        }
        ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE | ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE => {
            "`corelane cluster status` shows which brokers are down or catching up"
        }
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            "this command has only the range assignor, which the group's members lack: \
             choose another group"
        }
        ErrorCode::POLICY_VIOLATION => "`corelane topic describe NAME` shows the topic's settings",
        ErrorCode::NON_EMPTY_GROUP | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => {
            "stop the group's members first; `corelane group describe GROUP` shows them"
        }
        _ => return None,
    })
}

//! The numbers by which Kafka names its APIs and its errors.

use std::fmt;

/// A number that keeps any value a peer sends, and prints the name of those it knows.
macro_rules! named_number {
    ($(#[$doc:meta])* $type:ident, $unnamed:literal { $($name:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub i16);

        impl $type {
            $(pub const $name: Self = Self($number);)*
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => formatter.write_str(stringify!($name)),)*
                    Self(number) => write!(formatter, "{} {number}", $unnamed),
                }
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }
    };
}

named_number! {
    /// Names a type of request.
    ApiKey, "API" {
        PRODUCE = 0,
        FETCH = 1,
        LIST_OFFSETS = 2,
        METADATA = 3,
        OFFSET_COMMIT = 8,
        OFFSET_FETCH = 9,
        FIND_COORDINATOR = 10,
        JOIN_GROUP = 11,
        HEARTBEAT = 12,
        LEAVE_GROUP = 13,
        SYNC_GROUP = 14,
        DESCRIBE_GROUPS = 15,
        LIST_GROUPS = 16,
        SASL_HANDSHAKE = 17,
        API_VERSIONS = 18,
        CREATE_TOPICS = 19,
        DELETE_TOPICS = 20,
        DELETE_RECORDS = 21,
        INIT_PRODUCER_ID = 22,
        OFFSET_FOR_LEADER_EPOCH = 23,
        ADD_PARTITIONS_TO_TXN = 24,
        ADD_OFFSETS_TO_TXN = 25,
        END_TXN = 26,
        WRITE_TXN_MARKERS = 27,
        TXN_OFFSET_COMMIT = 28,
        DESCRIBE_ACLS = 29,
        CREATE_ACLS = 30,
        DELETE_ACLS = 31,
        DESCRIBE_CONFIGS = 32,
        ALTER_CONFIGS = 33,
        DESCRIBE_LOG_DIRS = 35,
        SASL_AUTHENTICATE = 36,
        CREATE_PARTITIONS = 37,
        DELETE_GROUPS = 42,
        ELECT_LEADERS = 43,
        INCREMENTAL_ALTER_CONFIGS = 44,
        ALTER_PARTITION_REASSIGNMENTS = 45,
        LIST_PARTITION_REASSIGNMENTS = 46,
        OFFSET_DELETE = 47,
        DESCRIBE_CLIENT_QUOTAS = 48,
        ALTER_CLIENT_QUOTAS = 49,
        DESCRIBE_USER_SCRAM_CREDENTIALS = 50,
        ALTER_USER_SCRAM_CREDENTIALS = 51,
        DESCRIBE_QUORUM = 55,
        UPDATE_FEATURES = 57,
        DESCRIBE_CLUSTER = 60,
        DESCRIBE_PRODUCERS = 61,
        UNREGISTER_BROKER = 64,
        DESCRIBE_TRANSACTIONS = 65,
        LIST_TRANSACTIONS = 66,
        CONSUMER_GROUP_HEARTBEAT = 68,
        CONSUMER_GROUP_DESCRIBE = 69,
        LIST_CONFIG_RESOURCES = 74,
        DESCRIBE_TOPIC_PARTITIONS = 75,
        // Ours, far from any that Kafka will give out.
        REPLICATE = 10000,
        DELIVER = 10010,
        ACT_FOR = 10020,
        // Clients see this one, so it also avoids the keys from 10000 that other brokers advertise.
        FIND_RECORDS = 20000,
    }
}

named_number! {
    /// The outcome of a request, or of a part of one. The default is `NONE`, success.
    ErrorCode, "error code" {
        UNKNOWN_SERVER_ERROR = -1,
        NONE = 0,
        OFFSET_OUT_OF_RANGE = 1,
        CORRUPT_MESSAGE = 2,
        UNKNOWN_TOPIC_OR_PARTITION = 3,
        INVALID_FETCH_SIZE = 4,
        LEADER_NOT_AVAILABLE = 5,
        NOT_LEADER_OR_FOLLOWER = 6,
        REQUEST_TIMED_OUT = 7,
        BROKER_NOT_AVAILABLE = 8,
        REPLICA_NOT_AVAILABLE = 9,
        MESSAGE_TOO_LARGE = 10,
        STALE_CONTROLLER_EPOCH = 11,
        OFFSET_METADATA_TOO_LARGE = 12,
        NETWORK_EXCEPTION = 13,
        COORDINATOR_LOAD_IN_PROGRESS = 14,
        COORDINATOR_NOT_AVAILABLE = 15,
        NOT_COORDINATOR = 16,
        INVALID_TOPIC_EXCEPTION = 17,
        RECORD_LIST_TOO_LARGE = 18,
        NOT_ENOUGH_REPLICAS = 19,
        NOT_ENOUGH_REPLICAS_AFTER_APPEND = 20,
        INVALID_REQUIRED_ACKS = 21,
        ILLEGAL_GENERATION = 22,
        INCONSISTENT_GROUP_PROTOCOL = 23,
        INVALID_GROUP_ID = 24,
        UNKNOWN_MEMBER_ID = 25,
        INVALID_SESSION_TIMEOUT = 26,
        REBALANCE_IN_PROGRESS = 27,
        INVALID_COMMIT_OFFSET_SIZE = 28,
        TOPIC_AUTHORIZATION_FAILED = 29,
        GROUP_AUTHORIZATION_FAILED = 30,
        CLUSTER_AUTHORIZATION_FAILED = 31,
        INVALID_TIMESTAMP = 32,
        UNSUPPORTED_SASL_MECHANISM = 33,
        ILLEGAL_SASL_STATE = 34,
        UNSUPPORTED_VERSION = 35,
        TOPIC_ALREADY_EXISTS = 36,
        INVALID_PARTITIONS = 37,
        INVALID_REPLICATION_FACTOR = 38,
        INVALID_REPLICA_ASSIGNMENT = 39,
        INVALID_CONFIG = 40,
        NOT_CONTROLLER = 41,
        INVALID_REQUEST = 42,
        UNSUPPORTED_FOR_MESSAGE_FORMAT = 43,
        POLICY_VIOLATION = 44,
        OUT_OF_ORDER_SEQUENCE_NUMBER = 45,
        DUPLICATE_SEQUENCE_NUMBER = 46,
        INVALID_PRODUCER_EPOCH = 47,
        INVALID_TXN_STATE = 48,
        INVALID_PRODUCER_ID_MAPPING = 49,
        INVALID_TRANSACTION_TIMEOUT = 50,
        CONCURRENT_TRANSACTIONS = 51,
        TRANSACTION_COORDINATOR_FENCED = 52,
        TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53,
        SECURITY_DISABLED = 54,
        OPERATION_NOT_ATTEMPTED = 55,
        KAFKA_STORAGE_ERROR = 56,
        LOG_DIR_NOT_FOUND = 57,
        SASL_AUTHENTICATION_FAILED = 58,
        UNKNOWN_PRODUCER_ID = 59,
        REASSIGNMENT_IN_PROGRESS = 60,
        DELEGATION_TOKEN_AUTH_DISABLED = 61,
        DELEGATION_TOKEN_NOT_FOUND = 62,
        DELEGATION_TOKEN_OWNER_MISMATCH = 63,
        DELEGATION_TOKEN_REQUEST_NOT_ALLOWED = 64,
        DELEGATION_TOKEN_AUTHORIZATION_FAILED = 65,
        DELEGATION_TOKEN_EXPIRED = 66,
        INVALID_PRINCIPAL_TYPE = 67,
        NON_EMPTY_GROUP = 68,
        GROUP_ID_NOT_FOUND = 69,
        FETCH_SESSION_ID_NOT_FOUND = 70,
        INVALID_FETCH_SESSION_EPOCH = 71,
        LISTENER_NOT_FOUND = 72,
        TOPIC_DELETION_DISABLED = 73,
        FENCED_LEADER_EPOCH = 74,
        UNKNOWN_LEADER_EPOCH = 75,
        UNSUPPORTED_COMPRESSION_TYPE = 76,
        STALE_BROKER_EPOCH = 77,
        OFFSET_NOT_AVAILABLE = 78,
        MEMBER_ID_REQUIRED = 79,
        PREFERRED_LEADER_NOT_AVAILABLE = 80,
        GROUP_MAX_SIZE_REACHED = 81,
        FENCED_INSTANCE_ID = 82,
        ELIGIBLE_LEADERS_NOT_AVAILABLE = 83,
        ELECTION_NOT_NEEDED = 84,
        NO_REASSIGNMENT_IN_PROGRESS = 85,
        GROUP_SUBSCRIBED_TO_TOPIC = 86,
        INVALID_RECORD = 87,
        UNSTABLE_OFFSET_COMMIT = 88,
        THROTTLING_QUOTA_EXCEEDED = 89,
        PRODUCER_FENCED = 90,
        RESOURCE_NOT_FOUND = 91,
        DUPLICATE_RESOURCE = 92,
        UNACCEPTABLE_CREDENTIAL = 93,
        INCONSISTENT_VOTER_SET = 94,
        INVALID_UPDATE_VERSION = 95,
        FEATURE_UPDATE_FAILED = 96,
        PRINCIPAL_DESERIALIZATION_FAILURE = 97,
        SNAPSHOT_NOT_FOUND = 98,
        POSITION_OUT_OF_RANGE = 99,
        UNKNOWN_TOPIC_ID = 100,
        DUPLICATE_BROKER_REGISTRATION = 101,
        BROKER_ID_NOT_REGISTERED = 102,
        INCONSISTENT_TOPIC_ID = 103,
        INCONSISTENT_CLUSTER_ID = 104,
        TRANSACTIONAL_ID_NOT_FOUND = 105,
        FETCH_SESSION_TOPIC_ID_ERROR = 106,
        INELIGIBLE_REPLICA = 107,
        NEW_LEADER_ELECTED = 108,
        OFFSET_MOVED_TO_TIERED_STORAGE = 109,
        FENCED_MEMBER_EPOCH = 110,
        UNRELEASED_INSTANCE_ID = 111,
        UNSUPPORTED_ASSIGNOR = 112,
        STALE_MEMBER_EPOCH = 113,
        MISMATCHED_ENDPOINT_TYPE = 114,
        UNSUPPORTED_ENDPOINT_TYPE = 115,
        UNKNOWN_CONTROLLER_ID = 116,
        UNKNOWN_SUBSCRIPTION_ID = 117,
        TELEMETRY_TOO_LARGE = 118,
        INVALID_REGISTRATION = 119,
        TRANSACTION_ABORTABLE = 120,
        INVALID_RECORD_STATE = 121,
        SHARE_SESSION_NOT_FOUND = 122,
        INVALID_SHARE_SESSION_EPOCH = 123,
        FENCED_STATE_EPOCH = 124,
        INVALID_VOTER_KEY = 125,
        DUPLICATE_VOTER = 126,
        VOTER_NOT_FOUND = 127,
        INVALID_REGULAR_EXPRESSION = 128,
        REBOOTSTRAP_REQUIRED = 129,
        STREAMS_INVALID_TOPOLOGY = 130,
        STREAMS_INVALID_TOPOLOGY_EPOCH = 131,
        STREAMS_TOPOLOGY_FENCED = 132,
        SHARE_SESSION_LIMIT_REACHED = 133,
        GROUP_DELETION_FAILED = 134,
        STREAMS_TOPOLOGY_DESCRIPTION_UPDATE_FAILED = 135,
        CONTROLLER_ID_NOT_REGISTERED = 136,
    }
}

impl ErrorCode {
    pub fn is_error(self) -> bool {
        self != Self::NONE
    }
}

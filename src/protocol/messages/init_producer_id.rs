//! InitProducerId: gives a producer its id and epoch.
//!
//! - v3: a producer may send the id and epoch it has, to resume after `INVALID_PRODUCER_EPOCH`.
//! - v4: the client knows `PRODUCER_FENCED`.
//! - v5: the client knows `TRANSACTION_ABORTABLE`.
//! - v6 (two-phase commit) is not stable in Kafka 4.4, and is left out.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, ErrorCode, Request, message};
use crate::types::{ProducerEpoch, ProducerId};

impl Request for InitProducerIdRequest {
    const KEY: ApiKey = ApiKey::INIT_PRODUCER_ID;
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const FIRST_FLEXIBLE_VERSION: i16 = 2;
    type Response = InitProducerIdResponse;
}

message! {
    pub struct InitProducerIdRequest {
        /// Null for a producer that is only idempotent, which the default is not.
        transactional_id: Option<String> = Some(String::new()),
        transaction_timeout_ms: i32,
        producer_id: ProducerId [3..] = ProducerId::NONE,
        producer_epoch: ProducerEpoch [3..] = ProducerEpoch::NONE,
    }

    pub struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: ProducerId = ProducerId::NONE,
        producer_epoch: ProducerEpoch,
    }
}

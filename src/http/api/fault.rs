//! Why a call failed, and the status that says so.

use serde_json::json;

use crate::client::ClientError;
use crate::http::{Response, Status};
use crate::operator::group::GroupFault;
use crate::protocol::ErrorCode;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

pub struct Fault {
    status: Status,
    message: String,
    code: Option<ErrorCode>,
}

impl Fault {
    pub fn new(status: Status, message: impl ToString) -> Self {
        let (message, code) = (message.to_string(), None);
        Self {
            status,
            message,
            code,
        }
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(Status::BadRequest, message)
    }

    pub fn adding(mut self, remark: &str) -> Self {
        self.message += remark;
        self
    }
}

impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Self {
        let status = match (&error, error.code()) {
            (ClientError::NoPartition { .. } | ClientError::Deleted(_), _) => Status::NotFound,
            (_, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::GROUP_ID_NOT_FOUND)) => {
                Status::NotFound
            }
            (
                _,
                Some(
                    ErrorCode::TOPIC_AUTHORIZATION_FAILED
                    | ErrorCode::GROUP_AUTHORIZATION_FAILED
                    | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
                    | ErrorCode::TOPIC_DELETION_DISABLED,
                ),
            ) => Status::Forbidden,
            (
                _,
                Some(
                    ErrorCode::TOPIC_ALREADY_EXISTS
                    | ErrorCode::NON_EMPTY_GROUP
                    | ErrorCode::UNKNOWN_MEMBER_ID
                    | ErrorCode::OFFSET_OUT_OF_RANGE,
                ),
            ) => Status::Conflict,
            (_, Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE)) => {
                Status::TooLarge
            }
            (_, Some(_)) if !error.is_retriable() => Status::BadRequest,
            _ => Status::Unavailable,
        };
        Self {
            code: error.code(),
            ..Self::new(status, error)
        }
    }
}

impl From<GroupFault> for Fault {
    fn from(fault: GroupFault) -> Self {
        match fault {
            GroupFault::Client(error) => error.into(),
            GroupFault::Missing(_) => Self::new(Status::NotFound, fault),
            GroupFault::Busy(..) => Self::new(Status::Conflict, fault),
            GroupFault::NoOffsets(_) | GroupFault::NothingToShift(_) => Self::bad(fault),
        }
    }
}

impl From<Fault> for Response {
    fn from(fault: Fault) -> Self {
        let mut body = json!({"error": fault.message});
        if let Some(code) = fault.code {
            body["code"] = code.to_string().into();
        }
        Self::json(body).with_status(fault.status)
    }
}

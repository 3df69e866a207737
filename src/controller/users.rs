//! Sets and removes the credentials of users.

use std::sync::Arc;

use super::{Command, Context, Decision, Refusal, repeated};
use crate::config::{ScramHash, USER_NAME_BYTES_MAX, USERS_MAX};
use crate::metadata::{Credential, Hidden, Record, User, Users};
use crate::protocol::{ErrorCode, choice, message};
use crate::security::sasl::scram::ITERATIONS;

const SALT_BYTES_MAX: usize = 256;

message! {
    /// As in Kafka, a user may have only one change in it.
    pub struct AlterUsers {
        changes: Vec<(String, UserChange)>,
        /// Kept if the cluster has none yet. The randomness of a decision is no good for a secret.
        decoy_key: Hidden,
    }
}

choice! {
    pub enum UserChange {
        1 => Set((ScramHash, Credential)),
        2 => Remove(ScramHash),
    }
}

impl Command for AlterUsers {
    /// For each change, in their order.
    type Reply = Vec<Result<(), Refusal>>;

    fn decide(self, context: Context<'_>) -> Decision<Self::Reply> {
        let users = context.image.users();
        let twice = repeated(self.changes.iter().map(|(name, _)| name));
        let (mut records, mut count) = (Vec::new(), users.iter().len());
        let decide = |(name, change): &(String, UserChange)| {
            if twice.contains(name) {
                return Err(Refusal::repeated_user());
            }
            let user = changed(users, name, change)?;
            if users.get(name).is_none() {
                count += 1;
                if count > USERS_MAX {
                    let cause = format!("a cluster has at most {USERS_MAX} users");
                    return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, cause));
                }
            }
            records.push(Record::User(Arc::new(user)));
            Ok(())
        };
        let reply = self.changes.iter().map(decide).collect();
        if !records.is_empty() && users.decoy_key().is_none() {
            records.push(Record::DecoyKey(Arc::new(self.decoy_key)));
        }
        Decision { records, reply }
    }
}

fn changed(users: &Users, name: &str, change: &UserChange) -> Result<User, Refusal> {
    let unacceptable = |cause| Err(Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, cause));
    if !(1..=USER_NAME_BYTES_MAX).contains(&name.len()) {
        return unacceptable(format!("a name has 1 to {USER_NAME_BYTES_MAX} bytes"));
    }
    let mut credentials = users.get(name).cloned().unwrap_or_default().credentials;
    match change {
        UserChange::Set((_, new)) if !ITERATIONS.contains(&new.iterations) => {
            let (least, most) = ITERATIONS.into_inner();
            return unacceptable(format!("the iterations must be from {least} to {most}"));
        }
        UserChange::Set((_, new)) if !(1..=SALT_BYTES_MAX).contains(&new.salt.0.len()) => {
            return unacceptable(format!("a salt has 1 to {SALT_BYTES_MAX} bytes"));
        }
        UserChange::Set((hash, new)) => drop(credentials.insert(*hash, new.clone())),
        UserChange::Remove(hash) => {
            let cause = "the user has no such credential";
            (credentials.remove(hash)).ok_or(Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, cause))?;
        }
    }
    let name = name.into();
    Ok(User { name, credentials })
}

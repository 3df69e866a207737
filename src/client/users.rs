//! Lists and changes the users who log in by SCRAM.

use super::cluster::only;
use super::{Client, ClientError};
use crate::config::{Mechanism, ScramHash, Secret};
use crate::protocol::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest, DescribedUser,
    ErrorCode, ScramCredentialDeletion, ScramCredentialUpsertion, UserName,
};
use crate::security::sasl::scram;

/// In the order of their names: all, or the one with this name if there is one.
pub fn describe(
    client: &mut Client,
    name: Option<&str>,
) -> Result<Vec<DescribedUser>, ClientError> {
    let users = name.map(|name| vec![UserName { name: name.into() }]);
    let response = client.call_any(&DescribeUserScramCredentialsRequest { users })?;
    let subject = || "looking up users".to_owned();
    ClientError::check(
        response.error_code,
        response.error_message.as_deref(),
        subject,
    )?;
    let mut users = response.results;
    users.retain(|user| user.error_code != ErrorCode::RESOURCE_NOT_FOUND);
    for user in &users {
        ClientError::check(user.error_code, user.error_message.as_deref(), subject)?;
    }
    users.sort_by(|left, right| left.user.cmp(&right.user));
    Ok(users)
}

/// The password itself is not sent.
pub fn set_password(
    client: &mut Client,
    name: &str,
    hash: ScramHash,
    password: &Secret,
    iterations: u32,
) -> Result<(), ClientError> {
    let salt = scram::random_word();
    let upsertion = ScramCredentialUpsertion {
        name: name.into(),
        mechanism: hash as i8,
        iterations: iterations as i32,
        salted_password: scram::stretch(hash, password, salt.as_bytes(), iterations).into(),
        salt: salt.into(),
    };
    let request = AlterUserScramCredentialsRequest {
        upsertions: vec![upsertion],
        ..Default::default()
    };
    let mechanism = Mechanism::Scram(hash);
    alter(client, &request, || {
        format!("setting the {mechanism} password of {name:?}")
    })
}

pub fn remove_password(client: &mut Client, name: &str, mechanism: i8) -> Result<(), ClientError> {
    let deletion = ScramCredentialDeletion {
        name: name.into(),
        mechanism,
    };
    let request = AlterUserScramCredentialsRequest {
        deletions: vec![deletion],
        ..Default::default()
    };
    alter(client, &request, || format!("deleting user {name:?}"))
}

/// Any broker takes this. The one that is connected already needs no new login, which a user who is
/// changing its own password could not give.
fn alter(
    client: &mut Client,
    request: &AlterUserScramCredentialsRequest,
    subject: impl Fn() -> String,
) -> Result<(), ClientError> {
    let response = client.call_any(request)?;
    let result = only(&response.results, &subject)?;
    ClientError::check(result.error_code, result.error_message.as_deref(), subject)
}

//! The limits on users. What is valid is compared with Kafka by the interop suite.

use super::*;
use crate::config::{ScramHash, USER_NAME_BYTES_MAX, USERS_MAX};
use crate::metadata::{Credential, Hidden};

fn refusals(cluster: &mut Cluster, names: impl IntoIterator<Item = String>) -> Vec<ErrorCode> {
    let credential = Credential {
        salt: Hidden(vec![1]),
        iterations: 4096,
        ..Credential::default()
    };
    let set = |name| {
        (
            name,
            UserChange::Set((ScramHash::Sha256, credential.clone())),
        )
    };
    let outcomes = cluster.command(AlterUsers {
        changes: names.into_iter().map(set).collect(),
        ..AlterUsers::default()
    });
    Vec::from_iter(outcomes.into_iter().filter_map(|it| Some(it.err()?.code)))
}

#[test]
fn a_name_and_the_number_of_users_are_bounded() {
    let cluster = &mut Cluster::new();
    let long = [0, 1].map(|excess| "a".repeat(USER_NAME_BYTES_MAX + excess));
    assert_eq!(
        refusals(cluster, long),
        [ErrorCode::UNACCEPTABLE_CREDENTIAL]
    );
    let many = (0..USERS_MAX).map(|it| it.to_string());
    assert_eq!(refusals(cluster, many), [ErrorCode::POLICY_VIOLATION]);
    assert_eq!(refusals(cluster, ["0".into()]), []);
}

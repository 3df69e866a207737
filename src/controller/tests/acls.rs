//! The limits on ACLs. What is valid is compared with Kafka by the interop suite.

use super::*;
use crate::config::{ACL_TEXT_BYTES_MAX, ACLS_MAX, ACLS_PER_REQUEST_MAX, ACLS_TEXT_BYTES_MAX};
use crate::metadata::{Acl, AclFilter, FORMAT};

fn acl(number: usize, text_bytes: usize) -> Arc<Acl> {
    Arc::new(Acl {
        principal: "User:ab".into(),
        name: format!("{number:0width$}", width = text_bytes - 8),
        host: "*".into(),
        ..Acl::default()
    })
}

fn codes<T>(outcomes: &[Result<T, Refusal>]) -> Vec<ErrorCode> {
    let code = |it: &Result<T, Refusal>| it.as_ref().map_or_else(|it| it.code, |_| ErrorCode::NONE);
    outcomes.iter().map(code).collect()
}

#[test]
fn a_full_cluster_takes_only_acls_that_it_has_until_one_is_deleted() {
    let (mut cluster, longest) = (Cluster::new(), |number| acl(number, ACL_TEXT_BYTES_MAX));
    let room = ACLS_TEXT_BYTES_MAX / ACL_TEXT_BYTES_MAX;
    let acls = (0..room).map(longest).collect();
    let outcomes = cluster.command(CreateAcls { acls });
    assert!(outcomes.iter().all(|it| *it == Ok(true)));

    let acls = vec![longest(0), longest(room), acl(0, ACL_TEXT_BYTES_MAX + 1)];
    assert_eq!(
        codes(&cluster.command(CreateAcls { acls })),
        [
            ErrorCode::NONE,
            ErrorCode::POLICY_VIOLATION,
            ErrorCode::INVALID_REQUEST
        ]
    );
    let filters = vec![AclFilter {
        name: Some(longest(0).name.clone()),
        ..AclFilter::default()
    }];
    assert_eq!(
        cluster.command(DeleteAcls { filters }),
        [Ok(vec![longest(0)])]
    );
    let acls = vec![longest(room)];
    assert_eq!(cluster.command(CreateAcls { acls }), [Ok(true)]);
}

#[test]
fn the_most_acls_fit_a_snapshot_and_leave_room_for_no_other() {
    let mut cluster = Cluster::new();
    let acls = (0..=ACLS_MAX).map(|it| acl(it, 16)).collect();
    let mut codes = codes(&cluster.command(CreateAcls { acls }));
    assert_eq!(codes.pop(), Some(ErrorCode::POLICY_VIOLATION));
    assert_eq!(codes, vec![ErrorCode::NONE; ACLS_MAX]);

    let records = cluster.image.to_records();
    let snapshot = Record::encode_all(&records, FORMAT);
    assert!(Record::decode_all(&snapshot).is_ok_and(|it| it == records));
}

#[test]
fn filters_that_select_or_examine_too_much_delete_nothing() {
    let mut cluster = Cluster::new();
    let acls = (0..=ACLS_PER_REQUEST_MAX).map(|it| acl(it, 16)).collect();
    cluster.command(CreateAcls { acls });
    let fruitless = AclFilter {
        host: Some("elsewhere".into()),
        ..AclFilter::default()
    };
    let filters = [vec![AclFilter::default()], vec![fruitless; 1000]].concat();
    let codes = codes(&cluster.command(DeleteAcls { filters }));
    assert_eq!(
        [codes[0], codes[1], codes[1000]],
        [
            ErrorCode::INVALID_REQUEST,
            ErrorCode::NONE,
            ErrorCode::POLICY_VIOLATION
        ]
    );
    assert_eq!(cluster.image.acls().count(), ACLS_PER_REQUEST_MAX + 1);
}

#[test]
fn a_view_is_not_changed_on_the_strength_of_a_check_that_did_not_know_it() {
    let mut cluster = Cluster::new();
    let mut view = NewTopic::named("v");
    view.configs = Vec::from(
        [("view.source", "t"), ("view.tags", "a")]
            .map(|(name, value)| (name.into(), Some(value.into()))),
    );
    cluster.command(CreateTopics {
        topics: vec![NewTopic::named("t"), view],
        validate_only: false,
    });
    let widen = |checked: &str| NewSettings {
        resource: Resource::Topic("v".into()),
        replaces_all: false,
        edits: vec![("view.tags".into(), Edit::Set("*".into()))],
        checked_link: Some(checked.into()),
    };
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    let outcomes = cluster.command(AlterSettings {
        resources: vec![widen(""), widen("earlier"), widen("t")],
        validate_only: false,
    });
    assert_eq!(codes(&outcomes), [unknown, unknown, ErrorCode::NONE]);
}

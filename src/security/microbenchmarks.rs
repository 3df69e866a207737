//! One decision, among few ACLs and among many.

use std::net::Ipv4Addr;
use std::sync::Arc;

use divan::Bencher;

use super::{Authorizer, Caller, Principal, Resource};
use crate::config::{ACLS_MAX, Config};
use crate::metadata::{Acl, Image, Operation, PatternType, Permission, Record};

#[divan::bench(args = [10, 1000, ACLS_MAX])]
fn authorize(bencher: Bencher, count: usize) {
    let acl = |number: usize| Acl {
        principal: format!("User:u{number}"),
        name: format!("team-{}.", number / 4),
        pattern_type: PatternType::VALUES[number % 2],
        host: "*".into(),
        operation: Operation::Write,
        permission: Permission::Allow,
        ..Acl::default()
    };
    let records = Vec::from_iter((0..count).map(|it| Record::Acl(Arc::new(acl(it)))));
    let (mut config, mut image) = (Config::default(), Image::default());
    config.authorization.is_enabled = true;
    image
        .replay(1, &records)
        .expect("ACLs can follow any image");
    let caller = Caller::new(Principal::user("u5"), Ipv4Addr::LOCALHOST.into());
    let (authorizer, topic) = (
        Authorizer::new(&config, &image),
        Resource::topic("team-1.orders"),
    );
    assert!(authorizer.allows(&caller, Operation::Write, topic));
    bencher.bench_local(|| authorizer.permitted(&caller, divan::black_box(topic)));
}

//! The authorizer and the index of ACLs, against a model that looks at every ACL every time.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use fastrand::Rng;

use super::{Authorizer, Caller, Principal, Resource};
use crate::config::Config;
use crate::metadata::Operation::{self, *};
use crate::metadata::{
    Acl, AclFilter, FORMAT, Image, NameRule, PatternType, Permission, Record, ResourceType,
};
use crate::types::seed::for_each_seed;

const USERS: [&str; 4] = ["a", "ab", "*", "root"];
const PRINCIPALS: [&str; 7] = [
    "User:a", "User:ab", "User:*", "User:", "Group:a", "a:", "Use:a",
];
const TYPES: [ResourceType; 2] = [ResourceType::Topic, ResourceType::Group];
const CLIENTS: [&str; 4] = ["10.0.0.1", "10.0.1.1", "::ffff:10.0.0.1", "fd00::1"];
/// Each with the clients that it covers.
const HOSTS: [(&str, [bool; 4]); 7] = [
    ("*", [true; 4]),
    ("10.0.0.1", [true, false, true, false]),
    ("10.0.1.7/24", [false, true, false, false]),
    ("0.0.0.0/0", [true, true, true, false]),
    ("fd00:0:0:0:0:0:0:1", [false, false, false, true]),
    ("fd00::/8", [false, false, false, true]),
    ("localhost", [false; 4]),
];

struct Model {
    acls: BTreeSet<Acl>,
    is_open: bool,
}

impl Model {
    fn own(&self, user: &str, client: usize, of: ResourceType) -> impl Iterator<Item = &Acl> {
        let principals = [format!("User:{user}"), "User:*".into()];
        self.acls.iter().filter(move |acl| {
            let (_, covers) = HOSTS.iter().find(|host| host.0 == acl.host).unwrap();
            acl.resource_type == of && principals.contains(&acl.principal) && covers[client]
        })
    }

    fn allows(&self, user: &str, client: usize, wanted: Operation, on: Resource<'_>) -> bool {
        let applies = |acl: &&Acl| acl.resource_type == on.resource_type && applies(acl, on.name);
        let says = |permission, operations: &[Operation]| {
            let mut own = self.own(user, client, on.resource_type).filter(applies);
            own.any(|acl| acl.permission == permission && operations.contains(&acl.operation))
        };
        let sufficient = match wanted {
            Describe => vec![All, Describe, Read, Write, Delete, Alter],
            DescribeConfigs => vec![All, DescribeConfigs, AlterConfigs],
            other => vec![All, other],
        };
        user == "root"
            || self.is_open && !self.acls.iter().any(|acl| applies(&acl))
            || says(Permission::Allow, &sufficient) && !says(Permission::Deny, &[All, wanted])
    }

    /// Tries a name that only each ACL's own pattern is made for.
    fn allows_some(&self, user: &str, client: usize, of: ResourceType) -> bool {
        let own = self.own(user, client, of);
        let examples = own.map(|acl| match (acl.pattern_type, acl.name.as_str()) {
            (PatternType::Literal, "*") => "other".into(),
            (PatternType::Literal, name) => name.into(),
            (PatternType::Prefixed, name) => format!("{name}-other"),
        });
        let is_allowed = |name: &str| self.allows(user, client, Write, Resource::new(of, name));
        let closed = Self {
            acls: self.acls.clone(),
            is_open: false,
        };
        is_allowed("other")
            || Vec::<String>::from_iter(examples)
                .iter()
                .any(|name| closed.allows(user, client, Write, Resource::new(of, name)))
    }
}

fn applies(acl: &Acl, name: &str) -> bool {
    match acl.pattern_type {
        PatternType::Literal => [name, "*"].contains(&acl.name.as_str()),
        PatternType::Prefixed => name.starts_with(&acl.name),
    }
}

fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

/// The two accented letters share their first byte.
fn name(rng: &mut Rng, length_min: usize) -> String {
    let letters = ['a', 'a', 'b', 'é', 'è', '*'];
    let length = rng.usize(length_min..4);
    (0..length).map(|_| pick(rng, &letters)).collect()
}

fn acl(rng: &mut Rng) -> Acl {
    let (rare_host, rare_operation) = (pick(rng, &HOSTS).0, pick(rng, Operation::VALUES));
    Acl {
        principal: pick(rng, &PRINCIPALS).into(),
        resource_type: pick(rng, &TYPES),
        name: name(rng, 1),
        pattern_type: pick(rng, PatternType::VALUES),
        host: pick(rng, &["*", rare_host]).into(),
        operation: pick(rng, &[All, Write, rare_operation, rare_operation]),
        permission: pick(
            rng,
            &[Permission::Allow, Permission::Allow, Permission::Deny],
        ),
    }
}

/// Adds and removes ACLs, and calls `check` after each few changes.
fn with_random_acls(rng: &mut Rng, mut check: impl FnMut(&mut Rng, &Image, &BTreeSet<Acl>)) {
    let (mut image, mut acls) = (Image::default(), BTreeSet::new());
    for version in 0..20 {
        for _ in 0..rng.usize(1..12) {
            let present = acls.iter().nth(rng.usize(..3 * acls.len() + 1)).cloned();
            let chosen = present.unwrap_or_else(|| acl(rng));
            let record = if rng.u8(..4) == 0 {
                acls.remove(&chosen);
                Record::RemoveAcl(Arc::new(chosen))
            } else {
                acls.insert(chosen.clone());
                Record::Acl(Arc::new(chosen))
            };
            image.replay(version, &[record]).unwrap();
        }
        check(rng, &image, &acls);
    }
}

#[test]
fn the_authorizer_decides_as_a_plain_model_does() {
    let mut config = Config::default();
    config.authorization.is_enabled = true;
    config.authorization.super_users = ["root".into()].into();
    for_each_seed(60, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let is_open = rng.bool();
        config.authorization.allows_without_acl = is_open;
        with_random_acls(rng, |rng, image, acls| {
            let acls = acls.clone();
            let (authorizer, model) = (Authorizer::new(&config, image), Model { acls, is_open });
            for _ in 0..8 {
                let (user, client) = (pick(rng, &USERS), rng.usize(..CLIENTS.len()));
                let address: IpAddr = CLIENTS[client].parse().unwrap();
                let caller = Caller::new(Principal::user(user), address);
                let (of, name) = (pick(rng, &TYPES), name(rng, 0));
                let resource = Resource::new(of, &name);
                let permitted = authorizer.permitted(&caller, resource);
                for &operation in &Operation::VALUES[1..] {
                    assert_eq!(
                        permitted.contains(operation),
                        model.allows(user, client, operation, resource),
                        "{caller} {operation} {resource:?} {:#?}",
                        model.acls
                    );
                }
                assert_eq!(
                    authorizer.allows_some(&caller, Write, of),
                    model.allows_some(user, client, of),
                    "{caller} {of} {:#?}",
                    model.acls
                );
            }
        });
    });
}

#[test]
fn the_index_misses_no_acl_and_survives_a_snapshot() {
    for_each_seed(30, |seed| {
        with_random_acls(&mut Rng::with_seed(seed), |rng, image, acls| {
            for _ in 0..8 {
                let like = acl(rng);
                let filter = AclFilter {
                    principal: rng.bool().then_some(like.principal),
                    name: rng.bool().then_some(like.name),
                    name_rule: pick(rng, NameRule::VALUES),
                    ..AclFilter::default()
                };
                let candidates = image.acls().candidates(&filter).map(Arc::as_ref);
                let mut found = Vec::from_iter(candidates.filter(|it| filter.selects(it)));
                found.sort();
                let expected = Vec::from_iter(acls.iter().filter(|it| filter.selects(it)));
                assert_eq!(found, expected, "{filter:?}");
            }
            let stored = Record::encode_all(&image.to_records(), FORMAT);
            let (mut loaded, records) = (Image::default(), Record::decode_all(&stored).unwrap());
            loaded.replay(image.version(), &records).unwrap();
            assert_eq!((&loaded, loaded.acls().count()), (image, acls.len()));
        });
    });
}

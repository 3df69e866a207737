//! The records of the metadata log, and ACLs.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::{
    Acl, Acls, FORMAT, Image, Partition, PatternType, Record, ResourceType, Topic, WILDCARD,
};
use crate::protocol::fuzzing::read_and_rewrite;
use crate::protocol::{Version, Wire};
use crate::types::fuzzing::{Target, joined, one_of, pieces, small_bytes};

const VERSION: Version = Version::flexible(FORMAT);

pub const TARGETS: &[Target] = &[RECORD, ACL];

/// Lines that are a name, and then ACLs: a name, a space and a host each, prefixed if it has none.
const ACL: Target = Target {
    name: "acl",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let (mut lines, mut acls) = (text.lines(), Acls::default());
        let asked = lines.next().unwrap_or_default();
        for line in lines {
            let (name, host) = line.split_once(' ').unwrap_or((line, WILDCARD));
            let acl = Arc::new(Acl {
                principal: "User:a".into(),
                name: name.into(),
                pattern_type: PatternType::VALUES[usize::from(name == line)],
                host: host.into(),
                ..Acl::default()
            });
            if acl.check().is_ok() {
                acl.covers_host(Ipv4Addr::LOCALHOST.into());
                acls.insert(&acl);
            }
        }
        let indexed = acls
            .on(ResourceType::Topic, asked)
            .flat_map(|it| it.for_user("a"));
        let scanned = acls.iter().filter(|it| it.covers_name(asked));
        assert_eq!(
            indexed.count(),
            scanned.count(),
            "the index finds what a scan does"
        );
    },
    sample: |random| one_of(random, &["abé\na\nab\nabè\nabé 10.0.0.0/8\n* fd00::/8\naa"]),
};

const RECORD: Target = Target {
    name: "metadata-record",
    run: |input| {
        drop(Record::decode_all(&input.to_vec().into()));
        let records = pieces(input).filter_map(|it| read_and_rewrite(it, VERSION));
        drop(Image::default().replay(1, &Vec::from_iter(records)));
    },
    sample: |random| {
        let topic = Record::Topic(Arc::new(Topic {
            id: Default::default(),
            name: "t".parse().expect("a valid name"),
            overrides: [("retention.ms".into(), "1".into())].into(),
            partitions: vec![Partition::default()],
        }));
        let other = [vec![random.u8(1..17)], small_bytes(random)].concat();
        joined([&topic.to_bytes(VERSION)[..], &other])
    },
};

//! `corelane acl`: its arguments, and the steps of each action.

use std::collections::BTreeSet;
use std::io::{self, Write};

use clap::ArgGroup;
use serde_json::json;

use super::Patience;
use super::Result;
use super::consent::{Consent, require_shown};
use super::table::{Table, counted};
use crate::client::{Bootstrap, Client, acls};
use crate::metadata::{
    Acl, AclFilter, CLUSTER_NAME, NameRule, Operation, PatternType, Permission, ResourceType,
    USER_PREFIX, WILDCARD,
};
use crate::security::Operations;

const RESOURCES: [&str; 4] = ["topic", "group", "transactional_id", "cluster"];

/// Add, list or remove the ACLs that say who may do what
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print an object for each ACL
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Allow or deny operations
    #[command(
        mut_arg("user", |user| user.required(true)),
        group = ArgGroup::new("resource").args(RESOURCES).required(true).multiple(true),
        group = ArgGroup::new("what")
            .args(["operation", "producer", "consumer"]).required(true).multiple(true),
    )]
    Add(Selection),
    /// Show all ACLs or some; for a resource, those that apply to it
    List(Selection),
    /// Show the ACLs that `add` would make of these arguments, and remove them. What is left out
    /// matches anything
    #[command(group = ArgGroup::new("some").args(RESOURCES).arg("user").required(true).multiple(true))]
    Remove {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        consent: Consent,
    },
}

/// Each list may be repeated.
#[derive(Debug, clap::Args)]
struct Selection {
    /// With or without `User:`; * is every user
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// An address, or a subnet such as 10.0.0.0/8 [default for add: every host]
    #[arg(long, value_name = "ADDRESS")]
    host: Vec<String>,
    /// * is every topic
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// * is every group
    #[arg(long, value_name = "ID")]
    group: Vec<String>,
    /// * is every transactional id
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    #[arg(long)]
    cluster: bool,
    /// Each name stands for all that begin with it
    #[arg(long)]
    prefixed: bool,
    /// all, read, write, create, delete, alter, describe, describe-configs, alter-configs,
    /// cluster-action or idempotent-write; several go between commas
    #[arg(long, value_delimiter = ',', value_parser = operation)]
    operation: Vec<Operation>,
    /// Write, describe and create for the topics; write and describe for the transactional ids
    #[arg(long, requires = "topic", conflicts_with_all = ["operation", "cluster", "deny"])]
    producer: bool,
    /// Read and describe for the topics; read for the groups
    #[arg(long, requires_all = ["topic", "group"], conflicts_with_all = ["operation", "cluster", "deny"])]
    consumer: bool,
    /// ACLs that allow [default for add]
    #[arg(long, conflicts_with = "deny")]
    allow: bool,
    /// ACLs that deny, whatever others allow
    #[arg(long)]
    deny: bool,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<()> {
    let connect = || args.patience.connect(bootstrap);
    match &args.action {
        Action::Add(selection) => {
            let new = selection.acls()?;
            acls::create(&mut connect()?, &new)?;
            Ok(print(&new, args.json)?)
        }
        Action::List(selection) => {
            let filters = selection.filters(NameRule::Match)?;
            Ok(print(&select(&mut connect()?, &filters)?, args.json)?)
        }
        Action::Remove { selection, consent } => {
            let (filters, client) = (selection.filters(NameRule::Literal)?, &mut connect()?);
            let doomed = select(client, &filters)?;
            if doomed.is_empty() {
                return Err("no ACL matches; `corelane acl list` shows them".into());
            }
            require_shown(print(&doomed, args.json))?;
            let counted = counted(doomed.len(), "ACL");
            consent.obtain(&format!("Remove {counted}?"))?;
            acls::delete(client, &doomed)?;
            Ok(writeln!(io::stderr(), "removed {counted}")?)
        }
    }
}

fn operation(text: &str) -> Result<Operation, &'static str> {
    let word = text.replace(['-', '_'], "");
    let mut all = Operation::VALUES.iter().copied();
    (all.find(|it| it.to_string().eq_ignore_ascii_case(&word))).ok_or("--help lists the operations")
}

fn select(client: &mut Client, filters: &[AclFilter]) -> Result<Vec<Acl>> {
    let mut all = acls::list(client)?;
    all.retain(|acl| filters.iter().any(|filter| filter.selects(acl)));
    Ok(all)
}

fn print(acls: &[Acl], is_json: bool) -> io::Result<()> {
    let cells = |acl: &Acl| {
        [
            acl.principal.clone(),
            acl.host.clone(),
            acl.permission.to_string(),
            acl.operation.to_string(),
            acl.resource_type.to_string(),
            acl.pattern_type.to_string(),
            acl.name.clone(),
        ]
    };
    let heading = [
        "principal",
        "host",
        "permission",
        "operation",
        "resource",
        "pattern",
        "name",
    ];
    let mut output = io::stdout().lock();
    if is_json {
        for row in acls.iter().map(cells) {
            let fields = heading
                .iter()
                .zip(row)
                .map(|(key, it)| (key.to_string(), json!(it)));
            writeln!(output, "{}", serde_json::Value::Object(fields.collect()))?;
        }
    } else if !acls.is_empty() {
        let heading = heading.map(str::to_uppercase);
        let table = Table::new(
            heading.each_ref().map(String::as_str),
            acls.iter().map(cells),
        );
        write!(output, "{table}")?;
    }
    Ok(())
}

impl Selection {
    /// Sorted, and all valid.
    fn acls(&self) -> Result<Vec<Acl>> {
        let mut acls = BTreeSet::new();
        for filter in self.filters(NameRule::Literal)? {
            let resource_type = filter.resource_types[0];
            for &operation in &filter.operations {
                if operation != Operation::All && !Operations::on(resource_type).contains(operation)
                {
                    return Err(format!("{operation} means nothing for a {resource_type}").into());
                }
                let acl = Acl {
                    principal: filter.principal.clone().unwrap_or_default(),
                    resource_type,
                    name: filter.name.clone().unwrap_or_default(),
                    pattern_type: match filter.name_rule {
                        NameRule::Prefixed => PatternType::Prefixed,
                        _ => PatternType::Literal,
                    },
                    host: filter.host.clone().unwrap_or(WILDCARD.into()),
                    operation,
                    permission: if self.deny {
                        Permission::Deny
                    } else {
                        Permission::Allow
                    },
                };
                acl.check()?;
                check_intent(&acl)?;
                acls.insert(acl);
            }
        }
        Ok(Vec::from_iter(acls))
    }

    /// One for each resource, user and host. `rule` is for names that are not prefixes.
    fn filters(&self, rule: NameRule) -> Result<Vec<AclFilter>> {
        let cluster = Vec::from_iter(self.cluster.then(|| CLUSTER_NAME.to_owned()));
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::Cluster, &cluster),
        ];
        let any = AclFilter {
            name_rule: if self.prefixed {
                NameRule::Prefixed
            } else {
                NameRule::Any
            },
            operations: self.operation.clone(),
            permissions: match (self.allow || self.producer || self.consumer, self.deny) {
                (true, _) => vec![Permission::Allow],
                (_, true) => vec![Permission::Deny],
                _ => Vec::new(),
            },
            ..AclFilter::default()
        };
        let mut resources = Vec::new();
        for (resource_type, names) in named {
            let is_prefix = self.prefixed && resource_type != ResourceType::Cluster;
            for name in names {
                resources.push(AclFilter {
                    resource_types: vec![resource_type],
                    name: Some(name.clone()),
                    name_rule: if is_prefix { NameRule::Prefixed } else { rule },
                    operations: self.operations_on(resource_type)?,
                    ..any.clone()
                });
            }
        }
        if resources.is_empty() {
            resources.push(any);
        }
        let mut filters = Vec::new();
        for resource in &resources {
            for user in each_or_any(&self.user) {
                let user = user.map(|it| it.strip_prefix(USER_PREFIX).unwrap_or(it));
                filters.extend(each_or_any(&self.host).map(|host| AclFilter {
                    principal: user.map(|name| format!("{USER_PREFIX}{name}")),
                    host: host.map(String::from),
                    ..resource.clone()
                }));
            }
        }
        Ok(filters)
    }

    /// The shorthands stand for what they do in `kafka-acls`.
    fn operations_on(&self, resource_type: ResourceType) -> Result<Vec<Operation>> {
        use Operation::{Create, Describe, Read, Write};
        Ok(match (resource_type, self.producer, self.consumer) {
            (_, false, false) => self.operation.clone(),
            (ResourceType::Topic, true, false) => vec![Write, Describe, Create],
            (ResourceType::Topic, false, true) => vec![Read, Describe],
            (ResourceType::Topic, true, true) => vec![Read, Write, Describe, Create],
            (ResourceType::Group, _, true) => vec![Read],
            (ResourceType::TransactionalId, true, _) => vec![Write, Describe],
            _ => {
                return Err(
                    "--group goes with --consumer, --transactional-id with --producer".into(),
                );
            }
        })
    }
}

fn each_or_any(values: &[String]) -> impl Iterator<Item = Option<&str>> {
    let each = values.iter().map(|value| Some(value.as_str()));
    each.chain(values.is_empty().then_some(None))
}

/// A broker takes these, as Kafka does, though they never do what they seem to.
fn check_intent(acl: &Acl) -> Result<(), String> {
    let address = acl.host.split('/').next().unwrap_or_default();
    if acl.principal == USER_PREFIX {
        Err("--user is empty, and would match nobody; * is every user".into())
    } else if acl.host != WILDCARD && address.parse::<std::net::IpAddr>().is_err() {
        Err(format!(
            "--host takes an address, and {:?} would match no client",
            acl.host
        ))
    } else if acl.name.ends_with(WILDCARD)
        && (acl.name != WILDCARD || acl.pattern_type == PatternType::Prefixed)
    {
        Err(
            "* is a wildcard only as a whole name; for a prefix, leave it out and give --prefixed"
                .into(),
        )
    } else {
        Ok(())
    }
}

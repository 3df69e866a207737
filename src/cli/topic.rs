//! `corelane topic`: its arguments, and the steps of each action.

use std::error::Error;
use std::io::{self, IsTerminal, Write};

use clap::{ArgGroup, value_parser};

use super::cluster::moving::{self, Moves};
use super::consent::Consent;
use super::table::{Table, counted, or_dash};
use super::{Patience, output, setting, trim};
use crate::client::{Bootstrap, Client, NewTopic, admin};
use crate::operator::topic::{self, Summary, TopicReport};
use crate::protocol::ErrorCode;
use crate::types::TopicName;

/// Create, list, describe, alter, trim or delete topics
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Create a topic
    Create(CreateArgs),
    /// Show every topic; in a pipe, only the names
    List {
        /// Print an object for each topic
        #[arg(long)]
        json: bool,
    },
    /// Show a topic's partitions and offsets, and the settings that are not defaults
    Describe(DescribeArgs),
    /// Add partitions to a topic, or change its settings or its number of replicas
    Alter(AlterArgs),
    /// Delete a topic's records before an offset or a time
    Trim(trim::Args),
    /// Delete topics and their records
    Delete {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<TopicName>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, clap::Args)]
struct CreateArgs {
    name: TopicName,
    /// [default: the broker's]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the broker's]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A setting, such as retention.ms=86400000; may be repeated
    #[arg(long, short, value_name = "KEY=VALUE", value_parser = setting)]
    config: Vec<(String, String)>,
    /// Succeed, and change nothing, if the topic exists
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(Debug, clap::Args)]
struct DescribeArgs {
    /// [default: every topic]
    name: Option<TopicName>,
    /// Show the settings that are defaults too
    #[arg(long)]
    all_configs: bool,
    /// Print an object for each topic
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
struct AlterArgs {
    name: TopicName,
    /// The new total, which must be higher; keys then map to other partitions than before
    #[arg(long, group = "change", value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// A setting to change; may be repeated
    #[arg(long, group = "change", value_name = "KEY=VALUE", value_parser = setting)]
    config: Vec<(String, String)>,
    /// A setting to put back to the broker's default; may be repeated
    #[arg(long, group = "change", value_name = "KEY")]
    delete_config: Vec<String>,
    /// Add or remove replicas until each partition has N, and wait for the copying
    #[arg(
        long,
        group = "change",
        conflicts_with_all = ["partitions", "config", "delete_config"],
        value_name = "N",
        value_parser = value_parser!(u16).range(1..)
    )]
    replication_factor: Option<u16>,
    #[command(flatten, next_help_heading = "With --replication-factor")]
    moving: moving::Options,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    let client = &mut args.patience.connect(bootstrap)?;
    match args.action {
        Action::Create(args) => create(client, args),
        Action::List { json } => list(client, json),
        Action::Describe(args) => describe(client, args),
        Action::Alter(args) => alter(client, args),
        Action::Trim(args) => trim::run(client, args),
        Action::Delete { names, consent } => delete(client, &names, &consent),
    }
}

fn delete(
    client: &mut Client,
    names: &[TopicName],
    consent: &Consent,
) -> Result<(), Box<dyn Error>> {
    names
        .iter()
        .try_for_each(|name| client.layout(name).map(drop))?;
    let listed = Vec::from_iter(names.iter().map(TopicName::as_str)).join(", ");
    consent.obtain(&format!("Delete {listed}, with all records, for good?"))?;
    for name in names {
        admin::delete_topic(client, name)?;
        output::say(format_args!("deleted topic {name}"));
    }
    Ok(())
}

fn create(client: &mut Client, args: CreateArgs) -> Result<(), Box<dyn Error>> {
    let name = &args.name;
    let created = client.create_topic(&NewTopic {
        name: name.clone(),
        partitions: args.partitions,
        replication_factor: args.replication_factor,
        configs: args.config,
    });
    match created {
        Err(error)
            if args.if_not_exists && error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) =>
        {
            return Ok(writeln!(io::stdout(), "topic {name} exists already")?);
        }
        created => created?,
    }
    // The next command of a script must find the topic.
    let count = (client.settled(|client| client.topic(name))?).partition_count();
    let partitions = counted(count, "partition");
    Ok(writeln!(
        io::stdout(),
        "created topic {name} with {partitions}"
    )?)
}

fn list(client: &mut Client, is_json: bool) -> Result<(), Box<dyn Error>> {
    let topics = topic::summaries(client)?;
    let name = |topic: &Summary| topic.name.clone().unwrap_or_default();
    if !is_json && io::stdout().is_terminal() {
        let rows = topics.iter().map(|it| {
            [
                name(it),
                it.partition_count.to_string(),
                or_dash(it.replication_factor),
                it.leaderless.to_string(),
                it.under_replicated.to_string(),
            ]
        });
        let heading = [
            "topic",
            "partitions",
            "replicas",
            "leaderless",
            "under-replicated",
        ];
        return Ok(write!(io::stdout(), "{}", Table::new(heading, rows))?);
    }
    for topic in &topics {
        match is_json {
            true => writeln!(io::stdout(), "{}", topic.to_json())?,
            false => writeln!(io::stdout(), "{}", name(topic))?,
        }
    }
    Ok(())
}

fn describe(client: &mut Client, args: DescribeArgs) -> Result<(), Box<dyn Error>> {
    let names: Vec<TopicName> = match args.name {
        Some(name) => vec![name],
        None => (admin::topics(client)?.into_iter())
            .filter_map(|topic| topic.name?.parse().ok())
            .collect(),
    };
    for (index, name) in names.iter().enumerate() {
        let report = TopicReport::read(client, name, args.all_configs)?;
        match (args.json, index) {
            (true, _) => writeln!(io::stdout(), "{}", report.to_json())?,
            (false, 0) => write!(io::stdout(), "{report}")?,
            (false, _) => write!(io::stdout(), "\n{report}")?,
        }
    }
    Ok(())
}

fn alter(client: &mut Client, args: AlterArgs) -> Result<(), Box<dyn Error>> {
    let name = &args.name;
    if let Some(count) = args.replication_factor {
        client.layout(name)?;
        if !admin::views(client, [name.as_str()])?.is_empty() {
            return Err(format!("{name} is a view, and has the replicas of its source").into());
        }
        let moves = Moves::to_replication_factor(client, name, count.into())?;
        return moves.carry_out(client, &args.moving);
    } else if args.moving.is_any_given() {
        return Err("--dry-run, --throttle and --json go only with --replication-factor".into());
    }
    let set = args
        .config
        .into_iter()
        .map(|(key, value)| (key, Some(value)));
    let deleted = args.delete_config.into_iter().map(|key| (key, None));
    topic::alter(client, name, args.partitions, set.chain(deleted).collect())?;
    Ok(writeln!(io::stdout(), "altered topic {name}")?)
}

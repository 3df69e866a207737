//! `corelane topic`: its arguments, and the steps of each action.

use std::error::Error;
use std::io::{self, Write};

use clap::{ArgGroup, value_parser};
use serde_json::json;

use super::cluster::moving::{self, Moves};
use super::topic_report::TopicReport;
use super::{Patience, setting};
use crate::client::{Bootstrap, Client, ClientError, NewTopic, admin};
use crate::config;
use crate::types::TopicName;

/// Create, list, describe, alter or delete topics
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
    /// Print the name of every topic
    List {
        /// Print an object for each topic
        #[arg(long)]
        json: bool,
    },
    /// Show a topic's partitions and offsets, and the settings that are not defaults
    Describe(DescribeArgs),
    /// Add partitions to a topic, or change its settings or its number of replicas
    Alter(AlterArgs),
    /// Delete a topic and its records
    Delete { name: TopicName },
}

#[derive(Debug, clap::Args)]
struct CreateArgs {
    name: TopicName,
    /// [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A setting, such as retention.ms=86400000; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    config: Vec<(String, String)>,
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
        Action::Delete { name } => {
            admin::delete_topic(client, &name)?;
            Ok(writeln!(io::stdout(), "deleted topic {name}")?)
        }
    }
}

fn create(client: &mut Client, args: CreateArgs) -> Result<(), Box<dyn Error>> {
    let name = &args.name;
    client.create_topic(&NewTopic {
        name: name.clone(),
        partitions: args.partitions,
        replication_factor: args.replication_factor,
        configs: args.config,
    })?;
    // The next command of a script must find the topic.
    let count = (client.settled(|client| client.topic(name))?).partition_count();
    let plural = if count == 1 { "" } else { "s" };
    writeln!(
        io::stdout(),
        "created topic {name} with {count} partition{plural}"
    )?;
    Ok(())
}

fn list(client: &mut Client, is_json: bool) -> Result<(), Box<dyn Error>> {
    for topic in admin::topics(client)? {
        let name = topic.name.unwrap_or_default();
        if is_json {
            let object = json!({
                "name": name,
                "id": topic.topic_id.to_string(),
                "partition_count": topic.partitions.len(),
                "internal": topic.is_internal,
            });
            writeln!(io::stdout(), "{object}")?;
        } else {
            writeln!(io::stdout(), "{name}")?;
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

/// Whatever would be refused is found out before anything changes.
fn alter(client: &mut Client, args: AlterArgs) -> Result<(), Box<dyn Error>> {
    let name = &args.name;
    if let Some(count) = args.replication_factor {
        client.layout(name)?;
        if !admin::views(client, [name.as_str()])?.is_empty() {
            return Err(format!("{name} is a view, and has the replicas of its source").into());
        }
        let moves = Moves::to_replication_factor(client, name, count.into())?;
        return moves.carry_out(client, &args.moving);
    } else if args.moving.changes_anything() {
        return Err("--dry-run, --throttle and --json go only with --replication-factor".into());
    }
    // A broker takes the deletion of a misspelt setting for a success.
    let known = admin::settings(client, name)?;
    let is_unknown =
        |key: &&String| !config::is_topic_setting(key) && known.iter().all(|it| it.name != **key);
    if let Some(key) = args.delete_config.iter().find(is_unknown) {
        let advice = format!("`corelane topic describe {name}` shows those that it has");
        return Err(format!("topic {name} has no setting named {key:?}; {advice}").into());
    }
    let add_partitions = |client: &mut Client, validate_only| -> Result<(), ClientError> {
        (args.partitions).map_or(Ok(()), |total| {
            admin::create_partitions(client, name, total, validate_only)
        })
    };
    add_partitions(client, true)?;
    let set = args
        .config
        .into_iter()
        .map(|(key, value)| (key, Some(value)));
    let deleted = args.delete_config.into_iter().map(|key| (key, None));
    let mut changes = set.chain(deleted).peekable();
    if changes.peek().is_some() {
        admin::alter_settings(client, name, changes)?;
    }
    add_partitions(client, false)?;
    Ok(writeln!(io::stdout(), "altered topic {name}")?)
}

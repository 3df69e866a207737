//! `corelane import-kafka`: says what an import would do, asks, and does it.

use std::path::PathBuf;

use bytesize::ByteSize;
use futures_lite::future::block_on;

use super::consent::confirm;
use super::output::say;
use super::{Result, offline};
use crate::config::{STANDARD_AUTHORIZER, TopicDefaults};
use crate::import::{Identity, Plan};
use crate::runtime::{Executor, disk};

/// Take over the data of a stopped single-node Kafka, in place
///
/// Kafka will not start there again. An import that was interrupted can be run again.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// All of Kafka's log.dirs, and its metadata.log.dir if that is another
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    /// Kafka's settings, for the defaults of its topics. Without them, a topic that lacks a
    /// retention time or a cleanup policy of its own is kept for ever
    #[arg(long, value_name = "server.properties")]
    kafka_config: Option<PathBuf>,
    /// Only say what would happen
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Import without asking
    #[arg(long)]
    yes: bool,
}

pub fn run(args: Args) -> Result<()> {
    let directories = offline::resolve(&args.directories)?;
    let identity = disk::without_executor(Identity::read(&directories))?;
    let _locks = offline::lock(&directories, !args.dry_run)?;
    let paths = Vec::from_iter(directories.iter().map(|path| path.display().to_string()));
    let mut serve = format!(
        "corelane serve --override node.id={} --override log.dirs={}",
        identity.node_id,
        paths.join(",")
    );
    if identity.is_imported {
        say(format_args!(
            "This is Corelane's already. Start it with\n  {serve}"
        ));
        return Ok(());
    }

    let bar = offline::progress_bar("reading", None);
    let properties = args.kafka_config.as_deref();
    let plan = disk::without_executor(Plan::make(identity, directories, properties, &|bytes| {
        bar.inc(bytes)
    }))?;
    drop(bar);
    describe(identity, &plan);
    if plan.image.acls().count() > 0 {
        serve += &format!(" --override authorizer.class.name={STANDARD_AUTHORIZER}");
    }
    if args.dry_run {
        return Ok(());
    }
    // A host that cannot run the broker should keep its Kafka.
    let executor = Executor::start("import", None)?;
    if !args.yes {
        confirm("Import?")?;
    }
    let bar = offline::progress_bar("importing", Some(plan.size_bytes()));
    block_on(executor.call(async move || plan.carry_out(&|bytes| bar.inc(bytes)).await))?;
    say(format_args!(
        "Imported. The first start rebuilds the indexes:\n  {serve}"
    ));
    Ok(())
}

fn describe(identity: Identity, plan: &Plan) {
    say(format_args!(
        "Node {} of cluster {} has {} topics, with {} partitions and {}:",
        identity.node_id,
        identity.cluster_id,
        plan.image.topics().len(),
        plan.image.partition_count(),
        ByteSize(plan.size_bytes()),
    ));
    let defaults = TopicDefaults::default();
    for topic in plan.image.topics() {
        let settings = topic
            .overrides
            .iter()
            .map(|(name, value)| format!(" {name}={value}"));
        let (name, count) = (&topic.name, topic.partitions.len());
        say(format_args!(
            "  {name} partitions={count}{}",
            String::from_iter(settings)
        ));
        let mut cleanup = defaults.describe(&topic.overrides);
        cleanup
            .retain(|it| ["cleanup.policy", "retention.bytes", "retention.ms"].contains(&it.name));
        let cleanup = cleanup
            .iter()
            .map(|it| format!(" {}={}", it.name, it.value));
        say(format_args!("    in effect:{}", String::from_iter(cleanup)));
    }
    if !plan.kept_for_ever.is_empty() {
        say(format_args!(
            "Without --kafka-config the defaults in Kafka's server.properties are unknown, so \
             these topics are kept for ever:\n  {}",
            plan.kept_for_ever.join("\n  ")
        ));
    }
    if let count @ 1.. = plan.image.users().iter().len() {
        say(format_args!(
            "{count} SCRAM users are taken over, with their passwords."
        ));
    }
    if let count @ 1.. = plan.image.acls().count() {
        say(format_args!(
            "{count} ACLs are taken over, and Corelane will not start without an authorizer."
        ));
    }
    say(
        "Listeners, logins, the authorizer and super.users are in Kafka's server.properties, not in \
         its data. If Kafka was secured, give Corelane those settings too.",
    );
    if !plan.losses.is_empty() {
        say(format_args!(
            "This cannot be taken over:\n  {}",
            plan.losses.join("\n  ")
        ));
    }
    if let Some(warning) = &plan.warning {
        say(format_args!("Warning: {warning}."));
    }
    say("After the import, Kafka will not start there again.");
}

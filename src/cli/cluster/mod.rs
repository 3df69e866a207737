//! `corelane cluster`: its arguments, and what its actions have in common.

mod elect;
pub mod moving;
mod nodes;
mod plan;
#[cfg(test)]
mod plan_tests;
mod recover;
mod status;

use std::time::Duration;

use super::Patience;
use super::Result;
use super::table::listed;
use crate::client::Bootstrap;
use crate::operator::status::numbers;
use crate::types::NodeId;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Inspect a cluster, move its replicas, and manage its nodes
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the quorum, the brokers, and the partitions that need attention
    Status(status::Args),
    /// Even out replicas and leaders over brokers and racks
    Rebalance(moving::Options),
    /// Move every replica off some brokers
    Drain {
        #[arg(required = true, value_name = "BROKER", value_parser = node_id)]
        brokers: Vec<NodeId>,
        #[command(flatten)]
        options: moving::Options,
    },
    /// Take a node that has stopped out of the cluster and its quorum
    Remove(nodes::RemoveArgs),
    /// Give partitions their preferred leaders, or with --unclean any leader
    Elect(elect::Args),
    /// Raise the cluster's format, once every node runs the new release
    Upgrade(nodes::UpgradeArgs),
    /// Rebuild a lost quorum from the directory of one stopped node
    Recover(recover::Args),
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<()> {
    let connect = || args.patience.connect(bootstrap);
    match &args.action {
        Action::Status(args) => status::run(connect, args),
        Action::Rebalance(options) => moving::rebalance(&mut connect()?, options),
        Action::Drain { brokers, options } => moving::drain(&mut connect()?, brokers, options),
        Action::Remove(args) => nodes::remove(&mut connect()?, args),
        Action::Elect(args) => elect::run(&mut connect()?, args),
        Action::Upgrade(args) => nodes::upgrade(&mut connect()?, args),
        Action::Recover(args) => recover::run(args),
    }
}

fn node_id(text: &str) -> std::result::Result<NodeId, &'static str> {
    let number = text.parse().ok().filter(|&number| number >= 0);
    number.map(NodeId).ok_or("expected a node's id")
}

//! `corelane cluster remove` and `upgrade`.

use std::thread;
use std::time::{Duration, Instant};

use clap::value_parser;
use serde_json::json;

use super::{POLL_INTERVAL, node_id};
use crate::cli::Result;
use crate::cli::consent::Preview;
use crate::client::overview::{self, Overview};
use crate::client::{Client, steering};
use crate::protocol::ErrorCode;
use crate::types::NodeId;

/// The quorum takes a moment to be sure that a node has stopped.
const DEPARTURE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct RemoveArgs {
    #[arg(value_parser = node_id)]
    node: NodeId,
    /// Even if it has replicas, which then no longer count as holding any record
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    preview: Preview,
}

#[derive(Debug, clap::Args)]
pub struct UpgradeArgs {
    /// [default: the newest that the broker's release knows]
    #[arg(long, value_name = "FORMAT", value_parser = value_parser!(i16).range(1..))]
    to: Option<i16>,
    #[command(flatten)]
    preview: Preview,
}

pub fn remove(client: &mut Client, args: &RemoveArgs) -> Result<()> {
    let (node, preview) = (args.node, &args.preview);
    let (quorum, overview) = (overview::quorum(client)?, Overview::read(client)?);
    let mut members = quorum.current_voters.iter().chain(&quorum.observers);
    if !members.any(|it| it.replica_id == node) && !overview.brokers.contains_key(&node) {
        return Err(
            format!("there is no node {node}; `corelane cluster status` shows them").into(),
        );
    }
    let partitions = overview.partitions.iter();
    let held = partitions
        .filter(|it| it.replicas.contains(&node) || it.lasting_replicas().contains(&node));
    let held = held.count();
    if held > 0 && !args.force {
        let advice = format!("move them with `corelane cluster drain {node}`, or give --force");
        return Err(format!("node {node} has {held} replica(s); {advice}").into());
    }
    let voters = (quorum.current_voters.iter())
        .filter(|it| it.replica_id != node)
        .count();
    preview.show(
        format!("Node {node} has {held} replica(s). The quorum will have {voters} voter(s)."),
        [json!({"node": node.0, "replicas": held, "voters_left": voters})],
    );
    if !preview.is_accepted("Remove it?")? {
        return Ok(());
    }
    let deadline = Instant::now() + DEPARTURE_PATIENCE;
    while let Err(error) = steering::remove_node(client, node) {
        if error.code() != Some(ErrorCode::INVALID_REQUEST) || Instant::now() > deadline {
            return Err(error.into());
        }
        thread::sleep(POLL_INTERVAL);
    }
    preview.tell(format!("removed node {node}"));
    Ok(())
}

pub fn upgrade(client: &mut Client, args: &UpgradeArgs) -> Result<()> {
    let formats = steering::formats(client)?;
    let (from, newest) = formats.ok_or("this broker is not Corelane, and has no such format")?;
    let (to, preview) = (args.to.unwrap_or(newest), &args.preview);
    if to == from {
        preview.tell(format!("the cluster already has format {from}"));
        return Ok(());
    }
    steering::upgrade(client, to, true)?;
    preview.show(
        format!("The format will rise from {from} to {to}. Older releases can then no longer run."),
        [json!({"from": from, "to": to})],
    );
    if preview.is_accepted("Upgrade?")? {
        steering::upgrade(client, to, false)?;
        preview.tell(format!("the cluster has format {to}"));
    }
    Ok(())
}

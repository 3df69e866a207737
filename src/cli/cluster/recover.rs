//! `corelane cluster recover`: its arguments, its warning and the steps that follow it.

use std::path::PathBuf;

use futures_lite::future::block_on;
use serde_json::json;

use super::{listed, node_id, numbers};
use crate::cli::consent::Preview;
use crate::cli::{Result, offline};
use crate::quorum::recover::{Fates, Position, Survivor};
use crate::runtime::Executor;
use crate::types::NodeId;

const WARNING: &str = "\
Whatever only the lost nodes knew is lost: the last changes to topics, settings and replicas.
If those took a replica out of sync, it may now lead, and the acknowledged records that it lacks
are then cut from the others. Copy the data directories first if you can.";

#[derive(Debug, clap::Args)]
#[group(id = "recovery")]
pub struct Args {
    /// The first of the node's log.dirs; every node of the cluster must be stopped
    directory: PathBuf,
    /// A node whose disk is gone; may be repeated
    #[arg(long, value_name = "NODE", value_parser = node_id)]
    lost: Vec<NodeId>,
    /// Another node that is left, with the position that --dry-run prints there; may be repeated
    #[arg(long, value_name = "NODE=POSITION", value_parser = survivor)]
    survivor: Vec<(NodeId, Position)>,
    #[command(flatten)]
    preview: Preview,
}

fn survivor(text: &str) -> std::result::Result<(NodeId, Position), &'static str> {
    let expected = "expected NODE=TERM:VERSION";
    let (node, position) = text.split_once('=').ok_or(expected)?;
    Ok((node_id(node)?, position.parse().or(Err(expected))?))
}

pub fn run(args: &Args) -> Result<()> {
    let directories = offline::resolve(std::slice::from_ref(&args.directory))?;
    let (preview, directory) = (&args.preview, directories[0].clone());
    let _locks = offline::lock(&directories, !preview.dry_run)?;
    let executor = Executor::start("recover", None)?;
    let survivor = block_on(executor.call(async move || Survivor::read(&directory).await))?;
    let (node, position) = (survivor.member.node_id, survivor.position);
    let (others, topics) = (
        Vec::from_iter(survivor.others()),
        survivor.image.topics().len(),
    );
    preview.show(
        format!(
            "Node {node} is at position {position}, with {topics} topic(s). Other members: {}",
            listed(&others)
        ),
        [json!({
            "node": node.0,
            "position": position.to_string(),
            "topic_count": topics,
            "other_members": numbers(&others),
        })],
    );
    if preview.dry_run {
        return Ok(());
    }
    let lost = args.lost.iter().map(|&id| (id, None));
    let fates = Fates::from_iter(lost.chain(args.survivor.iter().map(|&(id, at)| (id, Some(at)))));
    survivor.check(&fates)?;
    preview.tell(WARNING);
    if preview.is_accepted("Make this node a quorum of its own?")? {
        block_on(executor.call(async move || survivor.found_anew(&fates).await))?;
        preview.tell(format!(
            "Node {node} is now the only voter. Start it, as a controller. On every other node, \
             move the folder `metadata` out of the data directory before you start it."
        ));
    }
    Ok(())
}

//! `corelane cluster elect`: preferred and unclean elections.

use serde_json::json;

use super::{listed, numbers};
use crate::cli::Result;
use crate::cli::consent::Preview;
use crate::cli::table::{Table, or_dash};
use crate::client::overview::{Overview, PartitionView};
use crate::client::{Client, steering};
use crate::protocol::{PREFERRED_ELECTION, UNCLEAN_ELECTION};
use crate::types::{PartitionIndex, TopicName};

#[derive(Debug, clap::Args)]
#[group(id = "election")]
pub struct Args {
    /// Let any live replica lead a partition that has no leader; acknowledged records can be lost
    #[arg(long)]
    unclean: bool,
    /// [default: every topic]
    #[arg(long)]
    topic: Option<TopicName>,
    /// May be repeated [default: every partition]
    #[arg(long, value_name = "N", requires = "topic")]
    partition: Vec<i32>,
    #[command(flatten)]
    preview: Preview,
}

pub fn run(client: &mut Client, args: &Args) -> Result<()> {
    if let Some(topic) = &args.topic {
        let layout = client.layout(topic)?;
        for &index in &args.partition {
            layout.partition(PartitionIndex(index))?;
        }
    }
    let mut partitions = Overview::read_fresh(client)?.partitions;
    partitions.retain(|it| args.names(it) && args.is_needed_by(it));
    let preview = &args.preview;
    if partitions.is_empty() {
        preview.tell("no partition needs this election");
        return Ok(());
    }
    let rows = (partitions.iter()).map(|it| [it.name(), or_dash(it.leader), listed(&it.replicas)]);
    let table = Table::new(["partition", "leader", "replicas"], rows);
    let objects = partitions.iter().map(|it| {
        json!({
            "topic": it.topic,
            "partition": it.index.0,
            "leader": it.leader.map(|id| id.0),
            "replicas": numbers(&it.replicas),
        })
    });
    let (election_type, effect) = match args.unclean {
        false => (PREFERRED_ELECTION, "The first replica of each will lead."),
        true => (
            UNCLEAN_ELECTION,
            "The first live replica of each will lead. Acknowledged records that it lacks are lost \
             for good, even if the broker that has them returns.",
        ),
    };
    preview.show(format!("{table}{effect}"), objects);
    if !preview.is_accepted("Elect them?")? {
        return Ok(());
    }
    let mut refusals = steering::elect(client, &partitions, election_type)?;
    preview.tell(format!(
        "elected {} leader(s)",
        partitions.len() - refusals.len()
    ));
    let last = refusals.pop();
    refusals.iter().for_each(|it| eprintln!("error: {it}"));
    last.map_or(Ok(()), |refusal| Err(refusal.into()))
}

impl Args {
    fn names(&self, partition: &PartitionView) -> bool {
        (self.topic.as_ref()).is_none_or(|topic| topic.as_str() == partition.topic)
            && (self.partition.is_empty() || self.partition.contains(&partition.index.0))
    }

    fn is_needed_by(&self, partition: &PartitionView) -> bool {
        match self.unclean {
            true => partition.leader.is_none(),
            false => partition.leader != partition.replicas.first().copied(),
        }
    }
}

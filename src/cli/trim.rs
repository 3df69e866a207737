//! `corelane topic trim`: deletes a topic's oldest records.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};

use clap::value_parser;
use serde_json::json;

use super::consent::Consent;
use super::table::Table;
use crate::client::{Client, Start, admin};
use crate::operator::position::{self, Wanted};
use crate::operator::time;
use crate::types::{PartitionIndex, TopicName};

#[derive(Debug, clap::Args)]
pub struct Args {
    name: TopicName,
    /// What each partition will start with, written as for `consume --from`
    #[arg(long, value_name = "end|OFFSET|TIME|last:N", value_parser = position::parse)]
    before: Start,
    /// Only this partition; may be repeated
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Vec<i32>,
    /// Show what would be deleted, and delete nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Print an object for each partition
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(client: &mut Client, args: Args) -> Result<(), Box<dyn Error>> {
    let name = &args.name;
    let indexes = Vec::from_iter(args.partition.iter().copied().map(PartitionIndex));
    let wanted = Wanted::from([(name.clone(), indexes)]);
    let old = position::locate(client, wanted.clone(), Start::Earliest)?;
    let new = position::locate(client, wanted, args.before)?;
    // Such a number is more likely a date, or another partition's offset, than a wish to lose all.
    if let Start::Offset(offset) = args.before
        && let Some(((_, index), end)) = new.iter().find(|(_, end)| **end < offset)
    {
        return Err(format!(
            "nothing was deleted: {name}-{index} ends at offset {end}. Choose partitions with \
             --partition, or empty them with --before end; {}",
            time::BARE_NUMBERS
        )
        .into());
    }
    let changes = Vec::from_iter(
        old.values()
            .zip(&new)
            .map(|(&old, (at, &new))| (at.1, old, new)),
    );
    let shown = if args.json {
        changes.iter().try_for_each(|(index, old, new)| {
            let object = json!({
                "topic": name.as_str(),
                "partition": index.0,
                "old_start_offset": old.0,
                "new_start_offset": new.0,
            });
            writeln!(io::stdout(), "{object}")
        })
    } else {
        let rows = (changes.iter())
            .map(|&(index, old, new)| [index.0.into(), old.0, new.0, new - old])
            .map(|row| row.map(|number| number.to_string()));
        let table = Table::new(["partition", "start", "new start", "deleted"], rows);
        write!(io::stdout(), "{table}")
    };
    if args.dry_run {
        return Ok(shown?);
    }
    shown.map_err(|error| format!("nothing was deleted: {error}"))?;
    let count: i64 = changes.iter().map(|&(_, old, new)| new - old).sum();
    if count > 0 {
        (args.consent).obtain(&format!(
            "Delete {count} offset(s) of topic {name} for good?"
        ))?;
        let starts = BTreeMap::from_iter(changes.iter().map(|&(index, _, new)| (index, new)));
        client.settled(|client| admin::delete_records(client, name, &starts))?;
    }
    if !args.json {
        writeln!(io::stdout(), "deleted {count} offset(s) of topic {name}")?;
    }
    Ok(())
}

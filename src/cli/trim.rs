//! `corelane topic trim`: deletes a topic's oldest records.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};

use clap::value_parser;
use serde_json::json;

use super::consent::{Preview, require_shown};
use super::table::Table;
use crate::client::{Client, Start, admin};
use crate::operator::position::{self, Wanted};
use crate::operator::time;
use crate::types::{Offset, PartitionIndex, TopicName};

#[derive(Debug, clap::Args)]
#[command(mut_arg("dry_run", |dry_run| dry_run.conflicts_with("yes")))]
pub struct Args {
    name: TopicName,
    /// What each partition will start with, written as for `consume --from`
    #[arg(long, value_name = "end|OFFSET|TIME|last:N", value_parser = position::parse)]
    before: Start,
    /// Only this partition; may be repeated
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Vec<i32>,
    #[command(flatten)]
    preview: Preview,
}

/// A partition's start offset, before the trim and after it.
struct Cut {
    index: PartitionIndex,
    old: Offset,
    new: Offset,
}

pub fn run(client: &mut Client, args: Args) -> Result<(), Box<dyn Error>> {
    let (name, preview) = (&args.name, &args.preview);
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
    let cuts = (old.values().zip(&new)).map(|(&old, (&(_, index), &new))| Cut { index, old, new });
    let cuts = Vec::from_iter(cuts);
    let shown = show(name, &cuts, preview.json);
    if preview.dry_run {
        return Ok(shown?);
    }
    require_shown(shown)?;
    let count: i64 = cuts.iter().map(|cut| cut.new - cut.old).sum();
    if count > 0 {
        let question = format!("Delete {count} offset(s) of topic {name} for good?");
        preview.consent.obtain(&question)?;
        let starts = BTreeMap::from_iter(cuts.iter().map(|cut| (cut.index, cut.new)));
        client.settled(|client| admin::delete_records(client, name, &starts))?;
    }
    if !preview.json {
        writeln!(io::stdout(), "deleted {count} offset(s) of topic {name}")?;
    }
    Ok(())
}

fn show(name: &TopicName, cuts: &[Cut], is_json: bool) -> io::Result<()> {
    if is_json {
        return cuts.iter().try_for_each(|cut| {
            let object = json!({
                "topic": name.as_str(),
                "partition": cut.index.0,
                "old_start_offset": cut.old.0,
                "new_start_offset": cut.new.0,
            });
            writeln!(io::stdout(), "{object}")
        });
    }
    let rows = (cuts.iter())
        .map(|&Cut { index, old, new }| [index.0.into(), old.0, new.0, new - old])
        .map(|row| row.map(|number| number.to_string()));
    let table = Table::new(["partition", "start", "new start", "deleted"], rows);
    write!(io::stdout(), "{table}")
}

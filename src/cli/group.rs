//! `corelane group`: its arguments, and the steps of each action.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};

use clap::value_parser;
use serde_json::json;

use super::consent::Consent;
use super::group_report::GroupReport;
use super::table::{Table, or_dash, printable};
use super::{Patience, consume, time};
use crate::client::groups::{self, TopicPartition};
use crate::client::{Bootstrap, Client, ClientError, Start};
use crate::protocol::ListOffsetsPartition;
use crate::types::{Offset, PartitionIndex, TopicName};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// List, describe or delete consumer groups, and change their offsets
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Print the id of every group
    List {
        /// Print an object for each group
        #[arg(long)]
        json: bool,
    },
    /// Show a group's members, and each partition's offset and lag
    Describe {
        /// [default: every group]
        group: Option<String>,
        /// Print an object for each group
        #[arg(long)]
        json: bool,
    },
    /// Move the offsets of a group that has no members
    Reset(ResetArgs),
    /// Delete a group's offsets in a topic that its members do not read
    DeleteOffsets {
        group: String,
        #[arg(long)]
        topic: TopicName,
        /// Only this partition; may be repeated
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(0..))]
        partition: Vec<i32>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a group that has no members, and its offsets
    Delete {
        group: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, clap::Args)]
struct ResetArgs {
    group: String,
    /// Where the group goes on in each partition, written as for `consume --from`
    #[arg(long, value_name = "start|end|OFFSET|TIME", value_parser = consume::start)]
    to: Start,
    /// May be repeated [default: the partitions in which the group has offsets]
    #[arg(long)]
    topic: Vec<TopicName>,
    /// Only this partition; may be repeated
    #[arg(long, requires = "topic", value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Vec<i32>,
    /// Show what would change, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Print an object for each partition
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<()> {
    let client = &mut args.patience.connect(bootstrap)?;
    match args.action {
        Action::List { json } => list(client, json),
        Action::Describe { group, json } => describe(client, group, json),
        Action::Reset(args) => reset(client, args),
        Action::DeleteOffsets {
            group,
            topic,
            partition,
            consent,
        } => delete_offsets(client, &group, &topic, &partition, &consent),
        Action::Delete { group, consent } => {
            if !is_idle_group(client, &group)? {
                return Err(no_such_group(&group));
            }
            consent.obtain(&format!("Delete group {group:?} and its offsets?"))?;
            groups::delete(client, &group)?;
            Ok(writeln!(io::stdout(), "deleted group {group:?}")?)
        }
    }
}

fn list(client: &mut Client, is_json: bool) -> Result<()> {
    for group in groups::list(client)? {
        if is_json {
            let object = json!({
                "id": group.group_id,
                "type": group.group_type.to_ascii_lowercase(),
                "protocol_type": group.protocol_type,
                "state": group.group_state,
            });
            writeln!(io::stdout(), "{object}")?;
        } else {
            writeln!(io::stdout(), "{}", printable(&group.group_id))?;
        }
    }
    Ok(())
}

fn describe(client: &mut Client, named: Option<String>, is_json: bool) -> Result<()> {
    let ids = match &named {
        Some(id) => vec![id.clone()],
        None => Vec::from_iter(groups::list(client)?.into_iter().map(|it| it.group_id)),
    };
    let mut gap = "";
    for id in ids {
        match GroupReport::read(client, &id)? {
            None if named.is_some() => return Err(no_such_group(&id)),
            None => {}
            Some(report) if is_json => writeln!(io::stdout(), "{}", report.to_json())?,
            Some(report) => write!(
                io::stdout(),
                "{}{report}",
                std::mem::replace(&mut gap, "\n")
            )?,
        }
    }
    Ok(())
}

/// A group that does not exist yet can be given its offsets ahead of its first member.
fn reset(client: &mut Client, args: ResetArgs) -> Result<()> {
    let id = &args.group;
    let exists = is_idle_group(client, id)?;
    let old = groups::offsets(client, id)?;
    let mut wanted = match args.topic.is_empty() {
        true if !exists => return Err(no_such_group(id)),
        true if old.is_empty() => {
            return Err(format!("group {id:?} has no offsets; add --topic").into());
        }
        true => groups::by_topic(old.keys()),
        false => BTreeMap::new(),
    };
    let indexes = Vec::from_iter(args.partition.iter().copied().map(PartitionIndex));
    wanted.extend(
        args.topic
            .iter()
            .map(|it| (it.to_string(), indexes.clone())),
    );
    let mut new = BTreeMap::new();
    for (topic, mut indexes) in wanted {
        indexes.sort_unstable();
        indexes.dedup();
        let name = topic.parse()?;
        // A topic that is missing is not worth waiting for.
        client.layout(&name)?;
        let offsets = client.settled(|client| locate(client, &name, &indexes, args.to))?;
        new.extend((offsets.into_iter()).map(|(index, offset)| ((topic.clone(), index), offset)));
    }

    if let Start::Offset(wanted) = args.to {
        note_clamping(wanted, &new);
    }
    let shown = show_plan(&old, &new, args.json);
    if args.dry_run {
        return Ok(shown?);
    }
    // A closed pipe must not count as a success while the reset is still to come.
    shown.map_err(|error| format!("nothing was changed: {error}"))?;
    args.consent
        .obtain(&format!("Reset group {id:?} like this?"))?;
    groups::commit(client, id, &new)?;
    if !args.json {
        writeln!(io::stdout(), "reset {} of group {id:?}", count(new.len()))?;
    }
    Ok(())
}

/// Without `indexes`, for every partition. No offset lies outside its partition's records, where a
/// consumer would fall back on its own `auto.offset.reset`.
fn locate(
    client: &mut Client,
    name: &TopicName,
    indexes: &[PartitionIndex],
    to: Start,
) -> Result<BTreeMap<PartitionIndex, Offset>, ClientError> {
    let layout = client.layout(name)?;
    let topic = match indexes {
        [] => layout.select(layout.indexes())?,
        _ => layout.select(indexes.iter().copied())?,
    };
    // The end comes first: a record that arrives after the search by time must not be skipped.
    let mut offsets = client.offsets(&topic, ListOffsetsPartition::LATEST)?;
    let found = match to {
        Start::Latest => return Ok(offsets),
        Start::Time(time) => client.offsets(&topic, time)?,
        Start::Earliest | Start::Offset(_) => {
            client.offsets(&topic, ListOffsetsPartition::EARLIEST)?
        }
    };
    for (index, offset) in &mut offsets {
        match (found.get(index), to) {
            (None | Some(&Offset::NONE), _) => {}
            (Some(&start), Start::Offset(wanted)) => *offset = wanted.min(*offset).max(start),
            (Some(&found), _) => *offset = found,
        }
    }
    Ok(offsets)
}

fn note_clamping(wanted: Offset, new: &BTreeMap<TopicPartition, Offset>) {
    /// From here on, a number may be a date or epoch seconds.
    const LIKE_A_TIME: Offset = Offset(19_700_101);
    let count_of = |is_moved: fn(&Offset, &Offset) -> bool| {
        new.values().filter(|new| is_moved(new, &wanted)).count()
    };
    let (raised, lowered) = (count_of(Offset::gt), count_of(Offset::lt));
    for (moved, side, edge) in [(raised, "before", "start"), (lowered, "past", "end")] {
        if moved > 0 {
            consume::note(&format!(
                "offset {wanted} is {side} the {edge} of {moved} of the partitions, so the group \
                 goes to the {edge} there"
            ));
        }
    }
    if lowered > 0 && wanted >= LIKE_A_TIME {
        consume::note(time::BARE_NUMBERS);
    }
}

fn show_plan(
    old: &BTreeMap<TopicPartition, Offset>,
    new: &BTreeMap<TopicPartition, Offset>,
    is_json: bool,
) -> io::Result<()> {
    let mut changes = new.iter().map(|(key, new)| (key, old.get(key), new));
    if is_json {
        return changes.try_for_each(|((topic, index), old, new)| {
            let object = json!({
                "topic": topic,
                "partition": index.0,
                "old_offset": old.map(|offset| offset.0),
                "new_offset": new.0,
            });
            writeln!(io::stdout(), "{object}")
        });
    }
    let rows = changes.map(|((topic, index), old, new)| {
        [
            topic.clone(),
            index.to_string(),
            or_dash(old),
            new.to_string(),
        ]
    });
    let table = Table::new(["topic", "partition", "old", "new"], rows);
    write!(io::stdout(), "{table}")
}

fn delete_offsets(
    client: &mut Client,
    id: &str,
    topic: &TopicName,
    indexes: &[i32],
    consent: &Consent,
) -> Result<()> {
    let mut offsets = groups::offsets(client, id)?;
    offsets.retain(|(name, index), _| {
        name == topic.as_str() && (indexes.is_empty() || indexes.contains(&index.0))
    });
    if offsets.is_empty() {
        return Err(format!("group {id:?} has no such offsets in topic {topic}").into());
    }
    let what = format!("{} of group {id:?} in topic {topic}", count(offsets.len()));
    consent.obtain(&format!("Delete {what}?"))?;
    groups::delete_offsets(client, id, offsets.keys())?;
    Ok(writeln!(io::stdout(), "deleted {what}")?)
}

/// Whether the group exists. Having members is an error.
fn is_idle_group(client: &mut Client, id: &str) -> Result<bool> {
    match groups::describe(client, id)?.map(|it| it.members.len()) {
        Some(size @ 1..) => {
            Err(format!("group {id:?} has {size} member(s); stop them first").into())
        }
        size => Ok(size.is_some()),
    }
}

fn no_such_group(id: &str) -> Box<dyn Error> {
    format!("there is no group {id:?}; `corelane group list` shows those that exist").into()
}

fn count(offset_count: usize) -> String {
    let plural = if offset_count == 1 { "" } else { "s" };
    format!("{offset_count} offset{plural}")
}

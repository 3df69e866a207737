//! `corelane group`: its arguments, and the steps of each action.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, IsTerminal, Write};

use clap::value_parser;

use super::Patience;
use super::Result;
use super::consent::{Consent, Preview, require_shown};
use super::output::note;
use super::table::{Table, counted, or_dash, printable};
use crate::client::groups::{self, TopicPartition};
use crate::client::{Bootstrap, Client, Start};
use crate::operator::group::{self, GroupFault, GroupReport, Reset};
use crate::operator::{position, time};
use crate::types::{Offset, PartitionIndex, TopicName};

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
    /// Show every group with its lag; in a pipe, only the ids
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
        #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(0..))]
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
#[command(mut_arg("dry_run", |dry_run| dry_run.conflicts_with("yes")))]
struct ResetArgs {
    group: String,
    /// Where the group goes on in each partition, written as for `consume --from`
    #[arg(long, value_name = "start|end|OFFSET|TIME|last:N", value_parser = position::parse, required_unless_present = "by")]
    to: Option<Start>,
    /// Skip so many offsets in each partition that has one, or go back if it is negative
    #[arg(
        long,
        value_name = "N",
        conflicts_with = "to",
        allow_negative_numbers = true
    )]
    by: Option<i64>,
    /// May be repeated [default: the partitions in which the group has offsets]
    #[arg(long)]
    topic: Vec<TopicName>,
    /// Only this partition; may be repeated
    #[arg(long, short, requires = "topic", value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Vec<i32>,
    #[command(flatten)]
    preview: Preview,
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
            if !group::exists_idle(client, &group)? {
                return Err(no_such_group(&group));
            }
            consent.obtain(&format!("Delete group {group:?} and its offsets?"))?;
            groups::delete(client, &group)?;
            Ok(writeln!(io::stdout(), "deleted group {group:?}")?)
        }
    }
}

fn list(client: &mut Client, is_json: bool) -> Result<()> {
    if is_json {
        for group in group::summaries(client)? {
            writeln!(io::stdout(), "{}", group.to_json())?;
        }
    } else if io::stdout().is_terminal() {
        let rows = group::summaries(client)?.into_iter().map(|it| {
            let kind = it.listed.group_type.to_ascii_lowercase();
            [
                it.listed.group_id,
                kind,
                it.listed.group_state,
                or_dash(it.lag),
            ]
        });
        write!(
            io::stdout(),
            "{}",
            Table::new(["group", "type", "state", "lag"], rows)
        )?;
    } else {
        for group in groups::list(client)? {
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

fn reset(client: &mut Client, args: ResetArgs) -> Result<()> {
    let (id, preview) = (&args.group, &args.preview);
    let indexes = Vec::from_iter(args.partition.iter().copied().map(PartitionIndex));
    let plan = match args.to {
        Some(to) => Reset::plan(client, id, &args.topic, &indexes, to)?,
        None => Reset::shift(client, id, &args.topic, &indexes, args.by.unwrap_or(0))?,
    };
    let new = &plan.new;
    if let Some(Start::Offset(wanted)) = args.to {
        note_clamping(wanted, new);
    }
    let shown = show_plan(&plan, preview.json);
    if preview.dry_run {
        return Ok(shown?);
    }
    require_shown(shown)?;
    preview
        .consent
        .obtain(&format!("Reset group {id:?} like this?"))?;
    groups::commit(client, id, new)?;
    if !preview.json {
        writeln!(
            io::stdout(),
            "reset {} of group {id:?}",
            counted(new.len(), "offset")
        )?;
    }
    Ok(())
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
            note(&format!(
                "offset {wanted} is {side} the {edge} of {moved} of the partitions, so the group \
                 goes to the {edge} there"
            ));
        }
    }
    if lowered > 0 && wanted >= LIKE_A_TIME {
        note(time::BARE_NUMBERS);
    }
}

fn show_plan(plan: &Reset, is_json: bool) -> io::Result<()> {
    if is_json {
        return (plan.objects()).try_for_each(|object| writeln!(io::stdout(), "{object}"));
    }
    let rows = plan.changes().map(|((topic, index), old, new)| {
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
    let what = format!(
        "{} of group {id:?} in topic {topic}",
        counted(offsets.len(), "offset")
    );
    consent.obtain(&format!("Delete {what}?"))?;
    groups::delete_offsets(client, id, offsets.keys())?;
    Ok(writeln!(io::stdout(), "deleted {what}")?)
}

fn no_such_group(id: &str) -> Box<dyn Error> {
    GroupFault::Missing(id.into()).into()
}

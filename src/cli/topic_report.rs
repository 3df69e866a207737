//! A topic's report, as text.

use std::fmt;

use super::table::{listed, or_dash, printable};
use crate::operator::topic::{TopicReport, source};
use crate::types::NodeId;

fn rows(report: &TopicReport) -> Vec<[String; 6]> {
    let heading = ["partition", "leader", "replicas", "in-sync", "start", "end"];
    let rows = report.layout.partitions.iter().map(|(index, partition)| {
        [
            index.to_string(),
            match partition.leader_id {
                NodeId::NONE => "none".into(),
                leader => leader.to_string(),
            },
            listed(&partition.replica_nodes),
            listed(&partition.isr_nodes),
            or_dash(report.start_offsets.get(index)),
            or_dash(report.end_offsets.get(index)),
        ]
    });
    [heading.map(String::from)]
        .into_iter()
        .chain(rows)
        .collect()
}

impl fmt::Display for TopicReport {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(output, "topic {} (id {})", self.layout.name, self.layout.id)?;
        if self.is_relaxed {
            writeln!(
                output,
                "This topic is relaxed: flush.messages or flush.ms lets a write be acknowledged \
                 before it is synced,\nso a crash can lose acknowledged records."
            )?;
        }
        writeln!(output)?;
        let rows = rows(self);
        let widths: [usize; 6] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].len()).max().unwrap_or(0)
        });
        for row in &rows {
            for (cell, width) in row.iter().zip(widths) {
                write!(output, "  {cell:>width$}")?;
            }
            writeln!(output)?;
        }
        let offline = self
            .layout
            .partitions
            .len()
            .saturating_sub(self.end_offsets.len());
        if offline > 0 {
            writeln!(
                output,
                "\n{offline} partition(s) are not serving; see the broker's log."
            )?;
        }
        writeln!(output)?;
        if self.are_settings_hidden {
            writeln!(output, "  This user is not allowed to see the settings.")?;
        } else if self.settings.is_empty() {
            writeln!(output, "  Every setting has its default.")?;
        }
        for setting in &self.settings {
            let value = printable(setting.value.as_deref().unwrap_or_default());
            writeln!(output, "  {}={value} ({})", setting.name, source(setting))?;
        }
        Ok(())
    }
}

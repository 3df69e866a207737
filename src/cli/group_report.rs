//! A group's report, as text.

use std::fmt;

use super::table::{Table, or_dash, printable};
use crate::client::groups::Group;
use crate::operator::group::GroupReport;

impl fmt::Display for GroupReport {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Group { kind, state, .. } = &self.group;
        let assignor = match &*self.group.assignor {
            "" => String::new(),
            name => format!(", assignor {name}"),
        };
        let lag = self.lag().map_or("unknown".into(), |lag| lag.to_string());
        let id = &self.id;
        let title = format!("group {id} ({kind} protocol{assignor}): {state}, lag {lag}");
        writeln!(output, "{}\n", printable(&title))?;

        let rows = self.partitions.iter().map(|((topic, index), progress)| {
            [
                topic.clone(),
                index.to_string(),
                or_dash(progress.committed),
                or_dash(progress.end),
                or_dash(progress.lag()),
                or_dash(self.member(progress).map(|member| &member.id)),
            ]
        });
        let heading = ["topic", "partition", "committed", "end", "lag", "member"];
        match self.partitions.is_empty() {
            true => writeln!(output, "  It has no offsets.\n")?,
            false => writeln!(output, "{}", Table::new(heading, rows))?,
        }

        let rows = self.group.members.iter().map(|member| {
            [
                member.id.clone(),
                or_dash(member.instance_id.as_ref()),
                member.client_id.clone(),
                member.client_host.clone(),
                member.partitions.len().to_string(),
            ]
        });
        let heading = ["member", "instance", "client", "host", "partitions"];
        match self.group.members.is_empty() {
            true => writeln!(output, "  It has no members."),
            false => write!(output, "{}", Table::new(heading, rows)),
        }
    }
}

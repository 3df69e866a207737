//! Text in columns, safe to show on a terminal, and the values that go into it.

use std::fmt;

use crate::types::NodeId;

/// A longer cell, which a client can cause, shifts only its own row.
const PADDED_WIDTH_MAX: usize = 200;

pub struct Table<const N: usize>(Vec<[String; N]>);

impl<const N: usize> Table<N> {
    pub fn new(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Self {
        let rows = rows.map(|row| row.map(|cell| printable(&cell)));
        Self(Vec::from_iter(
            [heading.map(String::from)].into_iter().chain(rows),
        ))
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widths = self.0.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0).min(PADDED_WIDTH_MAX)
        });
        for row in &self.0 {
            let cells = row.iter().zip(widths);
            let line = String::from_iter(cells.map(|(cell, width)| format!("  {cell:width$}")));
            writeln!(output, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Clients choose the names of groups and members, and may put anything into them.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn listed(ids: &[NodeId]) -> String {
    Vec::from_iter(ids.iter().map(NodeId::to_string)).join(",")
}

/// Such as `1 offset` or `2 offsets`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_cell_is_printed_whole_and_pads_no_other() {
        let table =
            Table::new(["a", "b"], [["x".repeat(70_000), "y".into()]].into_iter()).to_string();
        let lengths = Vec::from_iter(table.lines().map(str::len));
        assert_eq!(lengths, [PADDED_WIDTH_MAX + 5, 70_005]);
    }
}

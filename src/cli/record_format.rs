//! How a record is printed: as its bytes, by a template, or as a JSON object.

use std::io::{self, IsTerminal, Write};

use crate::operator::record_json::Shown;
use crate::record::Record;
use crate::types::{PartitionIndex, TopicName};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Print an object for each record, with its topic, partition, offset, timestamp, key, value
    /// and headers
    #[arg(long)]
    json: bool,
    /// Print each record's key and TEXT before its value
    #[arg(long, value_name = "TEXT", value_parser = super::separator, conflicts_with = "json")]
    key_separator: Option<String>,
    /// Print each record by a template, such as '%p@%o %k: %s\n'
    ///
    /// %t topic, %p partition, %o offset, %T timestamp, %k key, %s or %v value, %h headers, %K and
    /// %S the sizes of key and value (-1 for null), %% a percent sign; \n, \t, \r, \0 and \\.
    #[arg(long, short, value_name = "TEMPLATE", value_parser = template, conflicts_with_all = ["json", "key_separator"])]
    format: Option<Template>,
}

#[derive(Clone, Debug)]
struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    Value,
    Headers,
    KeySize,
    ValueSize,
}

pub struct RecordFormat {
    /// `None` for JSON.
    template: Option<Template>,
    /// Whether to escape what a terminal would take for a command.
    escapes: bool,
}

impl Options {
    pub fn for_stdout(self) -> RecordFormat {
        let key = (self.key_separator.into_iter()).flat_map(|it| [Piece::Key, Piece::Text(it)]);
        let plain = Template(
            key.chain([Piece::Value, Piece::Text("\n".into())])
                .collect(),
        );
        RecordFormat {
            template: (!self.json).then(|| self.format.unwrap_or(plain)),
            escapes: io::stdout().is_terminal(),
        }
    }
}

fn template(text: &str) -> Result<Template, String> {
    let (mut pieces, mut characters) = (Vec::new(), text.chars());
    let literal = |character: char| Piece::Text(character.into());
    while let Some(first) = characters.next() {
        if !matches!(first, '%' | '\\') {
            pieces.push(literal(first));
            continue;
        }
        pieces.push(match (first, characters.next().unwrap_or(' ')) {
            ('%', 't') => Piece::Topic,
            ('%', 'p') => Piece::Partition,
            ('%', 'o') => Piece::Offset,
            ('%', 'T') => Piece::Timestamp,
            ('%', 'k') => Piece::Key,
            ('%', 's' | 'v') => Piece::Value,
            ('%', 'h') => Piece::Headers,
            ('%', 'K') => Piece::KeySize,
            ('%', 'S') => Piece::ValueSize,
            ('%', '%') | ('\\', '\\') => literal(first),
            ('\\', 'n') => literal('\n'),
            ('\\', 't') => literal('\t'),
            ('\\', 'r') => literal('\r'),
            ('\\', '0') => literal('\0'),
            (_, second) => return Err(format!("'{first}{second}' has no meaning; see --help")),
        });
    }
    Ok(Template(pieces))
}

impl RecordFormat {
    pub fn write(
        &self,
        output: &mut impl Write,
        topic: &TopicName,
        partition: PartitionIndex,
        record: &Record<'_>,
    ) -> io::Result<()> {
        let Some(Template(pieces)) = &self.template else {
            let shown = Shown {
                topic,
                partition,
                record,
                field_bytes_max: usize::MAX,
            };
            return self.write_json(output, &shown);
        };
        let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |it| it.len() as i64);
        pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => output.write_all(text.as_bytes()),
            Piece::Topic => write!(output, "{topic}"),
            Piece::Partition => write!(output, "{partition}"),
            Piece::Offset => write!(output, "{}", record.offset),
            Piece::Timestamp => write!(output, "{}", record.timestamp),
            Piece::Key => self.write_bytes(output, record.key),
            Piece::Value => self.write_bytes(output, record.value),
            Piece::KeySize => write!(output, "{}", size(record.key)),
            Piece::ValueSize => write!(output, "{}", size(record.value)),
            Piece::Headers => record.headers().enumerate().try_for_each(|(index, it)| {
                output.write_all(if index == 0 { b"" } else { b"," })?;
                self.write_bytes(output, Some(it.key))?;
                output.write_all(b"=")?;
                self.write_bytes(output, it.value)
            }),
        })
    }

    fn write_json(&self, output: &mut impl Write, shown: &Shown<'_>) -> io::Result<()> {
        if !self.escapes {
            serde_json::to_writer(&mut *output, shown)?;
            return output.write_all(b"\n");
        }
        // JSON itself escapes only the control characters below the space.
        for character in serde_json::to_string(shown)?.chars() {
            match character.is_control() {
                true => write!(output, "\\u{:04x}", u32::from(character))?,
                false => write!(output, "{character}")?,
            }
        }
        output.write_all(b"\n")
    }

    fn write_bytes(&self, output: &mut impl Write, bytes: Option<&[u8]>) -> io::Result<()> {
        let bytes = bytes.unwrap_or_default();
        if !self.escapes {
            return output.write_all(bytes);
        }
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character.is_control() && character != '\t' {
                    true => write!(output, "{}", character.escape_default())?,
                    false => write!(output, "{character}")?,
                }
            }
            write!(output, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{BatchBuilder, Header, Records};
    use crate::types::{Compression, Timestamp};

    fn printed(text: Option<&str>, escapes: bool, value: &[u8], headers: &[Header<'_>]) -> Vec<u8> {
        let mut batch = BatchBuilder::new(Compression::None);
        batch.push(Timestamp(7), None, Some(value), headers);
        let (batch, mut output) = (batch.finish(), Vec::new());
        let records = Records::of(&batch).unwrap();
        let record = records.iter().next().unwrap().unwrap();
        let format = RecordFormat {
            template: text.map(|text| template(text).unwrap()),
            escapes,
        };
        let topic = "t".parse().unwrap();
        (format.write(&mut output, &topic, PartitionIndex(2), &record)).unwrap();
        output
    }

    #[test]
    fn only_a_terminal_gets_escapes() {
        let value = b"a\t\x1b[2J\n\xc2\x9b\xff";
        assert_eq!(
            printed(Some(r"%s\n"), false, value, &[]),
            [&value[..], b"\n"].concat()
        );
        assert_eq!(
            printed(Some(r"%s\n"), true, value, &[]),
            b"a\t\\u{1b}[2J\\n\\u{9b}\\xff\n"
        );
    }

    #[test]
    fn a_template_has_every_part_of_a_record() {
        let headers = [None, Some(&b"x"[..])].map(|value| Header { key: b"h", value });
        let text = printed(
            Some(r"%t/%p@%o %T %K:%k %S:%v\t%h 9%%\\"),
            false,
            b"tea",
            &headers,
        );
        assert_eq!(text, b"t/2@0 7 -1: 3:tea\th=,h=x 9%\\");
        for mistake in ["%", "%x", r"\q"] {
            assert!(template(mistake).is_err(), "{mistake}");
        }
    }

    #[test]
    fn json_keeps_repeated_headers_nulls_and_any_bytes() {
        let headers = [None, Some(&b"\xff"[..])].map(|value| Header { key: b"h", value });
        let json = printed(None, true, "\"\u{9b}".as_bytes(), &headers);
        let expected = concat!(
            r#"{"topic":"t","partition":2,"offset":0,"timestamp":7,"key":null,"value":"\"\u009b","#,
            r#""headers":[{"key":"h","value":null},{"key":"h","value_base64":"/w=="}]}"#,
            "\n"
        );
        assert_eq!(String::from_utf8(json).unwrap(), expected);
    }
}

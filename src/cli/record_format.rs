//! How a record is printed: as its bytes, or as a JSON object. Each ends with a newline.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::record::Record;
use crate::types::{PartitionIndex, TopicName};

pub struct RecordFormat {
    pub is_json: bool,
    /// If there is one, the key and this come before the value.
    pub key_separator: Option<String>,
    /// Whether to escape what a terminal would take for a command.
    pub escapes: bool,
}

impl RecordFormat {
    pub fn write(
        &self,
        output: &mut impl Write,
        topic: &TopicName,
        partition: PartitionIndex,
        record: &Record<'_>,
    ) -> io::Result<()> {
        if self.is_json {
            let (offset, timestamp) = (record.offset, record.timestamp);
            write!(output, r#"{{"topic":"{topic}","partition":{partition},"#)?;
            write!(output, r#""offset":{offset},"timestamp":{timestamp},"#)?;
            self.write_pair(output, record.key, record.value)?;
            output.write_all(br#","headers":["#)?;
            for (index, header) in record.headers().enumerate() {
                output.write_all(if index == 0 { b"{" } else { b",{" })?;
                self.write_pair(output, Some(header.key), header.value)?;
                output.write_all(b"}")?;
            }
            return output.write_all(b"]}\n");
        }
        if let Some(separator) = &self.key_separator {
            self.write_bytes(output, record.key.unwrap_or_default())?;
            output.write_all(separator.as_bytes())?;
        }
        self.write_bytes(output, record.value.unwrap_or_default())?;
        output.write_all(b"\n")
    }

    fn write_pair(
        &self,
        output: &mut impl Write,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> io::Result<()> {
        self.write_field(output, "key", key)?;
        output.write_all(b",")?;
        self.write_field(output, "value", value)
    }

    fn write_field(
        &self,
        output: &mut impl Write,
        name: &str,
        bytes: Option<&[u8]>,
    ) -> io::Result<()> {
        let Some(bytes) = bytes else {
            return write!(output, r#""{name}":null"#);
        };
        let Ok(text) = str::from_utf8(bytes) else {
            return write!(
                output,
                r#""{name}_base64":"{}""#,
                BASE64_STANDARD.encode(bytes)
            );
        };
        let json = serde_json::to_string(text)?;
        write!(output, r#""{name}":"#)?;
        if !self.escapes {
            return output.write_all(json.as_bytes());
        }
        // JSON itself escapes only the control characters below the space.
        json.chars()
            .try_for_each(|character| match character.is_control() {
                true => write!(output, "\\u{:04x}", u32::from(character)),
                false => write!(output, "{character}"),
            })
    }

    fn write_bytes(&self, output: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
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

    fn printed(is_json: bool, escapes: bool, value: &[u8], headers: &[Header<'_>]) -> Vec<u8> {
        let mut batch = BatchBuilder::new(Compression::None);
        batch.push(Timestamp(7), None, Some(value), headers);
        let (batch, mut output) = (batch.finish(), Vec::new());
        let records = Records::of(&batch).unwrap();
        let record = records.iter().next().unwrap().unwrap();
        let format = RecordFormat {
            is_json,
            key_separator: None,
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
            printed(false, false, value, &[]),
            [&value[..], b"\n"].concat()
        );
        assert_eq!(
            printed(false, true, value, &[]),
            b"a\t\\u{1b}[2J\\n\\u{9b}\\xff\n"
        );
    }

    #[test]
    fn json_keeps_repeated_headers_nulls_and_any_bytes() {
        let headers = [None, Some(&b"\xff"[..])].map(|value| Header { key: b"h", value });
        let json = printed(true, true, "\"\u{9b}".as_bytes(), &headers);
        let expected = concat!(
            r#"{"topic":"t","partition":2,"offset":0,"timestamp":7,"key":null,"value":"\"\u009b","#,
            r#""headers":[{"key":"h","value":null},{"key":"h","value_base64":"/w=="}]}"#,
            "\n"
        );
        assert_eq!(String::from_utf8(json).unwrap(), expected);
    }
}

//! Java's properties format, in whatever encoding an editor saved it. It knows no setting.
//!
//! The `java-properties` crate would refuse files that Kafka reads: it unescapes comments, so a
//! Windows path in one is an error, and it rejects escaped surrogate pairs.

use std::str::Chars;

#[derive(Debug, PartialEq, Eq)]
pub struct Property {
    /// Where the property starts, from 1.
    pub line: usize,
    pub key: String,
    /// Trimmed, as Kafka trims every value.
    pub value: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidProperties {
    #[error("it is not text in UTF-8, UTF-16 or Latin-1")]
    Binary,
    #[error("on line {line}, \\u is not followed by four hex digits; write a backslash as \\\\")]
    Escape { line: usize },
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Property>, InvalidProperties> {
    let text = decode(bytes).ok_or(InvalidProperties::Binary)?;
    let text = text.replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r']).map(trim));
    let mut properties = Vec::new();
    while let Some((line, first)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        // Java would not continue a line that has blanks after its backslash; no writer means that.
        let mut joined = first.to_owned();
        while joined.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 {
            joined.pop();
            joined.extend(lines.next().map(|(_, next)| next));
        }
        let (key, value) = split(&joined);
        let unescape = |text| unescape(text).ok_or(InvalidProperties::Escape { line });
        properties.push(Property {
            line,
            key: unescape(key)?,
            value: trim(&unescape(value)?).into(),
        });
    }
    Ok(properties)
}

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit))
            .map(Result::ok)
            .collect(),
        _ => None,
    };
    let text = match bytes {
        // Without a byte order mark, UTF-16 shows in the first character, which is ASCII.
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, ..] => utf16(u16::from_be_bytes)?,
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let latin1 = |_| bytes.iter().copied().map(char::from).collect();
            String::from_utf8(bytes.into()).unwrap_or_else(latin1)
        }
    };
    (!text.contains('\0')).then_some(text)
}

/// Includes what joining files and pasting from web pages leave behind unseen.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || character < ' ' || matches!(character, '\u{feff}' | '\u{200b}')
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

/// A key ends at the first blank, `=` or `:` that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let key_end = line.find(|character| {
        let ends_key = !is_escaped && (is_blank(character) || matches!(character, '=' | ':'));
        is_escaped = !is_escaped && character == '\\';
        ends_key
    });
    let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
    let rest = trim(rest);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

fn unescape(text: &str) -> Option<String> {
    // An escape gives one UTF-16 unit, which may be half of a character.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let character = match character {
            '\\' => match characters.next() {
                Some('u') => {
                    units.push(take_hex_unit(&mut characters)?);
                    continue;
                }
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some(other) => other,
                None => break,
            },
            plain => plain,
        };
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

fn take_hex_unit(characters: &mut Chars<'_>) -> Option<u16> {
    (0..4).try_fold(0, |unit, _| {
        Some(unit << 4 | characters.next()?.to_digit(16)? as u16)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(bytes: &[u8]) -> Vec<String> {
        let show = |Property { line, key, value }| format!("{line} {key}|{value}");
        parse(bytes).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn the_whole_syntax_is_read() {
        let text = r"# C:\users is no escape, and a comment does not continue \
a=1
  ! another comment
b : two words
c  =:3
d 4
e
f\=\ g=\u00e9\ud83d\ude00\t\q\\
h=x,\
    # y,\
    z
i=last\";
        let expected = [
            "2 a|1",
            "4 b|two words",
            "5 c|:3",
            "6 d|4",
            "7 e|",
            "8 f= g|é😀\tq\\",
            "9 h|x,# y,z",
            "12 i|last",
        ];
        assert_eq!(parsed(text.as_bytes()), expected);
    }

    #[test]
    fn it_does_not_matter_how_the_file_was_saved() {
        for ending in ["\n", "\r\n", "\r", " \t\n", "\u{a0}\r\n"] {
            for mark in ["", "\u{feff}"] {
                let text = format!("{mark}rack=Zürich\n\nlist=a,\\\n b\n").replace('\n', ending);
                let mut files = vec![
                    text.clone().into_bytes(),
                    text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                    text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                ];
                files.extend(
                    text.chars()
                        .map(|c| u8::try_from(c).ok())
                        .collect::<Option<_>>(),
                );
                for bytes in files {
                    assert_eq!(parsed(&bytes), ["1 rack|Zürich", "3 list|a,b"], "{bytes:?}");
                }
            }
        }
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        assert_eq!(
            parse(b"a=1\nb=C:\\users"),
            Err(InvalidProperties::Escape { line: 2 })
        );
        assert_eq!(parse(b"\x7fELF\x02\0\0\0"), Err(InvalidProperties::Binary));
    }
}

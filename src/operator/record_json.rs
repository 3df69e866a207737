//! A record as a JSON object, in both directions. Bytes that are not UTF-8 go in a field whose name
//! ends in `_base64`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::client::Draft;
use crate::record::{Header, Record};
use crate::types::{PartitionIndex, Timestamp, TopicName};

/// A record that was read.
pub struct Shown<'a> {
    pub topic: &'a TopicName,
    pub partition: PartitionIndex,
    pub record: &'a Record<'a>,
    /// What is longer is cut, and its whole length given in a field whose name ends in `_bytes`.
    /// The headers together get as much.
    pub field_bytes_max: usize,
}

struct ShownHeader<'a> {
    header: Header<'a>,
    bytes_max: usize,
}

/// A record to be written, as [`Shown`] prints it or as one would type it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    #[serde(borrow)]
    headers: Option<&'a RawValue>,
    partition: Option<u32>,
    timestamp: Option<u64>,
    #[serde(rename = "topic")]
    _topic: Option<IgnoredAny>,
    #[serde(rename = "offset")]
    _offset: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenHeader<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
}

/// A header's key and value.
type Pair = (Vec<u8>, Option<Vec<u8>>);

#[derive(Debug, Default, PartialEq)]
pub struct NewRecord {
    pub partition: Option<PartitionIndex>,
    pub timestamp: Option<Timestamp>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Pair>,
}

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const HEADER_OVERHEAD_BYTES: usize = 16;
        let (record, bytes_max) = (self.record, self.field_bytes_max);
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("topic", self.topic.as_str())?;
        object.serialize_entry("partition", &self.partition.0)?;
        object.serialize_entry("offset", &record.offset.0)?;
        object.serialize_entry("timestamp", &record.timestamp.0)?;
        put_field(&mut object, "key", record.key, bytes_max)?;
        put_field(&mut object, "value", record.value, bytes_max)?;
        let (mut headers, mut shown, mut room) = (record.headers(), Vec::new(), bytes_max);
        while room > 0
            && let Some(header) = headers.next()
        {
            let bytes = header.key.len() + header.value.map_or(0, <[u8]>::len);
            shown.push(ShownHeader {
                header,
                bytes_max: room,
            });
            room = room.saturating_sub(bytes + HEADER_OVERHEAD_BYTES);
        }
        object.serialize_entry("headers", &shown)?;
        if let left_out @ 1.. = headers.count() {
            object.serialize_entry("header_count", &(shown.len() + left_out))?;
        }
        object.end()
    }
}

impl Serialize for ShownHeader<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        put_field(&mut object, "key", Some(self.header.key), self.bytes_max)?;
        put_field(&mut object, "value", self.header.value, self.bytes_max)?;
        object.end()
    }
}

fn put_field<M: SerializeMap>(
    object: &mut M,
    name: &str,
    bytes: Option<&[u8]>,
    bytes_max: usize,
) -> Result<(), M::Error> {
    let Some(bytes) = bytes else {
        return object.serialize_entry(name, &());
    };
    match str::from_utf8(bytes) {
        Ok(text) => object.serialize_entry(name, &text[..text.floor_char_boundary(bytes_max)])?,
        Err(_) => {
            let encoded = BASE64_STANDARD.encode(&bytes[..bytes.len().min(bytes_max)]);
            object.serialize_entry(&format!("{name}_base64"), &encoded)?;
        }
    }
    match bytes.len() > bytes_max {
        true => object.serialize_entry(&format!("{name}_bytes"), &bytes.len()),
        false => Ok(()),
    }
}

impl NewRecord {
    /// A key or value that is neither a string nor null stands for its own JSON text. Headers are a
    /// list of objects with a key and a value, or one object.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(r#"expected an object such as {"key":"ann","value":"tea"}"#.into());
        }
        let given: Given<'_> = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let partition = given.partition.map(|it| it.try_into().map(PartitionIndex));
        let timestamp = given.timestamp.map(|it| it.try_into().map(Timestamp));
        Ok(Self {
            partition: partition
                .transpose()
                .or(Err("the partition is too large"))?,
            timestamp: timestamp
                .transpose()
                .or(Err("the timestamp is too large"))?,
            key: field("key", given.key, given.key_base64)?,
            value: field("value", given.value, given.value_base64)?,
            headers: given.headers.map_or(Ok(Vec::new()), headers)?,
        })
    }

    pub fn draft(&self, now: Timestamp) -> Draft<'_> {
        let headers = self.headers.iter().map(|(key, value)| Header {
            key,
            value: value.as_deref(),
        });
        Draft {
            timestamp: self.timestamp.unwrap_or(now),
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: headers.collect(),
        }
    }
}

fn headers(json: &RawValue) -> Result<Vec<Pair>, String> {
    let malformed = |error: serde_json::Error| format!("in the headers, {error}");
    if json.get().starts_with('{') {
        let named: BTreeMap<String, Option<&RawValue>> =
            serde_json::from_str(json.get()).map_err(malformed)?;
        let pair = |(key, value): (String, _)| Ok((key.into(), field("value", value, None)?));
        return named.into_iter().map(pair).collect();
    }
    let listed: Vec<GivenHeader<'_>> = serde_json::from_str(json.get()).map_err(malformed)?;
    let pair = |it: GivenHeader<'_>| {
        let key = field("key", it.key, it.key_base64)?.ok_or("a header has no key")?;
        Ok((key, field("value", it.value, it.value_base64)?))
    };
    listed.into_iter().map(pair).collect()
}

fn field(
    name: &str,
    json: Option<&RawValue>,
    base64: Option<String>,
) -> Result<Option<Vec<u8>>, String> {
    Ok(Some(match (json.map(RawValue::get), base64) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err(format!("give {name} or {name}_base64, not both")),
        (None, Some(encoded)) => (BASE64_STANDARD.decode(encoded))
            .map_err(|error| format!("{name}_base64 is not Base64: {error}"))?,
        (Some(quoted), None) if quoted.starts_with('"') => serde_json::from_str::<String>(quoted)
            .map_err(|error| format!("in the {name}, {error}"))?
            .into(),
        (Some(text), None) => text.into(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{BatchBuilder, Records};
    use crate::types::Compression;

    fn shown(record: &NewRecord, field_bytes_max: usize) -> String {
        let (mut batch, draft) = (
            BatchBuilder::new(Compression::None),
            record.draft(Timestamp(7)),
        );
        batch.push(draft.timestamp, draft.key, draft.value, &draft.headers);
        let batch = batch.finish();
        let records = Records::of(&batch).unwrap();
        let shown = Shown {
            topic: &"t".parse().unwrap(),
            partition: PartitionIndex(2),
            record: &records.iter().next().unwrap().unwrap(),
            field_bytes_max,
        };
        serde_json::to_string(&shown).unwrap()
    }

    #[test]
    fn what_is_shown_can_be_written_again() {
        let json = concat!(
            r#"{"topic":"t","partition":2,"offset":0,"timestamp":9,"key":null,"value":"\"é","#,
            r#""headers":[{"key":"h","value":null},{"key":"h","value_base64":"/w=="}]}"#
        );
        let record = NewRecord::parse(json.as_bytes()).unwrap();
        assert_eq!(shown(&record, usize::MAX), json);
    }

    #[test]
    fn other_json_stands_for_its_text_and_headers_may_be_an_object() {
        let record =
            NewRecord::parse(br#"{"key":1.50,"value":{"z":1, "a":2},"headers":{"h":"x"}}"#);
        let expected = NewRecord {
            key: Some(b"1.50".into()),
            value: Some(br#"{"z":1, "a":2}"#.into()),
            headers: vec![(b"h".into(), Some(b"x".into()))],
            ..NewRecord::default()
        };
        assert_eq!(record, Ok(expected));
    }

    #[test]
    fn a_mistake_is_named() {
        for (json, cause) in [
            ("tea", "expected an object"),
            (r#"["tea"]"#, "expected an object"),
            (r#"{"valeu":"tea"}"#, "unknown field `valeu`"),
            (r#"{"value":"a","value_base64":"YQ=="}"#, "not both"),
            (r#"{"key_base64":"?"}"#, "key_base64 is not Base64"),
            (r#"{"headers":[{"value":"x"}]}"#, "no key"),
            (r#"{"partition":4000000000}"#, "too large"),
            (r#"{"value":"te","value_bytes":3}"#, "value_bytes"),
        ] {
            let error = NewRecord::parse(json.as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{json}: {error}");
        }
    }

    #[test]
    fn a_cut_keeps_characters_whole_and_says_how_much_there_was() {
        let record = NewRecord {
            key: Some(vec![0xff; 9]),
            value: Some("ééé".into()),
            headers: vec![(b"h".into(), None); 1000],
            ..NewRecord::default()
        };
        let expected = concat!(
            r#""key_base64":"////","key_bytes":9,"value":"é","value_bytes":6,"#,
            r#""headers":[{"key":"h","value":null}],"header_count":1000}"#
        );
        assert!(shown(&record, 3).ends_with(expected));
    }
}

//! The subject of a certificate, as Java writes it by RFC 2253. ACLs made for Kafka hold these names.

use x509_parser::asn1_rs::{Any, Class, Tag};
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

use super::der;

/// Any other type, `emailAddress` too, goes by its number and has its value in hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub fn format(name: &X509Name<'_>) -> String {
    let parts = name.iter_rdn();
    let mut parts = Vec::from_iter(parts.map(|it| Vec::from_iter(it.iter().map(pair)).join("+")));
    parts.reverse();
    parts.join(",")
}

fn pair(attribute: &AttributeTypeAndValue<'_>) -> String {
    let (number, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    match KEYWORDS.iter().find(|(known, _)| *known == number) {
        Some((_, keyword)) => {
            let value = text(value).map_or_else(|| hexadecimal(value), |text| escape(&text));
            format!("{keyword}={value}")
        }
        None => format!("{number}={}", hexadecimal(value)),
    }
}

/// Never lossy, or two subjects could have one name.
fn text(value: &Any<'_>) -> Option<String> {
    let as_utf8 = || str::from_utf8(value.data).ok().map(String::from);
    match (value.class(), value.tag()) {
        (Class::Universal, Tag::Utf8String | Tag::PrintableString) => as_utf8(),
        (Class::Universal, Tag::Ia5String | Tag::GeneralString) => as_utf8(),
        (Class::Universal, Tag::T61String) => Some(value.data.iter().map(|&b| b as char).collect()),
        (Class::Universal, Tag::BmpString) => {
            let (pairs, odd) = value.data.as_chunks();
            let units = Vec::from_iter(pairs.iter().copied().map(u16::from_be_bytes));
            String::from_utf16(&units).ok().filter(|_| odd.is_empty())
        }
        _ => None,
    }
}

fn hexadecimal(value: &Any<'_>) -> String {
    let tag = value.header.raw_tag().and_then(<[u8]>::first);
    let bytes = der::element(*tag.unwrap_or(&(value.tag().0 as u8)), &[value.data]);
    let digits = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    format!("#{digits}")
}

fn escape(text: &str) -> String {
    let blanks = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    let escape = |(index, c)| match c {
        '\0' => r"\00".into(),
        _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&index) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.char_indices().map(escape).collect()
}

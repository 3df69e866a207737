//! Writes the few structures in DER that have to be made here.

pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const OID: u8 = 0x06;
pub const SEQUENCE: u8 = 0x30;
pub const EXPLICIT_0: u8 = 0xa0;
pub const EXPLICIT_1: u8 = 0xa1;

pub fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = content.len().to_be_bytes();
    let length = &length[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        short @ ..0x80 => [&[tag, short as u8][..], &content].concat(),
        _ => [&[tag, 0x80 | length.len() as u8], length, &content].concat(),
    }
}

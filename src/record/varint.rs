//! The zigzag variable-length numbers inside records.

use bytes::BufMut;

use super::error::Malformation;

/// Takes a 32-bit number from the front of `bytes`.
#[inline(always)]
pub fn take_i32(bytes: &mut &[u8]) -> Result<i32, Malformation> {
    // Bits beyond the 32nd are dropped, as Kafka drops them.
    let zigzag = take_unsigned(bytes, 5)? as u32;
    Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// Takes a 64-bit number from the front of `bytes`.
#[inline(always)]
pub fn take_i64(bytes: &mut &[u8]) -> Result<i64, Malformation> {
    let zigzag = take_unsigned(bytes, 10)?;
    Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// Nearly every number in a record has one or two bytes, so only those are read inline.
#[inline(always)]
fn take_unsigned(bytes: &mut &[u8], bytes_max: usize) -> Result<u64, Malformation> {
    let (value, rest) = match *bytes {
        [low @ ..0x80, rest @ ..] => (u64::from(*low), rest),
        [low, high @ ..0x80, rest @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
        longer => split_long(longer, bytes_max)?,
    };
    *bytes = rest;
    Ok(value)
}

#[inline(never)]
fn split_long(bytes: &[u8], bytes_max: usize) -> Result<(u64, &[u8]), Malformation> {
    let mut value = 0;
    for index in 0..bytes_max {
        let byte = *bytes.get(index).ok_or(Malformation::Short)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, &bytes[index + 1..]));
        }
    }
    Err(Malformation::Varint)
}

/// A number that fits 32 bits has the same bytes at either width.
pub fn put(out: &mut impl BufMut, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

pub fn size_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_round_trip() {
        let edges = (0..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, -(1 << bit) - 1]);
        for value in edges.chain([i64::MIN, i64::MAX]) {
            let mut bytes = Vec::new();
            put(&mut bytes, value);
            assert_eq!(bytes.len(), size_bytes(value));
            assert_eq!(take_i64(&mut &bytes[..]), Ok(value));
            if let Ok(narrow) = i32::try_from(value) {
                assert_eq!(take_i32(&mut &bytes[..]), Ok(narrow));
            }
            bytes.pop();
            assert_eq!(take_i64(&mut &bytes[..]), Err(Malformation::Short));
        }
    }

    #[test]
    fn a_number_must_end() {
        assert_eq!(take_i32(&mut &[0x80; 5][..]), Err(Malformation::Varint));
        assert_eq!(take_i64(&mut &[0x80; 10][..]), Err(Malformation::Varint));
    }
}

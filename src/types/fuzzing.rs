//! What a fuzz target is.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Panics only at a fault. It mends checksums first, or no mutation would get past them.
    pub run: fn(&[u8]),
    /// Makes an input that gets far.
    pub sample: fn(&mut Rng) -> Vec<u8>,
}

/// Most binary formats take these for short lengths and small numbers.
pub fn small_bytes(random: &mut Rng) -> Vec<u8> {
    let length = random.usize(..200);
    let zeros_in_16 = random.choice([4, 12, 15]).unwrap_or_default();
    let byte = |_| match random.u8(..16) < zeros_in_16 {
        true => 0,
        false => random.u8(1..4),
    };
    (0..length).map(byte).collect()
}

pub fn one_of(random: &mut Rng, texts: &[&str]) -> Vec<u8> {
    texts[random.usize(..texts.len())].into()
}

/// Lets the first byte of `input` choose among `cases`, and gives the other bytes too.
pub fn choose<'a, T>(cases: &'a [T], input: &'a [u8]) -> (&'a T, &'a [u8]) {
    let (&first, rest) = input.split_first().unwrap_or((&0, &[]));
    (&cases[usize::from(first) % cases.len()], rest)
}

/// Cuts `input` into pieces that each follow a byte with their length.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from(*input.split_off_first()?);
        input.split_off(..length.min(input.len()))
    })
}

/// The reverse of [`pieces`].
pub fn joined<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let with_length = |piece: &[u8]| {
        let piece = &piece[..piece.len().min(u8::MAX.into())];
        [&[piece.len() as u8], piece].concat()
    };
    pieces.into_iter().flat_map(with_length).collect()
}

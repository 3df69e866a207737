//! Reads primitive values from one message, and holds every limit on what that may cost.

use std::fmt;

use bytes::Bytes;

use super::wire::{Prefix, STRING_BYTES_MAX, Version, Wire};
use crate::types::MIB;

/// The budget for the arrays and strings of one decoded message. Byte fields are slices of the
/// input and cost nothing.
pub const DECODED_BYTES_MAX: usize = 64 * MIB;

/// The least that an array element or a tagged field is charged. So a message has at most two
/// million of them, which also bounds the time to decode it and the size of the answer.
const ELEMENT_BYTES_MIN: usize = 32;

/// The most elements in all the arrays of one request. Each costs a few hundred bytes to answer,
/// and this suffices to name every partition of a full cluster, each in a topic of its own.
pub const REQUEST_ELEMENTS_MAX: usize = 500_000;

/// What is wrong with a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the message ends early")]
    Truncated,
    #[error("a varint does not fit 32 bits")]
    Varint,
    #[error("a value is null where it cannot be")]
    Null,
    #[error("a string is longer than {STRING_BYTES_MAX} bytes")]
    StringTooLong,
    #[error("the message would take over {DECODED_BYTES_MAX} bytes to decode")]
    OverBudget,
    #[error("the request's arrays have over {REQUEST_ELEMENTS_MAX} elements")]
    TooManyElements,
    #[error("version {0} is not supported")]
    Version(i16),
    /// For a hand-written [`Wire`] whose type does not allow the value it read.
    #[error("a value is not one that its type allows")]
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError {
    pub cause: Malformed,
    /// The innermost field that was being read, as `Struct.field`.
    pub field: Option<&'static str>,
}

impl DecodeError {
    #[cold]
    pub fn within(mut self, field: &'static str) -> Self {
        self.field.get_or_insert(field);
        self
    }
}

impl From<Malformed> for DecodeError {
    fn from(cause: Malformed) -> Self {
        Self { cause, field: None }
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field {
            Some(field) => write!(formatter, "{} (in {field})", self.cause),
            None => self.cause.fmt(formatter),
        }
    }
}

pub struct Decoder<'a> {
    input: &'a Bytes,
    /// The part of `input` that is still to be read.
    rest: &'a [u8],
    version: Version,
    budget_bytes: usize,
    elements_left: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a Bytes, version: Version) -> Self {
        Self {
            input,
            rest: input,
            version,
            budget_bytes: DECODED_BYTES_MAX,
            elements_left: usize::MAX,
        }
    }

    pub(super) fn of_request(input: &'a Bytes, version: Version) -> Self {
        Self {
            elements_left: REQUEST_ELEMENTS_MAX,
            ..Self::new(input, version)
        }
    }

    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    /// What has not been read, as a slice of the input.
    pub fn into_rest(self) -> Bytes {
        self.input.slice_ref(self.rest)
    }

    /// Reads the tagged fields that end a struct in a flexible version, and nothing in others.
    /// `read_field` gets each tag with the decoder confined to its value, which it may ignore.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut read_field: impl FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.version.flexible {
            return Ok(());
        }
        let count = self.varint()? as usize;
        self.admit_elements(count, 0)?;
        for _ in 0..count {
            let tag = self.varint()?;
            let length = self.varint()? as usize;
            let value = self.take(length)?;
            let after = std::mem::replace(&mut self.rest, value);
            read_field(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// Reads the length of a string, an array or a byte field; `None` stands for null.
    #[inline]
    pub(super) fn length(&mut self, prefix: Prefix) -> Result<Option<usize>, Malformed> {
        if self.version.flexible {
            return Ok((self.varint()? as usize).checked_sub(1));
        }
        let length = match prefix {
            Prefix::Short => i16::from_be_bytes(self.fixed()?).into(),
            Prefix::Long => i32::from_be_bytes(self.fixed()?),
        };
        Ok(usize::try_from(length).ok())
    }

    /// Like Kafka, replaces what is not UTF-8: clients do send such ids and commit metadata.
    pub(super) fn string(&mut self, length: usize) -> Result<String, Malformed> {
        if length > STRING_BYTES_MAX {
            return Err(Malformed::StringTooLong);
        }
        let text = String::from_utf8_lossy(self.take(length)?).into_owned();
        // Each replacement takes three bytes, and a longer string could not be stored or sent back.
        if text.len() > STRING_BYTES_MAX {
            return Err(Malformed::StringTooLong);
        }
        self.charge(text.capacity())?;
        Ok(text)
    }

    #[inline]
    pub(super) fn bytes(&mut self, length: usize) -> Result<Bytes, Malformed> {
        Ok(self.input.slice_ref(self.take(length)?))
    }

    pub(super) fn array<T: Wire>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        self.admit_elements(count, size_of::<T>())?;
        // The count is only a claim: start with no more memory than there is input, then grow
        // with the elements that prove to be there, and never beyond what was charged.
        let mut elements = Vec::with_capacity(count.min(self.rest.len() / size_of::<T>().max(1)));
        for read in 0..count {
            let element = T::decode(self)?;
            if read == elements.capacity() {
                elements.reserve_exact((read + 1).min(count - read));
            }
            elements.push(element);
        }
        Ok(elements)
    }

    /// Refuses an impossible or unaffordable count before any element is read.
    #[inline]
    fn admit_elements(&mut self, count: usize, element_bytes: usize) -> Result<(), Malformed> {
        if count > self.rest.len() {
            return Err(Malformed::Truncated);
        }
        let left = self.elements_left.checked_sub(count);
        self.elements_left = left.ok_or(Malformed::TooManyElements)?;
        self.charge(count.saturating_mul(element_bytes.max(ELEMENT_BYTES_MIN)))
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Result<(), Malformed> {
        let left = self.budget_bytes.checked_sub(bytes);
        self.budget_bytes = left.ok_or(Malformed::OverBudget)?;
        Ok(())
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..length).ok_or(Malformed::Truncated)
    }

    #[inline]
    fn varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| Malformed::Varint);
            }
        }
        Err(Malformed::Varint)
    }
}

//! How each type of field is laid out.

use bytes::Bytes;

use super::{ApiKey, Chunks, DecodeError, Decoder, Encoder, ErrorCode, Malformed};
use crate::types::{
    Incarnation, LeaderEpoch, NodeId, Offset, PartitionIndex, ProducerEpoch, ProducerId, Sequence,
    Timestamp, Uuid,
};

/// Kafka reads no longer string, in flexible versions either.
pub(super) const STRING_BYTES_MAX: usize = i16::MAX as usize;

/// Selects a message's fields and their layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub number: i16,
    /// Lengths are varints, and each struct ends in tagged fields.
    pub flexible: bool,
}

impl Version {
    /// The usual choice for a format of our own, since it can gain tagged fields later.
    pub const fn flexible(number: i16) -> Self {
        Self {
            number,
            flexible: true,
        }
    }
}

/// The width of a length in a version that is not flexible.
#[derive(Clone, Copy)]
pub(super) enum Prefix {
    Short,
    Long,
}

/// A value that can be a field of a message. An encoded value takes at least one byte.
pub trait Wire: Sized {
    fn encode(&self, encoder: &mut Encoder);

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError>;

    /// The value alone, with no header and no length.
    fn to_bytes(&self, version: Version) -> Bytes {
        let mut encoder = Encoder::new(version);
        self.encode(&mut encoder);
        encoder.finish().into_bytes()
    }

    /// Reads what [`Wire::to_bytes`] wrote, and ignores any bytes after it.
    fn from_bytes(bytes: &Bytes, version: Version) -> Result<Self, DecodeError> {
        Self::decode(&mut Decoder::new(bytes, version))
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            #[inline]
            fn encode(&self, encoder: &mut Encoder) {
                encoder.raw(&self.to_be_bytes());
            }

            #[inline]
            fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                Ok(Self::from_be_bytes(decoder.fixed()?))
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64, f64);

macro_rules! newtypes {
    ($($newtype:ty),*) => {$(
        impl Wire for $newtype {
            #[inline]
            fn encode(&self, encoder: &mut Encoder) {
                self.0.encode(encoder);
            }

            #[inline]
            fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                Wire::decode(decoder).map(Self)
            }
        }
    )*};
}

newtypes!(ApiKey);
newtypes!(LeaderEpoch, NodeId, Offset, PartitionIndex, Timestamp);
newtypes!(Incarnation, ProducerEpoch, ProducerId, Sequence);

impl Wire for ErrorCode {
    #[inline]
    fn encode(&self, encoder: &mut Encoder) {
        if self.is_error() {
            encoder.errors.push(*self);
        }
        self.0.encode(encoder);
    }

    #[inline]
    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Wire::decode(decoder).map(Self)
    }
}

impl Wire for bool {
    #[inline]
    fn encode(&self, encoder: &mut Encoder) {
        u8::from(*self).encode(encoder);
    }

    #[inline]
    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(u8::decode(decoder)? != 0)
    }
}

impl Wire for Uuid {
    #[inline]
    fn encode(&self, encoder: &mut Encoder) {
        encoder.raw(&self.0);
    }

    #[inline]
    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(Self(decoder.fixed()?))
    }
}

/// Lays out a type that stands behind its length, and its `Option`, whose `None` is Kafka's null.
macro_rules! length_prefixed {
    (
        impl$(<$element:ident>)? for $type:ty, $prefix:expr, read with $read:ident;
        $(#[$doc:meta])*
        fn encode(&$this:ident, $encoder:ident) $encode:block
    ) => {
        impl$(<$element: Wire>)? Wire for $type {
            $(#[$doc])*
            #[inline]
            fn encode(&$this, $encoder: &mut Encoder) $encode

            #[inline]
            fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                Ok(Option::decode(decoder)?.ok_or(Malformed::Null)?)
            }
        }

        impl$(<$element: Wire>)? Wire for Option<$type> {
            #[inline]
            fn encode(&self, encoder: &mut Encoder) {
                match self {
                    Some(value) => value.encode(encoder),
                    None => encoder.length($prefix, None),
                }
            }

            #[inline]
            fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                Ok(match decoder.length($prefix)? {
                    Some(length) => Some(decoder.$read(length)?),
                    None => None,
                })
            }
        }
    };
}

length_prefixed! {
    impl for String, Prefix::Short, read with string;

    /// Cuts a string that is too long, as an error message that quotes a client's input can be.
    fn encode(&self, encoder) {
        let text = &self[..self.floor_char_boundary(STRING_BYTES_MAX)];
        encoder.length(Prefix::Short, Some(text.len()));
        encoder.raw(text.as_bytes());
    }
}

length_prefixed! {
    impl for Bytes, Prefix::Long, read with bytes;

    fn encode(&self, encoder) {
        encoder.length(Prefix::Long, Some(self.len()));
        encoder.bytes(self);
    }
}

length_prefixed! {
    impl<T> for Vec<T>, Prefix::Long, read with array;

    fn encode(&self, encoder) {
        encoder.length(Prefix::Long, Some(self.len()));
        for element in self {
            element.encode(encoder);
        }
    }
}

/// Lets a struct be null: it then follows a byte, which is negative if the struct is absent.
macro_rules! nullable_struct {
    ($type:ty) => {
        impl $crate::protocol::Wire for Option<$type> {
            fn encode(&self, encoder: &mut $crate::protocol::Encoder) {
                let presence: i8 = if self.is_some() { 1 } else { -1 };
                $crate::protocol::Wire::encode(&presence, encoder);
                if let Some(value) = self {
                    $crate::protocol::Wire::encode(value, encoder);
                }
            }

            fn decode(
                decoder: &mut $crate::protocol::Decoder<'_>,
            ) -> Result<Self, $crate::protocol::DecodeError> {
                let presence: i8 = $crate::protocol::Wire::decode(decoder)?;
                (presence >= 0)
                    .then(|| $crate::protocol::Wire::decode(decoder))
                    .transpose()
            }
        }
    };
}

pub(super) use nullable_struct;

/// A byte field. Null is read as empty and never written, since not every client can read it.
impl Wire for Chunks {
    #[inline]
    fn encode(&self, encoder: &mut Encoder) {
        encoder.length(Prefix::Long, Some(self.total_bytes()));
        for piece in &self.0 {
            encoder.bytes(piece);
        }
    }

    #[inline]
    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(match Option::<Bytes>::decode(decoder)? {
            Some(bytes) if !bytes.is_empty() => Self(vec![bytes]),
            _ => Self::default(),
        })
    }
}

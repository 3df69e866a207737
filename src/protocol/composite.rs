//! Layouts that Kafka's messages do not need, and our own formats do: choices, pairs and maps.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{DecodeError, Decoder, Encoder, Malformed, Wire};
use crate::types::{PartitionId, PartitionIndex, TopicId};

/// Declares enums that implement [`Wire`]: a byte that numbers the variant, and then its value.
macro_rules! choice {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {$(
            $(#[$variant_attribute:meta])*
            $number:literal => $variant:ident $(($type:ty))?,
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility enum $name {
            $($(#[$variant_attribute])* $variant $(($type))?,)*
        }

        impl $crate::protocol::Wire for $name {
            fn encode(&self, encoder: &mut $crate::protocol::Encoder) {
                match self {$(
                    Self::$variant $(($crate::protocol::choice!(@bind value, $type)))? => {
                        <u8 as $crate::protocol::Wire>::encode(&$number, encoder);
                        $(<$type as $crate::protocol::Wire>::encode(value, encoder);)?
                    }
                )*}
            }

            fn decode(
                decoder: &mut $crate::protocol::Decoder<'_>,
            ) -> Result<Self, $crate::protocol::DecodeError> {
                Ok(match <u8 as $crate::protocol::Wire>::decode(decoder)? {
                    $($number => Self::$variant $((
                        <$type as $crate::protocol::Wire>::decode(decoder)?
                    ))?,)*
                    _ => return Err($crate::protocol::Malformed::Value.into()),
                })
            }
        }
    )*};

    (@bind $name:ident, $type:ty) => { $name };
}

pub(crate) use choice;

/// Takes a byte, since a decoder refuses an array that has more elements than bytes.
impl Wire for () {
    fn encode(&self, encoder: &mut Encoder) {
        0u8.encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        u8::decode(decoder).map(drop)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn encode(&self, encoder: &mut Encoder) {
        self.0.encode(encoder);
        self.1.encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok((A::decode(decoder)?, B::decode(decoder)?))
    }
}

impl<T: Wire, E: Wire> Wire for Result<T, E> {
    fn encode(&self, encoder: &mut Encoder) {
        self.is_err().encode(encoder);
        match self {
            Ok(value) => value.encode(encoder),
            Err(error) => error.encode(encoder),
        }
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        match u8::decode(decoder)? {
            0 => T::decode(decoder).map(Ok),
            1 => E::decode(decoder).map(Err),
            _ => Err(Malformed::Value.into()),
        }
    }
}

impl<K: Wire + Ord + Clone, V: Wire + Clone> Wire for BTreeMap<K, V> {
    fn encode(&self, encoder: &mut Encoder) {
        Vec::from_iter(self.clone()).encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Vec::<(K, V)>::decode(decoder).map(Self::from_iter)
    }
}

impl Wire for PartitionId {
    fn encode(&self, encoder: &mut Encoder) {
        (self.topic, self.index).encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (topic, index) = <(TopicId, PartitionIndex)>::decode(decoder)?;
        Ok(Self { topic, index })
    }
}

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<T: Wire> Wire for $pointer<T> {
            fn encode(&self, encoder: &mut Encoder) {
                T::encode(self, encoder);
            }

            fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
                T::decode(decoder).map(Self::new)
            }
        }
    )*};
}

pointers!(Arc, Box);

//! The macro that turns one declaration into a struct, its defaults and its codec.

/// Declares structs that implement [`Wire`](super::Wire), `Clone`, `Debug`, `PartialEq` and
/// `Default`. Fields are public, and are laid out in the order of their declaration.
///
/// ```text
/// message! {
///     pub struct Example {
///         name: String,                                  // in every version
///         leader: NodeId [3..=7] = NodeId::NONE,         // in some, with a default
///         rack: Option<String> [1..],                    // may be null
///         topics: Option<Vec<Topic>> [0.., nullable 2..],  // may be null in some versions
///         directory: Uuid [9.., tag 0],                  // sent only if it is not the default
///     }
/// }
/// ```
///
/// A field that a version lacks is left out when encoding, whatever it holds, and has its default
/// after decoding. Where a version does not allow null, `None` is written as an empty value. Tags
/// are declared in rising order, and exist only in flexible versions; unknown ones are skipped.
macro_rules! message {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $field:ident: $type:ty
            $([$versions:pat $(, nullable $nullable:pat)? $(, tag $tag:literal)?])?
            $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self {
                    $($field: $crate::protocol::message!(@default $type $(, $default)?),)*
                }
            }
        }

        const _: () = {
            let tags: &[u32] = &[$($($($tag,)?)?)*];
            let mut next = 1;
            while next < tags.len() {
                assert!(tags[next - 1] < tags[next], "tags are declared in rising order");
                next += 1;
            }
        };

        impl $crate::protocol::Wire for $name {
            fn encode(&self, encoder: &mut $crate::protocol::Encoder) {
                $($crate::protocol::message!(
                    @encode encoder, self.$field
                    $(, $versions $(, nullable $nullable)? $(, tag $tag)?)?
                );)*
                let count = 0 $(+ u32::from($crate::protocol::message!(
                    @is_sent encoder, self.$field, Self::default().$field
                    $(, $versions $(, tag $tag)?)?
                )))*;
                encoder.tagged_field_count(count);
                $($($(
                    if $crate::protocol::message!(
                        @is_sent encoder, self.$field, Self::default().$field, $versions, tag $tag
                    ) {
                        encoder.tagged_field($tag, &self.$field);
                    }
                )?)?)*
            }

            fn decode(
                decoder: &mut $crate::protocol::Decoder<'_>,
            ) -> Result<Self, $crate::protocol::DecodeError> {
                #[allow(unused_mut, reason = "a message may have no field")]
                let mut message = Self::default();
                $($crate::protocol::message!(
                    @decode decoder, message, $name.$field
                    $(, $versions $(, nullable $nullable)? $(, tag $tag)?)?
                );)*
                decoder.tagged_fields(|_tag, _decoder| {
                    $($($(
                        if _tag == $tag {
                            $crate::protocol::message!(
                                @decode _decoder, message, $name.$field, $versions
                            );
                        }
                    )?)?)*
                    Ok(())
                })?;
                Ok(message)
            }
        }

        // `for<'a>` defers the bounds, so a struct with other types of field still compiles.
        #[cfg(any(test, feature = "fuzzing"))]
        impl $crate::protocol::sample::Sample for $name
        where
            $(for<'a> $type: $crate::protocol::sample::Sample,)*
        {
            #[allow(unused_mut, unused_variables, reason = "a message may have no field")]
            fn sample(random: &mut fastrand::Rng, version: i16) -> Self {
                let mut message = Self::default();
                $(if random.u8(..5) > 0 $(&& matches!(version, $versions))? {
                    message.$field = $crate::protocol::sample::Sample::sample(random, version);
                    $($(if !matches!(version, $nullable) {
                        message.$field.get_or_insert_default();
                    })?)?
                })*
                message
            }
        }
    )*};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    // Writes a field in its place; a tagged field has none.
    (@encode $encoder:ident, $value:expr) => {
        $crate::protocol::Wire::encode(&$value, $encoder)
    };
    (@encode $encoder:ident, $value:expr, $versions:pat) => {
        if matches!($encoder.version().number, $versions) {
            $crate::protocol::Wire::encode(&$value, $encoder);
        }
    };
    (@encode $encoder:ident, $value:expr, $versions:pat, nullable $nullable:pat) => {
        if $value.is_some() || matches!($encoder.version().number, $nullable) {
            $crate::protocol::message!(@encode $encoder, $value, $versions);
        } else {
            let empty = $value.clone().unwrap_or_default();
            $crate::protocol::message!(@encode $encoder, empty, $versions);
        }
    };
    (@encode $encoder:ident, $value:expr, $versions:pat, tag $tag:literal) => {};

    // Whether a field is among the tagged fields that are written.
    (@is_sent $encoder:ident, $value:expr, $default:expr $(, $versions:pat)?) => { false };
    (@is_sent $encoder:ident, $value:expr, $default:expr, $versions:pat, tag $tag:literal) => {
        $encoder.version().flexible
            && matches!($encoder.version().number, $versions)
            && $value != $default
    };

    // Reads a field from its place; a tagged field has none.
    (@decode $decoder:ident, $message:ident, $name:ident.$field:ident) => {
        $message.$field = $crate::protocol::Wire::decode($decoder)
            .map_err(|error| error.within(concat!(stringify!($name), ".", stringify!($field))))?
    };
    (@decode $decoder:ident, $message:ident, $name:ident.$field:ident, $versions:pat
        $(, nullable $nullable:pat)?
    ) => {
        if matches!($decoder.version().number, $versions) {
            $crate::protocol::message!(@decode $decoder, $message, $name.$field);
            $(if $message.$field.is_none() && !matches!($decoder.version().number, $nullable) {
                let error = $crate::protocol::DecodeError::from($crate::protocol::Malformed::Null);
                return Err(error.within(concat!(stringify!($name), ".", stringify!($field))));
            })?
        }
    };
    (@decode $decoder:ident, $message:ident, $name:ident.$field:ident, $versions:pat,
        tag $tag:literal
    ) => {};
}

pub(crate) use message;

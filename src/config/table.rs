//! How settings are declared: one entry gives a field, its parser and its row in the docs.

use super::InvalidTopicConfig;
use super::error::excerpt;
use super::syntax::{Kind, Syntax};

/// One entry of a table, without its type.
pub struct Setting {
    pub name: &'static str,
    /// For a broker setting, its other names. For a topic setting, the broker settings that give
    /// its default. The first that is set wins.
    pub synonyms: &'static [&'static str],
    /// Empty if the setting has no value unless one is given.
    pub default: &'static str,
    pub accepts: fn(&str) -> bool,
    /// Completes "the value must be ...".
    pub expected: fn() -> String,
    pub kind: fn() -> Kind,
    pub meaning: &'static str,
}

impl Setting {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.synonyms.iter().copied())
    }

    /// Checks a value that a client gave for this setting, under `name`.
    pub fn check(&self, name: &'static str, value: &str) -> Result<(), InvalidTopicConfig> {
        match (self.accepts)(value.trim()) {
            true => Ok(()),
            false => Err(InvalidTopicConfig::Value {
                name,
                value: excerpt(value),
                expected: (self.expected)(),
            }),
        }
    }
}

/// Declares a table of settings, and optionally a struct with a field for each. An entry is
///
/// ```text
/// /// The meaning, which also goes into the docs.
/// field: Type = "name" ["synonym", ...], default "text", syntax;
/// ```
///
/// The struct's `read` takes the text of each setting, which must have passed `Setting::accepts`,
/// and a value for each of the fields after `with`.
macro_rules! settings {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $struct:ident from $table:ident {$(
            $(#[doc = $doc:literal])+
            $field:ident: $type:ty = $name:literal $([$($synonym:literal),+])?,
                default $default:literal, $syntax:expr;
        )+}
        $(with {$(
            $(#[$other_meta:meta])*
            $other_visibility:vis $other:ident: $other_type:ty,
        )+})?
    ) => {
        $(#[$meta])*
        $visibility struct $struct {
            $($(#[doc = $doc])+ pub $field: $type,)+
            $($($(#[$other_meta])* $other_visibility $other: $other_type,)+)?
        }

        impl $struct {
            #[allow(clippy::too_many_arguments, reason = "one for each field after `with`")]
            pub(super) fn read<'a>(
                text_of: impl Fn(&$crate::config::table::Setting) -> Option<&'a str>,
                $($($other: $other_type,)+)?
            ) -> Self {
                let mut texts = $table.iter().map(|entry| text_of(entry).unwrap_or(entry.default));
                Self {
                    $($field: $crate::config::table::parse_accepted(&$syntax, texts.next()),)+
                    $($($other,)+)?
                }
            }
        }

        $crate::config::table::settings! {
            const $table {$(
                $(#[doc = $doc])+
                $type = $name $([$($synonym),+])?, default $default, $syntax;
            )+}
        }
    };
    (
        $(#[$meta:meta])*
        const $table:ident {$(
            $(#[doc = $doc:literal])+
            $type:ty = $name:literal $([$($synonym:literal),+])?,
                default $default:literal, $syntax:expr;
        )+}
    ) => {
        $(#[$meta])*
        pub const $table: &[$crate::config::table::Setting] = &[$(
            $crate::config::table::Setting {
                name: $name,
                synonyms: &[$($($synonym),+)?],
                default: $default,
                accepts: |text| {
                    $crate::config::syntax::Syntax::<$type>::parse(&$syntax, text).is_some()
                },
                expected: || $crate::config::syntax::Syntax::<$type>::expected(&$syntax),
                kind: || $crate::config::syntax::Syntax::<$type>::kind(&$syntax),
                meaning: concat!($($doc),+),
            },
        )+];
    };
}

pub(super) use settings;

pub fn parse_accepted<T>(syntax: &impl Syntax<T>, text: Option<&str>) -> T {
    text.and_then(|text| syntax.parse(text))
        .expect("each field has an entry, and its text was accepted")
}

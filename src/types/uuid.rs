//! Sixteen random bytes, written as Kafka writes them: 22 characters of URL-safe base64.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an id is 22 characters of URL-safe base64")]
pub struct InvalidUuid;

impl Uuid {
    /// Stands for "no id".
    pub const ZERO: Self = Self([0; 16]);

    /// Draws an id from `random`, avoiding the small values that Kafka reserves and a leading
    /// dash, which a command line would take for a flag.
    pub fn generate(mut random: impl FnMut() -> u64) -> Self {
        loop {
            let (high, low) = (random(), random());
            let id = Self((u128::from(high) << 64 | u128::from(low)).to_be_bytes());
            if high != 0 && !id.to_string().starts_with('-') {
                return id;
            }
        }
    }

    /// Whether the two differ, and neither is [`Self::ZERO`].
    pub fn conflicts_with(self, other: Self) -> bool {
        self != other && self != Self::ZERO && other != Self::ZERO
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Uuid {
    type Err = InvalidUuid;

    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        let bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| InvalidUuid)?;
        bytes.try_into().map(Self).map_err(|_| InvalidUuid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_form_is_kafkas() {
        let one = Uuid(1u128.to_be_bytes());
        assert_eq!(one.to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!("AAAAAAAAAAAAAAAAAAAAAQ".parse(), Ok(one));
        assert_eq!("AAAA".parse::<Uuid>(), Err(InvalidUuid));
    }
}

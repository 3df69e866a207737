//! The limits on connections, which can change while the broker runs.

use std::net::IpAddr;

use super::syntax::{INT_MAX, Kind, List, Parsed, Syntax, Typed, Whole};
use super::table::settings;

const COUNTS: Typed<List<Parsed<(IpAddr, usize)>>> =
    Typed(Kind::Text, List(Parsed(parse_count, "IP-ADDRESS:COUNT")));

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct ConnectionLimits from SETTINGS {
        /// The most connections, over all listeners; further ones are closed at once. Connections
        /// never get more than five eighths of the limit on open files.
        in_all: usize = "max.connections", default "2147483647", Whole(0, INT_MAX);

        /// The most connections from one address.
        per_address: usize = "max.connections.per.ip", default "2147483647", Whole(0, INT_MAX);

        /// Replaces `max.connections.per.ip` for these addresses.
        exceptions: Vec<(IpAddr, usize)> = "max.connections.per.ip.overrides", default "", COUNTS;
    }
}

fn parse_count(text: &str) -> Option<(IpAddr, usize)> {
    let (address, count) = text.rsplit_once(':')?;
    let address: IpAddr = address.trim().trim_matches(['[', ']']).parse().ok()?;
    Some((
        address.to_canonical(),
        Whole(0, INT_MAX).parse(count.trim())?,
    ))
}

impl ConnectionLimits {
    pub fn of_address(&self, address: IpAddr) -> usize {
        let mut exceptions = self.exceptions.iter();
        let exception = exceptions.rfind(|(excepted, _)| *excepted == address.to_canonical());
        exception.map_or(self.per_address, |(_, count)| *count)
    }

    /// Whether every connection would be refused, also one that came to raise the limits again.
    pub(super) fn admit_nobody(&self) -> bool {
        let is_excepted = self.exceptions.iter().any(|(_, count)| *count > 0);
        self.in_all == 0 || self.per_address == 0 && !is_excepted
    }
}

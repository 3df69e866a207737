//! The ways to write a point in time.

use chrono::{DateTime, Local, LocalResult, NaiveDateTime, TimeZone};

use crate::types::Timestamp;

type Result<T> = std::result::Result<T, &'static str>;

/// The length of epoch milliseconds from 2001 until 2286.
const EPOCH_DIGITS: usize = 13;
/// The length of `yyyyMMddHHmmss`.
const COMPACT_DIGITS: usize = 14;
const ISO_FORMATS: [&str; 4] = [
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M",
    "%Y%m%dT%H%M%S%.f",
    "%Y%m%dT%H%M",
];

const EXPECTED: &str = "expected a time from 1970 on, such as 2030-01-31T08:00:00Z, 2030-01-31, \
                        20300131080000, 1896076800000 or '2h ago'";
pub const BARE_NUMBERS: &str = "a number is a time only with 13 digits (epoch milliseconds) or 14 \
                                (yyyyMMddHHmmss): add 000 to epoch seconds, write a date as \
                                2030-01-31, and any other milliseconds as time:N";
const REPEATED: &str = "that local time occurs twice, since the clocks go back; add its zone, as \
                        in '2030-11-03 01:30 -04:00'";
const SKIPPED: &str = "that local time does not exist, since the clocks go forward over it; give \
                       another, or add a zone, as in '2030-03-10 02:30 -05:00'";

pub fn now() -> Timestamp {
    Timestamp(Local::now().timestamp_millis())
}

/// A time that names no zone is in the local one.
pub fn parse(text: &str) -> Result<Timestamp> {
    parse_at(text.trim(), &Local::now())
}

fn parse_at(text: &str, now: &DateTime<impl TimeZone>) -> Result<Timestamp> {
    let explicit = text.strip_prefix("time:");
    let text = explicit.unwrap_or(text);
    let milliseconds = if text == "now" {
        now.timestamp_millis()
    } else if let Some(span) = text.strip_suffix("ago") {
        let span_ms = span_ms(span).ok_or(EXPECTED)?;
        now.timestamp_millis().saturating_sub(span_ms).max(0)
    } else if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        iso_ms(text, &now.timezone())?
    } else if text.len() == COMPACT_DIGITS {
        let time = NaiveDateTime::parse_from_str(text, "%Y%m%d%H%M%S");
        local_ms(time.or(Err(EXPECTED))?, &now.timezone())?
    } else if text.len() == EPOCH_DIGITS || explicit.is_some() {
        text.parse().or(Err(EXPECTED))?
    } else {
        return Err(BARE_NUMBERS);
    };
    // Negative times have other meanings in Kafka's protocol.
    (milliseconds >= 0)
        .then_some(Timestamp(milliseconds))
        .ok_or(EXPECTED)
}

fn iso_ms(text: &str, zone: &impl TimeZone) -> Result<i64> {
    let mut text = text.to_uppercase().replacen(' ', "T", 1).replace(',', ".");
    if let Some(time) = text.strip_suffix("UTC") {
        text = format!("{time}Z");
    }
    let (date, time) = text.split_once('T').unwrap_or((&text, "00:00"));
    let (digits, rest) = time.split_at(time.bytes().take_while(u8::is_ascii_digit).count());
    // chrono insists on minutes, and would take a single digit for them or for the seconds.
    let minutes = match digits.len() {
        3 | 5 => return Err(EXPECTED),
        2 if rest.starts_with(':') => "",
        2 if date.contains('-') => ":00",
        2 => "00",
        _ => "",
    };
    let text = format!("{date}T{digits}{minutes}{rest}");
    for format in ISO_FORMATS {
        if let Ok(time) = DateTime::parse_from_str(&text, &format!("{format} %#z")) {
            return Ok(time.timestamp_millis());
        } else if let Ok(time) = NaiveDateTime::parse_from_str(&text, format) {
            return local_ms(time, zone);
        }
    }
    Err(EXPECTED)
}

fn local_ms(time: NaiveDateTime, zone: &impl TimeZone) -> Result<i64> {
    match zone.from_local_datetime(&time) {
        LocalResult::Single(time) => Ok(time.timestamp_millis()),
        LocalResult::Ambiguous(..) => Err(REPEATED),
        LocalResult::None => Err(SKIPPED),
    }
}

/// One or more counts, each with its unit, such as `1h30m` or `2 days`.
fn span_ms(text: &str) -> Option<i64> {
    let mut rest = text.trim();
    let mut total_ms: i64 = 0;
    loop {
        let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let unit_end = after.find(|c: char| c.is_ascii_digit());
        let (unit, after) = after.split_at(unit_end.unwrap_or(after.len()));
        let unit_ms: i64 = match unit.trim() {
            "ms" => 1,
            "s" | "sec" | "secs" | "second" | "seconds" => 1000,
            "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3_600_000,
            "d" | "day" | "days" => 86_400_000,
            "w" | "week" | "weeks" => 604_800_000,
            _ => return None,
        };
        total_ms = total_ms.saturating_add(unit_ms.saturating_mul(count.parse().ok()?));
        if after.is_empty() {
            return Some(total_ms);
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2030-01-31T08:00:00Z.
    const NOW_MS: i64 = 1_896_076_800_000;

    /// Seen from a zone two hours ahead of UTC.
    fn milliseconds(text: &str) -> Option<i64> {
        let now = DateTime::parse_from_rfc3339("2030-01-31T10:00:00+02:00").unwrap();
        parse_at(text, &now).ok().map(|time| time.0)
    }

    #[test]
    fn every_notation_names_the_same_instant() {
        for text in [
            "2030-01-31T08:00:00Z",
            "2030-01-31T08:00Z",
            "2030-01-31T03:00:00.000-05:00",
            "2030-01-31T09:00:00+01",
            "20300131T080000Z",
            "20300131T0800Z",
            "20300131T10",
            "2030-01-31T10",
            "2030-01-31T09+01:00",
            "time:1896076800000",
            "2030-01-31T10:00:00",
            "2030-01-31 10:00",
            "20300131100000",
            "1896076800000",
            "0s ago",
            "now",
            "2030-01-31 08:00:00 UTC",
            "2030-01-31 09:30:00 +0130",
            "2030-01-31t08:00:00,000000z",
        ] {
            assert_eq!(milliseconds(text), Some(NOW_MS), "{text}");
        }
    }

    #[test]
    fn spans_count_back_from_now() {
        assert_eq!(milliseconds("10h ago"), milliseconds("2030-01-31"));
        assert_eq!(milliseconds("1h30m ago"), Some(NOW_MS - 5_400_000));
        assert_eq!(milliseconds("2 days ago"), Some(NOW_MS - 172_800_000));
        assert_eq!(milliseconds("99999999999999999 weeks ago"), Some(0));
    }

    #[test]
    fn a_number_of_another_length_is_a_time_only_if_that_is_said() {
        let texts = "5 20261225 1896076800 202612251530 1896076800000000 20261225153000000";
        for text in texts.split(' ') {
            assert_eq!(parse(text), Err(BARE_NUMBERS), "{text}");
            assert_eq!(milliseconds(&format!("time:{text}")), text.parse().ok());
        }
        assert_eq!(milliseconds("20261225T153"), None);
    }

    #[test]
    fn what_is_no_time_is_refused() {
        let texts = "|ago|2 ago|h ago|-2h ago|2é ago|-1|2030-02-30|20301301000000|1969-01-01";
        for text in texts.split('|') {
            assert_eq!(milliseconds(text), None, "{text}");
        }
    }
}

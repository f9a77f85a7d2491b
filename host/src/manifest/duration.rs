//! The one grammar of durations, for manifests, cases and flags.
//!
//! It is Go's, which Kubernetes users know, with days of 24 hours added. jiff reads the longer spellings, but cannot
//! stand alone: it has no fixed day, and refuses a fraction or a larger unit that follows a smaller, as in `1.5h30m`.

use std::time::Duration;

const NANOSECONDS: [(&str, f64); 9] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("\u{b5}s", 1e3),
    ("\u{3bc}s", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("m", 6e10),
    ("h", 3.6e12),
    ("d", 8.64e13),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration such as 500ms, 30s, 5m, 10h or 7d")]
pub struct DurationError;

/// Reads `0`, `500ms`, `1h30m` or `7d`, and also `1 hour 30 minutes` or `PT1H30M`. Callers set their own bounds.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    if let Some(duration) = as_go_writes_it(text) {
        return Ok(duration);
    }
    let signed: jiff::SignedDuration = text.parse().map_err(|_| DurationError)?;
    Duration::try_from(signed).map_err(|_| DurationError)
}

fn as_go_writes_it(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let (mut rest, mut nanoseconds) = (text, 0.0);
    loop {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, size) = NANOSECONDS.iter().find(|(unit, _)| after.starts_with(unit))?;
        nanoseconds += number.parse::<f64>().ok()? * size;
        rest = &after[unit.len()..];
        if rest.is_empty() {
            return Some(Duration::from_nanos(nanoseconds.round() as u64));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_time() {
        let spellings =
            ["90m", "1.5h", "1h30m", "30m1h", ".5h60m", "0.0625d", "5400000000\u{3bc}s", "1 hour 30 mins", "PT1H30M"];
        for text in spellings {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
    }

    #[test]
    fn a_bare_number_a_negative_time_and_a_month_are_refused() {
        for text in ["", "5", "1h30", "-5s", "5s ago", "1mo", "1..5s", "s"] {
            assert_eq!(parse_duration(text), Err(DurationError), "{text}");
        }
    }
}

//! Schedules, in UTC. The cron syntax is that of the `croner` crate: any crate that does no I/O works in a policy.

use std::str::FromStr;

use chrono::{DateTime, NaiveDateTime};
use croner::Cron;
use croner::parser::CronParser;
use trimtab_sdk::prelude::*;

/// Five fields of cron; or `@every 90s`, counted from the Unix epoch.
pub enum Schedule {
    Cron(Box<Cron>),
    Every { millis: i64 },
}

impl Schedule {
    /// The last time that is not after `now`.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => cron.find_previous_occurrence(&civil(now)?, true).ok().map(timestamp),
            Self::Every { millis } => Some(Timestamp::from_unix_millis(now.unix_millis().div_euclid(*millis) * millis)),
        }
    }

    /// The first time after `now`.
    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => cron.find_next_occurrence(&civil(now)?, false).ok().map(timestamp),
            Self::Every { millis } => Some(Timestamp::from_unix_millis(self.latest(now)?.unix_millis() + millis)),
        }
    }
}

fn civil(time: Timestamp) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_millis(time.whole_seconds().unix_millis())?.naive_utc())
}

fn timestamp(time: NaiveDateTime) -> Timestamp {
    Timestamp::from_unix_millis(time.and_utc().timestamp_millis())
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["@every", interval] => match interval.parse::<Interval>()?.0 {
                every if every.is_zero() || every.subsec_nanos() > 0 => Err(Error::new("@every takes whole seconds")),
                every => Ok(Self::Every { millis: every.as_millis().try_into()? }),
            },
            [_, _, days, _, weekdays] => {
                // `3/12` runs from 3 on. As in Vixie cron, either day field is enough unless one starts with `*`.
                let both_days = days.starts_with('*') || weekdays.starts_with('*');
                let parser = CronParser::builder().sloppy_ranges(true).dom_and_dow(both_days).build();
                Ok(Self::Cron(Box::new(parser.parse(text)?)))
            }
            _ => Err(Error::new(format_args!("`{text}` is neither five fields nor @every and a duration"))),
        }
    }
}

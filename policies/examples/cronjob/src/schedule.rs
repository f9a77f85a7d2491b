//! Cron schedules, in UTC.

use std::str::FromStr;

use trimtab_sdk::Utc;
use trimtab_sdk::prelude::*;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// The longest wait for a 29 February.
const HORIZON: i64 = 8 * 366 * DAY;

/// Five fields of numbers, lists, ranges and steps; or `@every 90s`, counted from the Unix epoch.
pub enum Schedule {
    Cron(Cron),
    Every { millis: i64 },
}

/// Each field is a set of numbers, as bits.
pub struct Cron {
    minutes: u64,
    hours: u64,
    days: u64,
    months: u64,
    weekdays: u64,
    /// Where both day fields are restricted, either one is enough.
    either_day: bool,
}

impl Schedule {
    /// The last time that is not after `now`.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        self.search(now.unix_millis(), |start, _| start - 1)
    }

    /// The first time after `now`.
    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        let tick = self.tick();
        self.search(floor(now.unix_millis(), tick) + tick, |start, length| start + length)
    }

    fn tick(&self) -> i64 {
        if let Self::Every { millis } = self { *millis } else { MINUTE }
    }

    /// `leave` steps out of a day, hour or minute that does not match, given its start and length.
    fn search(&self, from: i64, leave: fn(i64, i64) -> i64) -> Option<Timestamp> {
        let mut at = from;
        while let Self::Cron(cron) = self
            && let Some(length) = cron.mismatch(Timestamp::from_unix_millis(at).utc())
        {
            at = Some(leave(floor(at, length), length)).filter(|at| (at - from).abs() < HORIZON)?;
        }
        Some(Timestamp::from_unix_millis(floor(at, self.tick())))
    }
}

fn floor(millis: i64, step: i64) -> i64 {
    millis - millis.rem_euclid(step)
}

impl Cron {
    /// The length of the largest unit of this time that does not match.
    fn mismatch(&self, time: Utc) -> Option<i64> {
        let has = |set: u64, number: u8| set >> number & 1 == 1;
        let (day, weekday) = (has(self.days, time.day), has(self.weekdays, time.weekday));
        let date = has(self.months, time.month) && if self.either_day { day || weekday } else { day && weekday };
        let units = [(date, DAY), (has(self.hours, time.hour), HOUR), (has(self.minutes, time.minute), MINUTE)];
        units.into_iter().find(|(matches, _)| !matches).map(|(_, length)| length)
    }
}

fn numbers(field: &str, least: u8, most: u8) -> Result<u64> {
    let term = |term: &str| {
        let (range, step) = term.split_once('/').unwrap_or((term, "1"));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (least, most),
            Some((first, last)) => (first.parse().ok()?, last.parse().ok()?),
            None if range == term => (range.parse().ok()?, range.parse().ok()?),
            None => (range.parse().ok()?, most),
        };
        let step = step.parse().ok().filter(|step| *step > 0 && least <= first && first <= last && last <= most)?;
        Some((first..=last).step_by(step).fold(0, |set, number| set | 1_u64 << number))
    };
    let set = field.split(',').try_fold(0, |set, text| Some(set | term(text)?));
    set.ok_or_else(|| Error::new(format_args!("`{field}` is not a set of numbers from {least} to {most}")))
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["@every", interval] => match interval.parse::<Interval>()?.0 {
                every if every.is_zero() || every.subsec_nanos() > 0 => Err(Error::new("@every takes whole seconds")),
                every => Ok(Self::Every { millis: every.as_millis().try_into()? }),
            },
            [minutes, hours, days, months, weekdays] => Ok(Self::Cron(Cron {
                minutes: numbers(minutes, 0, 59)?,
                hours: numbers(hours, 0, 23)?,
                days: numbers(days, 1, 31)?,
                months: numbers(months, 1, 12)?,
                // Sunday is both 0 and 7.
                weekdays: numbers(weekdays, 0, 7).map(|set| set | set >> 7)?,
                either_day: !days.starts_with('*') && !weekdays.starts_with('*'),
            })),
            _ => Err(Error::new(format_args!("`{text}` is neither five fields nor @every and a duration"))),
        }
    }
}

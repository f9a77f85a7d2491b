//! Resource quantities.

use std::cmp::Ordering;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{Error, Result};

const NANOS: i128 = 1_000_000_000;
/// From 10⁻⁹ up, by thousands.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount such as `500m` or `1.5Gi`, exact to 10⁻⁹. Equal amounts are equal however they were written.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let amount = |text: &str| text.parse::<Quantity>();
///
/// assert_eq!(amount("1000m")?, amount("1")?);
/// assert!(amount("1Gi")? > amount("1G")?);
/// assert_eq!((amount("1.5Gi")? * 2 + amount("512Mi")?).to_string(), "3584Mi");
/// assert_eq!((amount("0.25")?.millis(), amount("0.25")?.value()), (250, 1));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    binary: bool,
}

/// A plain decimal number times `factor` × 10^`exponent`: the whole part, and whether anything was cut off.
pub(crate) fn scaled(number: &str, factor: u128, exponent: i32) -> Option<(u128, bool)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    (whole.len() + fraction.len() > 0).then_some(())?;
    let fraction = fraction.trim_end_matches('0');
    let digits = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0_u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()));
    let (product, shift) = (digits?.checked_mul(factor)?, exponent.checked_sub(fraction.len().try_into().ok()?)?);
    match 10_u128.checked_pow(shift.unsigned_abs()) {
        power if shift >= 0 => Some((product.checked_mul(power?)?, false)),
        Some(power) => Some((product / power, product % power != 0)),
        None => Some((0, product != 0)),
    }
}

impl Quantity {
    /// This many thousandths.
    pub const fn from_millis(millis: i64) -> Self {
        Self { nanos: millis as i128 * 1_000_000, binary: false }
    }

    /// In units, rounded away from zero and held within `i64`.
    pub fn value(self) -> i64 {
        self.in_steps_of(1_000_000_000)
    }

    /// In thousandths, rounded away from zero and held within `i64`.
    pub fn millis(self) -> i64 {
        self.in_steps_of(1_000_000)
    }

    fn in_steps_of(self, nanos: u128) -> i64 {
        i64::try_from(self.nanos.unsigned_abs().div_ceil(nanos)).unwrap_or(i64::MAX) * self.nanos.signum() as i64
    }

    fn read(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let (factor, exponent) = match (place(&DECIMAL), place(&BINARY)) {
            (Some(place), _) => (1, 3 * place as i32),
            (_, Some(place)) => (1 << (10 * place), 9),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.checked_add(9)?),
        };
        let (nanos, cut) = scaled(number, factor, exponent)?;
        let nanos = i128::try_from(nanos + u128::from(cut)).ok()?;
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, binary: factor > 1 })
    }
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANOS, binary: false }
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::read(text).ok_or_else(|| Error::new(format_args!("`{text}` is not a quantity such as 500m or 2Gi")))
    }
}

/// With the largest suffix that leaves a whole number: a binary one if it was written with one.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut amount, step, suffixes) = match self.nanos {
            0 => return f.write_str("0"),
            nanos if self.binary && nanos % NANOS == 0 => (nanos / NANOS, 1024, BINARY.as_slice()),
            nanos => (nanos, 1000, DECIMAL.as_slice()),
        };
        let mut place = 0;
        while amount % step == 0 && place + 1 < suffixes.len() {
            (amount, place) = (amount / step, place + 1);
        }
        write!(f, "{amount}{}", suffixes[place])
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Quantity({self})")
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let binary = if self.nanos == 0 { other.binary } else { self.binary };
        Self { nanos: self.nanos.saturating_add(other.nanos), binary }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(Self { nanos: other.nanos.saturating_neg(), ..other })
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self { nanos: self.nanos.saturating_mul(times.into()), ..self }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// From a string or a number.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map_err(serde::de::Error::custom)
    }
}

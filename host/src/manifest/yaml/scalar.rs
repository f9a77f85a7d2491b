//! What an unquoted word means: the same as to kubectl, whose dialect is YAML 1.1.
//!
//! serde-saphyr comes close, but it reads `yEs` as true and `1_000.5` as text, and rounds an integer that is too
//! large. The rules are go-yaml's: https://github.com/go-yaml/yaml/blob/v2/resolve.go

use std::num::IntErrorKind;

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum NumberError {
    #[error("this number has no form in JSON; put it in quotes if it is text")]
    NotFinite,
    #[error("this number does not fit in 64 bits; put it in quotes if it is text")]
    TooLarge,
}

pub fn resolve(text: &str) -> Result<Value, NumberError> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => false.into(),
        _ if text.starts_with("._") => text.into(),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(text)?.unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn number(text: &str) -> Result<Option<Value>, NumberError> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let unsigned = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    if matches!(unsigned, ".inf" | ".nan") {
        return Err(NumberError::NotFinite);
    }
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') && unsigned.chars().all(|c| c.is_digit(8)) => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.chars().all(|c| c.is_digit(radix)) {
        let whole = match u64::from_str_radix(digits, radix) {
            Err(error) if *error.kind() == IntErrorKind::Empty => return Ok(None),
            Ok(size) if plain.starts_with('-') => 0i64.checked_sub_unsigned(size).map(Value::from),
            size => size.ok().map(Value::from),
        };
        return if whole.is_some() { Ok(whole) } else { Err(NumberError::TooLarge) };
    }
    // Rust also takes `inf` and `nan`, which are not finite.
    let float = plain.parse::<f64>().ok().filter(|float| float.is_finite());
    let is_whole = |float: f64| float.fract() == 0.0 && float.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    Ok(float.map(|float| if is_whole(float) { (float as i64).into() } else { float.into() }))
}

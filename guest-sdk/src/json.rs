//! Reading JSON text in place, so that no call pays for a tree that it does not need. The text is always valid: it
//! comes from the host or from serde_json.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use crate::{Error, Result};

/// Where the next quote or backslash is, or the end. It tests eight bytes at a time: most of a call is spent here.
#[inline(always)]
fn next_special(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let (quotes, backslashes) = (word ^ (ONES * b'"' as u64), word ^ (ONES * b'\\' as u64));
        let found = (quotes.wrapping_sub(ONES) & !quotes | backslashes.wrapping_sub(ONES) & !backslashes) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn closing_quote(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = next_special(bytes, at);
        if bytes.get(at) != Some(&b'\\') {
            return at;
        }
        at += 2;
    }
}

/// The length of the value at the start of `text`.
fn value_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => {
                at = closing_quote(bytes, at + 1);
                if depth == 0 {
                    return bytes.len().min(at + 1);
                }
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' | b',' if depth == 0 => return at,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

/// The values between a pair of brackets. An object's names count as values.
pub(crate) struct Values<'a>(&'a str);

impl<'a> Iterator for Values<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let gap = self.0.bytes().take_while(|byte| matches!(byte, b',' | b':' | ..=b' ')).count();
        let (value, rest) = self.0[gap..].split_at(value_length(&self.0[gap..]));
        self.0 = rest;
        (!value.is_empty()).then(|| value.trim_ascii_end())
    }
}

/// None unless `json` is a list.
pub(crate) fn items(json: &str) -> Values<'_> {
    Values(json.trim_ascii_start().strip_prefix('[').unwrap_or_default())
}

/// None unless `json` is an object. A member that is null counts as absent.
pub(crate) fn members(json: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut values = Values(json.trim_ascii_start().strip_prefix('{').unwrap_or_default());
    std::iter::from_fn(move || Some((string(values.next()?)?, values.next()?))).filter(|(_, value)| *value != "null")
}

pub(crate) fn member<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    members(json).find(|(found, _)| found == name).map(|(_, value)| value)
}

/// The text from a member's value on, for `members` or `items` to read. That spares finding where the value ends.
pub(crate) fn from_member<'a>(json: &'a str, name: &str) -> &'a str {
    let mut values = Values(json.trim_ascii_start().strip_prefix('{').unwrap_or_default());
    while let Some(found) = values.next() {
        if string(found).is_some_and(|found| found == name) {
            return values.0.trim_ascii_start().strip_prefix(':').unwrap_or_default();
        }
        values.next();
    }
    ""
}

pub(crate) fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if next_special(inner.as_bytes(), 0) < inner.len() {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

pub(crate) fn write_string(out: &mut String, text: &str) {
    if text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        out.push_str(&serde_json::to_string(text).unwrap_or_default());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

pub(crate) fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    write_string(&mut out, text);
    out
}

/// A list of values that are JSON already.
pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    ["[", &Vec::from_iter(items).join(","), "]"].concat()
}

/// Deserialises `json`, which stands at `path`. The error names the field, and for a `secret` it quotes no value.
pub(crate) fn decode<'a, T: Deserialize<'a>>(json: &'a str, path: &str, secret: bool) -> Result<T> {
    serde_json::from_str(json).map_err(|error| explain(&error, json, path, secret))
}

fn explain(error: &serde_json::Error, json: &str, path: &str, secret: bool) -> Error {
    let mut path = path.to_owned();
    let fault = json.as_ptr().addr() + error.column();
    let holds_fault = |value: &str| (value.as_ptr().addr()..=value.as_ptr().addr() + value.len()).contains(&fault);
    let mut inside = if error.line() == 1 { json } else { "" };
    loop {
        if let Some((name, value)) = members(inside).find(|(_, value)| holds_fault(value)) {
            push_name(&mut path, &name);
            inside = value;
        } else if let Some((index, value)) = items(inside).enumerate().find(|(_, value)| holds_fault(value)) {
            path = format!("{path}[{index}]");
            inside = value;
        } else {
            break;
        }
    }
    let mut cause = if secret { "is not of the expected form".to_owned() } else { error.to_string() };
    let position = format!(" at line {} column {}", error.line(), error.column());
    cause.truncate(cause.strip_suffix(position.as_str()).map_or(cause.len(), str::len));
    if path.is_empty() { Error::new(cause) } else { Error::new(cause).context(path) }
}

fn push_name(path: &mut String, name: &str) {
    if !path.is_empty() {
        path.push('.');
    }
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')) {
        path.push_str(name);
    } else {
        write_string(path, name);
    }
}

/// The first field in which two values differ, as names from the innermost out. Order of members is no difference.
pub(crate) fn difference<'a>(
    before: &'a str,
    after: &'a str,
    ignored: &[&[Cow<'_, str>]],
) -> Option<Vec<Cow<'a, str>>> {
    if before == after || ignored.iter().any(|path| path.is_empty()) {
        return None;
    }
    // The parent of an ignored field may come and go with it.
    let is_object = |json: &str| json.starts_with('{') || json.is_empty() && !ignored.is_empty();
    if is_object(before) && is_object(after) {
        let (old, new): (Vec<_>, Vec<_>) = (members(before).collect(), members(after).collect());
        let pair = |side: &[(Cow<'a, str>, &'a str)], index: usize, name: &str| {
            side.get(index).into_iter().chain(side).find(|(found, _)| found == name).map_or("", |(_, value)| *value)
        };
        let kept = old.iter().enumerate().map(|(index, (name, value))| (name, *value, pair(&new, index, name)));
        let added = new.iter().enumerate().filter(|(index, (name, _))| pair(&old, *index, name).is_empty());
        return kept.chain(added.map(|(_, (name, value))| (name, "", *value))).find_map(|(name, before, after)| {
            let below: Vec<_> = ignored.iter().filter(|path| path[0] == *name).map(|path| &path[1..]).collect();
            let mut names = difference(before, after, &below)?;
            names.push(name.clone());
            Some(names)
        });
    }
    let same = if before.starts_with('[') && after.starts_with('[') {
        items(before).count() == items(after).count()
            && items(before).zip(items(after)).all(|(before, after)| difference(before, after, &[]).is_none())
    } else {
        string(before).is_some_and(|text| Some(text) == string(after))
    };
    (!same).then(Vec::new)
}

/// Splits a path into names. With `lists`, `[]` may follow a name.
pub(crate) fn names(path: &str, lists: bool) -> Result<Vec<Cow<'_, str>>> {
    const DEEPEST: usize = 64;
    let refuse = |cause: &str| Err(Error::new(format_args!("field path `{path}` {cause}")));
    let (mut names, mut rest) = (Vec::new(), path);
    while names.len() < DEEPEST {
        let quoted = rest.starts_with('"');
        let plain = || rest.bytes().take_while(|byte| !matches!(byte, b'.' | b'[' | b']' | b'"')).count();
        let (name, after) = rest.split_at(if quoted { value_length(rest) } else { plain() });
        match if quoted { string(name) } else { Some(name.into()) } {
            None => return refuse("has an unfinished quote"),
            Some(_) if name.is_empty() => return refuse("has an empty name"),
            Some(name) => names.push(name),
        }
        let after = after.strip_prefix("[]").filter(|_| lists).unwrap_or(after);
        match after.bytes().next() {
            None => return Ok(names),
            Some(b'.') => rest = &after[1..],
            Some(b'[') => return refuse("reaches inside a list"),
            Some(_) => return refuse("needs a dot between names, and quotes around a whole name"),
        }
    }
    refuse("is too deep")
}

pub(crate) fn at<'a>(json: &'a str, path: &str) -> Result<Option<&'a str>> {
    Ok(from_path(json, path)?.and_then(|rest| Values(rest).next()))
}

/// The text from the value at a path on. Like `from_member`, it spares finding where any value on the way ends.
pub(crate) fn from_path<'a>(json: &'a str, path: &str) -> Result<Option<&'a str>> {
    let rest = names(path, false)?.iter().fold(json, |json, name| from_member(json, name)).trim_ascii_start();
    Ok(Some(rest).filter(|rest| !rest.is_empty() && !rest.starts_with("null")))
}

/// A dotted path that is known to be well formed. Methods take paths as text; this is for settings and for odd keys.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let path = FieldPath::from_names(["metadata", "labels", "example.com/tier"]);
/// assert_eq!(path.as_str(), r#"metadata.labels."example.com/tier""#);
/// assert!("spec.containers[0]".parse::<FieldPath>().is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldPath(String);

impl FieldPath {
    /// Joins names, quoting those that need it.
    pub fn from_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut path = String::new();
        names.into_iter().for_each(|name| push_name(&mut path, name.as_ref()));
        Self(path)
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        names(path, false).map(Self::from_names)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer)
    }
}

/// For types that JSON holds as a string.
pub(crate) fn from_text<'de, T: FromStr<Err = Error>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

//! Dotted field paths: `metadata.annotations."trimtab.dev/restarts"`.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;

use super::limits;
use super::scan::{self, Scanner};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("a field path is longer than {} bytes", limits::TEXT_BYTES)]
    TooLong,
    #[error("field path `{0}` has an unfinished quote")]
    UnfinishedQuote(String),
    #[error("field path `{0}` has an empty name")]
    EmptyName(String),
    #[error("field path `{0}` is too deep")]
    TooDeep(String),
    #[error("field path `{0}` picks one item of a list; `[]` means every item")]
    PicksAnItem(String),
    #[error("field path `{0}` reaches inside a list")]
    EntersAList(String),
    #[error("field path `{0}` needs a dot between names, and quotes around a whole name")]
    MissingDot(String),
}

/// A path through objects. It never enters a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<String>);

impl FieldPath {
    pub fn parse(text: &str) -> Result<Self, PathError> {
        steps(text, false).map(Self)
    }

    /// One member of `metadata`.
    pub fn metadata(name: &str) -> Self {
        Self(vec!["metadata".to_owned(), name.to_owned()])
    }

    /// The field as a query compares it: a string's content, "" if absent or null, else its JSON.
    pub fn text_in<'a>(&self, json: &'a str) -> Cow<'a, str> {
        match scan::at(json, &self.0) {
            None | Some("null") => Cow::Borrowed(""),
            Some(raw) => scan::string(raw).unwrap_or(Cow::Borrowed(raw)),
        }
    }
}

/// A path that enters each item of every list on its way, and so leads to any number of values.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SearchPath(pub FieldPath);

impl TryFrom<String> for SearchPath {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        steps(&text, true).map(|names| Self(FieldPath(names)))
    }
}

impl SearchPath {
    /// The raw values, without nulls.
    pub fn values_in<'a>(&self, json: &'a str) -> Vec<&'a str> {
        let mut values = Vec::new();
        gather(Scanner::new(json), &self.0.0, &mut values);
        values
    }
}

/// A list in a list is one value, so the recursion is as deep as the path and input cannot drive it.
fn gather<'a>(mut scanner: Scanner<'a>, names: &[String], values: &mut Vec<&'a str>) -> Option<()> {
    let Some((name, rest)) = names.split_first() else {
        values.extend(scanner.value().filter(|value| *value != "null"));
        return Some(());
    };
    scanner.enter(name)?;
    if !scanner.eat(b'[') {
        return gather(scanner, rest, values);
    }
    while scanner.item()? {
        gather(Scanner::new(scanner.value()?), rest, values);
    }
    Some(())
}

/// Splits a path into member names. With `lists`, a name may be followed by `[]`.
pub(super) fn steps(text: &str, lists: bool) -> Result<Vec<String>, PathError> {
    if text.len() > limits::TEXT_BYTES {
        return Err(PathError::TooLong);
    }
    let problem = |error: fn(String) -> PathError| Err(error(text.to_owned()));
    let mut names = Vec::new();
    let mut rest = text;
    loop {
        if rest.starts_with('"') {
            let raw = Scanner::new(rest).value();
            let Some((raw, name)) = raw.and_then(|raw| Some((raw, scan::string(raw)?))) else {
                return problem(PathError::UnfinishedQuote);
            };
            names.push(name.into_owned());
            rest = &rest[raw.len()..];
        } else {
            let (name, after) = rest.split_at(rest.find(['.', '[', ']', '"']).unwrap_or(rest.len()));
            if name.is_empty() {
                return problem(PathError::EmptyName);
            }
            names.push(name.to_owned());
            rest = after;
        }
        if lists {
            rest = rest.strip_prefix("[]").unwrap_or(rest);
        }
        match rest.chars().next() {
            _ if names.len() > limits::PATH_DEPTH => return problem(PathError::TooDeep),
            None => return Ok(names),
            Some('.') => rest = &rest[1..],
            Some('[') if lists => return problem(PathError::PicksAnItem),
            Some('[') => return problem(PathError::EntersAList),
            Some(_) => return problem(PathError::MissingDot),
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, name) in self.0.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
                write!(f, "{dot}{name}")?;
            } else {
                write!(f, "{dot}{}", serde_json::Value::from(name.as_str()))?;
            }
        }
        Ok(())
    }
}

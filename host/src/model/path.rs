//! Dotted field paths: `metadata.annotations."trimtab.dev/restarts"`.

use std::borrow::Cow;
use std::fmt;

use super::{limits, scan};

/// A path through objects. It never enters a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<String>);

impl FieldPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        steps(text, false).map(Self)
    }

    /// The field as a query compares it: a string's content, "" if absent or null, else its JSON.
    pub fn text_in<'a>(&self, json: &'a str) -> Cow<'a, str> {
        match scan::at(json, &self.0) {
            None | Some("null") => Cow::Borrowed(""),
            Some(raw) => scan::string(raw).unwrap_or(Cow::Borrowed(raw)),
        }
    }
}

/// Splits a path into member names. With `lists`, a name may be followed by `[]`.
pub(super) fn steps(text: &str, lists: bool) -> Result<Vec<String>, String> {
    if text.len() > limits::TEXT_BYTES {
        return Err(format!("a field path is longer than {} bytes", limits::TEXT_BYTES));
    }
    let problem = |cause: &str| Err(format!("field path `{text}` {cause}"));
    let mut names = Vec::new();
    let mut rest = text;
    loop {
        if rest.starts_with('"') {
            let raw = scan::Scanner::new(rest).value();
            let Some((raw, name)) = raw.and_then(|raw| Some((raw, scan::string(raw)?))) else {
                return problem("has an unfinished quote");
            };
            names.push(name.into_owned());
            rest = &rest[raw.len()..];
        } else {
            let (name, after) = rest.split_at(rest.find(['.', '[', ']', '"']).unwrap_or(rest.len()));
            if name.is_empty() {
                return problem("has an empty name");
            }
            names.push(name.to_owned());
            rest = after;
        }
        if lists {
            rest = rest.strip_prefix("[]").unwrap_or(rest);
        }
        match rest.chars().next() {
            _ if names.len() > limits::PATH_DEPTH => return problem("is too deep"),
            None => return Ok(names),
            Some('.') => rest = &rest[1..],
            Some('[') if lists => return problem("picks one item of a list; `[]` means every item"),
            Some('[') => return problem("reaches inside a list"),
            Some(_) => return problem("needs a dot between names, and quotes around a whole name"),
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

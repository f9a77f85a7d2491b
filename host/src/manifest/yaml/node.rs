//! Walks a document, so that every complaint has a line and a field path.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::Value;

use super::{Error, Place, Position};
use crate::model::FieldPath;

/// One value of a document. A null is treated as absent, or as empty, because templates leave sections blank.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    value: &'a Value,
    place: &'a Place,
    path: String,
}

impl<'a> Node<'a> {
    pub(super) fn root(value: &'a Value, place: &'a Place) -> Self {
        Self { value, place, path: String::new() }
    }

    pub fn value(&self) -> &'a Value {
        self.value
    }

    pub fn position(&self) -> Position {
        self.place.position
    }

    /// Such as `spec.watches[0].kind`.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn error(&self, cause: impl Display) -> Error {
        let colon = if self.path.is_empty() { "" } else { ": " };
        Error::at(self.position(), format!("{}{colon}{cause}", self.path))
    }

    /// Names the type that it has, never its content, which may be a Secret's.
    pub fn expected(&self, what: &str) -> Error {
        let found = match self.value {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        self.error(format!("expected {what}, found {found}"))
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        let (index, (_, value)) = self.value.as_object()?.iter().enumerate().find(|(_, (ours, _))| *ours == name)?;
        (!value.is_null()).then(|| Self { value, place: &self.place.below[index], path: member_path(&self.path, name) })
    }

    pub fn require(&self, name: &str) -> Result<Self, Error> {
        self.members()?;
        self.get(name).ok_or_else(|| self.error(format!("`{name}` is missing")))
    }

    /// Follows member names and list indexes for as far as they exist.
    pub fn nearest(&self, path: &[impl AsRef<str>]) -> Self {
        let Some((step, rest)) = path.split_first() else { return self.clone() };
        let item = || self.items().ok()?.into_iter().nth(step.as_ref().parse().ok()?);
        self.get(step.as_ref()).or_else(item).map_or_else(|| self.clone(), |below| below.nearest(rest))
    }

    /// Sorted by name, nulls included.
    pub fn members(&self) -> Result<Vec<(&'a str, Self)>, Error> {
        let member = |((name, value), place): ((&'a String, _), _)| {
            (name.as_str(), Self { value, place, path: member_path(&self.path, name) })
        };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(members) => Ok(members.iter().zip(&self.place.below).map(member).collect()),
            _ => Err(self.expected("a map")),
        }
    }

    pub fn items(&self) -> Result<Vec<Self>, Error> {
        let item = |(index, (value, place))| Self { value, place, path: format!("{}[{index}]", self.path) };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().zip(&self.place.below).enumerate().map(item).collect()),
            _ => Err(self.expected("a list")),
        }
    }

    /// The items of a member that may be absent.
    pub fn list(&self, name: &str) -> Result<Vec<Self>, Error> {
        self.get(name).map_or(Ok(Vec::new()), |list| list.items())
    }

    /// Reads a member that may be absent.
    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&Self) -> Result<T, Error>) -> Result<Option<T>, Error> {
        self.get(name).as_ref().map(read).transpose()
    }

    /// Requires a map with no other members than these.
    pub fn only(&self, known: &[&str]) -> Result<(), Error> {
        self.only_or(known, |_| false)
    }

    /// The same, but passes over members that are `ignored`.
    pub fn only_or(&self, known: &[&str], ignored: impl Fn(&str) -> bool) -> Result<(), Error> {
        match self.members()?.into_iter().find(|(name, _)| !known.contains(name) && !ignored(name)) {
            Some((name, member)) => Err(member.error(format!("unknown field; {}", suggestion(name, known)))),
            None => Ok(()),
        }
    }

    pub fn text(&self) -> Result<&'a str, Error> {
        self.value.as_str().ok_or_else(|| {
            let mut error = self.expected("text");
            if self.value.is_boolean() || self.value.is_number() {
                error.message += "; put it in quotes";
            }
            error
        })
    }

    pub fn boolean(&self) -> Result<bool, Error> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// Text that `parse` accepts.
    pub fn text_as<T>(&self, parse: impl FnOnce(&'a str) -> Result<T, String>) -> Result<T, Error> {
        parse(self.text()?).map_err(|cause| self.error(cause))
    }

    /// Through serde. An error points at this node, not below it.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T, Error> {
        T::deserialize(self.value).map_err(|cause| self.error(cause))
    }
}

pub(super) fn member_path(path: &str, name: &str) -> String {
    let name = FieldPath(vec![name.chars().take(253).collect()]);
    if path.is_empty() { name.to_string() } else { format!("{path}.{name}") }
}

/// The known word of which this one may be a misspelling.
pub fn closest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = word.chars().take(253).collect::<String>().to_lowercase();
    let scored = known.iter().map(|ours| (strsim::osa_distance(&word, &ours.to_lowercase()), *ours));
    scored.filter(|(distance, ours)| *distance <= ours.len().div_ceil(4)).min().map(|(_, ours)| ours)
}

/// The closest known word as a question, or else all of them.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    match closest(word, known) {
        Some(ours) => format!("did you mean `{ours}`?"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}

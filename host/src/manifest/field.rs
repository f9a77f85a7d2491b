//! Where in a document a value stands, and what is wrong there.
//!
//! Decoding and validation know paths alone. Only whoever read the document can turn a path into a line.

use std::fmt::{self, Display};

use crate::model::FieldPath;

/// Such as `spec.watches[0].kind`. The default is the document itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DocumentPath(pub Vec<PathSegment>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathSegment {
    Member(String),
    Item(usize),
}

impl DocumentPath {
    pub fn of(members: &[&str]) -> Self {
        Self(members.iter().map(|name| PathSegment::Member((*name).to_owned())).collect())
    }

    #[must_use]
    pub fn member(&self, name: &str) -> Self {
        self.with(PathSegment::Member(name.to_owned()))
    }

    #[must_use]
    pub fn item(&self, index: usize) -> Self {
        self.with(PathSegment::Item(index))
    }

    fn with(&self, segment: PathSegment) -> Self {
        Self([&self.0[..], &[segment]].concat())
    }

    /// The items of the list that is this path's member `name`, each with its own path.
    pub fn items<L: IntoIterator>(&self, name: &str, list: L) -> impl Iterator<Item = (Self, L::Item)> + use<L> {
        let path = self.member(name);
        list.into_iter().enumerate().map(move |(index, item)| (path.item(index), item))
    }

    pub fn error(&self, cause: impl Display) -> FieldError {
        FieldError { path: self.clone(), cause: cause.to_string() }
    }
}

impl Display for DocumentPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A message stays readable, however deep the value and however long its keys.
        for (depth, segment) in self.0.iter().take(12).enumerate() {
            match segment {
                PathSegment::Item(index) => write!(f, "[{index}]")?,
                PathSegment::Member(name) => {
                    let dot = if depth == 0 { "" } else { "." };
                    write!(f, "{dot}{}", FieldPath(vec![name.chars().take(253).collect()]))?;
                }
            }
        }
        Ok(())
    }
}

/// A mistake in one value, or a warning of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{cause}", if path.0.is_empty() { "" } else { ": " })]
pub struct FieldError {
    pub path: DocumentPath,
    pub cause: String,
}

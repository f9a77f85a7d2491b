//! A policy's question about the objects of one kind.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FieldPath, Key, Kind, Object, PathError, Selector, SelectorError, limits, once_for_siblings};

/// A query as the policy wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct QueryText {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_uid: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_prefix: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub numbered: bool,
}

impl QueryText {
    /// The length of all but the label selector, which has a limit of its own.
    pub fn bytes_beside_labels(&self) -> usize {
        let plain = [&self.namespace, &self.owner_uid, &self.owner_kind, &self.name_prefix];
        let fields = self.fields.iter().map(|(path, value)| path.len() + value.len());
        plain.into_iter().flatten().map(String::len).chain(fields).sum()
    }
}

/// The words that follow a kind, each after a space: ` in shop labelled app=web`.
impl fmt::Display for QueryText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = [
            ("in", &self.namespace),
            ("labelled", &self.labels),
            ("owned by", &self.owner_uid),
            ("owned by any", &self.owner_kind),
        ];
        for (words, term) in terms {
            if let Some(term) = term {
                write!(f, " {words} {term}")?;
            }
        }
        if self.name_prefix.is_some() || self.numbered {
            let rest = if self.numbered { "<number>" } else { "*" };
            write!(f, " named {}{rest}", self.name_prefix.as_deref().unwrap_or(""))?;
        }
        for (path, value) in &self.fields {
            write!(f, " with {path}={value}")?;
        }
        Ok(())
    }
}

impl From<&Query> for QueryText {
    fn from(query: &Query) -> Self {
        Self {
            namespace: query.namespace.clone(),
            labels: (!query.labels.is_empty()).then(|| query.labels.to_string()),
            owner_uid: query.owner_uid.clone(),
            fields: query.fields.iter().map(|(path, value)| (path.to_string(), value.clone())).collect(),
            owner_kind: query.owner_kind.clone(),
            name_prefix: query.name.as_ref().map(|name| name.prefix.clone()),
            numbered: query.name.as_ref().is_some_and(|name| name.numbered),
        }
    }
}

/// What is wrong with a query or a search. The policy is told, and its call goes on.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("a query is longer than {0} bytes")]
    TooLong(usize),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Labels(#[from] SelectorError),
    #[error("not a search that this trimtab knows: {0}")]
    Document(#[from] serde_json::Error),
    #[error("a filter, an order, a sum or `fields` has more than {} parts", limits::SEARCH_PARTS)]
    TooManyParts,
    #[error("a search walks `below` or `above`, not both")]
    TwoWalks,
    #[error("`{path}` is not among the fields that the policy needs of {kind}")]
    NotNeeded { path: FieldPath, kind: Kind },
    #[error("`{path}` of {key} is not a number")]
    NotANumber { path: FieldPath, key: Key },
}

/// All that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub namespace: Option<String>,
    pub labels: Selector,
    pub owner_uid: Option<String>,
    pub fields: Vec<(FieldPath, String)>,
    pub owner_kind: Option<String>,
    pub name: Option<NamePattern>,
}

impl Query {
    pub fn parse(text: &QueryText) -> Result<Self, QueryError> {
        if text.bytes_beside_labels() > limits::TEXT_BYTES {
            return Err(QueryError::TooLong(limits::TEXT_BYTES));
        }
        let mut fields = Vec::new();
        for (path, value) in &text.fields {
            fields.push((FieldPath::parse(path)?, value.clone()));
        }
        let name = NamePattern { prefix: text.name_prefix.clone().unwrap_or_default(), numbered: text.numbered };
        Ok(Self {
            namespace: text.namespace.clone().filter(|namespace| !namespace.is_empty()),
            labels: Selector::parse(text.labels.as_deref().unwrap_or(""))?,
            owner_uid: text.owner_uid.clone(),
            fields,
            owner_kind: text.owner_kind.clone(),
            name: Some(name).filter(|name| name.numbered || !name.prefix.is_empty()),
        })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.matches_key(object.key()) && self.matches_owners(object) && self.matches_content(object)
    }

    /// The same for many objects. `give_way` is called before each pass over one.
    pub fn matcher(&self, give_way: impl Fn() + Copy) -> impl FnMut(&Object) -> bool {
        let has_owner = self.owner_uid.is_some() || self.owner_kind.is_some();
        let has_content = !self.labels.is_empty() || !self.fields.is_empty();
        let mut matches_owners = once_for_siblings(move |object| {
            give_way();
            self.matches_owners(object)
        });
        move |object| {
            if !self.matches_key(object.key()) || has_owner && !matches_owners(object) {
                return false;
            }
            if has_content {
                give_way();
            }
            !has_content || self.matches_content(object)
        }
    }

    fn matches_owners(&self, object: &Object) -> bool {
        self.owner_uid.as_deref().is_none_or(|wanted| object.owner_uids().any(|uid| uid == wanted))
            && self.owner_kind.as_deref().is_none_or(|wanted| object.owner_kinds().any(|kind| kind == wanted))
    }

    fn matches_content(&self, object: &Object) -> bool {
        self.labels.matches(object) && self.fields.iter().all(|(path, value)| path.text_in(object.content()) == **value)
    }

    pub fn matches_key(&self, key: &Key) -> bool {
        self.namespace.as_deref().is_none_or(|namespace| key.namespace() == Some(namespace))
            && self.name.as_ref().is_none_or(|name| name.matches(key.name()))
    }

    /// The stretch of the key order that holds every match: from the first key, up to but without the second.
    /// `None` where it has no namespace, and so is all of the order.
    pub fn key_range(&self) -> Option<std::ops::Range<Key>> {
        let namespace = self.namespace.as_deref()?;
        let prefix = self.name.as_ref().map_or("", |name| &name.prefix);
        // The colon follows the digits in ASCII.
        let is_numbered = self.name.as_ref().is_some_and(|name| name.numbered);
        let (first, past) = if is_numbered { ("0", ":") } else { ("", "\u{10ffff}\u{10ffff}") };
        let key = |suffix| Key::new(Some(namespace), &[prefix, suffix].concat());
        Some(key(first)..key(past))
    }
}

/// Names that start with a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamePattern {
    pub prefix: String,
    /// The rest must be one or more digits.
    pub numbered: bool,
}

impl NamePattern {
    fn matches(&self, name: &str) -> bool {
        name.strip_prefix(&self.prefix).is_some_and(|rest| !self.numbered || Self::is_number(rest))
    }

    pub fn is_number(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
    }
}

//! The tests by which a search narrows what it has read.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{NamePattern, Object, SearchPath, scan};

/// A test with a path passes if any value at the path does. `wit/policy.wit` has the JSON form.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filter {
    Exists(SearchPath),
    In(SearchPath, BTreeSet<String>),
    Greater(SearchPath, f64),
    Less(SearchPath, f64),
    /// The inner paths start at the value.
    Item(SearchPath, Box<Filter>),
    /// The least and the most.
    Ordinal(u64, u64),
    Not(Box<Filter>),
    All(Vec<Filter>),
    Any(Vec<Filter>),
}

impl Filter {
    pub fn matches(&self, object: &Object) -> bool {
        self.passes(object.key().name(), object.content())
    }

    fn passes(&self, name: &str, json: &str) -> bool {
        let any = |path: &SearchPath, test: &dyn Fn(&str) -> bool| path.values_in(json).into_iter().any(test);
        match self {
            Self::Exists(path) => any(path, &|_| true),
            Self::In(path, texts) => any(path, &|raw| texts.contains(scan::string(raw).as_deref().unwrap_or(raw))),
            Self::Greater(path, bound) => any(path, &|raw| raw.parse().is_ok_and(|number: f64| number > *bound)),
            Self::Less(path, bound) => any(path, &|raw| raw.parse().is_ok_and(|number: f64| number < *bound)),
            Self::Item(path, filter) => any(path, &|item| filter.passes(name, item)),
            Self::Ordinal(least, most) => ordinal(name).is_some_and(|number| (*least..=*most).contains(&number)),
            Self::Not(filter) => !filter.passes(name, json),
            Self::All(filters) => filters.iter().all(|filter| filter.passes(name, json)),
            Self::Any(filters) => filters.iter().any(|filter| filter.passes(name, json)),
        }
    }

    /// Itself, and every filter within it.
    pub fn parts(&self) -> usize {
        match self {
            Self::Item(_, filter) | Self::Not(filter) => 1 + filter.parts(),
            Self::All(filters) | Self::Any(filters) => 1 + filters.iter().map(Self::parts).sum::<usize>(),
            _ => 1,
        }
    }

    /// The fields of the object that it looks at.
    pub fn paths(&self) -> Vec<&SearchPath> {
        match self {
            Self::Exists(path)
            | Self::In(path, _)
            | Self::Greater(path, _)
            | Self::Less(path, _)
            | Self::Item(path, _) => vec![path],
            Self::Ordinal(..) => Vec::new(),
            Self::Not(filter) => filter.paths(),
            Self::All(filters) | Self::Any(filters) => filters.iter().flat_map(Self::paths).collect(),
        }
    }
}

/// The digits that end a name. Too many for the type count as its largest value, which is past any set's size.
fn ordinal(name: &str) -> Option<u64> {
    let digits = &name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    NamePattern::is_number(digits).then(|| digits.parse().unwrap_or(u64::MAX))
}

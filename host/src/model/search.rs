//! The document of a search, which `wit/policy.wit` describes.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Fields, Filter, Kind, Object, OwnerReference, QueryError, QueryText, SearchPath, limits, scan, tree};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    pub query: QueryText,
    pub below: Option<Walk>,
    pub above: Option<Walk>,
    pub filter: Option<Filter>,
    pub order: Option<Order>,
    pub fields: Option<Vec<SearchPath>>,
}

impl Search {
    pub fn parse(document: &str) -> Result<Self, QueryError> {
        if document.len() > limits::SEARCH_BYTES {
            return Err(QueryError::TooLong(limits::SEARCH_BYTES));
        }
        let search: Self = tree::parse(document)?;
        if search.filter.as_ref().is_some_and(|filter| filter.parts() > limits::SEARCH_PARTS)
            || search.order.as_ref().is_some_and(|order| order.paths.len() > limits::SEARCH_PARTS)
            || search.fields.as_ref().is_some_and(|fields| fields.len() > limits::SEARCH_PARTS)
        {
            return Err(QueryError::TooManyParts);
        }
        Ok(search)
    }

    /// Those of the filter, the order and the chosen fields.
    pub fn paths(&self) -> impl Iterator<Item = &SearchPath> {
        let ordered = self.order.iter().flat_map(|order| &order.paths);
        self.filter.iter().flat_map(Filter::paths).chain(ordered).chain(self.fields.iter().flatten())
    }
}

/// Where a walk along owner references starts.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Walk {
    #[serde(deserialize_with = "object_and_kind")]
    pub object: (Kind, Object),
    #[serde(default)]
    pub follow: Follow,
}

fn object_and_kind<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(Kind, Object), D::Error> {
    let raw = <&RawValue>::deserialize(deserializer)?;
    let text = raw.get();
    // With no escapes it is as the API server would write it, and needs no tree.
    if !text.contains('\\')
        && let [Some(api_version), Some(kind)] = ["apiVersion", "kind"].map(|name| scan::string_at(text, &[name]))
        && let kind = Kind::new(&api_version, &kind)
        && let Some(object) = Object::parse(&kind, text, &Fields::All)
    {
        return Ok((kind, object));
    }
    let value: Value = tree::parse(text).map_err(D::Error::custom)?;
    let kind = Kind::deserialize(&value).map_err(D::Error::custom)?;
    let object = Object::from_value(&value).ok_or_else(|| D::Error::missing_field("metadata.name"))?;
    Ok((kind, object))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Follow {
    #[default]
    Controller,
    All,
}

impl Follow {
    pub fn references_of(self, object: &Object) -> impl Iterator<Item = OwnerReference<'_>> {
        object.owners().map(OwnerReference::read).filter(move |reference| self == Self::All || reference.controller)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    paths: Vec<SearchPath>,
    #[serde(default)]
    descending: bool,
}

/// Variants compare in this order.
#[derive(PartialEq, PartialOrd)]
enum Rank<'a> {
    Absent,
    Number(f64),
    Text(Cow<'a, str>),
}

impl Order {
    /// Objects of equal rank keep their order. `give_way` is called before each is ranked.
    pub fn sorted(&self, objects: &[Object], give_way: impl Fn()) -> Vec<Object> {
        let mut ranked: Vec<_> =
            objects.iter().inspect(|_| give_way()).map(|object| (self.rank(object), object)).collect();
        ranked.sort_by(|(a, _), (b, _)| {
            // JSON has no NaN, so any two ranks compare.
            let ordering = a.partial_cmp(b).unwrap_or(Ordering::Equal);
            if self.descending { ordering.reverse() } else { ordering }
        });
        ranked.into_iter().map(|(_, object)| object.clone()).collect()
    }

    fn rank<'a>(&self, object: &'a Object) -> Rank<'a> {
        let mut greatest = Rank::Absent;
        for raw in self.paths.iter().flat_map(|path| path.values_in(object.content())) {
            let rank = match raw.parse() {
                Ok(number) => Rank::Number(number),
                Err(_) => Rank::Text(scan::string(raw).unwrap_or(Cow::Borrowed(raw))),
            };
            if rank > greatest {
                greatest = rank;
            }
        }
        greatest
    }
}

//! Answers the document of a search, as the host does. `tests/searches.json` holds both to the same answers.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::Backend;
use super::projection::Projection;
use crate::{Error, Follow, Key, Kind, Needs, Object, Query, Result, json};

/// The host's limits on a document, and on the parts of a filter, an order or a sum.
const SEARCH_BYTES: usize = 1 << 20;
const MOST_PARTS: usize = 64;

#[derive(Deserialize)]
struct Document {
    query: Terms,
    below: Option<Walk>,
    above: Option<Walk>,
    filter: Option<Test>,
    order: Option<Order>,
    fields: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terms {
    namespace: Option<String>,
    labels: Option<String>,
    owner_uid: Option<String>,
    fields: Vec<(String, String)>,
    owner_kind: Option<String>,
    name_prefix: String,
    numbered: bool,
}

#[derive(Deserialize)]
struct Walk {
    object: Object,
    follow: Follow,
}

#[derive(Deserialize)]
struct Order {
    paths: Vec<String>,
    #[serde(default)]
    descending: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Test {
    Exists(String),
    In(String, Vec<String>),
    Greater(String, f64),
    Less(String, f64),
    Item(String, Box<Test>),
    Ordinal(u64, u64),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl Backend {
    pub(crate) fn count(&self, kind: Kind, document: &str) -> Result<u32> {
        Ok(self.search(kind, &parse(document)?)?.len() as u32)
    }

    pub(crate) fn sum(&self, kind: Kind, document: &str, paths: &[String]) -> Result<f64> {
        within_parts(paths.len())?;
        let objects = self.search(kind, &parse(document)?)?;
        let mut sum = 0.0;
        for path in paths {
            self.require_needed(kind, path, true)?;
            for object in &objects {
                for value in values(object.as_value(), path) {
                    let not_a_number = || Error::new(format_args!("`{path}` of {} is not a number", object.key()));
                    sum += value.as_f64().ok_or_else(not_a_number)?;
                }
            }
        }
        Ok(sum)
    }

    pub(crate) fn keys(&self, kind: Kind, document: &str, start: u32, limit: u32) -> Result<Vec<Key>> {
        Ok(self.objects(kind, document, start, limit)?.iter().map(|object| object.key().clone()).collect())
    }

    pub(crate) fn objects(&self, kind: Kind, document: &str, start: u32, limit: u32) -> Result<Vec<Object>> {
        let document = parse(document)?;
        let page = self.search(kind, &document)?.into_iter().skip(start as usize).take(limit as usize);
        let chosen = document.fields.map_or(Needs::new(), |paths| Needs::new().fields(kind, paths));
        Ok(page.map(|object| Object::from_tree(Projection::of(&chosen, kind).apply(object.as_value()))).collect())
    }

    fn search(&self, kind: Kind, document: &Document) -> Result<Vec<Object>> {
        let Document { query: terms, below, above, filter, order, fields } = document;
        if let Some(filter) = filter {
            within_parts(filter.check(&|path| self.require_needed(kind, path, true))?)?;
        }
        within_parts(order.as_ref().map_or(0, |order| order.paths.len()))?;
        within_parts(fields.as_ref().map_or(0, Vec::len))?;
        for path in order.iter().flat_map(|order| &order.paths).chain(fields.iter().flatten()) {
            self.require_needed(kind, path, true)?;
        }
        let query = Query {
            namespace: terms.namespace.clone(),
            labels: terms.labels.clone(),
            owner_uid: terms.owner_uid.clone(),
            fields: terms.fields.clone(),
        };
        let mut objects = self.find(kind, query)?;
        objects.retain(|object| {
            let rest = object.name().strip_prefix(&terms.name_prefix);
            let owners = self.objects[&(kind, object.key().clone())].owners();
            rest.is_some_and(|rest| !terms.numbered || is_number(rest))
                && terms.owner_kind.iter().all(|wanted| owners.iter().any(|owner| owner.kind == *wanted))
                && filter.iter().all(|filter| filter.passes(object.name(), object.as_value()))
        });
        if let Some(start) = below.as_ref().or(above.as_ref()) {
            if terms.labels.as_ref().is_some_and(|labels| !labels.trim().is_empty()) {
                self.require_needed(kind, "metadata.labels", false)?;
            }
            let reached = self.walk(kind, start, below.is_some())?;
            objects.retain(|object| reached.contains(object.uid()));
        }
        if let Some(Order { paths, descending }) = order {
            objects.sort_by(|a, b| {
                let ordering = compare(&rank(a, paths), &rank(b, paths));
                if *descending { ordering.reverse() } else { ordering }
            });
        }
        Ok(objects)
    }

    /// The UIDs that a walk reaches.
    fn walk(&self, kind: Kind, start: &Walk, down: bool) -> Result<BTreeSet<&str>> {
        let is_granted = |object: &&Object| self.granted.as_ref().is_none_or(|kinds| kinds.contains(&object.kind()));
        if down {
            let present = self.objects.keys().map(|(kind, _)| *kind).collect();
            for link in self.granted.clone().unwrap_or(present).into_iter().chain([kind]) {
                self.require_needed(link, "metadata.ownerReferences", false)?;
            }
        }
        let owns = |owner: &Object, dependent: &Object| {
            owner.namespace().zip(dependent.namespace()).is_none_or(|(ours, theirs)| ours == theirs)
                && start.follow.shared().references_of(dependent).any(|reference| reference.is_to(owner))
        };
        let (mut reached, mut open) = (BTreeSet::new(), vec![&start.object]);
        while let Some(from) = open.pop() {
            for to in self.objects.values().filter(is_granted) {
                let is_next = if down { owns(from, to) } else { owns(to, from) };
                if is_next && to.uid() != start.object.uid() && reached.insert(to.uid()) {
                    self.require_needed(to.kind(), "metadata.ownerReferences", false)?;
                    open.push(to);
                }
            }
        }
        Ok(reached)
    }
}

impl Test {
    /// Has `needed` judge each path that starts at the object, and returns the number of parts.
    fn check(&self, needed: &dyn Fn(&str) -> Result<()>) -> Result<usize> {
        let inner = match self {
            Self::Exists(path) | Self::In(path, _) | Self::Greater(path, _) | Self::Less(path, _) => {
                needed(path)?;
                0
            }
            Self::Item(path, test) => {
                needed(path)?;
                test.check(&|path| json::names(path, true).map(drop))?
            }
            Self::Ordinal(..) => 0,
            Self::Not(test) => test.check(needed)?,
            Self::All(tests) | Self::Any(tests) => tests.iter().map(|test| test.check(needed)).sum::<Result<_>>()?,
        };
        Ok(1 + inner)
    }

    fn passes(&self, name: &str, value: &Value) -> bool {
        let numbers = |path| values(value, path).into_iter().filter_map(Value::as_f64);
        match self {
            Self::Exists(path) => !values(value, path).is_empty(),
            Self::In(path, texts) => values(value, path).into_iter().any(|found| texts.contains(&text(found))),
            Self::Greater(path, bound) => numbers(path).any(|number| number > *bound),
            Self::Less(path, bound) => numbers(path).any(|number| number < *bound),
            Self::Item(path, test) => values(value, path).into_iter().any(|item| test.passes(name, item)),
            Self::Ordinal(least, most) => {
                let digits = &name[name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
                is_number(digits) && (*least..=*most).contains(&digits.parse().unwrap_or(u64::MAX))
            }
            Self::Not(test) => !test.passes(name, value),
            Self::All(tests) => tests.iter().all(|test| test.passes(name, value)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(name, value)),
        }
    }
}

fn parse(document: &str) -> Result<Document> {
    if document.len() > SEARCH_BYTES {
        return Err(Error::new(format_args!("a query is longer than {SEARCH_BYTES} bytes")));
    }
    Ok(serde_json::from_str(document)?)
}

fn within_parts(parts: usize) -> Result<()> {
    if parts > MOST_PARTS {
        return Err(Error::new(format_args!("a filter, an order, a sum or `fields` has more than {MOST_PARTS} parts")));
    }
    Ok(())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn values<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut values = vec![root];
    for name in json::names(path, true).expect("each path is checked first") {
        let members = values.into_iter().filter_map(|value| value.get(&*name));
        values =
            members.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)).collect();
    }
    values.retain(|value| !value.is_null());
    values
}

/// Any text is greater than every number, since `None` is less than `Some`.
type Rank = (Option<String>, Option<f64>);

fn rank(object: &Object, paths: &[String]) -> Rank {
    let found = paths.iter().flat_map(|path| values(object.as_value(), path));
    let ranks = found.map(|value| if value.is_number() { (None, value.as_f64()) } else { (Some(text(value)), None) });
    ranks.max_by(compare).unwrap_or((None, None))
}

fn compare(a: &Rank, b: &Rank) -> Ordering {
    a.partial_cmp(b).expect("JSON has no NaN")
}

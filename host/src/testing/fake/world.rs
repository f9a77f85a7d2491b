//! What a native test says of the cluster, the manifest and the key.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::decide::{Attempt, ChangeBatch, Moment, RoutedChange, Seed, View};
use crate::manifest::{Needs, Section, Source};
use crate::model::{Change, Failure, Key, Kind, KindInfo, Object, Polled, Progress, Query, Refusal};

/// 2026-01-01T00:00:00Z.
const DEFAULT_NOW_MS: u64 = 1_767_225_600_000;

#[derive(Debug, thiserror::Error)]
pub enum FakeError {
    #[error("not a question for a fake context: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the policy's needs: {0}")]
    Needs(String),
    #[error("each object of a fake context needs `apiVersion`, `kind` and `metadata.name`")]
    NotAnObject,
    #[error("a change needs `before` or `after`")]
    EmptyChange,
}

/// Null counts as absent, which is how some languages write an empty list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WorldDocument {
    objects: Option<Vec<Value>>,
    needs: Value,
    metrics: Value,
    readable: Option<Vec<Readable>>,
    now_ms: Option<u64>,
    seed: Option<u64>,
    refusals: Option<Vec<Refusal>>,
    released: Option<bool>,
    calls: Option<BTreeMap<String, Progress>>,
    polls: Option<BTreeMap<String, Polled>>,
    changes: Option<Vec<Sides>>,
}

#[derive(Deserialize)]
struct Readable {
    #[serde(flatten)]
    kind: Kind,
    namespaces: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sides {
    before: Option<Value>,
    after: Option<Value>,
}

pub struct World {
    pub cluster: Cluster,
    pub needs: Needs,
    pub sources: Vec<Source>,
    pub attempt: Attempt,
    pub moment: Moment,
}

impl World {
    /// Where the test does not say what is readable, the kinds of its objects are, and those that the question names.
    pub fn new(document: WorldDocument, named: impl Iterator<Item = Kind>) -> Result<Self, FakeError> {
        let answer = json!({"needs": document.needs, "metrics": document.metrics}).to_string();
        let needs = Needs::parse(&answer).map_err(|cause| FakeError::Needs(cause.to_string()))?;
        let (mut cluster, mut kinds) = (Cluster::default(), Vec::new());
        for value in document.objects.into_iter().flatten() {
            let (kind, object) = stored(value)?;
            kinds.push(kind.clone());
            cluster.0.entry(kind).or_default().insert(object.key().clone(), object);
        }
        let sources = match document.readable {
            Some(readable) => {
                readable.into_iter().map(|it| source(it.kind, it.namespaces.unwrap_or_default())).collect()
            }
            None => {
                let mut seen = BTreeSet::new();
                let distinct = kinds.into_iter().chain(named).filter(|kind| seen.insert(kind.clone()));
                distinct.map(|kind| source(kind, Vec::new())).collect()
            }
        };
        let mut calls = document.calls.unwrap_or_default();
        calls.retain(|_, progress| *progress != Progress::Unsent);
        let mut changes = ChangeBatch { events: Vec::new(), complete: document.changes.is_some() };
        for sides in document.changes.into_iter().flatten() {
            changes.events.push(routed(sides)?);
        }
        // A test that gives the policy's needs finds out that it forgot to ask for a kind's changes.
        if !document.needs.is_null() {
            changes.events.retain(|event| needs.changes.contains(&event.kind));
        }
        let attempt = Attempt {
            refusals: document.refusals.unwrap_or_default(),
            released: document.released.unwrap_or_default(),
            calls,
            polls: document.polls.unwrap_or_default(),
            changes,
        };
        let seed = Seed(Sha256::digest(document.seed.unwrap_or_default().to_le_bytes()).into());
        let moment = Moment { now_ms: document.now_ms.unwrap_or(DEFAULT_NOW_MS), seed };
        Ok(Self { cluster, needs, sources, attempt, moment })
    }

    /// As much of the document of `configure` as the questions use.
    pub fn context(&self) -> String {
        let entry = |Source { kind, namespaces, .. }: &Source| json!({"apiVersion": kind.api_version, "kind": kind.kind, "namespaces": namespaces});
        json!({"readable": Vec::from_iter(self.sources.iter().map(entry))}).to_string()
    }
}

fn source(kind: Kind, namespaces: Vec<String>) -> Source {
    Source {
        section: Section::Reads,
        kind,
        labels: Default::default(),
        field_selector: Default::default(),
        namespaces,
        track: true,
        is_track_stated: false,
        cache: true,
        optional: false,
        resource: None,
        predicates: Vec::new(),
        mapper: None,
    }
}

/// The object as the cache would hold it. One with no UID gets the same as in the Rust SDK's tests.
pub fn stored(mut value: Value) -> Result<(Kind, Object), FakeError> {
    let kind = Kind::deserialize(&value).map_err(|_| FakeError::NotAnObject)?;
    let mut object = Object::from_value(&value).ok_or(FakeError::NotAnObject)?;
    if object.uid().is_empty() {
        value["metadata"]["uid"] = format!("uid:{}:{}", kind.kind, object.key()).into();
        object = Object::from_value(&value).ok_or(FakeError::NotAnObject)?;
    }
    Ok((kind, object))
}

fn routed(Sides { before, after }: Sides) -> Result<RoutedChange, FakeError> {
    let (kind, change) = match (before.map(stored).transpose()?, after.map(stored).transpose()?) {
        (Some((_, before)), Some((kind, after))) => (kind, Change::Updated(before, after)),
        (None, Some((kind, after))) => (kind, Change::Created(after)),
        (Some((kind, before)), None) => (kind, Change::Deleted(before)),
        (None, None) => return Err(FakeError::EmptyChange),
    };
    Ok(RoutedChange { kind, change })
}

#[derive(Default)]
pub struct Cluster(BTreeMap<Kind, BTreeMap<Key, Object>>);

impl View for Cluster {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        let namespaced = self.0.get(kind).is_none_or(|objects| objects.keys().any(|key| key.namespace().is_some()));
        KindInfo { namespaced, ..KindInfo::default() }
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        Ok(self.0.get(kind).and_then(|objects| objects.get(key)).cloned())
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        let objects = self.0.get(kind).into_iter().flat_map(BTreeMap::values);
        Ok(objects.filter(|object| query.matches(object)).cloned().collect())
    }
}

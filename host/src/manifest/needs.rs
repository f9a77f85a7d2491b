//! The two documents of `configure`: what a policy is told of its manifest, and what it asks of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::parse::not_a_source;
use super::values::inline;
use super::{Manifest, Section, Source, Verb};
use crate::model::{Fields, Kind, Role};

const ANSWER_BYTES: usize = 1 << 20;

impl Manifest {
    pub fn roles_of(&self, policy: &str) -> Vec<Role> {
        let given = [
            (Role::Predicate, self.sources.iter().any(|source| source.filters_with(policy))),
            (Role::Mapper, self.sources.iter().any(|source| source.maps_with(policy))),
            (Role::Reconciler, self.reconciler == policy),
        ];
        given.into_iter().filter_map(|(role, given)| given.then_some(role)).collect()
    }

    /// The document that one of its policies is configured with.
    pub fn context_of(&self, policy: &str) -> String {
        let kinds = |wanted: &dyn Fn(&Source) -> bool| {
            let mut seen = BTreeSet::new();
            let kinds = self.sources.iter().filter(|source| wanted(source)).map(|source| &source.kind);
            kinds.filter(|kind| seen.insert(*kind)).collect::<Vec<_>>()
        };
        let readable = kinds(&|_| true).into_iter().map(|kind| {
            let mut entry = json!(kind);
            if self.sources_of(kind).all(|source| !source.namespaces.is_empty()) {
                entry["namespaces"] = json!(BTreeSet::from_iter(self.sources_of(kind).flat_map(|it| &it.namespaces)));
            }
            entry
        });
        let context = json!({
            "config": self.policies[policy].config,
            "roles": self.roles_of(policy),
            "for": self.primary().map(|source| &source.kind),
            "shown": kinds(&|source| source.filters_with(policy) || source.maps_with(policy)),
            "filtered": kinds(&|source| source.filters_with(policy)),
            "watched": kinds(&|source| source.section != Section::Reads),
            "readable": Vec::from_iter(readable),
            "uncached": kinds(&|source| self.sources_of(&source.kind).all(|source| !source.cache)),
        });
        context.to_string()
    }
}

impl Source {
    fn filters_with(&self, policy: &str) -> bool {
        self.predicates.iter().any(|name| name == policy)
    }

    fn maps_with(&self, policy: &str) -> bool {
        self.mapper.as_deref() == Some(policy)
    }
}

/// What `configure` answered.
#[derive(Debug, Default)]
pub struct Needs {
    /// Has every needed kind, with no verbs if it is only read.
    verbs: BTreeMap<Kind, BTreeSet<Verb>>,
    pub fields: BTreeMap<Kind, Fields>,
    /// The kinds whose changes it wants to be told, as a reconciler.
    pub changes: BTreeSet<Kind>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object such as {\"needs\": []}")]
struct Answer {
    needs: Option<Vec<Need>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Need {
    api_version: String,
    kind: String,
    fields: Option<Vec<String>>,
    verbs: Option<Vec<String>>,
    changes: Option<bool>,
}

impl Needs {
    pub fn parse(answer: &str) -> Result<Self, String> {
        if answer.len() > ANSWER_BYTES {
            return Err(format!("the answer is past the limit of {ANSWER_BYTES} bytes"));
        }
        let answer: Answer = serde_json::from_str(answer).map_err(|cause| cause.to_string())?;
        let mut needs = Self::default();
        for need in answer.needs.unwrap_or_default() {
            let kind = Kind::new(&need.api_version, &need.kind);
            if let Some(paths) = need.fields {
                let fields = Fields::parse(paths.iter().map(String::as_str))?;
                needs.fields.entry(kind.clone()).or_insert_with(Fields::identity).add(&fields);
            }
            if need.changes == Some(true) {
                needs.changes.insert(kind.clone());
            }
            let verbs = needs.verbs.entry(kind).or_default();
            for verb in need.verbs.unwrap_or_default() {
                verbs.insert(Verb::parse(&verb)?);
            }
        }
        Ok(needs)
    }

    /// Each need that the manifest does not grant, with the lines that would.
    pub fn ungranted(&self, manifest: &Manifest) -> Vec<String> {
        let mut causes = Vec::new();
        for (kind, verbs) in &self.verbs {
            if manifest.sources_of(kind).next().is_none() {
                causes.push(format!("needs to read {}, but {}", kind.kind, not_a_source(kind, &manifest.sources)));
            }
            let missing = verbs.iter().filter(|verb| !manifest.allows(kind, **verb)).map(|verb| verb.name());
            let missing = missing.collect::<Vec<_>>().join(", ");
            if !missing.is_empty() {
                let entry = inline(kind, &format!(", verbs: [{missing}]"));
                causes.push(format!(
                    "needs `{missing}` on `{kind}`, which is not granted; add to spec:\nwrites:\n  - {entry}"
                ));
            }
        }
        for kind in &self.changes {
            if kind.is_secret() {
                causes.push("needs the changes of Secrets, which are never kept: a recording would show them".into());
            } else if manifest.sources_of(kind).all(|source| source.section == Section::Reads) {
                let entry = inline(kind, "");
                causes.push(format!("needs the changes of `{kind}`; add to spec:\nwatches:\n  - {entry}"));
            }
        }
        causes
    }
}

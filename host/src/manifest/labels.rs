//! The three ways to write a label selector. Each becomes the text that `kubectl -l` takes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::decode::decode;
use super::field::{DocumentPath, FieldError};
use super::forms::TextOr;
use super::suggest::closest;
use crate::model::Selector;

// Its keys decide which of the two maps it is, so it is decoded in a second step.
#[derive(Deserialize, JsonSchema)]
pub struct LabelsEntry(#[schemars(with = "TextOr<LabelMap>")] Value);

#[derive(JsonSchema)]
#[schemars(untagged)]
enum LabelMap {
    Structured(LabelSelector),
    Plain(BTreeMap<String, String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LabelSelector {
    /// Labels that an object must have.
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default)]
    match_expressions: Vec<LabelRequirement>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LabelRequirement {
    /// The label's name.
    key: String,
    /// How the label relates to `values`.
    operator: LabelOperator,
    /// For `In` and `NotIn`.
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// `at` is the entry that has these `labels`. None select everything.
pub fn selector(labels: Option<&LabelsEntry>, at: &DocumentPath) -> Result<Selector, FieldError> {
    let at = at.member("labels");
    let text = match labels {
        None => return Ok(Selector::default()),
        Some(LabelsEntry(map @ Value::Object(members))) => {
            // A misspelt `matchLabel` is no label either.
            let is_structured =
                members.keys().any(|name| closest(name, &["matchLabels", "matchExpressions"]).is_some());
            let map = if is_structured {
                LabelMap::Structured(decode(map, &at)?)
            } else {
                LabelMap::Plain(decode(map, &at)?)
            };
            map.terms(&at)?.join(",")
        }
        Some(LabelsEntry(text)) => decode(text, &at)?,
    };
    Selector::parse(&text).map_err(|cause| at.error(cause))
}

impl LabelMap {
    fn terms(&self, at: &DocumentPath) -> Result<Vec<String>, FieldError> {
        match self {
            Self::Plain(labels) => equalities(labels, at),
            Self::Structured(selector) => {
                let mut terms = equalities(&selector.match_labels, &at.member("matchLabels"))?;
                for (at, requirement) in at.items("matchExpressions", &selector.match_expressions) {
                    terms.push(requirement.term(&at)?);
                }
                Ok(terms)
            }
        }
    }
}

impl LabelRequirement {
    fn term(&self, at: &DocumentPath) -> Result<String, FieldError> {
        let Self { key, operator, values } = self;
        if key.is_empty() {
            return Err(at.member("key").error("is empty"));
        }
        check_word(key, &at.member("key"))?;
        for (at, value) in at.items("values", values) {
            check_word(value, &at)?;
        }
        match (operator, values.is_empty()) {
            (LabelOperator::In, false) => Ok(format!("{key} in ({})", values.join(","))),
            (LabelOperator::NotIn, false) => Ok(format!("{key} notin ({})", values.join(","))),
            (LabelOperator::Exists, true) => Ok(key.clone()),
            (LabelOperator::DoesNotExist, true) => Ok(format!("!{key}")),
            (_, true) => Err(at.member("operator").error(format!("`{operator:?}` needs `values`"))),
            (_, false) => Err(at.member("operator").error(format!("`{operator:?}` takes no `values`"))),
        }
    }
}

fn equalities(labels: &BTreeMap<String, String>, at: &DocumentPath) -> Result<Vec<String>, FieldError> {
    let mut terms = Vec::new();
    for (name, value) in labels {
        check_word(name, &at.member(name))?;
        check_word(value, &at.member(name))?;
        terms.push(format!("{name}={value}"));
    }
    Ok(terms)
}

/// Keeps a label's name or value from being read as part of the selector that it is put in.
fn check_word(text: &str, at: &DocumentPath) -> Result<(), FieldError> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if plain { Ok(()) } else { Err(at.error(format!("`{text}` is not a label name or value"))) }
}

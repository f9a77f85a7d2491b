//! A policy's question about the objects of one kind.

use serde::{Deserialize, Serialize};

use super::{FieldPath, Object, Selector, limits};

/// A query as the policy wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QueryText {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_uid: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<(String, String)>,
}

/// All that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub namespace: Option<String>,
    pub labels: Selector,
    pub owner_uid: Option<String>,
    pub fields: Vec<(FieldPath, String)>,
}

impl Query {
    pub fn parse(text: &QueryText) -> Result<Self, String> {
        let plain = text.namespace.iter().chain(&text.owner_uid).map(String::len);
        let fields = text.fields.iter().map(|(path, value)| path.len() + value.len());
        if plain.chain(fields).sum::<usize>() > limits::TEXT_BYTES {
            return Err(format!("a query is longer than {} bytes", limits::TEXT_BYTES));
        }
        let fields = text.fields.iter().map(|(path, value)| Ok((FieldPath::parse(path)?, value.clone())));
        Ok(Self {
            namespace: text.namespace.clone().filter(|namespace| !namespace.is_empty()),
            labels: Selector::parse(text.labels.as_deref().unwrap_or_default())?,
            owner_uid: text.owner_uid.clone(),
            fields: fields.collect::<Result<_, String>>()?,
        })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.namespace.as_deref().is_none_or(|namespace| object.key().namespace() == Some(namespace))
            && self.owner_uid.as_deref().is_none_or(|wanted| object.owner_uids().any(|uid| uid == wanted))
            && self.labels.matches(object)
            && self.fields.iter().all(|(path, value)| path.text_in(object.content()) == **value)
    }
}

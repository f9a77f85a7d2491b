//! Writes and live reads of single objects.

use http::Method;
use serde_json::json;

use super::api::Request;
use super::{Api, Discovery, Finding, Resource, Term};
use crate::model::{ApiError, Written};
use crate::model::{Fields, Object, PatchFormat, Propagation, Target, scan};
use crate::model::{Operation, Subresource, Write};

impl Api {
    /// With `optional`, an object of a kind that is not installed is absent.
    pub async fn fetch(
        &self,
        discovery: &Discovery,
        target: &Target,
        optional: bool,
    ) -> Result<Option<Object>, ApiError> {
        let resource = match discovery.finding(&target.kind) {
            Finding::Found(resource) => resource,
            Finding::Missing(_) if optional => return Ok(None),
            Finding::Missing(why) | Finding::Unknown(why) => return Err(not_served(why)),
        };
        match self.text(Request::get(resource.object(&target.key))).await {
            Ok(text) => object(target, &text).map(Some),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => Err(doubting(discovery, target, error)),
        }
    }

    pub async fn write(&self, discovery: &Discovery, write: &Write, term: &Term) -> Result<Written, ApiError> {
        let target = &write.target;
        let resource = match discovery.finding(&target.kind) {
            Finding::Found(resource) => resource,
            Finding::Missing(why) | Finding::Unknown(why) => return Err(not_served(why)),
        };
        let reply = self.text(request(&resource, write, term)).await;
        let text = reply.map_err(|error| advised(&resource, write, doubting(discovery, target, error)))?;
        Ok(match &write.operation {
            Operation::Evict { .. } => Written::Accepted { version: None },
            Operation::Delete { .. } if scan::string_at(&text, &["metadata", "uid"]).is_none() => Written::Gone,
            _ if write.subresource == Some(Subresource::Scale) => {
                Written::Accepted { version: Some(object(target, &text)?.version()) }
            }
            _ => Written::Object(object(target, &text)?),
        })
    }
}

fn not_served(why: String) -> ApiError {
    ApiError::new(404, "NotServed", why)
}

/// A 404 may mean that the CRD, or its status subresource, has gone.
fn doubting(discovery: &Discovery, target: &Target, error: ApiError) -> ApiError {
    if error.code() == Some(404) {
        discovery.doubt(&target.kind);
    }
    error
}

/// `trimtab rbac` sees no CRDs, so it takes every kind to have a status subresource.
fn advised(resource: &Resource, write: &Write, mut error: ApiError) -> ApiError {
    let sets_status = match &write.operation {
        Operation::Apply { object: body, .. } | Operation::Patch { body, .. } => body.get("status").is_some(),
        _ => false,
    };
    if let ApiError::Status { code: 403, message, .. } = &mut error
        && sets_status
        && !resource.kind_info.status_subresource
    {
        *message += "; the kind has no status subresource, so writing its status takes `patch` on the object";
    }
    error
}

fn object(target: &Target, text: &str) -> Result<Object, ApiError> {
    Object::parse(&target.kind, text, &Fields::All).ok_or_else(|| ApiError::no_reply("the reply is not an object"))
}

fn request<'a>(resource: &Resource, write: &Write, term: &'a Term) -> Request<'a> {
    let key = &write.target.key;
    let manager = serde_urlencoded::to_string([("fieldManager", &write.manager)]).unwrap_or_default();
    let subresource = write.subresource.map(|subresource| format!("/{}", subresource.name())).unwrap_or_default();
    let path = resource.object(key);
    let with = |method, path, body: &serde_json::Value| Request::with_body(method, path, body, Some(term));
    match &write.operation {
        Operation::Create(object) => {
            with(Method::POST, format!("{}?{manager}", resource.collection(key.namespace())), object)
        }
        Operation::Apply { object, force } => Request {
            content_type: "application/apply-patch+yaml",
            body: as_yaml(&object.to_string()).into(),
            ..with(Method::PATCH, format!("{path}{subresource}?{manager}&force={force}"), &serde_json::Value::Null)
        },
        Operation::Patch { format, body } => {
            let content_type = match format {
                PatchFormat::Merge => "application/merge-patch+json",
                PatchFormat::Json => "application/json-patch+json",
                PatchFormat::Strategic => "application/strategic-merge-patch+json",
            };
            Request { content_type, ..with(Method::PATCH, format!("{path}{subresource}?{manager}"), body) }
        }
        Operation::Delete { uid, resource_version, propagation, grace_seconds } => {
            let policy = match propagation {
                Propagation::Background => "Background",
                Propagation::Foreground => "Foreground",
                Propagation::Orphan => "Orphan",
            };
            let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
            let options = json!({"preconditions": preconditions, "propagationPolicy": policy, "gracePeriodSeconds": grace_seconds});
            with(Method::DELETE, path, &options)
        }
        Operation::Evict { uid } => {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"namespace": key.namespace(), "name": key.name()},
                "deleteOptions": {"preconditions": {"uid": uid}},
            });
            with(Method::POST, format!("{path}/eviction"), &eviction)
        }
    }
}

/// The server reads an apply as YAML 1.1, which refuses or folds some characters that JSON leaves raw.
/// They can occur only within strings, where an escape means the same in both.
fn as_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            c => yaml.push(c),
        }
    }
    yaml
}

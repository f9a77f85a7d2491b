//! Writes and live reads of single objects.

use kube::core::params::{self, DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;

use super::api::{Api, HttpRequest, as_json_patch};
use super::discovery::{Discovery, DiscoveryError, ServedResource};
use crate::model::{ApiError, Fields, Object, Operation, PatchFormat, Propagation, Subresource, Target};
use crate::model::{Write, Written, scan};

impl Api {
    /// With `optional`, an object of a kind that is not installed is absent.
    pub async fn fetch(
        &self,
        discovery: &Discovery,
        target: &Target,
        optional: bool,
    ) -> Result<Option<Object>, ApiError> {
        let resource = match discovery.resource(&target.kind) {
            Err(error) if optional && error.is_not_served() => return Ok(None),
            resource => resource?,
        };
        let request = resource.requests(target.key.namespace()).get(target.key.name(), &GetParams::default())?;
        match self.text(request).await {
            Ok(text) => object(target, &text).map(Some).inspect(|_| discovery.note_found(&target.kind)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) => {
                invalidate_on_404(discovery, target, &error);
                Err(error)
            }
        }
    }

    pub async fn write(&self, discovery: &Discovery, write: &Write) -> Result<Written, ApiError> {
        let target = &write.target;
        let resource = discovery.resource(&target.kind)?;
        let text = self.text(request(&resource, write)?).await.map_err(|error| {
            invalidate_on_404(discovery, target, &error);
            advised(&resource, write, error)
        })?;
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

impl From<DiscoveryError> for ApiError {
    fn from(error: DiscoveryError) -> Self {
        Self::new(404, "NotServed", error.to_string())
    }
}

/// A 404 may mean that the CRD, or its status subresource, has gone.
fn invalidate_on_404(discovery: &Discovery, target: &Target, error: &ApiError) {
    if error.code() == Some(404) {
        discovery.invalidate(&target.kind);
    }
}

/// `trimtab rbac` sees no CRDs, so it takes every kind to have a status subresource.
fn advised(resource: &ServedResource, write: &Write, mut error: ApiError) -> ApiError {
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

pub(super) fn request(resource: &ServedResource, write: &Write) -> Result<HttpRequest, ApiError> {
    let (key, field_manager) = (&write.target.key, Some(write.manager.clone()));
    let requests = resource.requests(key.namespace());
    let patch = |patch: Patch<_>, force| {
        let params = PatchParams { force, field_manager: field_manager.clone(), ..PatchParams::default() };
        match write.subresource {
            Some(subresource) => requests.patch_subresource(subresource.name(), key.name(), &params, &patch),
            None => requests.patch(key.name(), &params, &patch),
        }
    };
    Ok(match &write.operation {
        Operation::Create(object) => {
            requests.create(&PostParams { field_manager, dry_run: false }, object.to_string().into())?
        }
        Operation::Apply { object, force } => {
            patch(Patch::Apply(object), *force)?.map(|json| as_yaml(&String::from_utf8_lossy(&json)).into())
        }
        Operation::Patch { format: PatchFormat::Merge, body } => patch(Patch::Merge(body), false)?,
        Operation::Patch { format: PatchFormat::Strategic, body } => patch(Patch::Strategic(body), false)?,
        Operation::Patch { format: PatchFormat::Json, body } => as_json_patch(patch(Patch::Merge(body), false)?),
        Operation::Delete { uid, resource_version, propagation, grace_seconds } => {
            let params = DeleteParams {
                preconditions: Some(Preconditions {
                    uid: Some(uid.clone()),
                    resource_version: resource_version.clone(),
                }),
                propagation_policy: Some(match propagation {
                    Propagation::Background => params::PropagationPolicy::Background,
                    Propagation::Foreground => params::PropagationPolicy::Foreground,
                    Propagation::Orphan => params::PropagationPolicy::Orphan,
                }),
                grace_period_seconds: *grace_seconds,
                dry_run: false,
            };
            requests.delete(key.name(), &params)?
        }
        Operation::Evict { uid } => {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"namespace": key.namespace(), "name": key.name()},
                "deleteOptions": {"preconditions": {"uid": uid}},
            });
            requests.create_subresource("eviction", key.name(), &PostParams::default(), eviction.to_string().into())?
        }
    })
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

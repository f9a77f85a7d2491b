//! Finds the objects that a finalizer holds and removes it, with no controller and no cache.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use kube::core::params::{GetParams, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, accept_metadata};
use super::discovery::ServedResource;
use super::paging::{PAGE_SIZE, Pager};
use super::rate::jittered;
use crate::cache::Scope;
use crate::model::Backoff;
use crate::model::{ApiError, Key};

/// With the pauses between them, a little over a second.
const MOST_TRIES: u32 = 9;

pub struct HeldObject {
    pub key: Key,
    pub uid: String,
    /// The field managers that `managedFields` names for the finalizer.
    pub managers: Vec<String>,
    resource_version: String,
    other_finalizers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// The object or its finalizer went meanwhile.
    AlreadyGone,
}

#[derive(Deserialize)]
struct MetadataPage {
    metadata: ListMeta,
    /// Null if there are none. It must be there, so that nothing else passes for an empty list.
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<MetadataItem>>,
}

#[derive(Deserialize)]
struct MetadataItem {
    metadata: ObjectMeta,
}

impl MetadataItem {
    /// `None` if the object does not have the finalizer.
    fn held_by(self, finalizer: &str) -> Result<Option<HeldObject>, ApiError> {
        let ObjectMeta { namespace, name, uid, resource_version, finalizers, managed_fields, .. } = self.metadata;
        let Some(mut other_finalizers) = finalizers.filter(|all| all.iter().any(|one| one == finalizer)) else {
            return Ok(None);
        };
        other_finalizers.retain(|other| other != finalizer);
        let (Some(name), Some(uid), Some(resource_version)) = (name, uid, resource_version) else {
            return Err(ApiError::no_reply("an object has no name, UID or resourceVersion"));
        };
        // How a member of a set is written: https://kubernetes.io/docs/reference/using-api/server-side-apply/
        let member = format!("v:{}", json!(finalizer));
        let mut managers = Vec::new();
        for entry in managed_fields.into_iter().flatten() {
            if entry.fields_v1.is_some_and(|fields| fields.0["f:metadata"]["f:finalizers"].get(&member).is_some()) {
                managers.extend(entry.manager);
            }
        }
        let key = Key::new(namespace.as_deref(), &name);
        Ok(Some(HeldObject { key, uid, managers, resource_version, other_finalizers }))
    }
}

impl Api {
    /// The objects in the scope that have the finalizer.
    pub async fn held_objects(
        &self,
        resource: &ServedResource,
        scope: &Scope,
        finalizer: &str,
    ) -> Result<Vec<HeldObject>, ApiError> {
        let (mut pager, mut held) = (Pager::with_limit(PAGE_SIZE), Vec::new());
        loop {
            match self.json::<MetadataPage>(pager.request(resource, scope, true)?).await {
                Ok(page) => {
                    for item in page.items.into_iter().flatten() {
                        held.extend(item.held_by(finalizer)?);
                    }
                    match page.metadata.continue_ {
                        Some(token) if !token.is_empty() => pager.turn(token),
                        _ => return Ok(held),
                    }
                }
                Err(error) => {
                    pager.start_over(error)?;
                    held.clear();
                }
            }
        }
    }

    /// Each try names the UID and the version that it read, so it undoes nobody's change and hits no namesake.
    pub async fn remove_finalizer(
        &self,
        resource: &ServedResource,
        mut object: HeldObject,
        finalizer: &str,
    ) -> Result<Removal, ApiError> {
        let (key, mut tries) = (object.key.clone(), 1);
        let requests = resource.requests(key.namespace());
        let params = PatchParams { field_manager: Some("trimtab-release".into()), ..PatchParams::default() };
        loop {
            let HeldObject { uid, resource_version, other_finalizers, .. } = &object;
            let metadata = json!({"uid": uid, "resourceVersion": resource_version, "finalizers": other_finalizers});
            let patch = requests.patch(key.name(), &params, &Patch::Merge(json!({"metadata": metadata})))?;
            let may_have_worked = match self.text(patch).await {
                Ok(_) => return Ok(Removal::Removed),
                Err(error) if error.is_absent() => return Ok(Removal::AlreadyGone),
                Err(error) if tries < MOST_TRIES && (error.code() == Some(409) || error.is_ambiguous()) => {
                    error.is_ambiguous()
                }
                Err(error) => return Err(error),
            };
            tokio::time::sleep(jittered(Backoff::FAILURE.after(tries - 1))).await;
            tries += 1;

            let read = accept_metadata(requests.get(key.name(), &GetParams::default())?, "PartialObjectMetadata");
            let current = match self.json::<MetadataItem>(read).await {
                Err(error) if error.is_absent() => None,
                item => item?.held_by(finalizer)?,
            };
            match current {
                Some(current) if current.uid == object.uid => object = current,
                _ if may_have_worked => return Ok(Removal::Removed),
                _ => return Ok(Removal::AlreadyGone),
            }
        }
    }
}

//! Reads and writes the few objects that the host keeps for its webhooks, whole and as its own account.

use kube::core::Request;
use kube::core::params::{GetParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::api::{Api, as_json_patch};
use crate::model::ApiError;

const MANAGER: &str = "trimtab";

/// `collection` is a path such as `/api/v1/namespaces/ops/secrets`.
impl Api {
    pub async fn document(&self, collection: &str, name: &str) -> Result<Option<Value>, ApiError> {
        match self.json(Request::new(collection).get(name, &GetParams::default())?).await {
            Err(error) if error.is_absent() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Replaces the version that it names, or creates it if it names none. Of two replicas, one gets a conflict.
    pub async fn store_document(&self, collection: &str, document: &Value) -> Result<Value, ApiError> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        let (requests, body, metadata) = (Request::new(collection), document.to_string().into(), &document["metadata"]);
        let request = match metadata["name"].as_str().filter(|_| metadata["resourceVersion"].is_string()) {
            Some(name) => requests.replace(name, &params, body)?,
            None => requests.create(&params, body)?,
        };
        self.json(request).await
    }

    /// Replaces one field whole, and leaves the others to whoever keeps them.
    pub async fn set_field(&self, collection: &str, name: &str, pointer: &str, value: &Value) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let patch = json!([{"op": "add", "path": pointer, "value": value}]);
        let request = Request::new(collection).patch(name, &params, &Patch::Merge(patch))?;
        self.text(as_json_patch(request)).await.map(drop)
    }
}

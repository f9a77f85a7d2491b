//! The requests that `Controller` resources need beside their watch: their status, and their pull Secrets.

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::core::params::{GetParams, Patch, PatchParams};
use kube::core::{Request, Resource};
use serde_json::{Value, json};

use super::api::{Api, as_json_patch};
use super::discovery::ServedResource;
use crate::model::{ApiError, Key};

impl Api {
    /// Replaces the whole status, unless the object is a later one of that name.
    pub async fn replace_status(
        &self,
        resource: &ServedResource,
        key: &Key,
        uid: &str,
        status: &Value,
    ) -> Result<(), ApiError> {
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let params = PatchParams { field_manager: Some("trimtab".into()), ..PatchParams::default() };
        let requests = resource.requests(key.namespace());
        let request = requests.patch_subresource("status", key.name(), &params, &Patch::Merge(patch))?;
        self.text(as_json_patch(request)).await.map(drop)
    }

    /// The names in a service account's `imagePullSecrets`.
    pub async fn pull_secrets(&self, namespace: &str, account: &str) -> Result<Vec<String>, ApiError> {
        let request =
            Request::new(ServiceAccount::url_path(&(), Some(namespace))).get(account, &GetParams::default())?;
        let listed = self.json::<ServiceAccount>(request).await?.image_pull_secrets;
        Ok(listed.into_iter().flatten().map(|secret| secret.name).collect())
    }

    /// `None` if the Secret is of another type.
    pub async fn docker_config(&self, namespace: &str, secret: &str) -> Result<Option<Vec<u8>>, ApiError> {
        let request = Request::new(Secret::url_path(&(), Some(namespace))).get(secret, &GetParams::default())?;
        let data = self.json::<Secret>(request).await?.data;
        Ok(data.and_then(|mut data| data.remove(".dockerconfigjson")).map(|config| config.0))
    }
}

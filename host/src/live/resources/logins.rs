//! A resource's logins to registries: its account's `imagePullSecrets`, read as that account.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::cluster::Api;
use crate::manifest::rbac::Account;
use crate::manifest::registry::{Credentials, CredentialsError};
use crate::model::ApiError;

const MOST_SECRETS: usize = 16;

pub(super) struct Logins {
    pub credentials: Credentials,
    /// Why there may be fewer than were meant. A public module needs none, so this is told only if a pull fails.
    pub gaps: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum LoginError {
    #[error("cannot read the account's imagePullSecrets: {0}")]
    Api(#[from] ApiError),
    #[error("the account has more than the limit of {MOST_SECRETS} imagePullSecrets")]
    TooMany,
    #[error("the account's imagePullSecrets cannot be used: {0}")]
    Unusable(#[from] CredentialsError),
}

#[derive(Deserialize)]
struct DockerConfig {
    auths: Map<String, Value>,
}

fn is_refusal(error: &ApiError) -> bool {
    error.code() == Some(403) || error.is_absent() || matches!(error, ApiError::NotSent(_))
}

/// `api` acts as the account.
pub(super) async fn read(api: &Api, (namespace, account): &Account) -> Result<Logins, LoginError> {
    let (mut auths, mut gaps) = (Map::new(), Vec::new());
    let secrets = match api.pull_secrets(namespace, account).await {
        Ok(secrets) if secrets.len() > MOST_SECRETS => return Err(LoginError::TooMany),
        Ok(secrets) => secrets,
        Err(error) if is_refusal(&error) => {
            gaps.push(format!("the account's imagePullSecrets were not read: {}", error.message()));
            Vec::new()
        }
        Err(error) => return Err(error.into()),
    };
    for secret in secrets {
        let config = match api.docker_config(namespace, &secret).await {
            Ok(config) => config.and_then(|json| serde_json::from_slice::<DockerConfig>(&json).ok()),
            Err(error) if is_refusal(&error) => {
                gaps.push(format!("the pull Secret {secret} was not read: {}", error.message()));
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        match config {
            // Of two logins to one registry, the first counts.
            Some(config) => auths = config.auths.into_iter().chain(auths).collect(),
            None => gaps.push(format!("the pull Secret {secret} has no `.dockerconfigjson` with `auths`")),
        }
    }
    if auths.is_empty() {
        return Ok(Logins { credentials: Credentials::Anonymous, gaps });
    }
    Ok(Logins { credentials: Credentials::from_secret(json!({"auths": auths}).to_string().as_bytes())?, gaps })
}

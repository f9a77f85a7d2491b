//! Whose login a registry is shown.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt, fs};

use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reference::{Reference, digest_of};

/// How every helper says that it has no login: https://github.com/docker/docker-credential-helpers/blob/v0.9.3/credentials/error.go
const NOT_IN_HELPER: &str = "credentials not found in native keychain";
const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Credentials {
    /// Docker's config, as it is at each login. Never for a tenant.
    Host,
    Anonymous,
    /// The `auths` of a pull Secret, as a config of their own.
    Secret(Arc<str>),
}

/// None of them quotes the config, or what a helper printed.
#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("{} cannot be read: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error(r#"the credentials are not in the form of Docker's config.json, {{"auths": {{"REGISTRY": {{…}}}}}}"#)]
    Malformed,
    #[error("the login for {0} is malformed: `auth` is USER:PASSWORD in base64, and agrees with any `password`")]
    BadLogin(String),
    #[error("the credential helper that Docker's config names for {0} is not on PATH, or failed")]
    Helper(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, BTreeMap<String, Value>>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

impl DockerConfig {
    fn parse(content: &[u8]) -> Result<Self, CredentialsError> {
        let text = encoding_rs::UTF_8.decode(content).0;
        let text = if text.trim().is_empty() { "{}" } else { &*text };
        let mut config: Self = serde_json::from_str(text).map_err(|_| CredentialsError::Malformed)?;
        // Docker leaves empty strings where a helper has the login.
        for entry in config.auths.iter_mut().flat_map(BTreeMap::values_mut) {
            entry.retain(|_, value| *value != "");
        }
        config.creds_store.take_if(|name| name.is_empty());
        Ok(config)
    }

    fn text(&self) -> String {
        serde_json::to_string(self).expect("it came from JSON")
    }

    fn login(mut self, reference: &Reference) -> Result<Option<DockerCredential>, CredentialsError> {
        let registry = reference.registry();
        let server = if DOCKER_HUB.contains(&registry) { "https://index.docker.io/v1/" } else { registry };
        // A key may have a path, as the kubelet allows. The library knows only hosts, so it is left the best entry.
        let entries = self.auths.take().into_iter().flatten();
        let best = entries.filter_map(|(key, entry)| Some((match_length(&key, reference)?, entry)));
        self.auths = best.max_by_key(|(length, _)| *length).map(|(_, entry)| [(server.to_owned(), entry)].into());
        match get_credential_from_reader(self.text().as_bytes(), server) {
            Ok(login) => Ok(Some(login)),
            Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
            Err(CredentialRetrievalError::HelperFailure { stdout, .. }) if stdout.trim() == NOT_IN_HELPER => Ok(None),
            Err(
                CredentialRetrievalError::HelperFailure { .. }
                | CredentialRetrievalError::HelperCommunicationError
                | CredentialRetrievalError::MalformedHelperResponse,
            ) => Err(CredentialsError::Helper(registry.to_owned())),
            Err(_) => Err(CredentialsError::BadLogin(registry.to_owned())),
        }
    }
}

/// How much of the reference a key of `auths` names, if it is for it at all.
fn match_length(key: &str, reference: &Reference) -> Option<usize> {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = if matches!(path, "v1" | "v2") { "" } else { path };
    let is_hub = DOCKER_HUB.contains(&host) && DOCKER_HUB.contains(&reference.registry());
    let host = if is_hub { reference.registry() } else { host };
    reference.is_within(&format!("{host}/{path}")).then_some(path.len())
}

impl Credentials {
    /// From a Secret's `.dockerconfigjson`. Helpers are left out, or a tenant could have the host run them.
    pub fn from_secret(content: &[u8]) -> Result<Self, CredentialsError> {
        let auths = DockerConfig::parse(content)?.auths.ok_or(CredentialsError::Malformed)?;
        Ok(Self::Secret(DockerConfig { auths: Some(auths), creds_store: None, cred_helpers: None }.text().into()))
    }

    /// Equal only for those who may share what was pulled.
    pub(super) fn identity(&self) -> String {
        match self {
            Self::Host => "host".to_owned(),
            Self::Anonymous => "anonymous".to_owned(),
            Self::Secret(config) => digest_of(config.as_bytes()),
        }
    }

    /// Blocks while a helper runs.
    pub(super) fn login(&self, reference: &Reference) -> Result<Option<DockerCredential>, CredentialsError> {
        let content = match self {
            Self::Anonymous => return Ok(None),
            Self::Secret(config) => config.as_bytes().to_vec(),
            Self::Host => {
                let given = env::var_os("DOCKER_CONFIG").filter(|directory| !directory.is_empty()).map(PathBuf::from);
                let Some(directory) = given.or(env::home_dir().map(|home| home.join(".docker"))) else {
                    return Ok(None);
                };
                // The second is a pull Secret that was mounted under its own key.
                let paths = ["config.json", ".dockerconfigjson"].map(|name| directory.join(name));
                let path = if paths[1].exists() && !paths[0].exists() { &paths[1] } else { &paths[0] };
                match fs::read(path) {
                    Ok(content) => content,
                    Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
                    Err(cause) => return Err(CredentialsError::Unreadable { path: path.clone(), cause }),
                }
            }
        };
        DockerConfig::parse(&content)?.login(reference)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Host => "Host",
            Self::Anonymous => "Anonymous",
            Self::Secret(_) => "Secret",
        })
    }
}

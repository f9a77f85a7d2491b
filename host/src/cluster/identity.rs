//! One identity's credentials and open connections, both replaced when they stop working.
//!
//! kube's client reads its certificate files once, and keeps using idle connections that have died in silence. So a
//! 401, or a request that is given up unanswered, marks the client as stale, and the next request builds a new one.

use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A request that is given up after this long met a silent connection. Also the least time between two renewals.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each cause is text, since the library's own error may quote a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    Kubeconfig { path: PathBuf, cause: String },
    #[error("{0}")]
    Context(String),
    #[error("found no kubeconfig, and this is not a Pod: {0}")]
    NoCluster(String),
    #[error("cannot make a client for the cluster: {0}")]
    Client(String),
}

pub(super) struct Identity {
    config: kube::Config,
    client: Mutex<(kube::Client, Instant)>,
    stale: AtomicBool,
    parent: Option<Arc<Self>>,
}

impl Identity {
    pub fn new(config: kube::Config, parent: Option<Arc<Self>>) -> Result<Arc<Self>, ConnectError> {
        let client = Mutex::new((connect(config.clone())?, Instant::now()));
        Ok(Arc::new(Self { config, client, stale: AtomicBool::new(false), parent }))
    }

    /// The same identity on connections of its own. They lead the same way, so their failure invalidates these too.
    pub fn fork(self: &Arc<Self>) -> Result<Arc<Self>, ConnectError> {
        Self::new(self.config.clone(), Some(self.clone()))
    }

    /// Has the client replaced before a later request. That reads token and certificate files again, runs the
    /// credential plugin again, and leaves behind the idle connections, which tend to die together.
    pub fn invalidate(&self) {
        self.stale.store(true, Ordering::Relaxed);
        if let Some(parent) = &self.parent {
            parent.invalidate();
        }
    }

    pub async fn client(self: &Arc<Self>) -> kube::Client {
        let is_old = self.client.lock().1.elapsed() >= PATIENCE;
        if is_old && self.stale.swap(false, Ordering::Relaxed) {
            let identity = self.clone();
            // A plugin may hang. It then still renews the client in the end, but holds up no request for long.
            _ = tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(move || identity.renew())).await;
        }
        self.client.lock().0.clone()
    }

    fn renew(&self) {
        self.client.lock().1 = Instant::now();
        match connect(self.config.clone()) {
            Ok(client) => self.client.lock().0 = client,
            Err(error) => tracing::warn!(cause = error.to_string(), "could not renew the cluster's credentials"),
        }
    }

    /// To be held while a reply is awaited, since whoever gives up on it just drops the future.
    pub fn in_flight(&self) -> InFlight<'_> {
        InFlight { identity: self, since: Some(Instant::now()) }
    }
}

pub(super) struct InFlight<'a> {
    identity: &'a Identity,
    since: Option<Instant>,
}

impl InFlight<'_> {
    pub fn answered(mut self) {
        self.since = None;
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.since.is_some_and(|since| since.elapsed() >= PATIENCE) {
            self.identity.invalidate();
        }
    }
}

/// Follows kubectl where the library does not.
fn connect(mut config: kube::Config) -> Result<kube::Client, ConnectError> {
    let auth = &mut config.auth_info;
    // The file wins over a token beside it, and may end in a newline, which the library would put in the header.
    if let Some(text) = auth.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()) {
        auth.token = (text.trim() != text).then(|| text.trim().into());
    }
    if is_loopback(config.cluster_url.host().unwrap_or_default()) {
        let from_environment = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
        config.proxy_url.take_if(|proxy| from_environment.contains(&Some(proxy.clone())));
    }
    kube::Client::try_from(config).map_err(|error| ConnectError::Client(without_quotes(&error)))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A YAML error goes on to quote the lines around it, and a failed plugin its output. Either may hold a token.
pub(super) fn without_quotes(error: &dyn Error) -> String {
    let text = error.to_string();
    let line = text.lines().next().unwrap_or_default();
    line.split_once(": Output {").map_or(line, |(plain, _)| plain).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failed_credential_plugin_is_named_but_not_quoted() {
        for script in ["echo hunter2; exit 3", "echo 'status: {token: hunter2'"] {
            let mut config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
            let exec = serde_json::json!({"command": "sh", "args": ["-c", script], "interactiveMode": "Never"});
            config.auth_info.exec = Some(serde_json::from_value(exec).unwrap());
            let text = connect(config).err().unwrap().to_string();
            assert!(text.contains("auth exec") && !text.contains("hunter2"), "{text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_long_wait_in_vain_invalidates_the_connections() {
        let main = Identity::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap()), None).unwrap();
        let identity = main.fork().unwrap();
        drop(identity.in_flight());
        let (slow, silent) = (identity.in_flight(), identity.in_flight());
        tokio::time::advance(PATIENCE).await;
        slow.answered();
        assert!(!identity.stale.load(Ordering::Relaxed));
        drop(silent);
        assert!(identity.stale.load(Ordering::Relaxed) && main.stale.load(Ordering::Relaxed));
    }
}

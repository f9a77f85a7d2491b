//! One identity's credentials and open connections, both replaced when they stop working.

use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A request that is given up after this long met a silent connection. Also the least time between two renewals.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Identity {
    config: kube::Config,
    client: Mutex<(kube::Client, Instant)>,
    suspect: AtomicBool,
    scouts_for: Option<Arc<Self>>,
}

impl Identity {
    pub fn new(config: kube::Config) -> anyhow::Result<Arc<Self>> {
        Self::with(config, None)
    }

    pub fn scout(self: &Arc<Self>) -> anyhow::Result<Arc<Self>> {
        Self::with(self.config.clone(), Some(self.clone()))
    }

    fn with(config: kube::Config, scouts_for: Option<Arc<Self>>) -> anyhow::Result<Arc<Self>> {
        let client = Mutex::new((connect(config.clone())?, Instant::now()));
        Ok(Arc::new(Self { config, client, suspect: AtomicBool::new(false), scouts_for }))
    }

    /// Has the client replaced before a later request. That reads token and certificate files again, runs the
    /// credential plugin again, and leaves behind the idle connections, which tend to die together.
    pub fn distrust(&self) {
        self.suspect.store(true, Ordering::Relaxed);
        self.scouts_for.iter().for_each(|other| other.distrust());
    }

    pub async fn client(self: &Arc<Self>) -> kube::Client {
        let is_old = self.client.lock().1.elapsed() >= PATIENCE;
        if is_old && self.suspect.swap(false, Ordering::Relaxed) {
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
            Err(error) => tracing::warn!(cause = format!("{error:#}"), "could not renew the cluster's credentials"),
        }
    }

    /// To be held while a reply is awaited, since whoever gives up on it just drops the future.
    pub fn awaiting(&self) -> Awaiting<'_> {
        Awaiting { identity: self, since: Some(Instant::now()) }
    }
}

pub(super) struct Awaiting<'a> {
    identity: &'a Identity,
    since: Option<Instant>,
}

impl Awaiting<'_> {
    pub fn answered(mut self) {
        self.since = None;
    }
}

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        if self.since.is_some_and(|since| since.elapsed() >= PATIENCE) {
            self.identity.distrust();
        }
    }
}

/// Follows kubectl where the library does not.
fn connect(mut config: kube::Config) -> anyhow::Result<kube::Client> {
    let auth = &mut config.auth_info;
    // The file wins over a token beside it, and may end in a newline, which the library would put in the header.
    if let Some(text) = auth.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()) {
        auth.token = (text.trim() != text).then(|| text.trim().into());
    }
    if is_loopback(config.cluster_url.host().unwrap_or_default()) {
        let from_environment = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
        config.proxy_url.take_if(|proxy| from_environment.contains(&Some(proxy.clone())));
    }
    kube::Client::try_from(config).map_err(|error| unquoted(&error)).context("cannot make a client for the cluster")
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// A YAML error goes on to quote the lines around it, and a failed plugin its output. Either may hold a token.
pub(super) fn unquoted(error: &dyn Error) -> anyhow::Error {
    let text = error.to_string();
    let line = text.lines().next().unwrap_or_default();
    anyhow::anyhow!("{}", line.split_once(": Output {").map_or(line, |(plain, _)| plain))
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
            let text = format!("{:#}", connect(config).err().unwrap());
            assert!(text.contains("auth exec") && !text.contains("hunter2"), "{text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_long_wait_in_vain_casts_doubt_on_the_connections() {
        let main = Identity::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        let identity = main.scout().unwrap();
        drop(identity.awaiting());
        let (slow, silent) = (identity.awaiting(), identity.awaiting());
        tokio::time::advance(PATIENCE).await;
        slow.answered();
        assert!(!identity.suspect.load(Ordering::Relaxed));
        drop(silent);
        assert!(identity.suspect.load(Ordering::Relaxed) && main.suspect.load(Ordering::Relaxed));
    }
}

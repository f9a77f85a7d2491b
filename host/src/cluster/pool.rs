//! Open connections to the API server and their certificates, both replaced when they stop working.
//!
//! kube's client reads its certificates once, and keeps using idle connections that have died in silence. So a
//! connection that fails, a request that is given up unanswered, or a certificate that expires has a new client built.

mod direct;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use kube::config::AuthInfo;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::advice::{ConnectError, explained};
use super::credentials::source;
use super::renewable::{self, Renewable, Renewal, blocking};

/// A request that is given up after this long met a silent connection.
const SILENCE: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    config: kube::Config,
    timeout: Duration,
    /// Where its connections live.
    home: Handle,
    client: Arc<Renewable<kube::Client>>,
    stale: AtomicBool,
    parent: Option<Arc<Self>>,
}

impl Pool {
    /// Of the user it keeps only the certificates, which come from the plugin unless that `gives_token`.
    pub fn new(mut config: kube::Config, gives_token: bool, timeout: Duration) -> Result<Arc<Self>, ConnectError> {
        let AuthInfo { client_certificate, client_certificate_data, client_key, client_key_data, exec, .. } =
            config.auth_info;
        config.auth_info = AuthInfo {
            client_certificate,
            client_certificate_data,
            client_key,
            client_key_data,
            exec: exec.filter(|_| !gives_token),
            ..AuthInfo::default()
        };
        // Its retries repeat a POST, and can hide minutes.
        config.default_retry = false;
        Self::here(config, timeout, None)
    }

    /// Connections of its own, on the current runtime. They lead the same way, so their failure invalidates these too.
    pub fn fork(self: &Arc<Self>) -> Result<Arc<Self>, ConnectError> {
        Self::here(self.config.clone(), self.timeout, Some(self.clone()))
    }

    fn here(config: kube::Config, timeout: Duration, parent: Option<Arc<Self>>) -> Result<Arc<Self>, ConnectError> {
        let client = Renewable::new(source(&config.auth_info), timeout, renewable::runtime()?);
        Ok(Arc::new(Self { config, timeout, home: Handle::current(), client, stale: AtomicBool::new(false), parent }))
    }

    /// Has the client replaced before a later request. That reads the certificates again, from their files or their
    /// plugin, and leaves behind the idle connections, which tend to die together.
    pub fn invalidate(&self) {
        self.stale.store(true, Ordering::Relaxed);
        if let Some(parent) = &self.parent {
            parent.invalidate();
        }
    }

    pub async fn client(&self) -> Result<kube::Client, ConnectError> {
        let is_valid = |client: &kube::Client| client.valid_until().is_none_or(|end| jiff::Timestamp::now() < end);
        let client = self.client.get(|old| {
            let is_stale = self.stale.swap(false, Ordering::Relaxed);
            (is_stale || !old.is_some_and(is_valid)).then(|| self.connect())
        });
        client.await
    }

    fn connect(&self) -> Renewal<kube::Client> {
        let (config, home) = (self.config.clone(), self.home.clone());
        let connect = move || {
            let _entered = home.enter();
            direct::client(config).map_err(|error| explained(&error))
        };
        blocking(connect).boxed()
    }

    /// Why the certificates may be out of date.
    pub fn problem(&self) -> Option<String> {
        self.client.problem()
    }

    /// To be held while a reply is awaited, since whoever gives up on it just drops the future.
    pub fn in_flight(&self) -> InFlight<'_> {
        InFlight { pool: self, since: Some(Instant::now()) }
    }
}

pub(super) struct InFlight<'a> {
    pool: &'a Pool,
    since: Option<Instant>,
}

impl InFlight<'_> {
    pub fn answered(mut self) {
        self.since = None;
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.since.is_some_and(|since| since.elapsed() >= SILENCE) {
            self.pool.invalidate();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_long_wait_in_vain_invalidates_the_connections() {
        let main = Pool::new(kube::Config::new("http://127.0.0.1:1".parse().unwrap()), false, SILENCE).unwrap();
        let pool = main.fork().unwrap();
        drop(pool.in_flight());
        let (slow, silent) = (pool.in_flight(), pool.in_flight());
        tokio::time::advance(SILENCE).await;
        slow.answered();
        assert!(!pool.stale.load(Ordering::Relaxed));
        drop(silent);
        assert!(pool.stale.load(Ordering::Relaxed) && main.stale.load(Ordering::Relaxed));
    }
}

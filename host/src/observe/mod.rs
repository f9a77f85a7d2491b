//! What the host shows of its work: the log, metrics, history, status page, dry runs and recordings.

pub mod dry_run;
pub mod history;
mod log;
mod metrics;
pub mod recording;
pub mod redact;
mod roster;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
pub use dry_run::one_line;
use http::{StatusCode, header};
pub use metrics::Metrics;
pub use roster::{Member, Roster, Snapshot};
pub use status::Options as ObserveOptions;

use crate::controller::Observer;

pub struct Observability {
    pub roster: Arc<Roster>,
    pub metrics: Arc<Metrics>,
    status: status::Insight,
}

impl Observability {
    pub fn new(options: &ObserveOptions, dry_run: bool, lease: &str) -> anyhow::Result<Self> {
        let roster = Arc::new(Roster::default());
        let status = status::Insight::new(options, dry_run, &roster)?;
        Ok(Self { roster, metrics: Arc::new(Metrics::new(lease)), status })
    }

    pub fn observers(&self, controller: &str) -> Vec<Arc<dyn Observer>> {
        [self.status.observers(), vec![Arc::new(log::Log), self.metrics.meter(controller)]].concat()
    }

    /// `/`, `/explain` and `/metrics`.
    pub fn routes(&self) -> Router {
        let (roster, metrics) = (self.roster.clone(), self.metrics.clone());
        let text_format = || [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
        // A scrape waits for the caches' locks, which this thread must not.
        let scrape = move || async move {
            let text = tokio::task::spawn_blocking(move || metrics.render(&roster.snapshot())).await;
            text.map(|text| (text_format(), text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        self.status.routes().route("/metrics", get(scrape))
    }
}

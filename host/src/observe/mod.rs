//! What the host shows of its work.
//!
//! A controller reports each event and reconcile to one observer, `redact::Redactor`, which passes it on without its
//! Secrets to the sinks: `log`, `metrics`, `history`, `dry_run` and `recording`. The routes in `status` answer from the
//! history, and from the `roster` of what is running.

mod candidates;
mod dry_run;
mod fault;
mod field_change;
mod history;
mod log;
mod log_rate;
mod metrics;
mod record;
pub mod recording;
mod redact;
mod roster;
pub mod shards;
mod spool;
mod status;
mod stderr;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
pub use candidates::{CandidateState, CandidateSummary, Finding};
pub use fault::{Fault, FaultReason};
pub use metrics::Metrics;
pub use roster::{Member, Roster, Snapshot, Unserved};
pub use shards::ShardStatus;
pub use status::{Election, Informant, is_local};
pub use stderr::Stderr;
pub use text::one_line;

use self::dry_run::DryRun;
use self::history::History;
use self::log::Log;
use self::recording::Recorder;
use self::redact::{Redactor, Sink};
use self::status::StatusRoutes;
use crate::controller::Observer;
use crate::manifest::Program;

#[derive(clap::Args)]
pub struct ObserveOptions {
    /// The memory for the history behind `explain` and the status page; 0 turns it off
    #[arg(long, default_value = "4Mi", value_name = "SIZE", value_parser = size)]
    history_size: u64,
    /// Serve the status page and explanations to every peer, not only to loopback ones
    #[arg(long)]
    expose_status: bool,
    /// The form of a dry run's plans; JSON is one plan a line
    #[arg(short, long, value_parser = ["text", "json"], value_name = "FORMAT", requires = "dry_run")]
    output: Option<String>,
    /// Store every decision in this directory, for `trimtab replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// The most that the recording may take; its oldest records make room
    #[arg(long, default_value = "256Mi", value_name = "SIZE", value_parser = record_size, requires = "record")]
    record_size: u64,
    /// Record Secrets' data too, so that every decision can be replayed; guard the recording as you do them
    #[arg(long, requires = "record")]
    record_secrets: bool,
}

fn size(text: &str) -> anyhow::Result<u64> {
    crate::manifest::parse_bytes(text.trim_end_matches('B')).context("expected a size such as 4Mi or 1Gi")
}

fn record_size(text: &str) -> anyhow::Result<u64> {
    let bytes = size(text)?;
    anyhow::ensure!(bytes > 0, "must be more than 0");
    Ok(bytes)
}

pub struct Observability {
    pub roster: Arc<Roster>,
    pub metrics: Arc<Metrics>,
    /// Those that all controllers share.
    sinks: Vec<Arc<dyn Sink>>,
    dry_run: Option<Arc<DryRun>>,
    recorder: Option<Arc<Recorder>>,
    status: StatusRoutes,
}

impl Observability {
    /// `lease` names the Lease in the leader's metric.
    pub fn new(options: &ObserveOptions, dry_run: bool, lease: &str) -> anyhow::Result<Self> {
        crate::wasm::log_fallbacks();
        let mut sinks = Vec::<Arc<dyn Sink>>::new();
        let history =
            (options.history_size > 0).then(|| Arc::new(History::new(options.history_size as usize, dry_run)));
        if let Some(history) = &history {
            sinks.push(history.clone());
        }
        let (mut printer, mut recorder) = (None, None);
        if dry_run {
            sinks.push(printer.insert(Arc::new(DryRun::new(options.output.as_deref() == Some("json"))?)).clone());
        }
        if let Some(directory) = &options.record {
            let opened = Recorder::new(directory, options.record_size, options.record_secrets);
            let opened = opened.with_context(|| format!("cannot record in {}", directory.display()))?;
            sinks.push(recorder.insert(Arc::new(opened)).clone());
        }
        let roster = Arc::new(Roster::default());
        let status = StatusRoutes { roster: roster.clone(), history, dry_run, exposed: options.expose_status };
        Ok(Self { roster, metrics: Arc::new(Metrics::new(lease)), sinks, dry_run: printer, recorder, status })
    }

    /// Lets go of what it kept for any other controller or policy.
    pub fn retain(&self, in_use: &[&Arc<Program>]) {
        self.metrics.retain(in_use);
        let names = BTreeSet::from_iter(in_use.iter().map(|program| program.manifest.name.as_str()));
        if let Some(history) = &self.status.history {
            history.retain(|name| names.contains(name));
        }
        if let Some(dry_run) = &self.dry_run {
            dry_run.retain(|name| names.contains(name));
        }
    }

    /// Before the process ends: gives the last plans and records a moment to get out.
    pub fn finish(&self) {
        if let Some(dry_run) = &self.dry_run {
            dry_run.finish();
        }
        if let Some(recorder) = &self.recorder {
            recorder.finish();
        }
    }

    pub fn observers(&self, controller: &str) -> Vec<Arc<dyn Observer>> {
        let mut sinks = self.sinks.clone();
        sinks.push(Arc::new(Log::new(self.metrics.dropped_lines(controller))));
        sinks.push(self.metrics.sink(controller));
        vec![Arc::new(Redactor::new(sinks))]
    }

    /// `/`, `/explain` and `/metrics`.
    pub fn routes(&self) -> Router {
        self.status.clone().into_router().merge(self.metrics.clone().into_router(self.roster.clone()))
    }
}

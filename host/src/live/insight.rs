//! The means of seeing why: their flags, observers and routes.

use std::sync::Arc;

use super::Roster;
use crate::controller::Observer;

#[derive(clap::Args)]
#[group(id = "insight")]
pub struct Options {}

pub struct Insight {
    observers: Vec<Arc<dyn Observer>>,
}

impl Insight {
    pub fn new(_options: &Options, _dry_run: bool, _roster: &Arc<Roster>) -> anyhow::Result<Self> {
        Ok(Self { observers: Vec::new() })
    }

    /// For every controller.
    pub fn observers(&self) -> Vec<Arc<dyn Observer>> {
        self.observers.clone()
    }

    pub fn routes(&self) -> axum::Router {
        axum::Router::new()
    }

    /// Every controller has stopped, and the process is about to exit.
    pub fn finish(self) {}
}

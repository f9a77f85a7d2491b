//! What all policies of a process share.

use std::sync::Arc;

use wasmtime::{Engine, Store};

use super::fallback::Fallback;
use super::rewind::Point;
use super::slots::{Permit, Slots};
use super::spares::Spares;
use super::state::StoreState;
use super::ticker::Ticker;
use super::v1::Functions;
use crate::scheduler::{Evict, Idle};

pub struct Machine {
    pub engine: Engine,
    pub slots: Arc<Slots>,
    pub spares: Spares<Sandbox>,
    /// The instances of policies with `reuse`.
    pub reused: Spares<Sandbox>,
    pub ticker: Ticker,
}

impl Machine {
    pub fn new(engine: Engine) -> std::io::Result<Self> {
        let (slots, spares, reused) = Default::default();
        Ok(Self { ticker: Ticker::start(engine.clone())?, engine, slots, spares, reused })
    }
}

impl Evict for Machine {
    /// A rewound instance is the cheaper to replace.
    fn evict(&self) {
        drop(self.spares.take_oldest().or_else(|| self.reused.take_oldest()));
    }
}

/// The room for one instance.
pub struct Sandbox {
    pub store: Store<StoreState>,
    /// Once it is configured.
    pub functions: Option<Functions>,
    /// The state that it goes back to after a call, or why it has none.
    pub point: Result<Point, Fallback>,
    /// After the store, which must give its slots back first.
    pub permit: Permit,
    /// Its part of `--call-memory`, between calls.
    pub idle: Idle,
}

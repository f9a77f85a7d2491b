//! Notices a key that keeps waking itself by rewriting the same fields.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Backoff, FieldPath, Target};

const REWRITES_ALLOWED: u32 = 10;
/// Past this many, fields that were written only once are forgotten.
const MOST_FIELDS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotLoop {
    pub target: Target,
    pub fields: Vec<FieldPath>,
    pub delay: Duration,
}

impl HotLoop {
    pub fn message(&self) -> String {
        let fields = self.fields.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        format!("every reconcile rewrites {fields} of {} and so causes the next; slowing it down", self.target)
    }
}

/// For one key: how often each field has been rewritten since someone else last woke the key.
#[derive(Default, PartialEq)]
pub struct Breaker {
    rewrites: BTreeMap<(Target, FieldPath), u32>,
}

impl Breaker {
    /// Something other than this host's writes woke the key.
    pub fn reset(&mut self) {
        self.rewrites.clear();
    }

    pub fn is_counting(&self) -> bool {
        !self.rewrites.is_empty()
    }

    /// Counts a reconcile that only this host's writes caused. One that writes nothing leaves the count
    /// alone: where two controllers fight, each also wakes itself in between and finds nothing to do.
    pub fn record(&mut self, written: &[(Target, Vec<FieldPath>)]) -> Option<HotLoop> {
        let fields =
            written.iter().flat_map(|(target, fields)| fields.iter().map(|field| (target.clone(), field.clone())));
        let fields: BTreeSet<_> = fields.collect();
        if fields.is_empty() {
            return None;
        }
        let counts = &mut self.rewrites;
        if counts.len() > MOST_FIELDS {
            counts.retain(|field, count| *count > 1 || fields.contains(field));
        }
        for field in &fields {
            *counts.entry(field.clone()).or_default() += 1;
        }
        let looping: Vec<_> = fields.iter().filter(|field| counts[field] >= REWRITES_ALLOWED).collect();
        let worst = looping.iter().max_by_key(|field| counts[field])?;
        Some(HotLoop {
            target: worst.0.clone(),
            fields: looping.iter().filter(|field| field.0 == worst.0).map(|field| field.1.clone()).collect(),
            delay: Backoff::HOT_LOOP.after(counts[worst] - REWRITES_ALLOWED),
        })
    }
}

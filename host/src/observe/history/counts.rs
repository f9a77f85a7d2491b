//! How much has passed each stage of a controller since its version was loaded.

use crate::controller::{Effect, Pass};
use crate::decide::{Answer, Route, RouteEnd};
use crate::manifest::{Program, Source};
use crate::model::{Role, Verdict};

#[derive(Clone, Default)]
pub struct Counts {
    /// In the manifest's order, as far as any has had an event.
    pub sources: Vec<SourceCounts>,
    pub reconciles: u64,
    pub failed: u64,
    pub written: u64,
    pub suppressed: u64,
    pub refused: u64,
    pub withheld: u64,
}

#[derive(Clone, Default)]
pub struct SourceCounts {
    pub events: u64,
    /// Changes to no field that a policy needs.
    pub ignored: u64,
    /// In the source's order, as far as any has been reached.
    pub predicates: Vec<Verdicts>,
    pub mapped: u64,
    pub unmapped: u64,
    /// Calls of a predicate or the mapper.
    pub failed: u64,
    /// Keys that were woken because they had read the object.
    pub readers: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Verdicts {
    pub kept: u64,
    pub dropped: u64,
}

fn at<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    items.resize_with(items.len().max(index + 1), T::default);
    &mut items[index]
}

impl Counts {
    pub(super) fn of(&mut self, program: &Program, source: &Source) -> &mut SourceCounts {
        let index = program.manifest.sources.iter().position(|ours| std::ptr::eq(ours, source));
        at(&mut self.sources, index.unwrap_or_default())
    }

    pub(super) fn reconciled(&mut self, pass: &Pass) {
        self.reconciles += 1;
        self.failed += u64::from(pass.failed());
        for step in &pass.steps {
            match step.effect {
                Effect::Written(_) => self.written += 1,
                Effect::Suppressed => self.suppressed += 1,
                Effect::Refused(_) | Effect::Stale(_) => self.refused += 1,
                Effect::Withheld { .. } => self.withheld += 1,
                Effect::Done => {}
            }
        }
    }
}

impl SourceCounts {
    pub(super) fn routed(&mut self, source: &Source, route: &Route) {
        self.events += 1;
        self.failed += route.decisions.iter().filter(|decision| decision.answer.is_err()).count() as u64;
        let asked = route.decisions.iter().filter(|decision| decision.input.role() == Role::Predicate);
        for (index, decision) in asked.enumerate() {
            match decision.answer {
                Ok(Answer::Verdict(Verdict::Drop(_))) => at(&mut self.predicates, index).dropped += 1,
                _ => at(&mut self.predicates, index).kept += 1,
            }
        }
        match route.end {
            RouteEnd::Unchanged { .. } if source.predicates.is_empty() => self.ignored += 1,
            RouteEnd::Unchanged { .. } => at(&mut self.predicates, route.decisions.len()).dropped += 1,
            RouteEnd::Keys(_) => self.mapped += 1,
            RouteEnd::Unmapped(_) => self.unmapped += 1,
            RouteEnd::Dropped { .. } | RouteEnd::Failed(_) => {}
        }
    }
}

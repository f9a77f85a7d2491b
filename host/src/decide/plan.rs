//! Asks a reconciler for its plan, and checks it. Running, testing and replaying all come through here.

use super::check::{CheckedPlan, check};
use super::decision::{Answer, Decision, Input, Moment};
use super::reject::invalid;
use super::session::{View, decide};
use crate::manifest::Program;
use crate::model::Failure;

pub struct Planned {
    pub decision: Decision,
    /// The error is the policy's own failure, or why its plan is refused.
    pub checked: Result<CheckedPlan, Failure>,
}

pub fn plan(program: &Program, input: Input, moment: Moment, view: &mut dyn View) -> Planned {
    let decision = decide(&program.manifest.sources, program.reconciler(), input, moment, view);
    view.begin_check();
    let checked = match &decision.answer {
        Ok(Answer::Plan(plan)) => check(&program.manifest, &decision, plan, view),
        Ok(_) => invalid("the reconciler returned no plan"),
        Err(failure) => Err(failure.clone()),
    };
    Planned { decision, checked }
}

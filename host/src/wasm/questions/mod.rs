//! Answers `ask`, and reads the plans of `dispatch`. `docs/dispatch.md` lists the names and their documents.
//!
//! This runs natively on whatever a policy hands over, where no tick can stop it. So nothing here may panic, its work
//! is in proportion to the arguments and the reads, and each loop reserves its memory, which is also a checkpoint.
//! Objects and actions stay text unless a question needs their tree. No error quotes a value, which may be a Secret's.

mod arguments;
mod calls;
mod conditions;
mod context;
mod draft;
mod object;
mod owners;
mod plan;
mod reads;
mod setup;
#[cfg(test)]
mod tests;

pub use plan::plan;
pub use setup::Setup;

use self::arguments::{Arguments, invalid};
use self::context::{Context, Stop};
use super::v1::Parser;
use crate::model::{Failure, Host, Shown, truncated};

/// What the host keeps for an argument, beside its text.
const BYTES_PER_ARGUMENT: usize = 64;

/// The inner error goes to the policy, and the outer one ends its call.
pub fn answer(
    host: &mut dyn Host,
    setup: &Setup,
    name: &str,
    arguments: &[String],
) -> Result<Result<Vec<Shown>, String>, Failure> {
    let parser = Parser::of_question();
    parser.reserve(arguments.iter().map(|text| BYTES_PER_ARGUMENT + text.len()).sum())?;
    let answer = ask(&Context::new(host, setup, &parser), name, Arguments::new(name, arguments, &parser));
    parser.refund();
    match answer {
        Ok(documents) => Ok(Ok(documents)),
        Err(Stop::Told(error)) => Ok(Err(error)),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

fn ask<'a>(cx: &Context<'a>, name: &str, arguments: Arguments<'a>) -> Result<Vec<Shown>, Stop> {
    let documents = match name {
        "get" => reads::get(cx, arguments),
        "find" => return reads::find(cx, arguments),
        "count" => reads::count(cx, arguments),
        "sum" => reads::sum(cx, arguments),
        "keys" => reads::keys(cx, arguments),
        "objects" => reads::objects(cx, arguments),
        "now" => reads::now(cx, arguments),
        "random" => reads::random(cx, arguments),
        "log" => reads::log(cx, arguments),
        "refusals" => reads::refusals(cx, arguments),
        "released" => reads::released(cx, arguments),
        "progress" => reads::progress(cx, arguments),
        "callIds" => reads::call_ids(cx, arguments),
        "polled" => reads::polled(cx, arguments),
        "changes" => reads::changes(cx, arguments),
        "ancestors" => owners::ancestors(cx, arguments),
        "descendants" => owners::descendants(cx, arguments),
        "dependents" => owners::dependents(cx, arguments),
        "owned" => owners::owned(cx, arguments),
        "children" => owners::children(cx, arguments),
        "finalizerStage" => owners::finalizer_stage(cx, arguments),
        "finalizerPlan" => owners::finalizer_plan(cx, arguments),
        "status" => conditions::status(cx, arguments),
        "validCondition" => conditions::valid_condition(cx, arguments),
        "conditionOrRefusal" => conditions::condition_or_refusal(cx, arguments),
        "calls" => calls::calls(cx, arguments),
        _ => Err(invalid(format!("asked {:?}, which this trimtab does not know", truncated(name, 64))).into()),
    };
    Ok(documents?.into_iter().map(Shown::from).collect())
}

//! Reads the plan that a reconciler returned, within the limits of one that it returned as the WIT's record.

use super::arguments::invalid;
use super::draft::Draft;
use super::object::{check_key, check_kind};
use crate::model::{Action, Failure, Outcome, Peer, Plan, scan};
use crate::wasm::v1::{Parser, charge_actions, clipped, numbered};

/// Takes a head, and then one document for each action.
pub fn plan(documents: Vec<String>) -> Result<Plan, Failure> {
    let mut documents = documents.into_iter();
    let head = documents.next().ok_or_else(|| invalid("the plan has no head"))?;
    charge_actions(documents.as_slice().iter().map(String::len))?;
    let parser = Parser::of_plan();
    parser.reserve(head.len())?;
    let Draft { keep_going, outcome, .. } = Draft::new(parser.parse(&head, "the head of a plan")?, Vec::new());
    let outcome = match outcome {
        Outcome::Retry(cause) => Outcome::Retry(clipped(cause)),
        Outcome::GiveUp(cause) => Outcome::GiveUp(clipped(cause)),
        other => other,
    };
    let actions = documents.enumerate().map(|(index, text)| action(&text, &parser).map_err(numbered("action", index)));
    Ok(Plan { actions: actions.collect::<Result<_, _>>()?, keep_going, outcome })
}

fn action(text: &str, parser: &Parser) -> Result<Action, Failure> {
    // The limits on size and depth are for the body alone, so it is parsed apart from what surrounds it.
    let action = match split_at_body(text) {
        None => parser.parse(text, "an action")?,
        Some([before, raw, after]) => {
            let mut action = parser.parse(&[before, "null", after].concat(), "an action")?;
            if let Action::Apply { object: body, .. } | Action::Create { object: body } | Action::Patch { body, .. } =
                &mut action
            {
                *body = parser.body(raw)?;
            }
            action
        }
    };
    check_names(&action)?;
    Ok(action)
}

/// The text before the object or the patch, that value, and the text after it.
fn split_at_body(text: &str) -> Option<[&str; 3]> {
    let mut scanner = scan::Scanner::new(text);
    scanner.require(b'{')?;
    let member = match &*scan::string(scanner.member()??)? {
        "apply" | "create" => "object",
        "patch" => "body",
        _ => return None,
    };
    scanner.enter(member)?;
    let body = scanner.value()?;
    let end = scanner.position();
    Some([text.get(..end - body.len())?, body, text.get(end..)?])
}

fn check_names(action: &Action) -> Result<(), Failure> {
    match action {
        Action::RequireUnchanged { target }
        | Action::Patch { target, .. }
        | Action::Delete { target, .. }
        | Action::Evict { target }
        | Action::SetCondition { target, .. }
        | Action::AddFinalizer { target, .. }
        | Action::RemoveFinalizer { target, .. }
        | Action::Notify { target, .. } => check_kind(&target.kind).and(check_key(&target.key)),
        Action::Call { request, .. } | Action::Poll { request, .. } => match &request.peer {
            Peer::Pod(endpoint) | Peer::Service(endpoint) => check_key(&endpoint.key),
            Peer::Origin(_) => Ok(()),
        },
        Action::Exec { request, .. } => check_key(&request.pod),
        Action::Apply { .. }
        | Action::Create { .. }
        | Action::Forget { .. }
        | Action::Count { .. }
        | Action::Gauge { .. } => Ok(()),
    }
}

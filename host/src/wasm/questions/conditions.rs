//! The questions about status and its conditions.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_logic::refusal::{self, Address, Ending, Refusal, Write};
use trimtab_logic::{Plan, condition};

use super::arguments::Arguments;
use super::context::{Answer, Context, document};
use super::draft::{Draft, set_status};
use super::object::Document;
use crate::model::{Action, Failure, Target, scan};
use crate::wasm::v1::{Parser, numbered, short};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    r#type: String,
    status: Status,
    reason: String,
    #[serde(default)]
    message: String,
}

#[derive(Serialize, Deserialize)]
enum Status {
    True,
    False,
    Unknown,
}

impl Condition {
    fn set_on(self, target: &Target) -> Action {
        let status = match self.status {
            Status::True => Some(true),
            Status::False => Some(false),
            Status::Unknown => None,
        };
        let Self { r#type: name, reason, message, .. } = self;
        Action::SetCondition { target: target.clone(), name, status, reason, message }
    }
}

pub fn status(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let object = arguments.object()?;
    let members: Map<String, Value> = arguments.parse("a map of members")?;
    let if_unchanged = arguments.parse("a boolean")?;
    arguments.end()?;
    cx.parser.reserve_tree(object.at(&["status"]).unwrap_or_default())?;
    cx.documents([set_status(&object, members.into(), if_unchanged)])
}

pub fn valid_condition(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let mut condition: Condition = arguments.parse("a condition")?;
    arguments.end()?;
    condition::make_valid(&mut condition.reason, &mut condition.message);
    cx.documents([condition])
}

pub fn condition_or_refusal(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let target = arguments.target()?;
    let condition: Condition = arguments.parse("a condition")?;
    let mut plan = arguments.plan()?;
    let refused = cx.host().refusals()?;
    let mut written = Vec::new();
    if !refused.is_empty() {
        for (index, action) in plan.actions.iter().enumerate() {
            written.push(Written::by(action, cx.parser).map_err(numbered("action", index))?);
        }
    }
    let refusals = refused.iter().map(|it| Refusal { address: address(&it.target), message: &it.message });
    let writes = written.iter().map(|written| written.as_ref().map(Written::as_write));
    let account = |bytes| cx.parser.reserve(bytes);
    let decision = refusal::decide(address(&target), writes, plan.keep_going, &Vec::from_iter(refusals), account)?;
    if let Some((place, message)) = decision.report {
        let report = Condition {
            r#type: condition.r#type.clone(),
            status: Status::False,
            reason: refusal::REASON.into(),
            message,
        };
        plan.actions.insert(place, document(&report.set_on(&target)).into());
    }
    let plan = match decision.ending {
        Ending::SetCondition => Draft { keep_going: false, ..plan }.push(&condition.set_on(&target)),
        Ending::RequeueAfter(delay) => plan.requeue_after(delay),
    };
    Ok(plan.into_documents())
}

fn address(Target { kind, key }: &Target) -> Address<'_> {
    Address { name: key.name(), namespace: key.namespace(), kind: &kind.kind, api_version: &kind.api_version }
}

/// What an action changes.
struct Written {
    target: Target,
    prefix: Option<String>,
    sets_status: bool,
}

impl Written {
    /// It reads no more of the action than its address.
    fn by(action: &str, parser: &Parser) -> Result<Option<Self>, Failure> {
        let Some((name, value)) = scan::members(action).next() else { return Ok(None) };
        let member = |name| scan::at(value, &[name]).unwrap_or("null");
        let mut prefix = None;
        let target = match &*name {
            "apply" | "create" => {
                let object = member("object");
                if let Some(text) = scan::string_at(object, &["metadata", "generateName"]).filter(|_| name == "create")
                {
                    prefix = Some(short(&text, "a generateName")?.to_owned());
                }
                Document::read(object.into(), parser)?.target
            }
            "patch" | "delete" | "evict" | "setCondition" | "addFinalizer" | "removeFinalizer" => {
                parser.parse(member("target"), "a target")?
            }
            _ => return Ok(None),
        };
        let sets_status =
            name == "setCondition" || scan::string(member("subresource")).is_some_and(|it| it == "status");
        Ok(Some(Self { target, prefix, sets_status }))
    }

    fn as_write(&self) -> Write<'_> {
        Write { address: address(&self.target), prefix: self.prefix.as_deref(), sets_status: self.sets_status }
    }
}

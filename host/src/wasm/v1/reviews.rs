//! The arguments and results of validators, mutators and converters.

use serde::Deserialize;
use serde_json::Value;
use wasmtime::component::{ComponentType, Lift, Lower};

use super::results::{answered, parsed_object};
use super::views::{Fallible, KeyView, KindView};
use crate::model::{AdmissionOperation, AdmissionRequest, Denial, Failure, FieldCause, Reply, UserInfo, limits};
use crate::wasm::state::clip;

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum OperationView {
    #[component(name = "create")]
    Create,
    #[component(name = "update")]
    Update,
    #[component(name = "delete")]
    Delete,
    #[component(name = "connect")]
    Connect,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct UserView<'a> {
    name: &'a str,
    uid: &'a str,
    groups: &'a [String],
    extra: Vec<(&'a str, &'a [String])>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct RequestView<'a> {
    kind: KindView<'a>,
    subresource: Option<&'a str>,
    key: KeyView<'a>,
    operation: OperationView,
    user: UserView<'a>,
    #[component(name = "dry-run")]
    dry_run: bool,
    object: Option<String>,
    #[component(name = "old-object")]
    old_object: Option<String>,
}

impl<'a> RequestView<'a> {
    pub fn of(request: &'a AdmissionRequest) -> Self {
        let UserInfo { username, uid, groups, extra } = &request.user;
        let extra = extra.iter().map(|(name, values)| (name.as_str(), values.as_slice())).collect();
        Self {
            kind: KindView::of(&request.kind),
            subresource: request.subresource.as_deref(),
            key: KeyView::of(&request.key),
            operation: match request.operation {
                AdmissionOperation::Create => OperationView::Create,
                AdmissionOperation::Update => OperationView::Update,
                AdmissionOperation::Delete => OperationView::Delete,
                AdmissionOperation::Connect => OperationView::Connect,
            },
            user: UserView { name: username, uid, groups, extra },
            dry_run: request.dry_run,
            object: request.object.as_ref().map(Value::to_string),
            old_object: request.old_object.as_ref().map(Value::to_string),
        }
    }
}

#[derive(ComponentType, Lift, Default, Deserialize)]
#[component(record)]
#[serde(default, deny_unknown_fields)]
pub struct RawCause {
    field: String,
    message: String,
}

#[derive(ComponentType, Lift, Default, Deserialize)]
#[component(record)]
#[serde(default, deny_unknown_fields)]
pub struct RawDenial {
    message: String,
    causes: Vec<RawCause>,
}

#[derive(ComponentType, Lift, Default, Deserialize)]
#[component(record)]
#[serde(default, deny_unknown_fields)]
pub struct RawRuling {
    denial: Option<RawDenial>,
    warnings: Vec<String>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct RawMutation {
    pub(super) object: String,
    pub(super) warnings: Vec<String>,
}

/// The API server puts each into a header, and drops one that has a control character.
fn warnings(raw: &[String]) -> Vec<String> {
    raw.iter().take(limits::REMARKS_PER_REVIEW).map(|warning| clip(warning).replace(char::is_control, " ")).collect()
}

/// Too much text is cut, and not refused: under `failurePolicy: Ignore` a failure would let the request in.
pub fn ruling(answer: Fallible<RawRuling>) -> Result<Reply, Failure> {
    let raw = answered(answer)?;
    let mut reply = Reply { warnings: warnings(&raw.warnings), ..Reply::default() };
    if let Some(RawDenial { message, causes }) = raw.denial {
        let causes = causes.iter().take(limits::REMARKS_PER_REVIEW);
        let causes = causes.map(|it| FieldCause { field: clip(&it.field).into(), message: clip(&it.message).into() });
        reply.denial = Some(Denial { message: clip(&message).into(), causes: causes.collect() });
    }
    Ok(reply)
}

pub fn mutation(answer: Fallible<RawMutation>) -> Result<Reply, Failure> {
    let raw = answered(answer)?;
    Ok(Reply { object: Some(parsed_object(&raw.object)?), warnings: warnings(&raw.warnings), denial: None })
}

pub fn conversion(answer: Fallible<String>) -> Result<Reply, Failure> {
    Ok(Reply { object: Some(parsed_object(&answered(answer)?)?), ..Reply::default() })
}

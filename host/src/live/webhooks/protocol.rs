//! `AdmissionReview` and `ConversionReview`, as the API server sends and takes them.
//!
//! kube's types parse an object whole with its request, so one that is nested too deeply could not even be refused.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::decide::{CheckedReply, drop_managed_fields};
use crate::manifest::{AdmissionRule, FailurePolicy};
use crate::model::{AdmissionOperation, AdmissionRequest, Failure, FailureKind, Key, UserInfo, scan, tree};

#[derive(Deserialize)]
pub(super) struct Envelope<T> {
    pub request: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireAdmission<'a> {
    pub uid: String,
    resource: WireResource,
    sub_resource: Option<String>,
    #[serde(default)]
    name: String,
    namespace: Option<String>,
    operation: AdmissionOperation,
    #[serde(default)]
    user_info: UserInfo,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct WireResource {
    #[serde(default)]
    group: String,
    version: String,
}

#[derive(Deserialize)]
pub(super) struct WireConversion<'a> {
    pub uid: String,
    #[serde(rename = "desiredAPIVersion")]
    pub api_version: String,
    #[serde(borrow)]
    pub objects: Vec<&'a RawValue>,
}

pub(super) fn object(raw: &RawValue) -> Result<Value, Failure> {
    tree_of(raw.get())
}

fn tree_of(text: &str) -> Result<Value, Failure> {
    tree::exact(text).map_err(|cause| Failure::new(FailureKind::Invalid, format!("cannot read the object: {cause}")))
}

/// `managedFields` would be most of the tree, so it is cut out of the text first.
fn without_managed_fields(raw: &RawValue) -> Result<Value, Failure> {
    let text = raw.get();
    let Some(managed) = scan::at(text, &["metadata", "managedFields"]) else { return tree_of(text) };
    let start = managed.as_ptr().addr() - text.as_ptr().addr();
    let mut object = tree_of(&[&text[..start], "0", &text[start + managed.len()..]].concat())?;
    drop_managed_fields(&mut object);
    Ok(object)
}

impl WireAdmission<'_> {
    /// Fails for a request that was sent for another version of the rule.
    pub fn read(&self, rule: &AdmissionRule) -> Result<AdmissionRequest, Failure> {
        let WireResource { group, version } = &self.resource;
        let subresource = self.sub_resource.clone().filter(|name| !name.is_empty());
        if format!("{group}/{version}").trim_start_matches('/') != &*rule.kind.api_version
            || subresource != rule.subresource
        {
            return Err(Failure::new(FailureKind::Invalid, format!("this webhook is for {}", rule.describe())));
        }
        let side = |raw: Option<&RawValue>| raw.map(without_managed_fields).transpose();
        // A Namespace is sent as if it lay within itself.
        let namespace = self.namespace.as_deref().filter(|_| (&**group, &*rule.kind.kind) != ("", "Namespace"));
        Ok(AdmissionRequest {
            kind: rule.kind.clone(),
            key: Key::new(namespace, &self.name),
            operation: self.operation,
            user: self.user_info.clone(),
            dry_run: self.dry_run == Some(true),
            object: side(self.object)?,
            old_object: side(self.old_object)?,
            subresource,
        })
    }

    pub fn response(&self, mut fields: Value) -> Value {
        fields["uid"] = self.uid.as_str().into();
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": fields})
    }

    pub fn answer(&self, rule: &AdmissionRule, outcome: Result<CheckedReply, Failure>) -> Value {
        let CheckedReply { reply, patch } = match outcome {
            Ok(checked) => checked,
            Err(failure) => return self.response(failed(rule, &failure)),
        };
        let mut fields = json!({"allowed": reply.denial.is_none(), "warnings": reply.warnings});
        if let Some(denial) = &reply.denial {
            let cause = |it: &crate::model::FieldCause| json!({"reason": "FieldValueInvalid", "field": it.field, "message": it.message});
            let causes = Vec::from_iter(denial.causes.iter().map(cause));
            // Of an `Invalid`, kubectl prints only the causes.
            let is_invalid = denial.message.is_empty() && !causes.is_empty();
            let (code, reason) = if is_invalid { (422, "Invalid") } else { (403, "Forbidden") };
            let details =
                json!({"group": rule.kind.group(), "kind": rule.kind.kind, "name": self.name, "causes": causes});
            fields["status"] = json!({"code": code, "reason": reason, "message": denial.text(), "details": details});
        }
        if !patch.is_empty() {
            fields["patchType"] = "JSONPatch".into();
            fields["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
        }
        self.response(fields)
    }
}

/// What the API server would do about an error, but with its cause.
fn failed(rule: &AdmissionRule, failure: &Failure) -> Value {
    let message = format!("the policy {} failed: {failure}", rule.policy);
    match rule.failure_policy {
        FailurePolicy::Fail => {
            json!({"allowed": false, "status": {"code": 500, "reason": "InternalError", "message": message}})
        }
        FailurePolicy::Ignore => json!({"allowed": true, "warnings": [message.replace(char::is_control, " ")]}),
    }
}

impl WireConversion<'_> {
    pub fn answer(&self, outcome: Result<Vec<Value>, Failure>) -> Value {
        let mut response = json!({"uid": self.uid, "result": {"status": "Success"}});
        match outcome {
            Ok(objects) => response["convertedObjects"] = objects.into(),
            Err(failure) => response["result"] = json!({"status": "Failure", "message": failure.to_string()}),
        }
        let mut review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
        review["response"] = response;
        review
    }
}

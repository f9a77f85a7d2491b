//! A `Controller` document as it is written. The comments on its fields are what editors show.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::bind::RoleRef;
use super::forms::TextOr;
use super::header::API_VERSION;
use super::labels::LabelsEntry;
use super::spec::Verb;
use super::values::{ControllerName, DnsLabel, Period, Scalar, Whole};
use super::webhooks::{AdmissionEntry, ConversionEntry};
use crate::model::limits;

/// The schema's side of `decode_document`.
pub fn allow_anchors(schema: &mut Schema) {
    schema.insert("patternProperties".into(), json!({"^x-": {"description": "Ignored: a place for anchors."}}));
}

/// A controller's wiring and its grant: its policies can read and write what it lists, and nothing else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = allow_anchors)]
pub struct ControllerDocument {
    /// The version of this format.
    // `document_kind` has read this and `kind`.
    #[serde(default, rename = "apiVersion")]
    #[schemars(with = "String", extend("const" = API_VERSION))]
    _api_version: IgnoredAny,
    /// `Controller` for a manifest, `Test` for a case.
    #[serde(default, rename = "kind")]
    #[schemars(with = "String", extend("const" = "Controller"))]
    _kind: IgnoredAny,
    /// All but `name` is ignored.
    pub(super) metadata: ControllerMetadata,
    /// What wakes the controller, who decides, and what it may do.
    pub(super) spec: ControllerSpec,
    /// Ignored.
    #[serde(default, rename = "status")]
    #[schemars(with = "Value")]
    _status: IgnoredAny,
}

#[derive(Deserialize, JsonSchema)]
pub struct ControllerMetadata {
    /// At most 63 characters, and unique within a host.
    pub name: ControllerName,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ControllerSpec {
    /// Policies by name. A default policy with default settings needs no entry.
    #[serde(default)]
    pub policies: BTreeMap<String, PolicyEntry>,
    /// Bounds every read, write and call. Cluster-scoped kinds are not affected. Default: all.
    #[serde(default)]
    pub namespaces: Vec<DnsLabel>,
    /// The source whose objects are reconciled. Its events enqueue the object itself.
    // `{}` is the same as none, so validation decodes this.
    #[serde(default, rename = "for")]
    #[schemars(with = "Option<SourceEntry>")]
    pub primary: Value,
    /// Sources whose events are mapped to keys. A reconciler needs `for`, `watches` or both.
    #[serde(default)]
    pub watches: Vec<SourceEntry>,
    /// Sources with no wiring: a key runs again when something that it read there changes.
    #[serde(default)]
    pub reads: Vec<SourceEntry>,
    /// The policy that plans for each key. A controller with only `admission` or `conversion` has none.
    pub reconciler: Option<String>,
    /// Requests that the API server asks a policy about before it carries them out.
    #[serde(default)]
    pub admission: Vec<AdmissionEntry>,
    /// Custom kinds whose versions a policy converts.
    #[serde(default)]
    pub conversion: Vec<ConversionEntry>,
    /// What plans may change. Each kind must also be a source.
    #[serde(default)]
    pub writes: Vec<WriteEntry>,
    /// Whom plans may call over HTTP.
    #[serde(default)]
    pub calls: Vec<CallEntry>,
    /// How many keys are reconciled at once. Default: 8.
    pub workers: Option<Whole<1024>>,
    /// Splits the keys into this many shards, which the replicas share. Default: the leader runs all keys.
    pub shards: Option<Whole<{ limits::SHARDS }>>,
    /// How often every key runs again without a cause, such as `30m` or `7d`; `never` turns it off. Default: `10h`.
    pub resync: Option<Scalar>,
    /// `NAMESPACE:NAME` of an account to impersonate. With exactly one of `namespaces`, `NAME` will do.
    pub service_account: Option<TextOr<AccountEntry>>,
    /// Field managers that this controller replaces. An apply takes over their fields, and removes those it leaves out.
    #[serde(default)]
    pub former_managers: Vec<String>,
    /// Warnings that are not to be given again, by the name that each ends with, such as `write/Deployment`.
    #[serde(default)]
    pub accept_warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountEntry {
    /// The account's namespace.
    pub namespace: String,
    /// The account's name.
    pub name: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyEntry {
    /// A path from the manifest's directory, `builtin:NAME` or `oci://…`. Default: the default policy of this name.
    pub module: Option<String>,
    /// Refuses a module with any other digest. `trimtab check -o json` shows it.
    pub sha256: Option<String>,
    /// The policy's settings. It can refuse them on load.
    pub config: Option<Value>,
    /// What one call may use.
    #[serde(default)]
    pub limits: LimitsEntry,
    /// Keeps instances between calls, for heavy runtimes. Default: false.
    pub reuse: Option<bool>,
    /// Another version, which decides in shadow beside this one and never writes.
    pub candidate: Option<CandidateEntry>,
}

/// What it leaves out is as the policy has it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CandidateEntry {
    /// In any form that the policy's takes. Default: the policy's.
    pub module: Option<String>,
    /// Refuses a module with any other digest.
    pub sha256: Option<String>,
    /// Replaces the policy's settings whole. Default: the policy's.
    pub config: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitsEntry {
    /// From `64Ki` to `4Gi`. Default: `64Mi`.
    pub memory: Option<Scalar>,
    /// Processor time, start-up included, up to `10m`. Default: `1s`.
    pub time: Option<Period>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SourceEntry {
    /// As in the objects themselves, such as `apps/v1`.
    pub api_version: String,
    /// As in the objects themselves, such as `Deployment`.
    pub kind: String,
    /// A selector as `kubectl -l` takes it, a map with `matchLabels` and `matchExpressions`, or a map of labels.
    pub labels: Option<LabelsEntry>,
    /// As `kubectl --field-selector` takes it.
    pub field_selector: Option<String>,
    /// Some of the controller's namespaces. Default: all of them.
    #[serde(default)]
    pub namespaces: Vec<DnsLabel>,
    /// Whether reading it makes a key run again when the answer changes. Default: true under `reads`; elsewhere,
    /// only for events that pass the predicates.
    pub track: Option<bool>,
    /// With false, only under `reads`, there is no watch and no `find`: each `get` asks the API server.
    pub cache: Option<bool>,
    /// With true, a kind that is not installed counts as empty, and does not hold back readiness.
    pub optional: Option<bool>,
    /// The plural, for `trimtab rbac`, where it is irregular.
    pub resource: Option<DnsLabel>,
    /// Policies that this source's events must pass, in order. Not under `reads`.
    #[serde(default)]
    pub predicates: Vec<String>,
    /// The policy that turns an event into keys. Only under `watches`. Default: the object's controlling owner.
    pub mapper: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WriteEntry {
    /// As in one of the sources.
    pub api_version: String,
    /// As in one of the sources. It is written only in that source's namespaces.
    pub kind: String,
    /// What a plan may do to objects of this kind.
    #[serde(default)]
    pub verbs: Vec<Verb>,
    /// For a RoleBinding or ClusterRoleBinding: the roles on which `trimtab rbac` grants `bind`.
    #[serde(default)]
    pub bind: Vec<RoleRef>,
}

/// Has exactly one of `pod`, `service`, `origin` and `exec`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CallEntry {
    /// The matching Pods, which must be a source.
    pub pod: Option<PodEntry>,
    /// One Service.
    pub service: Option<ServiceEntry>,
    /// A scheme, host and port, such as `https://dns.example.org`.
    pub origin: Option<String>,
    /// Commands in the matching Pods, which must be a source.
    pub exec: Option<ExecEntry>,
    /// How many calls may be under way at once. Default: 100.
    pub max_concurrent: Option<Whole<100_000>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodEntry {
    /// Default: every port.
    pub port: Option<Whole<65_535>>,
    /// A selector, in any form that a source takes. Default: every Pod.
    pub labels: Option<LabelsEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecEntry {
    /// A selector, in any form that a source takes. Default: every Pod.
    pub labels: Option<LabelsEntry>,
    /// Default: every container.
    pub container: Option<DnsLabel>,
    /// The words with which a command must start. Default: every command.
    pub command: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceEntry {
    /// Default: each of the controller's namespaces.
    pub namespace: Option<DnsLabel>,
    /// The Service's name.
    pub name: DnsLabel,
    /// The Service's port.
    pub port: Whole<65_535>,
}

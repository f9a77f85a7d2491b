//! The kinds that a policy declares. This says what the types are; the host makes Kubernetes's schema of it.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Interval, Kind, MicroTime, Object, Quantity, Selector, Timestamp};

/// A CustomResourceDefinition, for [`Policy::crds`](crate::Policy::crds). `trimtab crd` prints it.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// const CACHE: Kind = Kind::new("example.com/v1", "Cache");
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Spec {
///     #[schemars(transform = Rule::new("self == oldSelf", "cannot be changed"))]
///     engine: String,
///     #[serde(default)]
///     replicas: u16,
/// }
///
/// let v1 = CrdVersion::new::<Spec>(CACHE).conditions().column(Column::condition("Ready"));
/// let crd = Crd::new(v1).short_name("ca");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Crd(Value);

impl Crd {
    /// A namespaced kind, whose objects are stored in this version.
    pub fn new(storage: CrdVersion) -> Self {
        Self(json!({"scope": "Namespaced", "names": {}, "versions": [storage.into_json(true)]}))
    }

    /// Another version of the same kind. If its schema differs, the manifest needs a `conversion`.
    pub fn version(mut self, version: CrdVersion) -> Self {
        push(&mut self.0["versions"], version.into_json(false));
        self
    }

    /// Its objects have no namespace.
    pub fn cluster_scoped(mut self) -> Self {
        self.0["scope"] = "Cluster".into();
        self
    }

    /// An irregular plural. Give the manifest's source the same as its `resource`.
    pub fn plural(mut self, plural: &str) -> Self {
        self.0["names"]["plural"] = plural.into();
        self
    }

    /// Adds a short name for kubectl.
    pub fn short_name(mut self, name: &str) -> Self {
        push(&mut self.0["names"]["shortNames"], name.into());
        self
    }

    /// Adds it to a category, such as `all`.
    pub fn category(mut self, name: &str) -> Self {
        push(&mut self.0["names"]["categories"], name.into());
        self
    }

    /// Adds these to the answer of `configure`, which is a JSON object with other members.
    // Inlined, so that nothing of it stays in a module that declares no kind.
    #[cfg(target_arch = "wasm32")]
    #[inline(always)]
    pub(crate) fn add_to_answer(crds: Vec<Self>, mut answer: String) -> String {
        if !crds.is_empty() {
            answer.pop();
            answer += &format!(r#","crds":{}}}"#, Value::from_iter(crds.into_iter().map(|crd| crd.0)));
        }
        answer
    }
}

/// One version of a [`Crd`].
#[derive(Debug)]
#[must_use]
pub struct CrdVersion {
    entry: Value,
    generator: SchemaGenerator,
}

impl CrdVersion {
    /// The version that `kind` names, whose `spec` is a `Spec`. The type's doc comment describes the kind.
    pub fn new<Spec: JsonSchema>(kind: Kind) -> Self {
        let mut generator = SchemaSettings::draft2020_12().into_generator();
        let spec = Spec::json_schema(&mut generator).to_value();
        let mut schema = json!({"type": "object", "required": ["spec"], "properties": {"spec": spec}});
        if let Some(description) = spec.get("description") {
            schema["description"] = description.clone();
        }
        Self { entry: json!({"apiVersion": kind.api_version(), "kind": kind.name(), "schema": schema}), generator }
    }

    /// A status subresource with the fields of `Status`, and with [`conditions`](Self::conditions).
    ///
    /// None of its own fields is required, since a plan writes status in parts.
    pub fn status<Status: JsonSchema>(mut self) -> Self {
        let mut status = Status::json_schema(&mut self.generator);
        status.ensure_object().remove("required");
        self.entry["schema"]["properties"]["status"] = status.to_value();
        self.conditions()
    }

    /// A status subresource with the `conditions` that [`Plan::set_condition`](crate::Plan::set_condition) writes.
    pub fn conditions(mut self) -> Self {
        self.entry["subresources"]["status"] = json!({});
        let status = &mut self.entry["schema"]["properties"]["status"];
        status["type"] = "object".into();
        let conditions = &mut status["properties"]["conditions"];
        if conditions.is_null() {
            *conditions = conditions_schema();
        }
        self
    }

    /// A scale subresource, from paths such as `.spec.replicas` and `.status.replicas`. An autoscaler also needs the
    /// path of a label selector as text.
    pub fn scale(mut self, wanted: &str, observed: &str, selector: Option<&str>) -> Self {
        self.entry["subresources"]["scale"] =
            json!({"specReplicasPath": wanted, "statusReplicasPath": observed, "labelSelectorPath": selector});
        self
    }

    /// Adds a column to `kubectl get`. With any column, kubectl shows the age only as [`Column::age`].
    pub fn column(mut self, column: Column) -> Self {
        push(&mut self.entry["additionalPrinterColumns"], column.0);
        self
    }

    /// Lets a field selector use this path, such as `.spec.engine`.
    pub fn selectable(mut self, path: &str) -> Self {
        push(&mut self.entry["selectableFields"], json!({"jsonPath": path}));
        self
    }

    /// Adds a rule whose `self` is the whole object.
    pub fn rule(mut self, rule: Rule) -> Self {
        push(&mut self.entry["schema"][RULES], rule.0);
        self
    }

    /// Has the API server give this warning to whoever uses the version.
    pub fn deprecated(mut self, warning: &str) -> Self {
        self.entry["deprecationWarning"] = warning.into();
        self
    }

    /// Keeps the version for objects that are still stored in it, but lets no client ask for it.
    pub fn unserved(mut self) -> Self {
        self.entry["served"] = false.into();
        self
    }

    fn into_json(mut self, storage: bool) -> Value {
        self.entry["storage"] = storage.into();
        self.entry["schema"]["$defs"] = self.generator.take_definitions(false).into();
        self.entry
    }
}

/// `metav1.Condition` without its patterns: a refused condition would leave the old one standing, perhaps as True.
fn conditions_schema() -> Value {
    json!({
        "description": "What the controller last observed.",
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": {"type": "string"},
                "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {"type": "string"},
                "message": {"type": "string"},
                "observedGeneration": {"type": "integer", "format": "int64"},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
            },
        },
    })
}

/// A column of `kubectl get`. Its path is a JSONPath, such as `.spec.replicas`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Column(Value);

impl Column {
    fn new(name: &str, shown_as: &str, path: &str) -> Self {
        Self(json!({"name": name, "type": shown_as, "jsonPath": path}))
    }

    /// Text.
    pub fn string(name: &str, path: &str) -> Self {
        Self::new(name, "string", path)
    }

    /// A whole number.
    pub fn integer(name: &str, path: &str) -> Self {
        Self::new(name, "integer", path)
    }

    /// Any number.
    pub fn number(name: &str, path: &str) -> Self {
        Self::new(name, "number", path)
    }

    /// True or false.
    pub fn boolean(name: &str, path: &str) -> Self {
        Self::new(name, "boolean", path)
    }

    /// The time since a timestamp.
    pub fn date(name: &str, path: &str) -> Self {
        Self::new(name, "date", path)
    }

    /// The status of the condition of this type.
    pub fn condition(name: &str) -> Self {
        Self::string(name, &format!(".status.conditions[?(@.type=={})].status", Value::from(name)))
    }

    /// The time since the object was created.
    pub fn age() -> Self {
        Self::date("Age", ".metadata.creationTimestamp")
    }

    /// Shown only with `-o wide`.
    pub fn wide(mut self) -> Self {
        self.0["priority"] = 1.into();
        self
    }
}

const RULES: &str = "x-kubernetes-validations";

/// A validation rule in CEL, which the API server enforces. Put it on a type or a field with
/// `#[schemars(transform = Rule::new(…))]`, as often as needed. [`Crd`] has an example.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Rule(Value);

impl Rule {
    /// `message` is what a user is told when `rule` is false.
    pub fn new(rule: &str, message: &str) -> Self {
        Self(json!({"rule": rule, "message": message}))
    }

    /// Makes the message with this CEL expression.
    pub fn message_expression(mut self, expression: &str) -> Self {
        self.0["messageExpression"] = expression.into();
        self
    }

    /// Blames this field below `self`, such as `.replicas`.
    pub fn field_path(mut self, path: &str) -> Self {
        self.0["fieldPath"] = path.into();
        self
    }
}

impl Transform for Rule {
    fn transform(&mut self, schema: &mut Schema) {
        push(schema.ensure_object().entry(RULES).or_insert(Value::Null), self.0.clone());
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = Value::Array(vec![item]),
    }
}

macro_rules! has_schema {
    ($name:ident, $schema:tt) => {
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                concat!("trimtab_sdk::", stringify!($name)).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

has_schema!(Timestamp, {"type": "string", "format": "date-time"});
has_schema!(MicroTime, {"type": "string", "format": "date-time"});
has_schema!(Interval, {"type": "string", "pattern": r"^(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h|d))+)$"});
has_schema!(Quantity, {
    "x-kubernetes-int-or-string": true,
    "pattern": r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
});
has_schema!(Object, {
    "type": "object",
    "x-kubernetes-embedded-resource": true,
    "x-kubernetes-preserve-unknown-fields": true,
});
has_schema!(Selector, {
    "type": "object",
    "x-kubernetes-map-type": "atomic",
    "properties": {
        "matchLabels": {"type": "object", "additionalProperties": {"type": "string"}},
        "matchExpressions": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["key", "operator"],
                "properties": {
                    "key": {"type": "string"},
                    "operator": {"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
                    "values": {"type": "array", "items": {"type": "string"}},
                },
            },
        },
    },
});

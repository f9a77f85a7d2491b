//! The parts of a StatefulSet-shaped object that decide what becomes of its claims.

use std::ops::Range;

use trimtab_sdk::prelude::*;

pub const FIELDS: [&str; 9] = [
    "metadata.finalizers",
    "metadata.generation",
    "spec.replicas",
    "spec.ordinals.start",
    "spec.reserveOrdinals",
    "spec.selector.matchExpressions",
    "spec.selector.matchLabels",
    "spec.volumeClaimTemplates[].metadata.name",
    "spec.persistentVolumeClaimRetentionPolicy",
];

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Fate {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    pub when_deleted: Fate,
    pub when_scaled: Fate,
}

/// Where a set stands in its life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Live,
    /// It has left the `for` selector, so its policy is no longer ours to apply.
    Released,
    /// It is being deleted, and it is not known how. See `deletion`.
    Terminating,
    /// It is being deleted, and its dependents are to go with it.
    Cascading,
    /// It is being deleted, and its dependents are to stay. The guard then takes the references off itself, since
    /// the garbage collector misses those that its own watch has yet to bring.
    Orphaning,
}

pub struct Set<'a> {
    pub object: &'a Object,
    pub phase: Phase,
    pub retention: Retention,
    pub selector: Selector,
    /// Each is a claim's name without its ordinal.
    pub prefixes: Vec<String>,
    /// The ordinals that should have a Pod, in ascending runs.
    pub ordinals: Vec<Range<u64>>,
    /// False if its fields could not be read.
    pub is_valid: bool,
}

impl<'a> Set<'a> {
    /// `fallback` serves only a set that states neither half of a policy.
    pub fn read(object: &'a Object, phase: Phase, fallback: Retention) -> Result<Self> {
        let stated =
            |half: &str| object.field::<Option<Fate>>(&format!("spec.persistentVolumeClaimRetentionPolicy.{half}"));
        let retention = match (stated("whenDeleted")?, stated("whenScaled")?) {
            (None, None) => fallback,
            (deleted, scaled) => {
                Retention { when_deleted: deleted.unwrap_or_default(), when_scaled: scaled.unwrap_or_default() }
            }
        };
        let templates: Vec<Value> = object.field_or_default("spec.volumeClaimTemplates")?;
        if templates.iter().any(|template| !template["metadata"]["name"].is_string()) {
            return Err(Error::new("spec.volumeClaimTemplates: a template has no metadata.name"));
        }
        let selector = match object["spec"]["selector"] {
            Value::Object(_) => object.field("spec.selector")?,
            _ => Selector::default(),
        };
        let reserved: Vec<Value> = object.field_or_default("spec.reserveOrdinals")?;
        let ordinals = ordinals(
            object.field_or_default("spec.ordinals.start")?,
            object.field::<Option<u32>>("spec.replicas")?.unwrap_or(1),
            reserved.iter().map(range).collect::<Result<_>>()?,
        );
        Ok(Self { retention, selector, ordinals, is_valid: true, ..Self::in_doubt(object, phase) })
    }

    /// A set whose fields make no sense. It retains every claim that can be told to be its own.
    pub fn in_doubt(object: &'a Object, phase: Phase) -> Self {
        let templates = object["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
        let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
        let mut prefixes: Vec<_> = names.map(|name| format!("{name}-{}-", object.name())).collect();
        prefixes.sort_unstable();
        prefixes.dedup();
        let (retention, selector) = Default::default();
        Self { object, phase, retention, selector, prefixes, ordinals: Vec::new(), is_valid: false }
    }

    pub fn keeps(&self, ordinal: u64) -> bool {
        let run = self.ordinals.partition_point(|run| run.end <= ordinal);
        self.ordinals.get(run).is_some_and(|run| run.contains(&ordinal))
    }

    /// Whether its claims may name it as their owner.
    pub fn takes_its_claims(&self) -> bool {
        self.retention.when_deleted == Fate::Delete && self.phase != Phase::Orphaning
    }

    /// Whether claims out of range go with their Pods. A CloneSet's Pods have random names, and so no range.
    pub fn hands_claims_to_pods(&self) -> bool {
        self.retention.when_scaled == Fate::Delete && !self.has_random_names()
    }

    pub fn has_random_names(&self) -> bool {
        self.object.kind().group() == "apps.kruise.io" && self.object.kind().name() == "CloneSet"
    }

    /// Kubernetes' own controller hands a claim to its Pod just before it deletes the Pod, which nobody else can.
    pub fn is_built_in(&self) -> bool {
        self.object.kind() == STATEFUL_SET
    }

    pub fn pod_name(&self, ordinal: u64) -> String {
        format!("{}-{ordinal}", self.object.name())
    }

    /// A Pod that something else controls is not the set's, whatever its name.
    pub fn has_pod(&self, pod: &Object) -> bool {
        pod.controller().is_none_or(|controller| controller.is_to(self.object))
    }
}

/// The number that ends a name, if a set would write it exactly so.
pub fn ordinal_of(name: &str) -> Option<u64> {
    let (_, digits) = name.rsplit_once('-')?;
    let is_plain = digits.bytes().all(|digit| digit.is_ascii_digit()) && (digits == "0" || !digits.starts_with('0'));
    digits.parse::<u32>().ok().filter(|_| is_plain).map(u64::from)
}

/// The first `replicas` ordinals from `start` that are not reserved.
fn ordinals(start: u32, replicas: u32, mut reserved: Vec<(u32, u32)>) -> Vec<Range<u64>> {
    reserved.sort_unstable();
    let (mut runs, mut next, mut wanted) = (Vec::new(), u64::from(start), u64::from(replicas));
    for (first, last) in reserved {
        let length = u64::from(first).saturating_sub(next).min(wanted);
        runs.push(next..next + length);
        wanted -= length;
        next = next.max(u64::from(last) + 1);
    }
    runs.push(next..next + wanted);
    runs.retain(|run| !run.is_empty());
    runs
}

/// An entry of OpenKruise's `reserveOrdinals`: `3` or `"3-5"`.
fn range(entry: &Value) -> Result<(u32, u32)> {
    let text = entry.as_str().map_or_else(|| entry.to_string(), str::to_owned);
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let bounds = first.trim().parse().ok().zip(last.trim().parse().ok()).filter(|(first, last)| first <= last);
    bounds.ok_or_else(|| {
        Error::new(format_args!("spec.reserveOrdinals: `{text}` is not an ordinal or a range such as 3-5"))
    })
}

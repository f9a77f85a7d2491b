//! The parts of a StatefulSet-shaped object that decide what becomes of its claims.

use std::collections::BTreeMap;

use trimtab_sdk::prelude::*;

pub const FIELDS: [&str; 7] = [
    "metadata.generation",
    "spec.replicas",
    "spec.ordinals.start",
    "spec.reserveOrdinals",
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

pub struct Set<'a> {
    pub object: &'a Object,
    pub retention: Retention,
    pub selector: Selector,
    /// Each is a claim's name without its ordinal.
    prefixes: Vec<String>,
    start: u32,
    replicas: u32,
    /// Inclusive ranges.
    reserved: Vec<(u32, u32)>,
}

#[derive(Deserialize)]
struct Template {
    metadata: Named,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl<'a> Set<'a> {
    /// `fallback` serves only a set that states neither half of a policy.
    pub fn read(object: &'a Object, fallback: Retention) -> Result<Self> {
        let stated =
            |half: &str| object.field::<Option<Fate>>(&format!("spec.persistentVolumeClaimRetentionPolicy.{half}"));
        let retention = match (stated("whenDeleted")?, stated("whenScaled")?) {
            (None, None) => fallback,
            (deleted, scaled) => {
                Retention { when_deleted: deleted.unwrap_or_default(), when_scaled: scaled.unwrap_or_default() }
            }
        };
        let templates: Vec<Template> = object.field_or_default("spec.volumeClaimTemplates")?;
        let reserved: Vec<Value> = object.field_or_default("spec.reserveOrdinals")?;
        Ok(Self {
            object,
            retention,
            selector: Selector::from_labels(
                object.field_or_default::<BTreeMap<String, String>>("spec.selector.matchLabels")?,
            )?,
            prefixes: templates
                .iter()
                .map(|template| format!("{}-{}-", template.metadata.name, object.name()))
                .collect(),
            start: object.field_or_default("spec.ordinals.start")?,
            replicas: object.field::<Option<u32>>("spec.replicas")?.unwrap_or(1),
            reserved: reserved.iter().map(range).collect::<Result<_>>()?,
        })
    }

    pub fn has_templates(&self) -> bool {
        !self.prefixes.is_empty()
    }

    /// The ordinal for which this set would give a claim exactly this name.
    pub fn ordinal_of(&self, claim: &str) -> Option<u32> {
        let mut suffixes = self.prefixes.iter().filter_map(|prefix| claim.strip_prefix(prefix.as_str()));
        suffixes.find_map(|suffix| suffix.parse().ok().filter(|ordinal: &u32| ordinal.to_string() == suffix))
    }

    /// Whether it is among the first `replicas` ordinals from `start` that are not reserved.
    pub fn keeps(&self, ordinal: u32) -> bool {
        let (mut next, mut wanted) = (u64::from(self.start), u64::from(self.replicas));
        let ranges = || self.reserved.iter().map(|(first, last)| (u64::from(*first), u64::from(*last)));
        loop {
            let gap = ranges().filter(|(_, last)| *last >= next).min();
            let run = gap.map_or(wanted, |(first, _)| first.saturating_sub(next).min(wanted));
            let found = (next..next + run).contains(&ordinal.into());
            wanted -= run;
            match gap {
                Some((_, last)) if !found && wanted > 0 => next = last + 1,
                _ => return found,
            }
        }
    }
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

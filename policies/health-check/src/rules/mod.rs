//! Whether one workload is healthy, under each rule.

mod available;
mod conventions;
mod counts;
mod current;
mod rolled_out;
#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

use crate::workload::{Health, Unhealthy, Workload};

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    #[default]
    Available,
    Current,
    RolledOut,
}

impl Rule {
    /// The fields that `health` reads. One that is missing here looks absent in every object.
    pub fn fields(self, kind: Kind) -> Vec<&'static str> {
        match self {
            Self::Available => available::fields(kind),
            Self::Current => current::FIELDS.to_vec(),
            Self::RolledOut => [current::FIELDS, rolled_out::FIELDS, &conventions::fields()].concat(),
        }
    }

    /// A condition with no type. It cannot fail, whatever the object holds.
    pub fn health(self, object: &Object) -> Condition {
        self.judge(object).unwrap_or_else(|Unhealthy(condition)| condition)
    }

    fn judge(self, object: &Object) -> Health {
        let workload = Workload::read(object)?;
        if object.is_terminating() {
            return Err(workload.unhealthy("Terminating", "is being deleted"));
        }
        match self {
            Self::Available => available::health(&workload),
            Self::Current => current::health(&workload),
            Self::RolledOut => rolled_out::health(&workload),
        }
    }
}

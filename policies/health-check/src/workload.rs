//! Reading a workload's status, and wording what is found there.
//!
//! A check fails with the condition that the owner should get, so `?` ends a rule at the first thing that is wrong.
//! A value that cannot be read fails in the same way: an error would leave the owner's last True in place.

use trimtab_sdk::prelude::*;

/// A condition that is not True. Its type is left for the caller to fill in.
pub struct Unhealthy(pub Condition);

pub type Check = Result<(), Unhealthy>;

/// A rule's answer. `Ok` is True.
pub type Health = Result<Condition, Unhealthy>;

impl From<Error> for Unhealthy {
    fn from(error: Error) -> Self {
        Self(Condition::no("", "UnreadableStatus").with_message(error.to_string()))
    }
}

/// A condition as an object states it. A custom kind may put a value of any type in each field.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stated {
    r#type: Value,
    status: Value,
    reason: Value,
    message: Value,
    observed_generation: Value,
}

impl Stated {
    pub fn all(object: &Object) -> Result<Vec<Self>> {
        let entries: Vec<Option<Self>> = object.field_or_default("status.conditions")?;
        Ok(entries.into_iter().flatten().collect())
    }

    pub fn name(&self) -> &str {
        self.r#type.as_str().unwrap_or("")
    }

    pub fn reason(&self) -> &str {
        self.reason.as_str().unwrap_or("")
    }

    pub fn has_status(&self, status: &str) -> bool {
        self.status == status
    }

    pub fn is_true(&self) -> bool {
        self.has_status("True")
    }

    /// For bad news, which counts in any spelling.
    pub fn is_raised(&self) -> bool {
        self.status == true || self.status.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    pub fn is_all_text(&self) -> bool {
        [&self.r#type, &self.status, &self.reason, &self.message]
            .iter()
            .all(|field| field.is_string() || field.is_null())
    }

    /// Zero is what Go writes for a controller that does not track it.
    pub fn generation(&self) -> Option<i64> {
        number(&self.observed_generation).filter(|generation| *generation > 0)
    }

    /// Whether it speaks of an earlier generation of `object`.
    pub fn is_behind(&self, object: &Object) -> bool {
        self.generation().zip(object.generation()).is_some_and(|(observed, current)| observed < current)
    }
}

/// A whole number, also as text. A hash is none.
pub fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

pub struct Workload<'a> {
    pub object: &'a Object,
    pub conditions: Vec<Stated>,
}

impl<'a> Workload<'a> {
    pub fn read(object: &'a Object) -> Result<Self> {
        Ok(Self { object, conditions: Stated::all(object)? })
    }

    /// Its group and kind, for rules that hold in every version.
    pub fn kind(&self) -> (&'static str, &'static str) {
        (self.object.kind().group(), self.object.kind().name())
    }

    pub fn condition(&self, name: &str) -> Option<&Stated> {
        self.conditions.iter().find(|stated| stated.name() == name)
    }

    /// The condition of this type, if it is True.
    pub fn holding(&self, name: &str) -> Option<&Stated> {
        self.conditions.iter().find(|stated| stated.name() == name && stated.is_true())
    }

    /// Null where it is absent.
    pub fn value(&self, path: &str) -> Result<Value> {
        self.object.field(path)
    }

    /// Empty unless it is text.
    pub fn text(&self, path: &str) -> Result<String> {
        Ok(self.value(path)?.as_str().unwrap_or("").to_owned())
    }

    /// A list or a map of that name is something other than a count.
    pub fn stated_count(&self, path: &str) -> Result<Option<i64>> {
        let value = self.value(path)?;
        match number(&value) {
            None if !(value.is_null() || value.is_array() || value.is_object()) => {
                Err(Error::new(format_args!("{}: {path} is {value}, which is no count", self.object)))
            }
            count => Ok(count),
        }
    }

    /// For kinds that are known to leave out a count of zero.
    pub fn count(&self, path: &str) -> Result<i64> {
        Ok(self.stated_count(path)?.unwrap_or(0))
    }

    pub fn replicas(&self) -> Result<i64> {
        Ok(self.stated_count("spec.replicas")?.unwrap_or(1))
    }

    pub fn observed_generation(&self) -> Result<Option<i64>> {
        Ok(number(&self.value("status.observedGeneration")?))
    }

    fn says(&self, status: Option<bool>, reason: &str, what: &str) -> Condition {
        Condition::new("", status, reason).with_message(format!("{} {} {what}", self.kind().1, self.object.name()))
    }

    pub fn healthy(&self, reason: &str, what: &str) -> Condition {
        self.says(Some(true), reason, what)
    }

    pub fn unhealthy(&self, reason: &str, what: &str) -> Unhealthy {
        Unhealthy(self.says(Some(false), reason, what))
    }

    pub fn not_observed(&self) -> Unhealthy {
        self.unhealthy("GenerationNotObserved", "has changed, and its controller has not caught up")
    }

    pub fn unfinished(&self, what: &str) -> Unhealthy {
        self.unhealthy("RolloutInProgress", what)
    }

    /// In the workload's own words, where it gives them.
    pub fn quoting(&self, stated: &Stated, status: Option<bool>, reason: &str, what: &str) -> Condition {
        let quoted = self.says(status, if stated.reason().is_empty() { reason } else { stated.reason() }, what);
        match stated.message.as_str() {
            None | Some("") => quoted,
            Some(message) => quoted.with_message(message),
        }
    }

    /// False, because of this condition.
    pub fn blaming(&self, stated: &Stated) -> Unhealthy {
        let name = stated.name();
        let reason = if stated.is_raised() { name.to_owned() } else { format!("Not{name}") };
        Unhealthy(self.quoting(stated, Some(false), &reason, &format!("has {name} as {}", stated.status)))
    }

    /// The status, reason and message of a condition such as `Available`.
    pub fn mirror(&self, stated: &Stated) -> Health {
        let (kind, name) = (self.kind().1, stated.name());
        let adjective = name.to_ascii_lowercase();
        if stated.is_true() {
            return Ok(self.quoting(stated, Some(true), &format!("{kind}{name}"), &format!("is {adjective}")));
        }
        let status = stated.has_status("False").then_some(false);
        Err(Unhealthy(self.quoting(stated, status, &format!("{kind}Not{name}"), &format!("is not {adjective}"))))
    }

    pub fn pods_ready(&self, ready: i64, wanted: i64) -> Health {
        let what = format!("has {ready} of {wanted} Pods ready");
        if ready >= wanted { Ok(self.healthy("PodsReady", &what)) } else { Err(self.unhealthy("PodsNotReady", &what)) }
    }

    /// An absent count is zero.
    pub fn at_least(&self, path: &str, wanted: i64) -> Check {
        let count = self.count(path)?;
        if count < wanted {
            return Err(self.unfinished(&format!("has {count} of {wanted} Pods in {path}")));
        }
        Ok(())
    }

    pub fn at_least_if_stated(&self, path: &str, wanted: i64) -> Check {
        if self.stated_count(path)?.is_some() { self.at_least(path, wanted) } else { Ok(()) }
    }

    pub fn no_surplus(&self, path: &str, wanted: i64) -> Check {
        let count = self.count(path)?;
        if count > wanted {
            return Err(self.unfinished(&format!("still has {count} Pods, and wants {wanted}")));
        }
        Ok(())
    }

    /// Two fields that name the revision that runs and the one that is wanted.
    pub fn same_revision(&self, running: &str, wanted: &str) -> Check {
        let wanted = self.text(wanted)?;
        if self.text(running)? != wanted {
            return Err(self.unfinished(&format!("has not finished moving to revision {wanted}")));
        }
        Ok(())
    }
}

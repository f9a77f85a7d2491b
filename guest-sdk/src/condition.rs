//! Status conditions.

use trimtab_logic::condition;

use crate::{Error, Object, Result, Timestamp, json};

/// One entry of `status.conditions`. The host keeps `lastTransitionTime` and `observedGeneration`.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let web = Object::new(DEPLOYMENT, "shop/web")
///     .with_condition(Condition::no("Available", "TooFew").with_message("1 of 3 replicas"));
///
/// assert!(!web.is("Available"));
/// assert_eq!(web.condition("Available").unwrap().message, "1 of 3 replicas");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// Its `type`.
    pub name: String,
    /// `None` is Unknown.
    pub status: Option<bool>,
    /// One word in CamelCase.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
    /// As read from an object. A plan ignores it.
    pub observed_generation: Option<i64>,
    /// As read from an object. A plan ignores it.
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    /// A condition whose status is a `bool`, or `None` for Unknown.
    pub fn new(name: impl Into<String>, status: impl Into<Option<bool>>, reason: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            observed_generation: None,
            last_transition_time: None,
        }
    }

    /// Status True.
    pub fn yes(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(name, true, reason)
    }

    /// Status False.
    pub fn no(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(name, false, reason)
    }

    /// Status Unknown.
    pub fn unknown(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(name, None, reason)
    }

    /// Sets the message.
    #[must_use]
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Whether its status is True.
    pub fn is_true(&self) -> bool {
        self.status == Some(true)
    }

    /// Makes the reason and the message fit `metav1.Condition`'s schema. Use it on any text that the policy did not
    /// write itself: the API server refuses the whole condition otherwise, and the old one stays.
    ///
    /// A reason that does not fit is put in CamelCase, or becomes `Unspecified` if it has no ASCII letter, and the
    /// original opens the message. A message is cut to 32 KiB. A valid condition is unchanged.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let valid = Condition::no("Ready", "disk-full").with_message("0 bytes left").into_valid();
    /// assert_eq!(valid, Condition::no("Ready", "DiskFull").with_message("disk-full: 0 bytes left"));
    /// assert_eq!(valid.clone().into_valid(), valid);
    /// ```
    #[must_use]
    pub fn into_valid(mut self) -> Self {
        condition::make_valid(&mut self.reason, &mut self.message);
        self
    }

    /// Refuses a `type` that `metav1.Condition`'s schema would. Call it from [`validate`](crate::Policy::validate)
    /// where the type is a setting.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// assert!(Condition::validate_type("example.com/Backed-up").is_ok());
    /// assert!(Condition::validate_type("Backed up").is_err());
    /// ```
    pub fn validate_type(name: &str) -> Result<()> {
        condition::validate_type(name).map_err(Error::permanent)
    }
}

impl Object {
    fn condition_texts(&self) -> json::Values<'_> {
        json::items(json::at(self.as_json(), "status.conditions").ok().flatten().unwrap_or_default())
    }

    /// The condition of this type.
    pub fn condition(&self, name: &str) -> Option<Condition> {
        let text = |entry, name| json::member(entry, name).and_then(json::string).unwrap_or_default();
        let entry = self.condition_texts().find(|entry| text(entry, "type") == name)?;
        let status = match &*text(entry, "status") {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        };
        Some(Condition {
            observed_generation: json::member(entry, "observedGeneration").and_then(|number| number.parse().ok()),
            last_transition_time: text(entry, "lastTransitionTime").parse().ok(),
            ..Condition::new(name, status, text(entry, "reason")).with_message(text(entry, "message"))
        })
    }

    /// Whether the condition of this type is True.
    pub fn is(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.is_true())
    }

    /// Sets a condition in place of any of its type, for tests. A plan uses `set_condition`.
    #[must_use]
    pub fn with_condition(self, condition: Condition) -> Self {
        let mut entries = self["status"]["conditions"].as_array().cloned().unwrap_or_default();
        entries.retain(|entry| entry["type"] != condition.name);
        entries.push(serde_json::json!({
            "type": condition.name,
            "status": condition.status.map_or("Unknown", |status| if status { "True" } else { "False" }),
            "reason": condition.reason,
            "message": condition.message,
            "observedGeneration": condition.observed_generation,
            "lastTransitionTime": condition.last_transition_time,
        }));
        self.with("status.conditions", entries)
    }
}

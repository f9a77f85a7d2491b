//! Status conditions.

use crate::{Error, Object, Result, Timestamp, json};

// The limits and patterns below are those that `metav1.Condition` puts in the schema of a CRD:
// https://github.com/kubernetes/apimachinery/blob/v0.34.0/pkg/apis/meta/v1/types.go
const LONGEST_TYPE: usize = 316;
const LONGEST_REASON: usize = 1024;
const LONGEST_MESSAGE: usize = 32768;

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
        if !is_reason(&self.reason) {
            // However long the reason is, the message keeps half of the room.
            let original = &self.reason[..self.reason.floor_char_boundary(LONGEST_MESSAGE / 2)];
            let separator = if original.is_empty() || self.message.is_empty() { "" } else { ": " };
            self.message = [original, separator, &self.message].concat();
            self.reason = camel_case(original);
        }
        self.message.truncate(self.message.floor_char_boundary(LONGEST_MESSAGE));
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
        let is_label = |label| is_word(label, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
        let is_name = |name| is_word(name, |c| c.is_ascii_alphanumeric(), "-_.");
        let fits = match name.split_once('/') {
            Some((domain, name)) => domain.split('.').all(is_label) && is_name(name),
            None => is_name(name),
        };
        if fits && name.len() <= LONGEST_TYPE {
            return Ok(());
        }
        Err(Error::permanent(format_args!(
            "`{name}` is not a condition type: use letters and digits with `-`, `_` or `.` between them, after an \
             optional prefix such as `example.com/`, and at most {LONGEST_TYPE} in all"
        )))
    }
}

/// Whether `text` has only plain characters, with `joiners` between them.
fn is_word(text: &str, is_plain: fn(char) -> bool, joiners: &str) -> bool {
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || joiners.contains(c))
}

fn is_reason(text: &str) -> bool {
    text.len() <= LONGEST_REASON
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && is_word(text, |c| c.is_ascii_alphanumeric() || c == '_', ",:")
}

fn camel_case(text: &str) -> String {
    let mut reason = String::new();
    for word in text.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).split(|c: char| !c.is_ascii_alphanumeric())
    {
        if let Some((first, rest)) = word.split_at_checked(1) {
            reason.push_str(&first.to_ascii_uppercase());
            reason.push_str(rest);
        }
    }
    reason.truncate(LONGEST_REASON);
    if reason.is_empty() { "Unspecified".into() } else { reason }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_reason_becomes_valid_and_the_message_keeps_the_original() {
        let (longest, too_long) = ("A".repeat(1024), "A".repeat(1025));
        for (given, reason, message) in [
            ("a", "a", "Why"),
            ("Disk:Full,Slow_", "Disk:Full,Slow_", "Why"),
            (&longest, &longest, "Why"),
            (&too_long, &longest, &format!("{too_long}: Why")),
            ("", "Unspecified", "Why"),
            ("Full:", "Full", "Full:: Why"),
            ("_full", "Full", "_full: Why"),
            ("Full\n", "Full", "Full\n: Why"),
            ("503 from the gateway", "FromTheGateway", "503 from the gateway: Why"),
            ("503", "Unspecified", "503: Why"),
            ("満杯", "Unspecified", "満杯: Why"),
        ] {
            let valid = Condition::no("Ready", given).with_message("Why").into_valid();
            assert_eq!(valid, Condition::no("Ready", reason).with_message(message));
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let valid = Condition::no("Ready", "満".repeat(20_000)).with_message("杯".repeat(20_000)).into_valid();
        assert!((32_766..=32_768).contains(&valid.message.len()));
        assert!(valid.message.starts_with('満') && valid.message.ends_with('杯'));
    }

    #[test]
    fn a_type_is_a_qualified_name() {
        for name in ["R", "9", "Rolled_out.v-2", "a-1.example.com/Ready", &"A".repeat(316)] {
            assert_eq!(Condition::validate_type(name), Ok(()));
        }
        for name in ["", "Ready ", "-a", "a_", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "é", &"A".repeat(317)] {
            assert!(Condition::validate_type(name).is_err(), "{name}");
        }
    }
}

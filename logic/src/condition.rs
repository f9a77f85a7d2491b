//! What the API server takes as a condition.

use std::fmt;

// The limits and patterns below are those that `metav1.Condition` puts in the schema of a CRD:
// https://github.com/kubernetes/apimachinery/blob/v0.34.0/pkg/apis/meta/v1/types.go
const LONGEST_TYPE: usize = 316;
const LONGEST_REASON: usize = 1024;
const LONGEST_MESSAGE: usize = 32768;

/// Makes a reason and a message fit. A reason that does not is put in CamelCase, or becomes `Unspecified` if it has no
/// ASCII letter, and the original opens the message. A message is cut to 32 KiB.
pub fn make_valid(reason: &mut String, message: &mut String) {
    if !is_reason(reason) {
        // However long the reason is, the message keeps half of the room.
        let original = &reason[..reason.floor_char_boundary(LONGEST_MESSAGE / 2)];
        let separator = if original.is_empty() || message.is_empty() { "" } else { ": " };
        *message = [original, separator, message].concat();
        *reason = camel_case(original);
    }
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
}

/// A name that cannot be a condition's `type`.
#[derive(Debug)]
pub struct NotAType<'a>(&'a str);

impl fmt::Display for NotAType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` is not a condition type: use letters and digits with `-`, `_` or `.` between them, after an \
             optional prefix such as `example.com/`, and at most {LONGEST_TYPE} in all",
            self.0
        )
    }
}

/// Refuses a `type` that the schema would.
pub fn validate_type(name: &str) -> Result<(), NotAType<'_>> {
    let is_label = |label| is_word(label, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    let is_name = |name| is_word(name, |c| c.is_ascii_alphanumeric(), "-_.");
    let fits = match name.split_once('/') {
        Some((domain, name)) => domain.split('.').all(is_label) && is_name(name),
        None => is_name(name),
    };
    if fits && name.len() <= LONGEST_TYPE { Ok(()) } else { Err(NotAType(name)) }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn valid(reason: &str, message: &str) -> (String, String) {
        let (mut reason, mut message) = (reason.to_owned(), message.to_owned());
        make_valid(&mut reason, &mut message);
        (reason, message)
    }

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
            assert_eq!(valid(given, "Why"), (reason.into(), message.into()));
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let (_, message) = valid(&"満".repeat(20_000), &"杯".repeat(20_000));
        assert!((32_766..=32_768).contains(&message.len()));
        assert!(message.starts_with('満') && message.ends_with('杯'));
    }

    #[test]
    fn a_type_is_a_qualified_name() {
        for name in ["R", "9", "Rolled_out.v-2", "a-1.example.com/Ready", &"A".repeat(316)] {
            assert!(validate_type(name).is_ok(), "{name}");
        }
        for name in ["", "Ready ", "-a", "a_", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "é", &"A".repeat(317)] {
            assert!(validate_type(name).is_err(), "{name}");
        }
    }
}

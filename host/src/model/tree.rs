//! From JSON text to trees of a bounded depth.
//!
//! Dropping, cloning, comparing and printing a tree all recurse, and the API server stores objects that are 10,000
//! levels deep. So no tree that is made from a user's or a policy's text is deeper than `limits::JSON_DEPTH`.

use serde::de::{Deserialize, Error};
use serde_json::{Map, Value};

use super::scan::{self, Scanner};
use super::{digest, limits};

/// serde_json parses the string under this name as a document of its own, and counts its levels from 0 again.
const RESERVED_NAME: &str = "$serde_json::private::RawValue";

#[derive(Debug, thiserror::Error)]
#[error("it is nested more than {} levels deep, or holds a number that is out of range", limits::JSON_DEPTH)]
pub struct Unreadable;

/// For text that a policy or a user wrote, in place of `serde_json::from_str`.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    if has_reserved_name(text) {
        return Err(Error::custom(format_args!("unknown field `{RESERVED_NAME}`, which is a reserved name")));
    }
    serde_json::from_str(text)
}

fn has_reserved_name(mut rest: &str) -> bool {
    if memchr::memchr2(b'$', b'\\', rest.as_bytes()).is_none() {
        return false;
    }
    while let Some(start) = rest.find('"') {
        let Some(raw) = Scanner::new(&rest[start..]).value() else { return false };
        rest = &rest[start + raw.len()..];
        if rest.trim_ascii_start().starts_with(':') && scan::string(raw).is_some_and(|name| name == RESERVED_NAME) {
            return true;
        }
    }
    false
}

/// A tree to compare, for text that the API server wrote. Each part that a tree cannot hold is a string that is equal
/// only for equal parts. So it must never be sent back: `exact` is for that.
pub fn outline(text: &str) -> Value {
    Builder::run(text).0
}

pub fn exact(text: &str) -> Result<Value, Unreadable> {
    match Builder::run(text) {
        (value, true) => Ok(value),
        (_, false) => Err(Unreadable),
    }
}

struct Builder<'a> {
    scanner: Scanner<'a>,
    is_exact: bool,
}

impl<'a> Builder<'a> {
    fn run(text: &'a str) -> (Value, bool) {
        let mut builder = Self { scanner: Scanner::new(text), is_exact: true };
        let value = builder.value(limits::JSON_DEPTH).unwrap_or_else(|| builder.stand_in(text));
        (value, builder.is_exact)
    }

    fn value(&mut self, levels: usize) -> Option<Value> {
        if levels > 0 && self.scanner.eat(b'{') {
            let mut members = Map::new();
            while let Some(name) = self.scanner.member()? {
                members.insert(scan::string(name)?.into_owned(), self.value(levels - 1)?);
            }
            return Some(Value::Object(members));
        }
        if levels > 0 && self.scanner.eat(b'[') {
            let mut items = Vec::new();
            while self.scanner.item()? {
                items.push(self.value(levels - 1)?);
            }
            return Some(Value::Array(items));
        }
        let raw = self.scanner.value()?;
        let leaf = match raw.as_bytes() {
            [b'{' | b'[', ..] => None,
            [b'"', ..] => scan::string(raw).map(Value::from),
            _ => serde_json::from_str(raw).ok(),
        };
        Some(leaf.unwrap_or_else(|| self.stand_in(raw)))
    }

    fn stand_in(&mut self, raw: &str) -> Value {
        self.is_exact = false;
        format!("[{} bytes not shown, {:016x}]", raw.len(), digest(raw)).into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::scan::tests::{any_json, seeded};

    fn nested(levels: usize, leaf: &str) -> String {
        format!("{}{leaf}{}", "[".repeat(levels), "]".repeat(levels))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_tree_is_what_a_parser_makes(value in any_json()) {
            prop_assert_eq!(&exact(&value.to_string()).unwrap(), &value);
            prop_assert_eq!(&exact(&format!("{value:#}")).unwrap(), &value);
        }
    }

    #[test]
    fn both_ways_in_stop_at_the_same_depth() {
        for (levels, fits) in [(limits::JSON_DEPTH, true), (limits::JSON_DEPTH + 1, false)] {
            let text = nested(levels, "1");
            assert_eq!((exact(&text).is_ok(), parse::<Value>(&text).is_ok()), (fits, fits));
        }
    }

    #[test]
    fn an_outline_keeps_what_lies_beside_an_unreadable_part_and_tells_such_parts_apart() {
        for [one, other] in [[nested(100_000, "1"), nested(100_000, "2")], ["1e999".into(), "2e999".into()]] {
            let beside = |part: &str| outline(&format!(r#"{{"odd":{part},"plain":"\ud800 lone"}}"#));
            assert!(beside(&one)["plain"].as_str().unwrap().ends_with("\u{fffd} lone"));
            assert_eq!(beside(&one), beside(&one));
            assert_ne!(beside(&one), beside(&other));
        }
    }

    #[test]
    fn no_name_lets_a_string_be_parsed_as_a_document() {
        for name in [RESERVED_NAME.to_owned(), RESERVED_NAME.replace('$', "\\u0024")] {
            let text = format!(r#"{{"a":"\"","b":{{"{name}" :"[1]"}}}}"#);
            assert!(parse::<Value>(&text).unwrap_err().to_string().contains("reserved name"));
            assert_eq!(outline(&text)["b"][RESERVED_NAME], "[1]");
            assert!(parse::<Value>(&format!(r#"{{"a":"{name}"}}"#)).is_ok());
        }
    }
}

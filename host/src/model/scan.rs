//! Walks JSON text without building a tree. Most of a cached object's cost is this one pass.
//!
//! It finds where values end and checks nothing else, so it is for JSON that a real parser or the API
//! server wrote. On other text it gives `None` or stops early; it never panics.
//!
//! It is ours because serde_json looks at each byte even of a value that it skips, and most of an object is skipped.

use std::borrow::Cow;

use serde::de::{Deserializer, Visitor};
use wide::u8x16;

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// How many bytes it has consumed.
    pub fn position(&self) -> usize {
        self.at
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while matches!(bytes.get(self.at)?, b' ' | b'\n' | b'\r' | b'\t') {
            self.at += 1;
        }
        Some(bytes[self.at])
    }

    /// Consumes `byte` if it comes next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Consumes `byte`, which must come next.
    #[inline]
    pub fn require(&mut self, byte: u8) -> Option<()> {
        if self.eat(byte) { Some(()) } else { None }
    }

    /// Before an object: moves to the value of its member `name`.
    #[inline]
    pub fn enter(&mut self, name: &str) -> Option<()> {
        self.require(b'{')?;
        while !same(&string(self.member()??)?, name) {
            self.value()?;
        }
        Some(())
    }

    /// Inside an object: the next member's name, still quoted, or `Some(None)` at the closing brace.
    #[inline]
    pub fn member(&mut self) -> Option<Option<&'a str>> {
        if self.eat(b'}') {
            return Some(None);
        }
        self.eat(b',');
        if self.peek()? != b'"' {
            return None;
        }
        let name = self.value()?;
        self.require(b':')?;
        Some(Some(name))
    }

    /// Inside a list: whether another item follows.
    pub fn item(&mut self) -> Option<bool> {
        self.eat(b',');
        self.peek()?;
        Some(!self.eat(b']'))
    }

    /// Consumes one value and returns its text.
    #[inline]
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        self.at = match first {
            b'"' => string_end(bytes, start + 1)?,
            b'{' | b'[' => container_end(bytes, start + 1)?,
            _ => {
                let rest = &bytes[start..];
                let length = rest.iter().position(|byte| b",}] \n\r\t".contains(byte)).unwrap_or(rest.len());
                (length > 0).then_some(start + length)?
            }
        };
        self.text.get(start..self.at)
    }
}

#[inline]
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    // Most strings are short, so one vector in a register beats a call to a search.
    loop {
        if let Some(chunk) = bytes.get(at..)?.first_chunk() {
            let lane = u8x16::from_array(*chunk);
            let found = (is(lane, b'"') | is(lane, b'\\')).to_bitmask();
            if found == 0 {
                at += LANE;
                continue;
            }
            at += found.trailing_zeros() as usize;
        }
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

const LANE: usize = 16;
const BLOCK: usize = 64;

#[inline]
fn is(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

/// One bit for each byte that is wanted.
#[inline]
fn bits(block: &[u8; BLOCK], wanted: impl Fn(u8x16) -> u8x16) -> u64 {
    let lanes = block.as_chunks().0.iter().rev();
    lanes.fold(0, |bits, lane| bits << LANE | u64::from(wanted(u8x16::from_array(*lane)).to_bitmask()))
}

/// Most of an event's bytes are skipped here, so it takes a block at a time and has no branch for each byte.
fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let (mut depth, mut starts_in_string, mut starts_escaped) = (1_usize, false, false);
    let mut last = [b' '; BLOCK];
    loop {
        let rest = bytes.get(at..).filter(|rest| !rest.is_empty())?;
        let block = rest.first_chunk().unwrap_or_else(|| {
            last[..rest.len()].copy_from_slice(rest);
            &last
        });
        let mut escaped = u64::from(std::mem::take(&mut starts_escaped));
        let mut backslashes = bits(block, |lane| is(lane, b'\\')) & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            escaped |= first << 1;
            starts_escaped = first << 1 == 0;
            backslashes &= !(first | first << 1);
        }
        // A byte is in a string after an odd number of quotes.
        let quotes = bits(block, |lane| is(lane, b'"')) & !escaped ^ u64::from(starts_in_string);
        let in_string = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, shift| odd ^ odd << shift);
        starts_in_string = in_string >> 63 == 1;
        // Square and curly brackets differ in one bit.
        let curly = |lane| lane | u8x16::splat(0x20);
        let opens = bits(block, |lane| is(curly(lane), b'{')) & !in_string;
        let closes = bits(block, |lane| is(curly(lane), b'}')) & !in_string;
        // Most brackets of `managedFields` are empty pairs, which change nothing.
        let empty = opens & closes >> 1;
        let mut brackets = (opens | closes) & !(empty | empty << 1);
        while brackets != 0 {
            let index = brackets.trailing_zeros() as usize;
            depth = depth + 2 * (opens >> index & 1) as usize - 1;
            if depth == 0 {
                return Some(at + index + 1);
            }
            brackets &= brackets - 1;
        }
        at += BLOCK;
    }
}

/// Names are short and mostly differ early, so a loop beats a call to `memcmp`.
#[inline]
pub(super) fn same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

/// The content of a JSON string.
#[inline]
pub fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.bytes().fold(false, |found, byte| found | (byte == b'\\')) {
        serde_json::Deserializer::from_str(raw).deserialize_bytes(Unescaped).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

/// Reads half a surrogate pair as U+FFFD. The server keeps those in a field of raw JSON, and a `String` refuses them.
struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = String;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

/// The names and raw values of an object's members. Nothing for any other value.
pub fn members(raw: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut scanner = Scanner::new(raw);
    let is_object = scanner.eat(b'{');
    std::iter::from_fn(move || {
        if !is_object {
            return None;
        }
        Some((string(scanner.member()??)?, scanner.value()?))
    })
    .fuse()
}

/// The raw items of a list. Nothing for any other value.
pub fn items(raw: &str) -> impl Iterator<Item = &str> {
    let mut scanner = Scanner::new(raw);
    let is_list = scanner.eat(b'[');
    std::iter::from_fn(move || if is_list && scanner.item()? { scanner.value() } else { None }).fuse()
}

/// The raw value under a chain of member names.
pub fn at<'a>(raw: &'a str, names: &[impl AsRef<str>]) -> Option<&'a str> {
    let mut scanner = Scanner::new(raw);
    for name in names {
        scanner.enter(name.as_ref())?;
    }
    scanner.value()
}

/// The string under a chain of member names.
pub fn string_at<'a>(raw: &'a str, names: &[&str]) -> Option<Cow<'a, str>> {
    string(at(raw, names)?)
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    /// Few names, so that fields match, and strings full of what could pass for structure.
    pub fn any_json() -> impl Strategy<Value = Value> {
        let text =
            prop::collection::vec(prop::sample::select(&['"', '\\', '{', '}', '[', ']', ',', 'é', 'x'][..]), 0..40);
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i32>().prop_map(Value::from),
            text.prop_map(|text| Value::String(text.into_iter().collect())),
        ];
        leaf.prop_recursive(4, 64, 5, |inner| {
            let name = prop::sample::select(&["a", "b", "c", "q\"q"][..]);
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((name, inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_value_ends_where_a_parser_ends_it(value in any_json()) {
            for text in [value.to_string(), format!("{value:#}")] {
                let followed = format!("{text}]}}\"");
                prop_assert_eq!(Scanner::new(&followed).value(), Some(text.as_str()));
            }
        }

        #[test]
        fn a_list_that_is_cut_short_is_no_value(value in any_json()) {
            let text = format!("[{value}]");
            prop_assert!(text.char_indices().all(|(end, _)| Scanner::new(&text[..end]).value().is_none()));
        }
    }

    #[test]
    fn escapes_count_across_the_end_of_a_block() {
        for (padding, backslashes) in (0..2 * BLOCK).flat_map(|padding| (0..5).map(move |count| (padding, count))) {
            let text = "x".repeat(padding) + &"\\".repeat(backslashes);
            let list = Value::from([format!("{text}\"]"), text]).to_string();
            assert_eq!(Scanner::new(&format!("{list}]")).value(), Some(list.as_str()));
        }
    }
}

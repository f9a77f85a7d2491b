//! Names the fields in which two states of an object differ. It runs for every event, so it builds no tree,
//! compares equal stretches as bytes, and stops at the last difference.

use std::fmt::Write;

use crate::model::FieldPath;
use crate::model::scan::{self, Scanner};

const MOST_FIELDS: usize = 6;
/// Below this, a difference is named by its ancestor.
const MOST_STEPS: usize = 12;

/// The first few paths, joined by commas. Both texts are JSON objects.
pub fn fields(before: &str, after: &str) -> String {
    let mut walk = Walk { before, after, alike: 0, path: Vec::new(), found: String::new(), count: 0 };
    walk.measure();
    walk.value();
    walk.found
}

#[derive(Clone, Copy)]
enum Step<'a> {
    /// Still quoted.
    Member(&'a str),
    Item(usize),
}

/// Its methods return `None` when there is no more to find.
struct Walk<'a> {
    /// What is left of each text.
    before: &'a str,
    after: &'a str,
    /// How many of their first bytes are the same.
    alike: usize,
    path: Vec<Step<'a>>,
    found: String,
    count: usize,
}

impl<'a> Walk<'a> {
    fn measure(&mut self) {
        const BLOCK: usize = 64;
        let (before, after) = (self.before.as_bytes(), self.after.as_bytes());
        let blocks = before.as_chunks::<BLOCK>().0.iter().zip(after.as_chunks::<BLOCK>().0);
        let start = BLOCK * blocks.take_while(|(before, after)| before == after).count();
        let bytes = before[start..].iter().zip(&after[start..]).take_while(|(before, after)| before == after);
        self.alike = self.before.floor_char_boundary(start + bytes.count());
    }

    /// Passes bytes that are alike.
    fn skip(&mut self, bytes: usize) -> Option<()> {
        (self.before, self.after) = (self.before.get(bytes..)?, self.after.get(bytes..)?);
        self.alike = self.alike.checked_sub(bytes)?;
        Some(())
    }

    /// Passes a stretch of each text that differs.
    fn pass(&mut self, before: usize, after: usize) -> Option<()> {
        (self.before, self.after) = (self.before.get(before..)?, self.after.get(after..)?);
        (self.before != self.after).then(|| self.measure())
    }

    /// The next value, if it and the byte after it are alike.
    fn same_value(&self) -> Option<&'a str> {
        Scanner::new(&self.before[..self.alike]).value().filter(|value| value.len() < self.alike)
    }

    fn is_compact(&self) -> bool {
        [self.before, self.after].iter().all(|rest| rest.bytes().next().is_some_and(|byte| byte > b' '))
    }

    /// Passes a value that is not known to be the same.
    fn value(&mut self) -> Option<()> {
        match self.before[..self.alike].bytes().next().filter(|_| self.path.len() < MOST_STEPS) {
            Some(opening @ (b'{' | b'[')) => self.container(opening == b'{'),
            _ => {
                let (before, after) = (Scanner::new(self.before).value()?, Scanner::new(self.after).value()?);
                self.compare(before, after)?;
                self.pass(before.len(), after.len())
            }
        }
    }

    fn container(&mut self, is_object: bool) -> Option<()> {
        let (whole_before, whole_after) = (self.before, self.after);
        let (count, length) = (self.count, self.found.len());
        let mut index = 0;
        while let Some(&[mark, ..]) = self.before.as_bytes().get(..self.alike) {
            self.skip(1)?;
            if matches!(mark, b'}' | b']') {
                return Some(());
            }
            if [self.before, self.after].iter().any(|rest| rest.starts_with(['}', ']'])) {
                if self.alike == 0 {
                    break;
                }
                continue;
            }
            let step = if is_object {
                let Some(name) = self.same_value().filter(|_| self.is_compact()) else { break };
                self.skip(name.len() + 1)?;
                Step::Member(name)
            } else {
                Step::Item(index)
            };
            match self.same_value() {
                _ if !self.is_compact() => break,
                Some(value) => self.skip(value.len())?,
                None => self.below(step, Self::value)?,
            }
            if !self.before.starts_with([',', '}', ']']) {
                break;
            }
            index += 1;
        }
        // The two have different members, or white space, so they are compared again by name.
        self.count = count;
        self.found.truncate(length);
        (self.before, self.after) = (whole_before, whole_after);
        let (before, after) = (Scanner::new(whole_before).value()?, Scanner::new(whole_after).value()?);
        self.compare(before, after)?;
        self.pass(before.len(), after.len())
    }

    fn below(&mut self, step: Step<'a>, visit: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.path.push(step);
        visit(self)?;
        self.path.pop().map(drop)
    }

    /// Compares two whole values. An empty text is an absent one.
    fn compare(&mut self, before: &'a str, after: &'a str) -> Option<()> {
        if before == after {
            return Some(());
        }
        let opens = |text: &str, mark: char| text.starts_with(mark) && self.path.len() < MOST_STEPS;
        // A first status or a first label is told by its members.
        let is_near_top = matches!(self.path[..], [_] | [Step::Member("\"metadata\""), _]);
        let is_map = |text: &str| opens(text, '{') || is_near_top && text.is_empty();
        if is_map(before) && is_map(after) && before.len() + after.len() > "{}".len() {
            let mut sides = std::collections::BTreeMap::<_, [&str; 2]>::new();
            for (side, text) in [before, after].into_iter().enumerate() {
                let mut scanner = Scanner::new(text);
                scanner.eat(b'{');
                while let Some(name) = scanner.member().flatten() {
                    sides.entry(name).or_default()[side] = scanner.value()?;
                }
            }
            let mut members = sides.into_iter();
            members.try_for_each(|(name, [old, new])| self.below(Step::Member(name), |walk| walk.compare(old, new)))
        } else if opens(before, '[') && opens(after, '[') && scan::items(before).count() == scan::items(after).count() {
            let mut items = scan::items(before).zip(scan::items(after)).enumerate();
            items.try_for_each(|(index, (old, new))| self.below(Step::Item(index), |walk| walk.compare(old, new)))
        } else {
            self.name()
        }
    }

    fn name(&mut self) -> Option<()> {
        if matches!(self.path[..], [Step::Member("\"metadata\""), Step::Member("\"generation\"")]) {
            return Some(());
        }
        self.count += 1;
        if self.count > MOST_FIELDS {
            self.found.push_str(" and more");
            return None;
        }
        self.found.reserve(64);
        self.found.push_str(if self.count > 1 { ", " } else { "" });
        for (depth, step) in self.path.iter().enumerate() {
            let dot = if depth > 0 { "." } else { "" };
            match step {
                Step::Item(index) => write!(self.found, "[{index}]").ok()?,
                Step::Member(name) => match scan::string(name)? {
                    name if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                        self.found.extend([dot, &name])
                    }
                    name => write!(self.found, "{dot}{}", FieldPath(vec![name.into_owned()])).ok()?,
                },
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn names_the_deepest_fields() {
        let cases = [
            (json!({"a": 1, "b": {"c": 1}}), json!({"a": 12, "b": {"c": 2}}), "a, b.c"),
            (json!({"a": [{"n": 0}, {"n": 0}]}), json!({"a": [{"n": 0}, {"n": 1}]}), "a[1].n"),
            (json!({"a": [1], "b": 1}), json!({"a": [1, 2], "b": 2}), "a, b"),
            (json!({"a": {}}), json!({"a": {"b": "é"}, "z": {"y": 1}}), "a.b, z.y"),
            (json!({"a": "é"}), json!({"a": "è"}), "a"),
            (json!({"metadata": {"generation": 1}}), json!({"metadata": {"generation": 2}}), ""),
            (json!({"metadata": {}}), json!({"metadata": {"labels": {"a/b": "c"}}}), r#"metadata.labels."a/b""#),
            (json!({"a": vec![0; 9]}), json!({"a": vec![1; 9]}), "a[0], a[1], a[2], a[3], a[4], a[5] and more"),
        ];
        for (before, after, wanted) in cases {
            assert_eq!(fields(&before.to_string(), &after.to_string()), wanted);
            assert_eq!(fields(&after.to_string(), &before.to_string()), wanted);
            assert_eq!(fields(&format!("{before:#}"), &format!("{after:#}")), wanted);
        }
    }

    fn trees() -> impl Strategy<Value = Value> {
        let leaves = prop::sample::select(vec![json!(1), json!(12), json!("é"), json!("è"), json!("}\""), json!(null)]);
        leaves.prop_recursive(3, 8, 2, |inner| {
            let maps = prop::collection::btree_map("[ab]", inner.clone(), 0..3).prop_map(|map| json!(map));
            prop_oneof![maps, prop::collection::vec(inner, 0..3).prop_map(Value::from)]
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]
        #[test]
        fn the_quick_walk_finds_what_the_plain_comparison_finds(a in trees(), b in trees(), c in trees()) {
            let (before, after) = (json!({"x": a, "y": c, "z": b}).to_string(), json!({"x": b, "y": c, "z": c}).to_string());
            let mut plain = Walk { before: "", after: "", alike: 0, path: Vec::new(), found: String::new(), count: 0 };
            plain.compare(&before, &after);
            let quick = fields(&before, &after);
            // Past the limit, the quick walk may have stopped inside a list whose length changed.
            prop_assert!(quick == plain.found || quick.ends_with("more"), "{quick} is not {}", plain.found);
        }

        #[test]
        fn any_text_is_survived(before in r#"[{}\[\]:, "aé1]{0,12}"#, after in r#"[{}\[\]:, "aè1]{0,12}"#) {
            let found = fields(&format!("{{{before}{after}"), &format!("{{{before}"));
            prop_assert!(found.len() < 1000);
        }
    }
}

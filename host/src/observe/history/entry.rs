//! An entry of the history: a time, a controller and some facts, packed into bytes. Words come later, in `story`.

use std::fmt;

use serde::Serialize;

use crate::model::{Key, Kind, Target, truncated};

/// Longer text is cut.
const LONGEST_TEXT: usize = 400;

macro_rules! tags {
    ($($(#[$note:meta])* $tag:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "camelCase")]
        pub enum Tag { $($(#[$note])* $tag),* }
        const TAGS: &[Tag] = &[$(Tag::$tag),*];
    };
}

tags! {
    // An entry starts with one of these, about its subject.
    Created, Updated, Deleted, Listed, Resynced, Reconciled,
    // What came of an event.
    Unscreened, Kept, Dropped, Unchanged, PolicyFailed, Mapped, Unmapped, Uncached, WokeReaders, Unread,
    // What a reconcile did.
    Woken, Read, Logged, Wrote, Suppressed, Refused, Stale, Withheld, Did, Unreached, Omitted,
    // How it ended.
    Done, Timer, Retry, GaveUp, Failed, Skipped, HotLoop
}

/// An object, or with no kind a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Name<'a> {
    pub fn key(key: &'a Key) -> Self {
        Self { namespace: key.namespace().unwrap_or_default(), name: key.name(), ..Self::default() }
    }

    pub fn object(kind: &'a Kind, key: &'a Key) -> Self {
        Self { group: kind.group(), kind: &kind.kind, ..Self::key(key) }
    }

    pub fn target(target: &'a Target) -> Self {
        Self::object(&target.kind, &target.key)
    }

    #[must_use]
    pub fn without_kind(self) -> Self {
        Self { group: "", kind: "", ..self }
    }

    pub fn to_key(self) -> Key {
        Key::new(Some(self.namespace), self.name)
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.kind.is_empty() || self.name.is_empty() { "" } else { " " };
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{space}{}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// `story` says what the parts of each tag mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fact<'a> {
    pub tag: Tag,
    pub about: Name<'a>,
    /// A policy, an action or a cause.
    pub label: &'a str,
    pub detail: &'a str,
    pub number: u64,
}

impl<'a> Fact<'a> {
    pub fn new(tag: Tag) -> Self {
        Self { tag, about: Name::default(), label: "", detail: "", number: 0 }
    }

    pub fn about(self, about: Name<'a>) -> Self {
        Self { about, ..self }
    }

    pub fn label(self, label: &'a str) -> Self {
        Self { label, ..self }
    }

    pub fn detail(self, detail: &'a str) -> Self {
        Self { detail, ..self }
    }

    pub fn number(self, number: u64) -> Self {
        Self { number, ..self }
    }
}

/// An entry being written.
pub struct Draft(pub Vec<u8>);

impl Draft {
    pub fn new(unix_us: u64, controller: &str) -> Self {
        let mut draft = Self(Vec::with_capacity(512));
        draft.number(unix_us);
        draft.text(controller);
        draft
    }

    /// The tag, a byte that says which texts are not empty, those texts, and the number.
    pub fn add(&mut self, Fact { tag, about, label, detail, number }: Fact<'_>) {
        let texts = [about.group, about.kind, about.namespace, about.name, label, detail];
        let present = texts.iter().enumerate().map(|(bit, text)| u8::from(!text.is_empty()) << bit).sum();
        self.0.extend([tag as u8, present]);
        texts.iter().filter(|text| !text.is_empty()).for_each(|text| self.text(text));
        self.number(number);
    }

    fn text(&mut self, text: &str) {
        let kept = truncated(text, LONGEST_TEXT);
        let mark = if kept.len() < text.len() { "…" } else { "" };
        self.number((kept.len() + mark.len()) as u64);
        self.0.extend_from_slice(kept.as_bytes());
        self.0.extend_from_slice(mark.as_bytes());
    }

    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// For a reconcile, when it began.
    pub unix_us: u64,
    pub controller: &'a str,
    pub head: Fact<'a>,
    rest: Reader<'a>,
}

impl<'a> Entry<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Reader(bytes);
        Some(Self { unix_us: rest.number()?, controller: rest.text()?, head: rest.fact()?, rest })
    }

    /// Those that an event woke.
    pub fn keys(&self) -> impl Iterator<Item = Name<'a>> + use<'a> {
        self.facts().filter(|fact| matches!(fact.tag, Tag::Mapped | Tag::WokeReaders)).map(|fact| fact.about)
    }

    /// Those after the head.
    pub fn facts(&self) -> impl Iterator<Item = Fact<'a>> + use<'a> {
        let mut rest = self.rest;
        std::iter::from_fn(move || rest.fact())
    }
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number(&mut self) -> Option<u64> {
        let bytes = self.0.split_off(..=self.0.iter().position(|byte| *byte < 0x80)?)?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.number()? as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn fact(&mut self) -> Option<Fact<'a>> {
        let (tag, present) = (*TAGS.get(usize::from(*self.0.split_off_first()?))?, *self.0.split_off_first()?);
        let mut texts = [""; 6];
        for (_, text) in texts.iter_mut().enumerate().filter(|(bit, _)| present >> bit & 1 == 1) {
            *text = self.text()?;
        }
        let [group, kind, namespace, name, label, detail] = texts;
        Some(Fact { tag, about: Name { group, kind, namespace, name }, label, detail, number: self.number()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_come_back_as_they_went_in_but_for_long_text() {
        let about = Name { group: "apps", kind: "Deployment", namespace: "shop", name: "web" };
        let facts = [Fact::new(Tag::Updated).about(about), Fact::new(Tag::HotLoop).label("é").number(u64::MAX)];
        let mut draft = Draft::new(1 << 50, "webapp");
        facts.into_iter().for_each(|fact| draft.add(fact));
        draft.add(Fact::new(Tag::Kept).detail(&"€".repeat(LONGEST_TEXT)));

        let entry = Entry::read(&draft.0).unwrap();
        let cut = "€".repeat(LONGEST_TEXT / 3) + "…";
        assert_eq!((entry.unix_us, entry.controller, entry.head), (1 << 50, "webapp", facts[0]));
        assert_eq!(Vec::from_iter(entry.facts()), [facts[1], Fact::new(Tag::Kept).detail(&cut)]);
    }
}

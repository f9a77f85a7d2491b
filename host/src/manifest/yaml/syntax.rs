//! Has serde-saphyr parse text and expand its aliases, within a budget, and words its refusals.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::{ErrorKind, Parser};
use serde_saphyr::localizer::ExternalMessageSource;
use serde_saphyr::{DuplicateKeyPolicy, Error, Location, MergeKeyPolicy, NonFiniteFloatPolicy, Spanned, Tagged};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use super::error::{Position, YamlError};
use super::limits::{COPIED_BYTES, DEPTH, FileLimits, PastLimit, count_value};

/// A stretch of a file that is parsed on its own.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub text: &'a str,
    pub lines_before: u32,
}

impl Part<'_> {
    pub fn in_file(self, position: Position) -> Position {
        Position { line: self.lines_before + position.line, ..position }
    }
}

/// A value as it is written.
#[derive(Deserialize)]
#[serde(try_from = "Spanned<Tagged<Content>>")]
pub struct Node {
    pub content: Content,
    pub tag: Option<Box<str>>,
    /// For what an alias copied, that of the alias.
    pub position: Position,
    /// Where in the part a scalar is spelt.
    pub bytes: Range<u32>,
}

pub enum Content {
    Null,
    Text(String),
    /// A boolean or a number, to the library. Its spelling decides what it is to kubectl.
    Word,
    List(Vec<Node>),
    Map(Vec<(MapKey, Node)>),
}

#[derive(Deserialize)]
#[serde(from = "Spanned<String>")]
pub struct MapKey {
    pub name: String,
    pub position: Position,
    /// Whether it is `<<` with no quotes.
    pub merges: bool,
}

pub fn parse(part: Part<'_>, limits: FileLimits) -> Result<Vec<Node>, YamlError> {
    // The library also counts keys and closing brackets. So its budget is wider than our limits, which
    // `count_value` holds a file to, and bounds only what the library buffers before it hands anything over.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEPTH,
            max_nodes: 2 * limits.values + 3 * limits.copies(),
            max_total_scalar_bytes: part.text.len() + COPIED_BYTES,
            max_recorded_anchor_events: 3 * limits.copies(),
            max_recorded_anchor_bytes: COPIED_BYTES,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 3 * limits.copies() },
        // To the library `1` and `0x1` are one key, and `1` and `"1"` are two. JSON has it the other way round.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        null_as_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(&with_timestamps_as_text(part.text), options).map_err(|error| {
        let position = error.location().map(position_of);
        let message = cause_of(&error, limits) + position.map_or("", |position| hint(part.text, position.line));
        YamlError { position: position.map(|position| part.in_file(position)), message }
    })
}

/// PyYAML tags some times with `!!timestamp`. To kubectl those are text, but the library refuses the tag.
fn with_timestamps_as_text(text: &str) -> Cow<'_, str> {
    // Of one length, so that no position moves.
    let (tag, replacement) = ("!!timestamp", "!!str      ");
    let mut retagged = Cow::Borrowed(text);
    if text.contains(tag) {
        for (_, span) in Parser::new_from_str(text).map_while(Result::ok) {
            if let Some(start) = span.tag_start().and_then(|marker| marker.byte_offset())
                && text[start..].starts_with(tag)
            {
                retagged.to_mut().replace_range(start..start + tag.len(), replacement);
            }
        }
    }
    retagged
}

fn position_of(location: Location) -> Position {
    Position { line: location.line() as u32, column: location.column() as u32 }
}

fn cause_of(error: &Error, limits: FileLimits) -> String {
    match error {
        Error::Message { msg, .. } => msg.clone(),
        Error::AliasError { error, .. } => cause_of(error, limits),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => PastLimit::Depth.to_string(),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => PastLimit::Values(limits.values).to_string(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => PastLimit::Copies(limits.copies()).to_string(),
        Error::RecursiveReferencesRequireWeakTypes { .. } => {
            "an alias may not stand inside the value that it names".into()
        }
        Error::UnknownAnchor { .. } => "not valid YAML: no anchor of this name stands before it in its document".into(),
        // Only a key is asked to be of one type.
        Error::Unexpected { .. } => "a key must be text".into(),
        Error::TaggedScalarCannotDeserializeIntoString { .. } => "leave this tag out, and put text in quotes".into(),
        Error::ExternalMessage { source, msg, .. } => match &**source {
            // The parser looks ahead, and so can meet its own limit before it meets ours.
            ExternalMessageSource::Parser(scan) if matches!(scan.kind(), ErrorKind::RecursionLimitExceeded) => {
                PastLimit::Depth.to_string()
            }
            _ => format!("not valid YAML: {msg}"),
        },
        _ => format!("not valid YAML: {}", UserMessageFormatter.format_message(error)),
    }
}

/// What often lies behind an error on this line. The parser may notice a line late.
fn hint(text: &str, line: u32) -> &'static str {
    let near = Vec::from_iter(text.lines().take(line as usize).skip((line as usize).saturating_sub(2)));
    if near.iter().any(|line| line.contains("{{")) {
        "; is this a template that was not rendered?"
    } else if near.iter().any(|line| line.contains('\u{a0}')) {
        "; a no-break space stands here or on the line before"
    } else if near.iter().any(|line| line.trim_start().starts_with("//")) {
        "; a comment starts with `#`, not `//`"
    } else {
        ""
    }
}

impl TryFrom<Spanned<Tagged<Content>>> for Node {
    type Error = PastLimit;

    fn try_from(parsed: Spanned<Tagged<Content>>) -> Result<Self, PastLimit> {
        let Spanned { value: Tagged(content, tag), referenced, defined } = parsed;
        count_value(referenced != defined)?;
        // Byte offsets are absent only past 4 GiB, and for a value that is left out.
        let start = defined.span().byte_offset().unwrap_or(0) as u32;
        let bytes = start..start + defined.span().byte_len().unwrap_or(0) as u32;
        Ok(Self { content, tag: tag.map(Into::into), position: position_of(referenced), bytes })
    }
}

impl From<Spanned<String>> for MapKey {
    fn from(Spanned { value: name, defined, .. }: Spanned<String>) -> Self {
        Self { merges: name == "<<" && defined.span().len() == 2, name, position: position_of(defined) }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content::Text(text.to_owned()))
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Content, E> {
        Ok(Content::Word)
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Content, E> {
        Ok(Content::Word)
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Content, E> {
        Ok(Content::Word)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Content, E> {
        Ok(Content::Word)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            list.push(item);
        }
        Ok(Content::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Content, A::Error> {
        let mut map = Vec::new();
        while let Some(member) = members.next_entry()? {
            map.push(member);
        }
        Ok(Content::Map(map))
    }
}

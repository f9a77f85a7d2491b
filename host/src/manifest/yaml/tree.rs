//! Builds documents from the parser's events, within limits.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use super::{ALIASED_BYTES, ALIASED_VALUES, DEPTH, Document, Error, Limits, Position, node, scalar};

/// Where a value stands; for a member of a map, where its key does.
#[derive(Clone, Debug)]
pub struct Place {
    pub position: Position,
    /// In the order in which the value yields its items or members.
    pub below: Box<[Place]>,
}

type Members = BTreeMap<String, Document>;

impl Document {
    fn leaf(value: Value, position: Position) -> Self {
        Self { value, place: Place { position, below: Box::default() } }
    }

    fn map(members: Members, position: Position) -> Self {
        let parts = members.into_iter().map(|(name, member)| ((name, member.value), member.place));
        let (values, below): (Map<_, _>, Vec<_>) = parts.unzip();
        Self { value: values.into(), place: Place { position, below: below.into() } }
    }

    fn into_members(self) -> Members {
        let Value::Object(members) = self.value else { return Members::new() };
        members.into_iter().zip(self.place.below).map(|((name, value), place)| (name, Self { value, place })).collect()
    }

    fn into_items(self) -> Vec<Self> {
        let Value::Array(items) = self.value else { return Vec::new() };
        items.into_iter().zip(self.place.below).map(|(value, place)| Self { value, place }).collect()
    }

    /// Adds this document, or the items of the list that it is.
    pub(super) fn unwrap_into(self, documents: &mut Vec<Self>) {
        let item_kind = self.value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
        // A custom kind may end in `List`, but its objects have names.
        let is_list = self.value["metadata"]["name"].is_null()
            && matches!(self.value.get("items"), Some(Value::Array(_) | Value::Null));
        match (&self.value, item_kind) {
            (Value::Null, _) => {}
            (Value::Array(_), _) => self.into_items().into_iter().for_each(|item| item.unwrap_into(documents)),
            (_, Some(kind)) if is_list => {
                let version = self.value["apiVersion"].clone();
                for item in self.into_members().remove("items").map(Self::into_items).unwrap_or_default() {
                    item.typed(&version, &kind).unwrap_into(documents);
                }
            }
            _ => documents.push(self),
        }
    }

    /// The API server leaves the kind out of the items of a `PodList`.
    fn typed(self, version: &Value, kind: &str) -> Self {
        if kind.is_empty() || !self.value.is_object() {
            return self;
        }
        let position = self.place.position;
        let mut members = self.into_members();
        for (name, value) in [("apiVersion", version.clone()), ("kind", kind.into())] {
            members.entry(name.to_owned()).or_insert(Self::leaf(value, position));
        }
        Self::map(members, position)
    }
}

#[derive(Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, value: &Value, depth: usize) {
        self.values += 1;
        self.depth = self.depth.max(depth);
        match value {
            Value::String(text) => self.bytes += text.len(),
            Value::Array(items) => items.iter().for_each(|item| self.add(item, depth + 1)),
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                self.bytes += name.len();
                self.add(member, depth + 1);
            }),
            _ => {}
        }
    }
}

enum Step {
    Member(String),
    Item(usize),
}

/// Holds what one file has used of its limits.
pub struct Builder {
    limits: Limits,
    values: usize,
    copied: Size,
    anchors: HashMap<usize, Document>,
    path: Vec<Step>,
}

struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    lines_before: u32,
}

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Position), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.position(&span.start))),
            // The parser looks ahead, and so can meet its own limit before we meet ours.
            Some(Err(error)) if error.info().contains("recursion limit") => {
                Err(Error::at(self.position(error.marker()), format!("nested deeper than the limit of {DEPTH} levels")))
            }
            Some(Err(error)) => {
                // The parser often notices a line late.
                let near = self.text.lines().take(error.marker().line()).skip(error.marker().line().saturating_sub(2));
                let hint = near.filter_map(likely_cause).last().unwrap_or_default();
                Err(Error::at(self.position(error.marker()), format!("not valid YAML: {}{hint}", error.info())))
            }
            None => Ok((Event::StreamEnd, Position { line: self.lines_before + 1, column: 1 })),
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        Position { line: self.lines_before + marker.line() as u32, column: marker.col() as u32 + 1 }
    }
}

const TEMPLATE: &str = "; is this a template that was not rendered?";

fn likely_cause(line: &str) -> Option<&'static str> {
    let causes = [
        (line.contains("{{"), TEMPLATE),
        (line.contains('\u{a0}'), "; a no-break space stands here or on the line before"),
        (line.trim_start().starts_with("//"), "; a comment starts with `#`, not `//`"),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}

impl Builder {
    pub fn new(limits: Limits) -> Self {
        Self { limits, values: 0, copied: Size::default(), anchors: HashMap::new(), path: Vec::new() }
    }

    pub fn documents(&mut self, text: &str, lines_before: u32) -> Result<Vec<Document>, Error> {
        let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        let mut events = Events { parser: Parser::new_from_str_with_options(text, options), text, lines_before };
        let mut documents = Vec::new();
        loop {
            match events.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (Event::DocumentEnd, _) => self.anchors.clear(),
                (event, position) if event.is_node() => documents.push(self.value(event, position, &mut events)?),
                _ => {}
            }
        }
    }

    fn error(&self, position: Position, cause: &str) -> Error {
        let path = self.path.iter().take(12).fold(String::new(), |path, step| match step {
            Step::Member(name) => node::member_path(&path, name),
            Step::Item(index) => format!("{path}[{index}]"),
        });
        Error::at(position, if path.is_empty() { cause.to_owned() } else { format!("{path}: {cause}") })
    }

    fn check_size(&self, position: Position, depth_below: usize) -> Result<(), Error> {
        let cause = if self.path.len() + depth_below > DEPTH {
            format!("nested deeper than the limit of {DEPTH} levels")
        } else if self.copied.values > ALIASED_VALUES.min(self.limits.values) || self.copied.bytes > ALIASED_BYTES {
            let values = ALIASED_VALUES.min(self.limits.values);
            format!("aliases expand past the limit of {values} values or {} MiB", ALIASED_BYTES >> 20)
        } else if self.values > self.limits.values {
            format!("the file holds more than the limit of {} values", self.limits.values)
        } else {
            return Ok(());
        };
        Err(self.error(position, &cause))
    }

    fn value(&mut self, event: Event<'_>, position: Position, events: &mut Events<'_>) -> Result<Document, Error> {
        self.values += 1;
        self.check_size(position, 0)?;
        let anchor = event.anchor_id();
        let tag = event.tag().map(|tag| self.tag(tag, position)).transpose()?;
        let document = match event {
            Event::Alias(id) => return self.alias(id, position),
            Event::Scalar(text, style, ..) => {
                let is_text = tag.unwrap_or(style != ScalarStyle::Plain);
                let value = if is_text { Ok(text.into()) } else { scalar::resolve(&text) };
                Document::leaf(value.map_err(|cause| self.error(position, &cause))?, position)
            }
            Event::SequenceStart(..) => self.list(position, events)?,
            Event::MappingStart(..) => self.map(position, events)?,
            _ => return Err(self.error(position, "not valid YAML: a value is missing")),
        };
        if let Some(id) = anchor {
            self.copied.add(&document.value, 0);
            self.check_size(position, 0)?;
            self.anchors.insert(id, document.clone());
        }
        Ok(document)
    }

    /// Whether the tag makes a scalar text.
    fn tag(&self, tag: &Tag, position: Position) -> Result<bool, Error> {
        match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
            Some("str" | "timestamp") => Ok(true),
            Some("int" | "float" | "bool" | "null" | "map" | "seq") => Ok(false),
            _ => Err(self.error(position, &format!("`{}` is read as a YAML tag; put text in quotes", tag.original()))),
        }
    }

    fn alias(&mut self, id: usize, position: Position) -> Result<Document, Error> {
        let Some(original) = self.anchors.get(&id) else {
            return Err(self.error(position, "an alias may not stand inside the value that it names"));
        };
        self.copied.depth = 0;
        self.copied.add(&original.value, 0);
        self.check_size(position, self.copied.depth)?;
        let mut copy = original.clone();
        copy.place.position = position;
        Ok(copy)
    }

    fn list(&mut self, position: Position, events: &mut Events<'_>) -> Result<Document, Error> {
        let (mut items, mut below) = (Vec::new(), Vec::new());
        loop {
            let (event, at) = events.next()?;
            if matches!(event, Event::SequenceEnd) {
                return Ok(Document { value: Value::Array(items), place: Place { position, below: below.into() } });
            }
            self.path.push(Step::Item(items.len()));
            let item = self.value(event, at, events)?;
            self.path.pop();
            items.push(item.value);
            below.push(item.place);
        }
    }

    fn map(&mut self, position: Position, events: &mut Events<'_>) -> Result<Document, Error> {
        let (mut members, mut merged) = (Members::new(), Vec::new());
        loop {
            let (event, at) = events.next()?;
            let merges = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let name = match event {
                Event::MappingEnd => break,
                // A key is text as it was written, where kubectl would turn `on` into `true`.
                Event::Scalar(name, _, anchor, _) => {
                    if anchor != 0 {
                        self.anchors.insert(anchor, Document::leaf(name.as_ref().into(), at));
                    }
                    name.into_owned()
                }
                Event::Alias(id) => match self.alias(id, at)?.value {
                    Value::String(name) => name,
                    _ => return Err(self.error(at, "a key must be text")),
                },
                _ => return Err(self.error(at, &format!("a key must be text{TEMPLATE}"))),
            };
            if let Some(first) = members.get(&name) {
                let line = first.place.position.line;
                return Err(self.error(at, &format!("`{name}` is given twice, here and on line {line}")));
            }
            self.path.push(Step::Member(name.clone()));
            let (event, value_at) = events.next()?;
            let mut member = self.value(event, value_at, events)?;
            self.path.pop();
            member.place.position = at;
            match (merges, member.value.is_array()) {
                (true, true) => merged.extend(member.into_items()),
                (true, false) => merged.push(member),
                (false, _) => drop(members.insert(name, member)),
            }
        }
        for source in merged {
            if !source.value.is_object() {
                return Err(self.error(source.place.position, "`<<` takes a map, or a list of maps"));
            }
            for (name, member) in source.into_members() {
                members.entry(name).or_insert(member);
            }
        }
        Ok(Document::map(members, position))
    }
}

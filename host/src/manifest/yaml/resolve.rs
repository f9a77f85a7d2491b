//! Gives what was parsed the meaning that it has to kubectl: words become values, keys text, and `<<` a merge.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::Value;

use super::document::Document;
use super::error::{Position, YamlError};
use super::scalar;
use super::syntax::{Content, MapKey, Node, Part};
use crate::manifest::field::{DocumentPath, PathSegment};

pub struct NodeResolver<'a> {
    part: Part<'a>,
    /// Of the value at hand.
    path: DocumentPath,
}

impl<'a> NodeResolver<'a> {
    pub fn new(part: Part<'a>) -> Self {
        Self { part, path: DocumentPath::default() }
    }

    pub fn document(&mut self, node: Node) -> Result<Document, YamlError> {
        let (part, position) = (self.part, self.part.in_file(node.position));
        let is_text = match node.tag.map(|tag| tag.replace("tag:yaml.org,2002:", "!!")).as_deref() {
            Some("!!str") => true,
            None | Some("!!int" | "!!float" | "!!bool" | "!!null" | "!!map" | "!!seq") => false,
            Some(tag) => {
                return Err(self.error(position, format_args!("`{tag}` is read as a YAML tag; put text in quotes")));
            }
        };
        let (start, end) = (node.bytes.start as usize, node.bytes.end as usize);
        let spelling = || &part.text[start..end];
        let value = match node.content {
            Content::List(items) => return self.list(items, position),
            Content::Map(members) => return self.map(members, position),
            Content::Null => Ok(Value::Null),
            Content::Text(text) if end == part.text.len() && starts_line(part.text, start) => {
                Ok(ending_the_file(text, part.text).into())
            }
            Content::Text(text) if is_text || text != spelling() => Ok(text.into()),
            Content::Text(word) => scalar::resolve(&word),
            // A tag such as `!!int` makes a word of what is in quotes.
            Content::Word => scalar::resolve(spelling().trim_matches(['"', '\''])),
        };
        Ok(Document::leaf(value.map_err(|cause| self.error(position, cause))?, position))
    }

    fn error(&self, position: Position, cause: impl Display) -> YamlError {
        YamlError::at(position, self.path.error(cause))
    }

    fn below(&mut self, segment: PathSegment, node: Node) -> Result<Document, YamlError> {
        self.path.0.push(segment);
        let document = self.document(node);
        self.path.0.pop();
        document
    }

    fn list(&mut self, items: Vec<Node>, position: Position) -> Result<Document, YamlError> {
        let items = items.into_iter().enumerate().map(|(index, item)| self.below(PathSegment::Item(index), item));
        Ok(Document::list(items.collect::<Result<_, _>>()?, position))
    }

    /// A map's own keys win over merged ones, and earlier merges over later: https://yaml.org/type/merge.html
    fn map(&mut self, written: Vec<(MapKey, Node)>, position: Position) -> Result<Document, YamlError> {
        let (mut members, mut merged) = (BTreeMap::<String, Document>::new(), Vec::new());
        for (MapKey { name, position, merges }, node) in written {
            let position = self.part.in_file(position);
            if let Some(first) = members.get(&name) {
                let line = first.start().line;
                return Err(self.error(position, format_args!("`{name}` is given twice, here and on line {line}")));
            }
            let member = self.below(PathSegment::Member(name.clone()), node)?.starting_at(position);
            if !merges {
                members.insert(name, member);
            } else if member.value().is_array() {
                merged.extend(member.into_items());
            } else {
                merged.push(member);
            }
        }
        for source in merged {
            if !source.value().is_object() {
                return Err(self.error(source.start(), "`<<` takes a map, or a list of maps"));
            }
            for (name, member) in source.into_members() {
                members.entry(name).or_insert(member);
            }
        }
        Ok(Document::map(members, position))
    }
}

fn starts_line(file: &str, offset: usize) -> bool {
    file[..offset].trim_end_matches(' ').ends_with(['\n', '\r'])
}

/// Where a block scalar ends the file with no line break, the library adds one and kubectl does not.
fn ending_the_file(mut text: String, file: &str) -> String {
    let last_line = file.rsplit(['\n', '\r']).next().unwrap_or(file).trim_start();
    if !last_line.is_empty() && text.strip_suffix('\n').is_some_and(|rest| rest.ends_with(last_line)) {
        text.pop();
    }
    text
}

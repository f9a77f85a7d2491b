//! Takes a question's arguments one by one. A malformed one ends the call, with its place in the message.

use std::borrow::Cow;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::draft::Draft;
use super::object::{Document, check_key, check_kind};
use crate::model::{Failure, FailureKind, Key, Kind, Target, scan};
use crate::wasm::v1::{Parser, count_actions, numbered, short};

pub fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Invalid, message)
}

/// Checks the syntax, at any depth and with no tree, so that `scan` can be trusted with the text.
fn valid_json(text: &str) -> Result<&str, Failure> {
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(text.trim_ascii()),
        Err(syntax) => Err(invalid(format!("not valid JSON: {syntax}"))),
    }
}

pub struct Arguments<'a> {
    question: &'a str,
    all: &'a [String],
    taken: usize,
    parser: &'a Parser,
}

impl<'a> Arguments<'a> {
    pub fn new(question: &'a str, all: &'a [String], parser: &'a Parser) -> Self {
        Self { question, all, taken: 0, parser }
    }

    pub fn is_empty(&self) -> bool {
        self.taken == self.all.len()
    }

    pub fn end(self) -> Result<(), Failure> {
        if self.is_empty() {
            return Ok(());
        }
        Err(invalid(format!("`{}` was given {} arguments, and takes {}", self.question, self.all.len(), self.taken)))
    }

    /// `what` names the expected document, with its article.
    pub fn next<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Result<T, Failure>) -> Result<T, Failure> {
        let (index, question) = (self.taken, self.question);
        let Some(text) = self.all.get(index) else {
            return Err(invalid(format!("`{question}` lacks argument {}, {what}", index + 1)));
        };
        self.taken += 1;
        read(text).map_err(|cause| numbered(&format!("`{question}`, argument"), index)(cause))
    }

    pub fn parse<T: DeserializeOwned>(&mut self, what: &str) -> Result<T, Failure> {
        self.checked(what, |_| Ok(()))
    }

    pub fn checked<T: DeserializeOwned>(
        &mut self,
        what: &str,
        check: impl FnOnce(&T) -> Result<(), Failure>,
    ) -> Result<T, Failure> {
        let parser = self.parser;
        self.next(what, |text| {
            let value = parser.parse(text, what)?;
            check(&value)?;
            Ok(value)
        })
    }

    pub fn kind(&mut self) -> Result<Kind, Failure> {
        self.checked("a kind", check_kind)
    }

    pub fn key(&mut self) -> Result<Key, Failure> {
        self.checked("a key", check_key)
    }

    pub fn target(&mut self) -> Result<Target, Failure> {
        self.checked("a target", |target: &Target| check_kind(&target.kind).and(check_key(&target.key)))
    }

    /// An id or a name.
    pub fn name(&mut self, what: &str) -> Result<String, Failure> {
        self.checked(what, |name: &String| short(name, what).map(drop))
    }

    /// It may hold half a surrogate pair, as the strings of some languages can.
    pub fn message(&mut self) -> Result<Cow<'a, str>, Failure> {
        self.next("a message", |text| scan::string(valid_json(text)?).ok_or_else(|| invalid("not a string")))
    }

    pub fn object(&mut self) -> Result<Document<'a>, Failure> {
        let parser = self.parser;
        self.next("an object", |text| Document::read(valid_json(text)?.into(), parser))
    }

    /// An object that is to be written as an owner.
    pub fn owner(&mut self) -> Result<Document<'a>, Failure> {
        let parser = self.parser;
        self.next("an owner", |text| Document::read(valid_json(text)?.into(), parser)?.into_owner())
    }

    pub fn object_or_null(&mut self) -> Result<Option<Document<'a>>, Failure> {
        let parser = self.parser;
        self.next("an object or null", |text| match valid_json(text)? {
            "null" => Ok(None),
            text => Document::read(text.into(), parser).map(Some),
        })
    }

    /// All that are left.
    pub fn objects(mut self) -> Result<Vec<Document<'a>>, Failure> {
        let mut objects = Vec::new();
        while !self.is_empty() {
            objects.push(self.object()?);
        }
        Ok(objects)
    }

    /// All that are left. Its actions are checked only when the policy returns them.
    pub fn plan(mut self) -> Result<Draft<'a>, Failure> {
        let head = self.parse("the head of a plan")?;
        let actions = &self.all[self.taken..];
        count_actions(actions.len())?;
        Ok(Draft::new(head, actions.iter().map(|action| action.as_str().into()).collect()))
    }
}

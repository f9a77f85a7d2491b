//! What one question is answered from.

use std::cell::{RefCell, RefMut};

use serde::Serialize;
use trimtab_logic::children::NameTaken;

use super::setup::Setup;
use crate::model::{Failure, Host, SearchError};
use crate::wasm::v1::Parser;

pub type Answer = Result<Vec<String>, Stop>;

/// Why a question has no results.
pub enum Stop {
    /// It goes to the policy.
    Told(String),
    /// It ends the call.
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<NameTaken> for Stop {
    fn from(taken: NameTaken) -> Self {
        Self::Told(taken.to_string())
    }
}

impl From<SearchError> for Stop {
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Malformed(error) => Self::Told(error.to_string()),
            SearchError::Failed(failure) => Self::Failed(failure),
        }
    }
}

pub struct Context<'a> {
    /// The shared logic reads through `&self`. Each borrow lasts for one read.
    host: RefCell<&'a mut dyn Host>,
    pub setup: &'a Setup,
    pub parser: &'a Parser,
}

impl<'a> Context<'a> {
    pub fn new(host: &'a mut dyn Host, setup: &'a Setup, parser: &'a Parser) -> Self {
        Self { host: RefCell::new(host), setup, parser }
    }

    pub fn host(&self) -> RefMut<'_, &'a mut dyn Host> {
        self.host.borrow_mut()
    }

    /// One document for each item.
    pub fn documents(&self, items: impl IntoIterator<Item = impl Serialize>) -> Answer {
        let mut documents = Vec::new();
        for item in items {
            let text = document(&item);
            self.parser.reserve(text.len())?;
            documents.push(text);
        }
        Ok(documents)
    }
}

pub fn document(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("the host's own types have only text as keys, and never fail to serialise")
}

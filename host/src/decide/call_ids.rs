//! The ids of a key's calls and polls, as a plan's actions would leave them.

use std::collections::{BTreeSet, HashMap};

use super::{Input, invalid, oversized};
use crate::model::{Failure, limits};

const LONGEST_ID: usize = 1024;

pub(super) struct CallIds {
    known: BTreeSet<String>,
    /// Those that the plan has used so far, and whether for a poll.
    used: HashMap<String, bool>,
}

impl CallIds {
    pub fn of(input: &Input) -> Self {
        let known = match input {
            Input::Reconcile { attempt, .. } => attempt.calls.keys().cloned().collect(),
            _ => BTreeSet::new(),
        };
        Self { known, used: HashMap::new() }
    }

    pub fn claim(&mut self, id: &str, for_poll: bool) -> Result<String, Failure> {
        if id.len() > LONGEST_ID {
            return oversized(format!("a call's id is longer than {LONGEST_ID} bytes"));
        }
        // Each plan would start the poll anew.
        if self.used.insert(id.to_owned(), for_poll).is_some_and(|was_poll| was_poll || for_poll) {
            return invalid("a poll shares its id with another poll or call of the plan");
        }
        self.known.insert(id.to_owned());
        if self.known.len() > limits::HTTP_CALLS_PER_KEY {
            let most = limits::HTTP_CALLS_PER_KEY;
            return oversized(format!("more than {most} calls for one key; forget those that are done"));
        }
        Ok(id.to_owned())
    }

    pub fn forget(&mut self, id: &str) {
        if self.used.get(id) != Some(&true) {
            self.known.remove(id);
        }
    }
}

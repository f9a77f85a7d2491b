//! Reporting refused writes in a condition.
//!
//! The condition never flaps, not even when the host restarts and forgets a refusal: without a known refusal the plan
//! stops at the first, and so does not reach the condition.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// The reason of the condition that reports.
pub const REASON: &str = "WriteRefused";

/// Where an object is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address<'a> {
    /// Its name, which is empty if it is to be generated.
    pub name: &'a str,
    /// `None` where it is cluster-scoped.
    pub namespace: Option<&'a str>,
    /// Its `kind`.
    pub kind: &'a str,
    /// Its `apiVersion`.
    pub api_version: &'a str,
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// A write of the previous plan that the API server refused.
pub struct Refusal<'a> {
    /// What was to be written.
    pub address: Address<'a>,
    /// The server's own words.
    pub message: &'a str,
}

/// An action that changes an object.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    /// What it changes.
    pub address: Address<'a>,
    /// The `generateName` of a creation.
    pub prefix: Option<&'a str>,
    /// Whether it sets a condition, or writes to the subresource `status`.
    pub sets_status: bool,
}

impl Write<'_> {
    /// Whether the refused name may have come from its `generateName`.
    fn may_have_generated(&self, refused: Address<'_>) -> bool {
        let (Some(prefix), name) = (self.prefix, refused.name) else { return false };
        // A long prefix is cut to make room for five random characters.
        let Some(stem) = name.get(..name.len().saturating_sub(5)) else { return false };
        let fits = name.starts_with(prefix) || name.len() == 63 && prefix.starts_with(stem);
        fits && Address { name, ..self.address } == refused
    }
}

/// What a plan that should end by setting a condition does instead.
pub struct Decision {
    /// The message of a False condition with [`REASON`], and the index among the actions at which it is inserted.
    pub report: Option<(usize, String)>,
    /// How the plan ends.
    pub ending: Ending,
}

/// How a plan ends.
pub enum Ending {
    /// It sets the wanted condition last, and does not keep going.
    SetCondition,
    /// It leaves that condition out, and asks for another reconcile.
    RequeueAfter(Duration),
}

/// Decides for a condition on `target`. `actions` has an entry for each action, and is read only after a refusal.
///
/// `account` is told the length of each refusal's text, and may end the work.
pub fn decide<'a, E>(
    target: Address<'a>,
    actions: impl Iterator<Item = Option<Write<'a>>>,
    keeps_going: bool,
    refusals: &[Refusal<'a>],
    account: impl Fn(usize) -> Result<(), E>,
) -> Result<Decision, E> {
    if refusals.is_empty() {
        return Ok(Decision { report: None, ending: Ending::SetCondition });
    }
    let (mut first_writes, mut generators, mut first_status, mut place) = (BTreeMap::new(), Vec::new(), None, 0);
    for (index, action) in actions.enumerate() {
        place = index + 1;
        let Some(write) = action else { continue };
        first_writes.entry(write.address).or_insert(index);
        if write.prefix.is_some() {
            generators.push((index, write));
        }
        if write.sets_status && write.address == target {
            first_status.get_or_insert(index);
        }
    }

    let (mut texts, mut must_keep_going) = (Vec::new(), false);
    for (number, Refusal { address, message }) in refusals.iter().enumerate() {
        let generator = generators.iter().find(|(_, write)| write.may_have_generated(*address));
        let first = first_writes.get(address).copied().into_iter().chain(generator.map(|(index, _)| *index)).min();
        must_keep_going |= number == 0 && keeps_going && first.is_some();
        // What was refused on `target` may be this very condition, which must then hold up nothing else.
        let held_up = if *address == target { first_status } else { first };
        place = place.min(held_up.unwrap_or(place));

        let mut text = format!("{address}: {message}");
        // A generated name is new on each try, and would make each try rewrite the condition.
        if let Some(prefix) = generator.and_then(|(_, write)| write.prefix) {
            text = text.replace(address.name, &format!("{prefix}*"));
        }
        account(text.len())?;
        if texts.last() != Some(&text) {
            texts.push(text);
        }
    }

    let may_be_the_condition = refusals.iter().all(|refusal| refusal.address == target);
    // A pass that leaves out a refused condition succeeds, and so ends the key's backoff each time.
    let ending = match (may_be_the_condition, must_keep_going) {
        (true, false) => Ending::SetCondition,
        (true, true) => Ending::RequeueAfter(Duration::from_secs(10)),
        // The timer counts only if nothing is refused this time, and brings the pass that clears the condition.
        (false, _) => Ending::RequeueAfter(Duration::ZERO),
    };
    Ok(Decision { report: Some((place, texts.join("; "))), ending })
}

//! One call of a policy with all that it depended on: the stuff of explanations and recordings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ChangeBatch;
use crate::model::{
    Change, Failure, Key, Kind, Level, Object, Plan, Polled, Progress, QueryText, Refusal, Reply, Review, Role, Verdict,
};
use crate::scheduler::Kept;

/// Objects are as the cache held them. The policy was handed only the fields that it needs.
#[derive(Clone, Debug)]
pub struct Decision {
    pub policy: Arc<str>,
    pub input: Input,
    pub moment: Moment,
    pub used_random: bool,
    /// Each distinct question once, in order.
    pub reads: Vec<Read>,
    pub logs: Vec<(Level, String)>,
    pub answer: Result<Answer, Failure>,
    pub took: Duration,
    /// What a reconciler's reads and plan take of `--call-memory`. Last, so that they are freed first.
    pub memory: Option<Arc<Kept>>,
}

impl Decision {
    /// Whether to go through it, or to free it, would delay the watches.
    pub fn is_large(&self) -> bool {
        self.memory.as_ref().is_some_and(|memory| memory.is_large())
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    Filter {
        kind: Kind,
        change: Change,
    },
    Keys {
        kind: Kind,
        change: Change,
    },
    /// `object` comes with the `for` kind.
    Reconcile {
        key: Key,
        object: Option<(Kind, Object)>,
        attempt: Attempt,
    },
    Review(Arc<Review>),
}

impl Input {
    pub fn role(&self) -> Role {
        match self {
            Self::Filter { .. } => Role::Predicate,
            Self::Keys { .. } => Role::Mapper,
            Self::Reconcile { .. } => Role::Reconciler,
            Self::Review(review) => review.role(),
        }
    }
}

/// What the host remembers of the key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    pub refusals: Vec<Refusal>,
    pub released: bool,
    pub calls: BTreeMap<String, Progress>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub polls: BTreeMap<String, Polled>,
    #[serde(skip_serializing_if = "ChangeBatch::says_nothing")]
    pub changes: ChangeBatch,
}

/// The clock and the randomness of one call.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now_ms: u64,
    pub seed: Seed,
}

/// Whoever has the seed has every password that the call generated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    /// The random bytes from `offset` on. Block N is SHA-256 of the seed and N as eight little-endian
    /// bytes; recordings depend on that.
    pub fn bytes(&self, offset: usize, length: usize) -> Vec<u8> {
        let block =
            |index: usize| Sha256::new_with_prefix(self.0).chain_update((index as u64).to_le_bytes()).finalize();
        (offset / 32..).flat_map(block).skip(offset % 32).take(length).collect()
    }
}

impl std::fmt::Debug for Seed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Seed")
    }
}

/// Keys and queries have no namespace where the kind is cluster-scoped.
#[derive(Clone, Debug)]
pub enum Read {
    Get { kind: Kind, key: Key, object: Option<Object> },
    Find { kind: Kind, query: Arc<QueryText>, objects: Vec<Object> },
}

impl Read {
    pub fn kind(&self) -> &Kind {
        let (Self::Get { kind, .. } | Self::Find { kind, .. }) = self;
        kind
    }

    pub fn objects(&self) -> &[Object] {
        match self {
            Self::Get { object, .. } => object.as_slice(),
            Self::Find { objects, .. } => objects,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Verdict(Verdict),
    Keys(Vec<Key>),
    Plan(Plan),
    Reply(Reply),
}

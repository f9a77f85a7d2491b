//! What replicas tell each other in the Lease's annotations.
//!
//! A host of 0.1.0 carries annotations along unread, so a note counts only for the holder that it names.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::abilities::Abilities;
use super::layouts::counts_in;
use crate::model::Key;

const NOTE: &str = "trimtab.dev/leader";
/// The identity of a standby that can run more than the leader, and asks for the Lease.
const SUCCESSOR: &str = "trimtab.dev/successor";
/// The holder of a released Lease that has layouts. It is free, but not to a host that knows no shards.
pub(super) const RESERVED: &str = "reserved-for-shards";
/// The server refuses annotations of over 256 KiB, which would cost the Lease.
const NOTE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Leader {
    pub identity: String,
    pub lease: Key,
    /// `None` outside a Pod.
    pub pod: Option<Key>,
    /// As its `--listen` was bound, so the IP address may be unspecified. `None` for a host of 0.1.0.
    pub address: Option<SocketAddr>,
}

/// What the holder says of itself.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Note {
    pub identity: String,
    pub pod: Option<Key>,
    pub address: Option<SocketAddr>,
    /// `None` if they are too many to write down.
    pub controllers: Option<Abilities>,
    /// The lease duration, where the spec states a longer one to keep out hosts that know no shards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u32>,
}

impl Note {
    pub fn write(mut self, lease: &mut Value) {
        let is_too_long = |note: &Self| json!(note).to_string().len() > NOTE_BYTES;
        if is_too_long(&self)
            && let Some(controllers) = &mut self.controllers
        {
            controllers.finalizers.clear();
        }
        if is_too_long(&self) {
            self.controllers = None;
        }
        lease["metadata"]["annotations"][NOTE] = json!(self).to_string().into();
    }
}

pub(super) fn set_successor(lease: &mut Value, identity: Option<&str>) {
    let annotations = &mut lease["metadata"]["annotations"];
    match (identity, annotations.as_object_mut()) {
        (Some(identity), _) => annotations[SUCCESSOR] = identity.into(),
        (None, Some(annotations)) => _ = annotations.remove(SUCCESSOR),
        (None, None) => {}
    }
}

pub(super) fn holder_of(spec: &Value) -> Option<&str> {
    spec["holderIdentity"].as_str().filter(|holder| !["", RESERVED].contains(holder))
}

/// For how long after its last write the Lease keeps out a host that knows no shards, and its layouts. `None` if such a
/// host has it, or could take it.
pub(in crate::cluster) fn reservation_in(lease: &Value) -> Option<(Duration, BTreeMap<String, usize>)> {
    let Sighting { holder, note, .. } = Sighting::of(lease);
    let is_reserved = lease["spec"]["holderIdentity"] == RESERVED || holder.is_some() && note?.seconds.is_some();
    let seconds = lease["spec"]["leaseDurationSeconds"].as_u64()?.min(i32::MAX as u64);
    is_reserved.then(|| (Duration::from_secs(seconds), counts_in(lease)))
}

/// The Lease as it was last read or written, without its times.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Sighting {
    /// Empty if there is no Lease.
    pub uid: String,
    pub holder: Option<String>,
    /// Of the holder, or of the last one if there is none.
    pub note: Option<Note>,
    pub successor: Option<String>,
}

impl Sighting {
    pub fn of(lease: &Value) -> Self {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let (holder, annotations) = (holder_of(&lease["spec"]).map(str::to_owned), &lease["metadata"]["annotations"]);
        // One that cannot be read leaves its holder unknown, which is the careful assumption.
        let note = annotations[NOTE].as_str().and_then(|note| serde_json::from_str::<Note>(note).ok());
        Self {
            uid: text(&lease["metadata"]["uid"]).unwrap_or_default(),
            note: note.filter(|note| holder.as_ref().is_none_or(|holder| *holder == note.identity)),
            holder,
            successor: text(&annotations[SUCCESSOR]),
        }
    }

    pub fn abilities(&self) -> Option<&Abilities> {
        self.note.as_ref()?.controllers.as_ref()
    }

    pub fn leader(&self, lease: &Key) -> Option<Leader> {
        let (pod, address) = self.note.as_ref().map_or((None, None), |note| (note.pod.clone(), note.address));
        Some(Leader { identity: self.holder.clone()?, lease: lease.clone(), pod, address })
    }
}

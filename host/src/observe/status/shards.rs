//! Shards on the status page and in explanations, and which replicas `trimtab explain` must ask.

use http::{HeaderMap, HeaderName, HeaderValue};
use maud::{Markup, html};
use serde::Serialize;

use super::leader::Election;
use crate::cluster::Leader;
use crate::model::Key;
use crate::observe::roster::{Member, Snapshot};
use crate::observe::shards::ShardStatus;

const HEADER: HeaderName = HeaderName::from_static("trimtab-informant");
/// Names the replica that answers.
const OWN: HeaderName = HeaderName::from_static("trimtab-replica");
/// An HTTP client takes only so many headers.
const MOST_INFORMANTS: usize = 32;

/// A replica that runs keys which an object concerns. `leading` says that it is the one that answers.
#[derive(Clone, Debug, PartialEq)]
pub struct Informant(pub Election);

impl Informant {
    fn new(replica: &Leader, snapshot: &Snapshot) -> Self {
        Self(Election {
            leading: snapshot.identity.as_ref() == Some(&replica.identity),
            identity: Some(replica.identity.clone()),
            lease: Some(replica.lease.clone()),
            pod: replica.pod.clone(),
            address: replica.address,
        })
    }

    /// Those that run these keys of the controller. Where no key is known, any holder may have one.
    pub(super) fn of(member: &Member, keys: &[Key], snapshot: &Snapshot) -> Vec<Self> {
        let replicas = match &member.shards {
            None => Vec::from_iter(snapshot.leader.iter().filter(|_| member.program.manifest.reconciler.is_some())),
            Some(shards) if keys.is_empty() => shards.shares().into_iter().map(|(replica, _)| replica).collect(),
            Some(shards) => keys.iter().filter_map(|key| shards.of_key(key)?.1).collect(),
        };
        replicas.into_iter().map(|replica| Self::new(replica, snapshot)).collect()
    }

    pub(super) fn add_all(informants: &[Self], snapshot: &Snapshot, headers: &mut HeaderMap) {
        if let Some(identity) = &snapshot.identity {
            headers.insert(OWN, encoded(&[("identity", identity)]));
        }
        let mut named = Vec::new();
        for Self(replica) in informants {
            if !named.contains(&&replica.identity) && named.len() < MOST_INFORMANTS {
                named.push(&replica.identity);
                headers.append(HEADER, encoded(replica));
            }
        }
    }

    /// The identity of the replica that answered.
    pub fn author(headers: &HeaderMap) -> Option<String> {
        let form: Vec<(String, String)> = serde_urlencoded::from_bytes(headers.get(OWN)?.as_bytes()).ok()?;
        form.into_iter().find(|(name, _)| name == "identity").map(|(_, identity)| identity)
    }

    /// Empty unless the object concerns a sharded controller.
    pub fn from_headers(headers: &HeaderMap) -> Result<Vec<Self>, serde_urlencoded::de::Error> {
        headers.get_all(HEADER).iter().map(|form| serde_urlencoded::from_bytes(form.as_bytes()).map(Self)).collect()
    }
}

fn encoded(members: &impl Serialize) -> HeaderValue {
    let form = serde_urlencoded::to_string(members).expect("its members are plain values");
    HeaderValue::try_from(form).expect("a form is plain ASCII")
}

/// Continues a sentence that starts with the key.
pub fn place_of(key: &Key, shards: &ShardStatus, snapshot: &Snapshot) -> String {
    let Some((index, holder)) = shards.of_key(key) else { return "waits for the leader to split the keys".into() };
    let who = match holder {
        _ if shards.works_on(index) => "this replica holds".to_owned(),
        Some(holder) if snapshot.identity.as_ref() == Some(&holder.identity) => {
            "this replica is taking over or handing on".into()
        }
        Some(holder) => format!("{} holds", holder.identity),
        None => "no replica holds now".to_owned(),
    };
    format!("is in shard {index} of {}, which {who}", shards.holders.len())
}

pub fn holders(shards: &ShardStatus, snapshot: &Snapshot) -> Markup {
    let list = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(usize::to_string)).join(", ");
    let unheld = Vec::from_iter((0..shards.holders.len()).filter(|index| shards.holders[*index].is_none()));
    html! {
        p.note.shards {
            @if shards.holders.is_empty() {
                "Its keys wait for the leader to split them into shards."
            } @else {
                "The figures here are this replica's. Shards: "
                @for (replica, indexes) in shards.shares() {
                    @let Informant(way) = Informant::new(replica, snapshot);
                    @if way.leading { b { "this replica" } } @else { b title=[way.port_forward()] { (replica.identity) } }
                    " holds " (list(&indexes)) ". "
                }
                @if !unheld.is_empty() { b { "Nobody" } " holds " (list(&unheld)) "." }
            }
        }
    }
}

//! Finds each kind's resource at run time, and keeps looking for those that are not installed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::api::Request;
use super::{Api, Task, jittered};
use crate::model::Backoff;
use crate::model::{Key, Kind, KindInfo};

const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(10) };
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    /// `/api/v1` or `/apis/GROUP/VERSION`.
    root: String,
    /// The plural, as RBAC names it.
    pub name: String,
    pub kind_info: KindInfo,
}

impl Resource {
    /// A namespaced built-in resource.
    pub(super) fn builtin(api_version: &str, name: &str) -> Self {
        Self { root: root(api_version), name: name.to_owned(), kind_info: KindInfo::default() }
    }

    pub(super) fn collection(&self, namespace: Option<&str>) -> String {
        match namespace.filter(|_| self.kind_info.namespaced) {
            Some(namespace) => {
                format!("{}/namespaces/{}/{}", self.root, utf8_percent_encode(namespace, ESCAPED), self.name)
            }
            None => format!("{}/{}", self.root, self.name),
        }
    }

    pub(super) fn object(&self, key: &Key) -> String {
        format!("{}/{}", self.collection(key.namespace()), utf8_percent_encode(key.name(), ESCAPED))
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Why there is no answer yet.
    Unknown(String),
    /// The server does not serve it; the text says so to a user.
    Missing(String),
    Found(Arc<Resource>),
}

pub struct Discovery {
    api: Api,
    changed: Arc<Notify>,
    kinds: RwLock<HashMap<Kind, Followed>>,
}

struct Followed {
    finding: watch::Receiver<Finding>,
    again: Arc<Notify>,
    _task: Task,
}

impl Discovery {
    /// `changed` is told of every new finding.
    pub fn new(api: Api, changed: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { api, changed, kinds: RwLock::default() })
    }

    /// What is known of the kind now. Asking starts the search.
    pub fn follow(&self, kind: &Kind) -> watch::Receiver<Finding> {
        let mut kinds = self.kinds.write();
        let followed = kinds.entry(kind.clone()).or_insert_with(|| {
            let (sender, finding) = watch::channel(Finding::Unknown(format!("looking for {kind}")));
            let again = Arc::new(Notify::new());
            let _task =
                Task::spawn(search(self.api.clone(), kind.clone(), sender, again.clone(), self.changed.clone()));
            Followed { finding, again, _task }
        });
        followed.finding.clone()
    }

    pub fn retain(&self, wanted: impl Fn(&Kind) -> bool) {
        self.kinds.write().retain(|kind, _| wanted(kind));
    }

    /// Looks the kind up again, since its CRD may have changed.
    pub(super) fn doubt(&self, kind: &Kind) {
        self.kinds.read().get(kind).inspect(|followed| followed.again.notify_one());
    }

    pub(super) fn finding(&self, kind: &Kind) -> Finding {
        let found = self.kinds.read().get(kind).map(|followed| followed.finding.borrow().clone());
        found.unwrap_or_else(|| Finding::Unknown(format!("no controller uses {kind}")))
    }

    pub fn kind_info(&self, kind: &Kind) -> KindInfo {
        if let Finding::Found(resource) = self.finding(kind) { resource.kind_info } else { KindInfo::default() }
    }
}

async fn search(api: Api, kind: Kind, finding: watch::Sender<Finding>, again: Arc<Notify>, changed: Arc<Notify>) {
    let mut failures = 0;
    loop {
        let mut new = look_up(&api, &kind).await;
        if matches!(new, Finding::Missing(_)) && !matches!(*finding.borrow(), Finding::Missing(_)) {
            new = confirm_missing(&api, &kind).await;
        }
        let found = matches!(new, Finding::Found(_));
        // An outage does not unsay what the server said before.
        let is_news =
            |old: &Finding| *old != new && (matches!(old, Finding::Unknown(_)) || !matches!(new, Finding::Unknown(_)));
        if finding.send_if_modified(|old| is_news(old).then(|| *old = new.clone()).is_some()) {
            changed.notify_one();
        }
        if found {
            failures = 0;
            tokio::time::sleep(RETRY.first).await;
            again.notified().await;
        } else {
            tokio::time::sleep(jittered(RETRY.after(failures))).await;
            failures = failures.saturating_add(1);
        }
    }
}

async fn look_up(api: &Api, kind: &Kind) -> Finding {
    match api.json(Request::get(root(&kind.api_version))).await {
        Ok(list) if list["groupVersion"].is_string() => {
            pick(kind, list["resources"].as_array().map_or(&[], Vec::as_slice))
        }
        Ok(_) => Finding::Unknown(format!("cannot look up {kind}: the reply is not a list of resources")),
        Err(error) if error.code() == Some(404) => pick(kind, &[]),
        Err(error) => Finding::Unknown(format!("cannot look up {kind}: {error}")),
    }
}

/// A server that is starting lists its CRDs one by one, and an optional kind would count as empty meanwhile.
async fn confirm_missing(api: &Api, kind: &Kind) -> Finding {
    match api.text(Request::get("/readyz".into())).await {
        Err(error) if error.is_ambiguous() => {
            Finding::Unknown(format!("cannot look up {kind}: the API server is not ready"))
        }
        _ => look_up(api, kind).await,
    }
}

fn pick(kind: &Kind, resources: &[Value]) -> Finding {
    let text = |resource: &Value, field: &str| resource[field].as_str().unwrap_or_default().to_owned();
    let main = || resources.iter().filter(|resource| !text(resource, "name").contains('/'));
    // One kind can have a second resource, which only takes requests and stores nothing.
    let stores = |resource: &&Value| resource["verbs"].as_array().is_some_and(|verbs| verbs.contains(&"get".into()));
    if let Some(resource) = main().filter(|resource| resource["kind"] == *kind.kind).max_by_key(stores) {
        let name = text(resource, "name");
        let status_subresource = resources.iter().any(|other| other["name"] == format!("{name}/status"));
        let kind_info = KindInfo { namespaced: resource["namespaced"] == true, status_subresource };
        return Finding::Found(Arc::new(Resource { root: root(&kind.api_version), name, kind_info }));
    }
    let alike =
        |resource: &&Value| ["kind", "name"].iter().any(|field| text(resource, field).eq_ignore_ascii_case(&kind.kind));
    Finding::Missing(match main().find(alike) {
        Some(resource) => format!("the API server does not serve {kind}; did you mean {}?", text(resource, "kind")),
        None => format!("the API server does not serve {kind}; is its CRD installed?"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_in_the_wrong_case_gets_a_suggestion() {
        let resources = [json!({"name": "webapps", "kind": "WebApp", "namespaced": true})];
        let Finding::Missing(why) = pick(&Kind::new("example.com/v1", "Webapp"), &resources) else { panic!("found") };
        assert!(why.ends_with("did you mean WebApp?"), "{why}");
    }

    #[test]
    fn of_two_resources_of_a_kind_the_one_that_stores_it_is_taken() {
        let of = |name, verb| json!({"name": name, "kind": "Template", "verbs": [verb]});
        let resources = [of("processed", "create"), of("templates", "get"), of("tried", "create")];
        let found = pick(&Kind::new("example.com/v1", "Template"), &resources);
        assert!(matches!(found, Finding::Found(resource) if resource.name == "templates"));
    }

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = Resource::builtin("v1", "pods").object(&Key::new(Some("a"), "b?c=d#e f:g"));
        assert_eq!(path, "/api/v1/namespaces/a/pods/b%3Fc%3Dd%23e%20f%3Ag");
    }
}

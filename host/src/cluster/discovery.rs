//! Finds each kind's resource at run time, and keeps looking for those that are not installed.
//!
//! Each kind in use has a task that publishes what the server last said of it. A served kind is looked up again only
//! when something suggests that its CRD has changed, and any other is polled. An outage never replaces an answer.
//! kube's `Discovery` asks for every group and fails if one does, so one broken aggregated API would stop them all.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Resource};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::api::{Api, HttpRequest};
use super::rate::jittered;
use crate::model::Backoff;
use crate::model::{ApiError, Kind, KindInfo};

const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(10) };

#[derive(Debug, PartialEq, Eq)]
pub struct ServedResource {
    address: ApiResource,
    pub kind_info: KindInfo,
}

impl ServedResource {
    /// The plural, as RBAC names it.
    pub fn name(&self) -> &str {
        &self.address.plural
    }

    /// Builds the requests for one namespace, or for all. A cluster-scoped kind ignores it.
    pub(super) fn requests(&self, namespace: Option<&str>) -> kube::core::Request {
        let namespace = namespace.filter(|_| self.kind_info.namespaced);
        kube::core::Request::new(DynamicObject::url_path(&self.address, namespace))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DiscoveryError {
    #[error("looking for {0}")]
    Pending(Kind),
    #[error("no controller uses {0}")]
    Unused(Kind),
    #[error("cannot look up {0}: {1}")]
    Failed(Kind, ApiError),
    /// With the name of a kind that is spelt nearly so.
    #[error("the API server does not serve {0}; {advice}", advice = advice(.1.as_deref()))]
    NotServed(Kind, Option<String>),
}

fn advice(similar: Option<&str>) -> String {
    similar.map_or_else(|| "is its CRD installed?".to_owned(), |similar| format!("did you mean {similar}?"))
}

impl DiscoveryError {
    /// Whether this is the server's answer, and not the lack of one.
    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::NotServed(..))
    }
}

type Discovered = Result<Arc<ServedResource>, DiscoveryError>;

pub struct Discovery {
    api: Api,
    changed: Arc<Notify>,
    kinds: RwLock<HashMap<Kind, FollowedKind>>,
}

struct FollowedKind {
    latest: watch::Receiver<Discovered>,
    invalidated: Arc<Notify>,
    _search: AbortOnDropHandle<()>,
}

impl Discovery {
    /// `changed` is told of every new answer.
    pub fn new(api: Api, changed: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { api, changed, kinds: RwLock::default() })
    }

    /// What is known of the kind, now and later. Asking starts the search.
    pub fn follow(&self, kind: &Kind) -> watch::Receiver<Discovered> {
        let mut kinds = self.kinds.write();
        let followed = kinds.entry(kind.clone()).or_insert_with(|| {
            let (sender, latest) = watch::channel(Err(DiscoveryError::Pending(kind.clone())));
            let invalidated = Arc::new(Notify::new());
            let search = search(self.api.clone(), kind.clone(), sender, invalidated.clone(), self.changed.clone());
            FollowedKind { latest, invalidated, _search: AbortOnDropHandle::new(tokio::spawn(search)) }
        });
        followed.latest.clone()
    }

    pub fn retain(&self, wanted: impl Fn(&Kind) -> bool) {
        self.kinds.write().retain(|kind, _| wanted(kind));
    }

    /// Has the kind looked up again, since its CRD may have changed.
    pub(super) fn invalidate(&self, kind: &Kind) {
        if let Some(followed) = self.kinds.read().get(kind) {
            followed.invalidated.notify_one();
        }
    }

    pub fn resource(&self, kind: &Kind) -> Discovered {
        match self.kinds.read().get(kind) {
            Some(followed) => followed.latest.borrow().clone(),
            None => Err(DiscoveryError::Unused(kind.clone())),
        }
    }

    pub fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.resource(kind).map_or_else(|_| KindInfo::default(), |resource| resource.kind_info)
    }
}

async fn search(
    api: Api,
    kind: Kind,
    latest: watch::Sender<Discovered>,
    invalidated: Arc<Notify>,
    changed: Arc<Notify>,
) {
    let is_not_served = |answer: &Discovered| answer.as_ref().is_err_and(DiscoveryError::is_not_served);
    let is_answer = |answer: &Discovered| answer.is_ok() || is_not_served(answer);
    let mut failures = 0;
    loop {
        let old = latest.borrow().clone();
        let mut new = api.look_up(&kind).await;
        if is_not_served(&new) && !is_not_served(&old) {
            new = api.look_up_when_ready(&kind).await;
        }
        let is_served = new.is_ok();
        if new != old && (is_answer(&new) || !is_answer(&old)) {
            _ = latest.send(new);
            changed.notify_one();
        }
        if is_served {
            failures = 0;
            tokio::time::sleep(RETRY.first).await;
            invalidated.notified().await;
        } else {
            tokio::time::sleep(jittered(RETRY.after(failures))).await;
            failures = failures.saturating_add(1);
        }
    }
}

impl Api {
    async fn look_up(&self, kind: &Kind) -> Discovered {
        let failed = |error| Err(DiscoveryError::Failed(kind.clone(), error));
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        match self.get_path(&format!("/{root}/{}", kind.api_version)).await {
            Ok(list) if list["groupVersion"].is_string() => pick(kind, items(&list["resources"])),
            Ok(_) => failed(ApiError::no_reply("the reply is not a list of resources")),
            Err(error) if error.code() == Some(404) => pick(kind, &[]),
            Err(error) => failed(error),
        }
    }

    /// A server that is starting lists its CRDs one by one, and a kind would seem to be missing meanwhile.
    pub(super) async fn look_up_when_ready(&self, kind: &Kind) -> Discovered {
        match async { self.text(get("/readyz")?).await }.await {
            Err(error) if error.is_ambiguous() => {
                Err(DiscoveryError::Failed(kind.clone(), ApiError::no_reply("the API server is not ready")))
            }
            _ => self.look_up(kind).await,
        }
    }

    /// For when only the metadata matters: objects outlive the version of their kind that a manifest names.
    pub async fn look_up_any_version(&self, kind: &Kind) -> Discovered {
        let missing = match self.look_up_when_ready(kind).await {
            Err(error) if error.is_not_served() => error,
            answer => return answer,
        };
        let groups = self.get_path("/apis").await.map_err(|error| DiscoveryError::Failed(kind.clone(), error))?;
        for group in items(&groups["groups"]).iter().filter(|group| group["name"] == kind.group()) {
            for version in items(&group["versions"]).iter().filter_map(|version| version["groupVersion"].as_str()) {
                match self.look_up(&Kind::new(version, &kind.kind)).await {
                    Err(error) if error.is_not_served() => {}
                    answer => return answer,
                }
            }
        }
        Err(missing)
    }

    async fn get_path(&self, path: &str) -> Result<Value, ApiError> {
        self.json(get(path)?).await
    }
}

/// The path is not escaped, and needs no escape: a manifest's `apiVersion` is made of DNS names.
fn get(path: &str) -> Result<HttpRequest, ApiError> {
    http::Request::get(path).body(Vec::new()).map_err(|error| ApiError::NotSent(error.to_string()))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn pick(kind: &Kind, resources: &[Value]) -> Discovered {
    let text = |resource: &Value, field: &str| resource[field].as_str().unwrap_or_default().to_owned();
    let main = || resources.iter().filter(|resource| !text(resource, "name").contains('/'));
    // One kind can have a second resource, which only takes requests and stores nothing.
    let stores = |resource: &&Value| items(&resource["verbs"]).contains(&"get".into());
    if let Some(resource) = main().filter(|resource| resource["kind"] == *kind.kind).max_by_key(stores) {
        let name = text(resource, "name");
        let status_subresource = resources.iter().any(|other| other["name"] == format!("{name}/status"));
        let kind_info = KindInfo { namespaced: resource["namespaced"] == true, status_subresource };
        let version = kind.api_version.split_once('/').map_or(&*kind.api_version, |(_, version)| version);
        let address =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group(), version, &kind.kind), &name);
        return Ok(Arc::new(ServedResource { address, kind_info }));
    }
    let alike =
        |resource: &&Value| ["kind", "name"].iter().any(|field| text(resource, field).eq_ignore_ascii_case(&kind.kind));
    Err(DiscoveryError::NotServed(kind.clone(), main().find(alike).map(|resource| text(resource, "kind"))))
}

#[cfg(test)]
mod tests {
    use kube::core::params::GetParams;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_in_the_wrong_case_gets_a_suggestion() {
        let resources = [json!({"name": "webapps", "kind": "WebApp", "namespaced": true})];
        let why = pick(&Kind::new("example.com/v1", "Webapp"), &resources).unwrap_err().to_string();
        assert!(why.ends_with("did you mean WebApp?"), "{why}");
    }

    #[test]
    fn of_two_resources_of_a_kind_the_one_that_stores_it_is_taken() {
        let of = |name, verb| json!({"name": name, "kind": "Template", "verbs": [verb]});
        let resources = [of("processed", "create"), of("templates", "get"), of("tried", "create")];
        assert_eq!(pick(&Kind::new("example.com/v1", "Template"), &resources).unwrap().name(), "templates");
    }

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let pods = pick(&Kind::pod(), &[json!({"name": "pods", "kind": "Pod", "namespaced": true})]).unwrap();
        let uri = |namespace, name| {
            let request = pods.requests(Some(namespace)).get(name, &GetParams::default());
            request.ok().map(|request| request.uri().to_string())
        };
        // A colon means nothing within a path.
        assert_eq!(uri("a", "b?c=d#e f:g").unwrap(), "/api/v1/namespaces/a/pods/b%3Fc=d%23e%20f:g");
        assert_eq!(uri("a/b?", "é[|]").unwrap(), "/api/v1/namespaces/a%2Fb%3F/pods/%C3%A9[|]");
        assert_eq!(["", "..", "b/exec", "b%2Fexec"].map(|name| uri("a", name)), [const { None }; 4]);
    }
}

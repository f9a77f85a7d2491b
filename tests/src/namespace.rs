//! One test's share of a control plane.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::api::{Api, JSON, documents};
use crate::control_plane::Cluster;
use crate::host::Launch;
use crate::kinds::{Kind, NAMESPACE, SERVICE_ACCOUNT, items, name_of};
use crate::kubelet::Kubelet;
use crate::proxy::Proxy;
use crate::wait::eventually;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ACCESS_REVIEW: Kind = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview");

/// A namespace, and through `Deref` an administrator's client for it.
#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    pub cluster: Cluster,
    api: Api,
}

/// A service account.
#[derive(Clone, Debug)]
pub struct Account {
    pub namespace: String,
    pub name: String,
    pub token: String,
}

impl Account {
    /// Its name in RBAC and in the audit log.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// Its entry in a binding's `subjects`.
    pub fn subject(&self) -> Value {
        json!({"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name})
    }
}

/// `label` and a number that this process uses once.
pub fn unique(label: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{label}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

impl Namespace {
    /// A new namespace on the control plane that all tests of this process share.
    pub fn shared(label: &str) -> Self {
        Cluster::shared().namespace(&unique(label))
    }

    pub(crate) fn create_in(cluster: &Cluster, name: &str) -> Self {
        cluster.apply(NAMESPACE.object(name, json!({})));
        Self { name: name.to_owned(), cluster: cluster.clone(), api: cluster.in_namespace(name) }
    }

    /// Prepares a host for these controllers (YAML text or a JSON value), confined to this namespace.
    #[track_caller]
    pub fn host(&self, manifest: impl ToString) -> Launch {
        Launch::new(self).manifest("controllers.yaml", manifest)
    }

    pub fn kubelet(&self) -> Kubelet {
        Kubelet::new(self.api.clone())
    }

    /// A new fault proxy in front of this namespace's API server.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(&self.cluster)
    }

    /// A service account with no rights yet.
    pub fn account(&self, name: &str) -> Account {
        self.apply(SERVICE_ACCOUNT.object(name, json!({})));
        let path = self.path(SERVICE_ACCOUNT, &format!("{name}/token"));
        let answer = self.send("POST", &path, JSON, &json!({"spec": {"expirationSeconds": 7 * 24 * 3600}}));
        let token = answer["status"]["token"].as_str().expect("a token").to_owned();
        Account { namespace: self.name.clone(), name: name.to_owned(), token }
    }

    /// Applies roles and their bindings, and waits until the authorizer gives `account` what they list.
    #[track_caller]
    pub fn grant(&self, account: &Account, rbac_yaml: &str) {
        let applied: Vec<_> = documents(rbac_yaml).into_iter().map(|object| self.apply(object)).collect();
        for role in &applied {
            let Some(rule) = items(&role["rules"]).iter().rfind(|rule| rule["resources"].is_array()) else { continue };
            let resource = rule["resources"][0].as_str().unwrap_or_default();
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let access = json!({
                "namespace": role["metadata"]["namespace"], "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
                "resource": resource, "subresource": subresource, "name": rule["resourceNames"][0],
            });
            eventually(&format!("the role {} takes effect", name_of(role)), || self.allows(account, &access));
        }
    }

    /// Gives `account` one rule of a Role in this namespace.
    #[track_caller]
    pub fn grant_rule(&self, account: &Account, rule: Value) {
        let name = unique(&account.name);
        let role = Kind::new(RBAC, "Role").object(&name, json!({"rules": [rule]}));
        self.grant(account, &format!("{role}\n---\n{}", binding("Role", &name, account)));
    }

    /// Makes `account` a cluster administrator.
    pub fn grant_all(&self, account: &Account) {
        self.apply(binding("ClusterRole", "cluster-admin", account));
        eventually("the binding takes effect", || self.allows(account, &json!({"verb": "*", "resource": "*"})));
    }

    /// `access` is the `resourceAttributes` of a SubjectAccessReview.
    pub fn allows(&self, account: &Account, access: &Value) -> bool {
        let review = json!({"spec": {"user": account.user(), "resourceAttributes": access}});
        self.send("POST", &self.collection(ACCESS_REVIEW), JSON, &review)["status"]["allowed"] == true
    }
}

impl Deref for Namespace {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn binding(role_kind: &str, role: &str, account: &Account) -> Value {
    let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": role});
    let fields = json!({"roleRef": reference, "subjects": [account.subject()]});
    Kind::new(RBAC, &format!("{role_kind}Binding"))
        .object(&format!("{}-{}-{role}", account.namespace, account.name), fields)
}

//! The least that the API server must allow for a set of controllers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Manifest, Source, Verb, kinds};
use crate::model::Kind;

const GROUP: &str = "rbac.authorization.k8s.io";

/// A service account's namespace and name.
pub type Account = (String, String);

pub struct Settings {
    /// Of the roles and bindings.
    pub name: String,
    /// The host's own.
    pub account: Account,
    /// The Lease's namespace, and its name if that is known.
    pub lease: Option<(String, Option<String>)>,
    /// Custom kinds that have no namespace.
    pub cluster_scoped: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Resource {
    group: String,
    name: String,
    /// Confines the rule to one object.
    object: Option<String>,
}

impl Resource {
    fn new(group: &str, name: &str) -> Self {
        Self { group: group.to_owned(), name: name.to_owned(), object: None }
    }
}

/// One account's verbs, by namespace. `None` is the whole cluster.
#[derive(Default)]
struct Rights(BTreeMap<Option<String>, BTreeMap<Resource, BTreeSet<&'static str>>>);

/// Roles and their bindings.
pub fn objects(manifests: &[Manifest], settings: &Settings) -> Vec<Value> {
    let mut host = Rights::default();
    let mut impersonated = BTreeMap::<&Account, Rights>::new();
    for manifest in manifests {
        let rights = match &manifest.service_account {
            Some(account @ (namespace, name)) => {
                let accounts = Resource { object: Some(name.clone()), ..Resource::new("", "serviceaccounts") };
                host.allow(std::slice::from_ref(namespace), &accounts, &["impersonate"]);
                impersonated.entry(account).or_default()
            }
            None => &mut host,
        };
        manifest.sources.iter().for_each(|source| rights.allow_source(manifest, source, settings));
    }
    if let Some((namespace, name)) = &settings.lease {
        let (home, leases) = (std::slice::from_ref(namespace), Resource::new("coordination.k8s.io", "leases"));
        // RBAC cannot confine `create` to one name.
        host.allow(home, &leases, &["create"]);
        host.allow(home, &Resource { object: name.clone(), ..leases }, &["get", "update"]);
    }
    let mut objects = host.objects(&settings.name, &settings.account);
    for (account @ (namespace, name), rights) in impersonated {
        objects.extend(rights.objects(&format!("{}:{namespace}:{name}", settings.name), account));
    }
    objects
}

fn is_namespaced(kind: &Kind, settings: &Settings) -> bool {
    let named = |name: &String| [kind.kind.to_string(), format!("{}.{}", kind.kind, kind.group())].contains(name);
    kinds::is_namespaced(kind).unwrap_or_else(|| !settings.cluster_scoped.iter().any(named))
}

impl Rights {
    /// No namespaces means the whole cluster.
    fn allow(&mut self, namespaces: &[String], resource: &Resource, verbs: &[&'static str]) {
        for scope in namespaces.iter().cloned().map(Some).chain(namespaces.is_empty().then_some(None)) {
            self.0.entry(scope).or_default().entry(resource.clone()).or_default().extend(verbs);
        }
    }

    /// A kind is written only where it is read, so a source bounds all rights to its kind.
    fn allow_source(&mut self, manifest: &Manifest, source: &Source, settings: &Settings) {
        let kind = &source.kind;
        let namespaced = is_namespaced(kind, settings);
        let namespaces = if namespaced { source.namespaces.as_slice() } else { &[] };
        let plural = manifest.sources_of(kind).find_map(|source| source.resource.clone());
        let plural = plural.unwrap_or_else(|| kinds::plural(kind));
        let mut allow = |subresource: &str, verbs: &[&'static str]| {
            self.allow(namespaces, &Resource::new(kind.group(), &format!("{plural}{subresource}")), verbs);
        };

        // Any plan may ask for a live read of what it saw.
        allow("", if source.cache { &["get", "list", "watch"] } else { &["get"] });
        for verb in manifest.writes.get(kind).into_iter().flatten() {
            match verb {
                Verb::Apply => allow("", &["create", "patch"]),
                Verb::Create => allow("", &["create"]),
                Verb::Patch | Verb::Finalizers => allow("", &["patch"]),
                // OwnerReferencesPermissionEnforcement takes a change of owners for a deletion.
                Verb::Delete | Verb::Own => allow("", &["delete"]),
                Verb::Evict => allow("/eviction", &["create"]),
                Verb::Status => allow("/status", &["patch"]),
                Verb::Scale => allow("/scale", &["patch"]),
            }
        }
        // It also guards `blockOwnerDeletion`, by way of the owner's finalizers.
        let writes = |verb| manifest.writes.values().any(|verbs| verbs.contains(&verb));
        let is_primary = manifest.primary().is_some_and(|primary| primary == source);
        if writes(Verb::Own) || is_primary && (writes(Verb::Apply) || writes(Verb::Create)) {
            allow("/finalizers", &["update"]);
        }

        let of_events = if namespaced { namespaces } else { &["default".to_owned()] };
        self.allow(of_events, &Resource::new("", "events"), &["create", "get", "patch"]);
    }

    fn objects(&self, name: &str, (home, account): &Account) -> Vec<Value> {
        let everywhere = |resource, verb| {
            self.0.get(&None).and_then(|rules| rules.get(resource)).is_some_and(|all| all.contains(verb))
        };
        let mut objects = Vec::new();
        for (namespace, rules) in &self.0 {
            let rules = rules.iter().filter_map(|(resource, verbs)| {
                let verbs =
                    Vec::from_iter(verbs.iter().filter(|verb| namespace.is_none() || !everywhere(resource, **verb)));
                let mut rule = json!({"apiGroups": [resource.group], "resources": [resource.name], "verbs": verbs});
                if let Some(object) = &resource.object {
                    rule["resourceNames"] = json!([object]);
                }
                (!verbs.is_empty()).then_some(rule)
            });
            let rules = Vec::from_iter(rules);
            if rules.is_empty() {
                continue;
            }
            let (kind, metadata) = match namespace {
                Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
                None => ("ClusterRole", json!({"name": name})),
            };
            let version = format!("{GROUP}/v1");
            objects.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}));
            objects.push(json!({
                "apiVersion": version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
            }));
        }
        objects
    }
}

//! The least that the API server must allow for a set of controllers.
//!
//! A source that is confined to namespaces gets Roles. Kubernetes empties a deleted namespace in no set order, so
//! those Roles can go while objects still hold a controller's finalizer, and the namespace then never ends. Only a
//! ClusterRoleBinding outlives a namespace, and it cannot be confined to one: that is why it is given on request.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::kinds;
use super::spec::{Manifest, PeerGrant, Source, Verb};
use crate::model::Kind;

const GROUP: &str = "rbac.authorization.k8s.io";

/// A service account's namespace and name.
pub type Account = (String, String);

pub struct RbacSettings {
    /// Of the roles and bindings.
    pub name: String,
    /// The host's own.
    pub account: Account,
    /// The Lease's namespace, and its name if that is known.
    pub lease: Option<(String, Option<String>)>,
    /// Whether controllers may have `shards`, although none of the manifests does.
    pub shards: bool,
    /// Whether the host may report broken controllers as Events, on its Pod or else its Lease.
    pub host_events: bool,
    /// Custom kinds that have no namespace.
    pub cluster_scoped: Vec<String>,
    /// Whether a controller that could strand finalizers gets, for the whole cluster, what it needs to remove them.
    pub outlive_namespaces: bool,
    pub webhooks: Option<WebhookSettings>,
}

pub struct WebhookSettings {
    /// As `--webhook-name`.
    pub name: String,
    /// One that another program fills.
    pub secret: Option<String>,
}

/// Of both of a host's webhook configurations.
pub fn configuration_name(webhook_name: &str, namespace: &str) -> String {
    format!("{webhook_name}.{namespace}.trimtab.dev")
}

/// Of the Secret in which a host keeps its own certificates.
pub fn secret_name(webhook_name: &str) -> String {
    format!("{webhook_name}-webhook")
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RuleTarget {
    group: String,
    name: String,
    /// Confines the rule to one object.
    object: Option<String>,
}

impl RuleTarget {
    fn new(group: &str, name: &str) -> Self {
        Self { group: group.to_owned(), name: name.to_owned(), object: None }
    }
}

/// One account's verbs, by namespace. `None` is the whole cluster.
#[derive(Default)]
struct Rights(BTreeMap<Option<String>, BTreeMap<RuleTarget, BTreeSet<&'static str>>>);

/// Roles and their bindings.
pub fn objects(manifests: &[Manifest], settings: &RbacSettings) -> Vec<Value> {
    let mut host = Rights::default();
    let mut impersonated = BTreeMap::<&Account, Rights>::new();
    for manifest in manifests {
        let outlives = settings.outlive_namespaces && !stranded_kinds(manifest, &settings.cluster_scoped).is_empty();
        let rights = match &manifest.service_account {
            Some(account @ (namespace, name)) => {
                let accounts = RuleTarget { object: Some(name.clone()), ..RuleTarget::new("", "serviceaccounts") };
                host.allow(std::slice::from_ref(namespace), &accounts, &["impersonate"]);
                if outlives && manifest.sources.iter().any(|source| source.namespaces.contains(namespace)) {
                    host.allow(&[], &accounts, &["impersonate"]);
                }
                impersonated.entry(account).or_default()
            }
            None => &mut host,
        };
        for source in &manifest.sources {
            rights.allow_source(manifest, source, settings, outlives);
        }
    }
    if let Some((namespace, name)) = &settings.lease {
        let (home, leases) = (std::slice::from_ref(namespace), RuleTarget::new("coordination.k8s.io", "leases"));
        // RBAC cannot confine `create` to one name.
        host.allow(home, &leases, &["create"]);
        if settings.shards || manifests.iter().any(|manifest| manifest.shards.is_some()) {
            // A replica's Lease is named after an identity that it makes up.
            host.allow(home, &leases, &["delete", "get", "list", "update"]);
        } else {
            host.allow(home, &RuleTarget { object: name.clone(), ..leases }, &["get", "update"]);
        }
    }
    if settings.host_events {
        let homes = [&settings.account.0].into_iter().chain(settings.lease.iter().map(|(namespace, _)| namespace));
        host.allow(&Vec::from_iter(homes.cloned()), &RuleTarget::new("", "events"), &["create", "get", "patch"]);
    }
    let mut objects = Vec::new();
    if let Some(webhooks) = &settings.webhooks {
        objects = host.allow_webhooks(manifests, webhooks, &settings.account.0);
    }
    objects.extend(host.objects(&settings.name, &settings.account));
    for (account @ (namespace, name), rights) in impersonated {
        objects.extend(rights.objects(&format!("{}:{namespace}:{name}", settings.name), account));
    }
    objects
}

/// The kinds on which the controller's finalizers outlast its right to remove them, if a namespace is deleted.
pub fn stranded_kinds<'a>(manifest: &'a Manifest, cluster_scoped: &[String]) -> Vec<&'a Kind> {
    let is_confined = |kind| manifest.sources_of(kind).any(|source| !source.namespaces.is_empty());
    let held = manifest.writes.keys().filter(|kind| manifest.allows(kind, Verb::Finalizers));
    held.filter(|kind| is_namespaced(kind, cluster_scoped) && is_confined(kind)).collect()
}

/// What to tell whoever grants Roles to a controller with these `stranded_kinds`.
pub fn stranding_warning(kinds: &[&Kind]) -> String {
    let kinds = Vec::from_iter(kinds.iter().map(|kind| &*kind.kind)).join(" or ");
    format!(
        "deleting one of its `namespaces` also deletes the Role there, so a finalizer on a {kinds} can no longer be \
         removed and the namespace never ends; avoid that with the ClusterRole and ClusterRoleBinding of `trimtab rbac \
         --outlive-namespaces`, and free a stuck namespace with `trimtab release DIR --finalizer NAME`"
    )
}

fn is_namespaced(kind: &Kind, cluster_scoped: &[String]) -> bool {
    let named = |name: &String| [kind.kind.to_string(), format!("{}.{}", kind.kind, kind.group())].contains(name);
    kinds::is_namespaced(kind).unwrap_or_else(|| !cluster_scoped.iter().any(named))
}

impl Rights {
    /// No namespaces means the whole cluster.
    fn allow(&mut self, namespaces: &[String], resource: &RuleTarget, verbs: &[&'static str]) {
        let scopes = if namespaces.is_empty() { vec![None] } else { namespaces.iter().cloned().map(Some).collect() };
        for scope in scopes {
            self.0.entry(scope).or_default().entry(resource.clone()).or_default().extend(verbs);
        }
    }

    /// Returns the objects that the host fills. They come empty with its rights, so that it need not be allowed to
    /// create any, and so that they go when its rights do.
    fn allow_webhooks(&mut self, manifests: &[Manifest], settings: &WebhookSettings, home: &String) -> Vec<Value> {
        fn only(group: &str, resource: &str, name: &str) -> RuleTarget {
            RuleTarget { object: Some(name.into()), ..RuleTarget::new(group, resource) }
        }
        let (mut objects, name) = (Vec::new(), configuration_name(&settings.name, home));
        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            let kind = Kind::new("admissionregistration.k8s.io/v1", kind);
            self.allow(&[], &only(kind.group(), &kinds::plural(&kind), &name), &["get", "update"]);
            objects.push(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}}));
        }
        for rule in manifests.iter().flat_map(|manifest| &manifest.conversion) {
            self.allow(
                &[],
                &only("apiextensions.k8s.io", "customresourcedefinitions", &rule.definition),
                &["get", "patch"],
            );
        }
        let (homes, own) = (std::slice::from_ref(home), secret_name(&settings.name));
        match &settings.secret {
            Some(given) => self.allow(homes, &only("", "secrets", given), &["get"]),
            None => {
                self.allow(homes, &only("", "secrets", &own), &["get", "update"]);
                objects
                    .push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": home, "name": own}}));
            }
        }
        objects
    }

    /// A kind is written only where it is read, so a source bounds all rights to its kind.
    ///
    /// With `outlives`, they hold in the whole cluster. That goes for every source, since a controller starts only
    /// when it can list them all, and its cleanup may write any of them before the finalizer comes off.
    fn allow_source(&mut self, manifest: &Manifest, source: &Source, settings: &RbacSettings, outlives: bool) {
        let kind = &source.kind;
        let namespaced = is_namespaced(kind, &settings.cluster_scoped);
        let namespaces = if namespaced { source.namespaces.as_slice() } else { &[] };
        let plural = manifest.sources_of(kind).find_map(|source| source.resource.clone());
        let plural = plural.unwrap_or_else(|| kinds::plural(kind));
        let mut allow = |subresource: &str, verbs: &[&'static str]| {
            let resource = RuleTarget::new(kind.group(), &format!("{plural}{subresource}"));
            for &verb in verbs {
                // Nobody can create in a namespace that is being deleted, so that right need not outlive it.
                self.allow(if outlives && verb != "create" { &[] } else { namespaces }, &resource, &[verb]);
            }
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
        if *kind == Kind::pod() && manifest.calls.iter().any(|grant| matches!(grant.peer, PeerGrant::Exec { .. })) {
            // A WebSocket opens with a GET, and newer API servers ask for `create` as well.
            allow("/exec", &["create", "get"]);
        }
        // It also guards `blockOwnerDeletion`, by way of the owner's finalizers.
        let writes = |verb| manifest.writes.values().any(|verbs| verbs.contains(&verb));
        let is_primary = manifest.primary().is_some_and(|primary| primary == source);
        if writes(Verb::Own) || is_primary && (writes(Verb::Apply) || writes(Verb::Create)) {
            allow("/finalizers", &["update"]);
        }

        for (_, role) in manifest.bindable.iter().filter(|(binding, _)| binding == kind) {
            let role = RuleTarget { object: Some(role.name.clone()), ..RuleTarget::new(GROUP, role.kind.plural()) };
            self.allow(namespaces, &role, &["bind"]);
        }

        let of_events = if namespaced { namespaces } else { &["default".to_owned()] };
        if manifest.reconciler.is_some() {
            self.allow(of_events, &RuleTarget::new("", "events"), &["create", "get", "patch"]);
        }
    }

    fn objects(&self, name: &str, (home, account): &Account) -> Vec<Value> {
        let everywhere = |resource, verb| {
            self.0.get(&None).and_then(|rules| rules.get(resource)).is_some_and(|all| all.contains(verb))
        };
        let mut objects = Vec::new();
        for (namespace, granted) in &self.0 {
            let mut rules = Vec::new();
            for (resource, verbs) in granted {
                let verbs =
                    Vec::from_iter(verbs.iter().filter(|verb| namespace.is_none() || !everywhere(resource, **verb)));
                if verbs.is_empty() {
                    continue;
                }
                let mut rule = json!({"apiGroups": [resource.group], "resources": [resource.name], "verbs": verbs});
                if let Some(object) = &resource.object {
                    rule["resourceNames"] = json!([object]);
                }
                rules.push(rule);
            }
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

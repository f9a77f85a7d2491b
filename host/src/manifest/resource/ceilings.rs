//! What the administrator allows resources, of all that RBAC does not cover.

use std::time::Duration;

use crate::manifest::duration::parse_duration;
use crate::manifest::field::{DocumentPath, FieldError};
use crate::manifest::registry::Reference;
use crate::manifest::spec::{HttpOrigin, Manifest, ModuleRef, PeerGrant};
use crate::manifest::values::parse_bytes;

#[derive(Clone, Default, clap::Args)]
pub struct Ceilings {
    /// Where resources may pull modules from: HOST, HOST/PATH or * [default: registries on loopback]
    #[arg(long, value_name = "PREFIX", value_delimiter = ',', value_parser = prefix, requires = "from_cluster")]
    resource_registries: Vec<String>,
    /// Whom resources may call: `pod`, `service` and `exec` in their own namespace, or an origin [default: nobody]
    #[arg(long, value_name = "PEER", value_delimiter = ',', value_parser = peer, requires = "from_cluster")]
    resource_calls: Vec<Peer>,
    /// The most that one resource may ask for
    /// [default: memory=256Mi,time=30s,modules=32Mi,policies=16,workers=32,watches=64,calls=100,shards=16]
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = limit, requires = "from_cluster")]
    resource_limits: Vec<Limit>,
}

#[derive(Clone, PartialEq)]
enum Peer {
    Pod,
    Service,
    Exec,
    Origin(HttpOrigin),
}

#[derive(Clone, Copy)]
enum Limit {
    Memory(usize),
    Time(Duration),
    Modules(usize),
    Policies(usize),
    Workers(usize),
    Watches(usize),
    Calls(usize),
    Shards(usize),
}

struct Limits {
    memory: usize,
    time: Duration,
    modules: usize,
    policies: usize,
    workers: usize,
    watches: usize,
    calls: usize,
    shards: usize,
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches("oci://").trim_end_matches('/');
    let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let prefix = format!("{}{path}", host.to_ascii_lowercase());
    let below = format!("oci://{prefix}/module:tag").parse::<Reference>();
    if text == "*" || below.is_ok_and(|reference| reference.is_within(&prefix)) {
        return Ok(prefix);
    }
    Err("expected a registry such as ghcr.io, a path in one such as ghcr.io/team, or *")
}

fn peer(text: &str) -> Result<Peer, &'static str> {
    match text.trim() {
        "pod" => Ok(Peer::Pod),
        "exec" => Ok(Peer::Exec),
        "service" => Ok(Peer::Service),
        origin => HttpOrigin::parse(origin)
            .map(Peer::Origin)
            .or(Err("expected `pod`, `service`, `exec`, or an origin such as https://dns.example.org")),
    }
}

fn limit(text: &str) -> Result<Limit, &'static str> {
    let (name, value) = text.split_once('=').map_or((text, ""), |(name, value)| (name, value.trim()));
    // A bare number is bytes, so a small one is most likely a mistake.
    let size = parse_bytes(value.trim_end_matches('B')).filter(|bytes| *bytes >= 1 << 10);
    let size = size.and_then(|bytes| bytes.try_into().ok()).ok_or("expected a size such as 64Mi");
    let count = value.parse().ok().filter(|count| *count > 0).ok_or("expected a whole number from 1");
    let time = parse_duration(value).ok().filter(|time| !time.is_zero()).ok_or("expected a time such as 10s");
    match name.trim() {
        "memory" => size.map(Limit::Memory),
        "time" => time.map(Limit::Time),
        "modules" => size.map(Limit::Modules),
        "policies" => count.map(Limit::Policies),
        "workers" => count.map(Limit::Workers),
        "watches" => count.map(Limit::Watches),
        "calls" => count.map(Limit::Calls),
        "shards" => count.map(Limit::Shards),
        _ => Err(
            "expected one of memory, time, modules, policies, workers, watches, calls and shards, with = and a value",
        ),
    }
}

/// `what` names the limit in `--resource-limits`, and `shown` writes an amount of it.
fn within<T: PartialOrd>(
    asked: T,
    most: T,
    what: &str,
    shown: fn(&T) -> String,
    at: &DocumentPath,
) -> Result<(), FieldError> {
    if asked <= most {
        return Ok(());
    }
    let (asked, most) = (shown(&asked), shown(&most));
    Err(at.error(format!("{asked} is above this host's ceiling for resources (--resource-limits {what}={most})")))
}

fn size(bytes: &usize) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{}Mi", bytes >> 20) } else { bytes.to_string() }
}

impl Ceilings {
    fn limits(&self) -> Limits {
        let (memory, time, modules) = (256 << 20, Duration::from_secs(30), 32 << 20);
        let mut limits =
            Limits { memory, time, modules, policies: 16, workers: 32, watches: 64, calls: 100, shards: 16 };
        for limit in &self.resource_limits {
            match *limit {
                Limit::Memory(most) => limits.memory = most,
                Limit::Time(most) => limits.time = most,
                Limit::Modules(most) => limits.modules = most,
                Limit::Policies(most) => limits.policies = most,
                Limit::Workers(most) => limits.workers = most,
                Limit::Watches(most) => limits.watches = most,
                Limit::Calls(most) => limits.calls = most,
                Limit::Shards(most) => limits.shards = most,
            }
        }
        limits
    }

    /// For each module or package that is pulled.
    pub fn module_bytes(&self) -> u64 {
        self.limits().modules as u64
    }

    pub(super) fn check(&self, manifest: &Manifest, namespace: &str) -> Result<(), FieldError> {
        let (most, spec, count) = (self.limits(), DocumentPath::of(&["spec"]), usize::to_string);
        within(manifest.policies.len(), most.policies, "policies", count, &spec.member("policies"))?;
        for (name, policy) in &manifest.policies {
            let at = spec.member("policies").member(name);
            self.check_module(&policy.module, &at.member("module"))?;
            if let Some(candidate) = manifest.candidates.get(name) {
                self.check_module(&candidate.module, &at.member("candidate").member("module"))?;
            }
            let at = at.member("limits");
            within(policy.memory_bytes, most.memory, "memory", size, &at.member("memory"))?;
            within(policy.time, most.time, "time", |time| format!("{time:?}"), &at.member("time"))?;
        }
        within(manifest.workers, most.workers, "workers", count, &spec.member("workers"))?;
        within(manifest.shards.unwrap_or(0), most.shards, "shards", count, &spec.member("shards"))?;
        let watches = manifest.sources.iter().map(|source| source.namespaces.len().max(1)).sum();
        within(watches, most.watches, "watches", count, &spec)?;
        for (at, call) in spec.items("calls", &manifest.calls) {
            self.check_peer(&call.peer, manifest, namespace, &at)?;
        }
        let calls = manifest.calls.iter().map(|call| call.max_concurrent).sum();
        within(calls, most.calls, "calls", count, &spec.member("calls"))
    }

    fn check_module(&self, module: &ModuleRef, at: &DocumentPath) -> Result<(), FieldError> {
        let listed = &self.resource_registries;
        match module {
            ModuleRef::Builtin(_) => Ok(()),
            ModuleRef::File(_) => Err(at.error("a resource can name no file; use oci://… or builtin:NAME")),
            ModuleRef::Oci(reference) if listed.is_empty() && reference.is_loopback() => Ok(()),
            ModuleRef::Oci(reference) if listed.iter().any(|it| it == "*" || reference.is_within(it)) => Ok(()),
            ModuleRef::Oci(reference) => {
                let allowed = if listed.is_empty() { "a registry on loopback".to_owned() } else { listed.join(", ") };
                Err(at
                    .error(format!("resources may pull only from {allowed} (--resource-registries), not {reference}")))
            }
        }
    }

    fn check_peer(
        &self,
        peer: &PeerGrant,
        manifest: &Manifest,
        namespace: &str,
        at: &DocumentPath,
    ) -> Result<(), FieldError> {
        let is_confined = manifest.namespaces == [namespace];
        let (wanted, is_at_home) = match peer {
            PeerGrant::Pod { .. } => (Peer::Pod, is_confined),
            PeerGrant::Service { namespace: Some(named), .. } => (Peer::Service, named == namespace),
            PeerGrant::Service { namespace: None, .. } => (Peer::Service, is_confined),
            PeerGrant::Exec { .. } => (Peer::Exec, is_confined),
            PeerGrant::Origin(origin) => (Peer::Origin(origin.clone()), true),
        };
        if !self.resource_calls.contains(&wanted) {
            return Err(at.error("this host does not let resources make this call (--resource-calls)"));
        }
        if !is_at_home {
            return Err(at.error(format!("a resource calls only within its namespace; set namespaces: [{namespace}]")));
        }
        Ok(())
    }
}

//! Checks that the parts of a `Controller` document agree, and fills in its defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::bind::RoleRef;
use super::decode::{decode, decode_document};
use super::document::{AccountEntry, CallEntry, ControllerDocument, ControllerSpec, SourceEntry, WriteEntry};
use super::duration::parse_duration;
use super::field::{DocumentPath, FieldError};
use super::forms::TextOr;
use super::labels::selector;
use super::spec::{CallGrant, HttpOrigin, Manifest, PeerGrant, Section, Source, Verb, not_a_source};
use super::values::{self, DnsLabel, Scalar, Whole};
use super::warnings::warnings;
use super::yaml::{self, FileLimits, YamlError};
use super::{kinds, policies, webhooks};
use crate::model::{FieldSelector, Kind, limits};

const DEFAULT_WORKERS: usize = 8;
const DEFAULT_RESYNC: Duration = Duration::from_secs(10 * 3600);
const DEFAULT_CONCURRENT_CALLS: usize = 100;
/// In any one list.
const ENTRIES: usize = 1_000;

/// The controllers in YAML or JSON text that holds nothing else. Their modules are not read.
pub fn from_text(text: &str) -> Result<Vec<Manifest>, YamlError> {
    let mut manifests = Vec::new();
    for document in yaml::read(text.as_bytes(), FileLimits::MANIFEST)? {
        let (manifest, _) = parse(document.value(), Path::new("")).map_err(|error| document.locate(error))?;
        manifests.push(manifest);
    }
    Ok(manifests)
}

/// The manifest, and its warnings. The paths of its modules start from `directory`.
pub fn parse(document: &Value, directory: &Path) -> Result<(Manifest, Vec<FieldError>), FieldError> {
    let ControllerDocument { metadata, spec, .. } = decode_document(document, 1)?;
    let at = DocumentPath::of(&["spec"]);
    let namespaces = namespaces(&spec.namespaces, &[], &at)?;
    let sources = sources(&spec, &namespaces, &at)?;
    let calls = entries(&spec.calls, "calls", &at)?.map(|(at, entry)| call(entry, &sources, &namespaces, &at));
    let (mut admission, mut conversion) = (Vec::new(), Vec::new());
    for (at, entry) in entries(&spec.admission, "admission", &at)? {
        admission.push(webhooks::admission(
            entry,
            self::namespaces(&entry.namespaces, &namespaces, &at)?,
            &admission,
            &at,
        )?);
    }
    for (at, entry) in entries(&spec.conversion, "conversion", &at)? {
        conversion.push(webhooks::conversion(entry, &conversion, &at)?);
    }
    let home = if let [only] = &namespaces[..] { Some(&**only) } else { document["metadata"]["namespace"].as_str() };
    let mut manifest = Manifest {
        name: metadata.name.0,
        reconciler: reconciler(&spec, &sources, &at)?,
        admission,
        conversion,
        policies: BTreeMap::new(),
        candidates: BTreeMap::new(),
        writes: writes(&spec.writes, &sources, &at)?,
        calls: calls.collect::<Result<_, _>>()?,
        workers: spec.workers.map_or(DEFAULT_WORKERS, |Whole(workers)| workers),
        shards: spec.shards.map(|Whole(shards)| shards),
        resync: resync(spec.resync.as_ref(), &at.member("resync"))?,
        service_account: service_account(spec.service_account.as_ref(), home, &at.member("serviceAccount"))?,
        bindable: bindable(&spec.writes, &at)?,
        former_managers: entries(&spec.former_managers, "formerManagers", &at)?.map(|(_, it)| it.clone()).collect(),
        accepted_warnings: entries(&spec.accept_warnings, "acceptWarnings", &at)?.map(|(_, it)| it.clone()).collect(),
        namespaces,
        sources,
        changes: BTreeSet::new(),
        metrics: BTreeMap::new(),
    };
    if manifest.shards.is_some() && manifest.reconciler.is_none() {
        return Err(at.member("shards").error("only a reconciler has keys to split; every replica answers webhooks"));
    }
    manifest.policies = policies::with_roles(&spec.policies, &manifest, directory)?;
    manifest.candidates = policies::candidates(&spec.policies, &manifest.policies, directory)?;
    if let Some(name) = manifest.candidates.keys().find(|name| manifest.roles_of(name).iter().all(|it| it.is_webhook()))
    {
        let cause = "no candidate is asked about admission or conversion; compare it with `trimtab replay --manifests`";
        return Err(at.member("policies").member(name).member("candidate").error(cause));
    }
    let warnings = warnings(&manifest, &spec);
    Ok((manifest, warnings))
}

/// The items of the list `name`, each with its path.
fn entries<'a, T>(
    list: &'a [T],
    name: &str,
    at: &DocumentPath,
) -> Result<impl Iterator<Item = (DocumentPath, &'a T)> + use<'a, T>, FieldError> {
    if list.len() > ENTRIES {
        return Err(at.member(name).item(ENTRIES).error(format!("more than the limit of {ENTRIES} entries")));
    }
    Ok(at.items(name, list))
}

fn namespace(DnsLabel(name): &DnsLabel, bound: &[String], at: &DocumentPath) -> Result<String, FieldError> {
    if bound.is_empty() || bound.binary_search(name).is_ok() {
        return Ok(name.clone());
    }
    Err(at.error(format!("`{name}` is not among the controller's namespaces; add it to spec.namespaces")))
}

/// Those that are listed, sorted, or else `bound`.
fn namespaces(listed: &[DnsLabel], bound: &[String], at: &DocumentPath) -> Result<Vec<String>, FieldError> {
    let mut names = BTreeSet::new();
    for (at, name) in entries(listed, "namespaces", at)? {
        names.insert(namespace(name, bound, &at)?);
    }
    Ok(if names.is_empty() { bound.to_vec() } else { Vec::from_iter(names) })
}

fn sources(spec: &ControllerSpec, bound: &[String], at: &DocumentPath) -> Result<Vec<Source>, FieldError> {
    let mut sources = Vec::new();
    if !spec.primary.is_null() && !spec.primary.as_object().is_some_and(|members| members.is_empty()) {
        let at = at.member("for");
        sources.push(source(&decode(&spec.primary, &at)?, Section::For, bound, &at)?);
    }
    for (at, entry) in entries(&spec.watches, "watches", at)? {
        sources.push(source(entry, Section::Watches, bound, &at)?);
    }
    if sources.is_empty() && (spec.reconciler.is_some() || spec.admission.is_empty() && spec.conversion.is_empty()) {
        return Err(at.error("nothing would wake this controller; give it `for` or `watches`"));
    }
    for (at, entry) in entries(&spec.reads, "reads", at)? {
        sources.push(source(entry, Section::Reads, bound, &at)?);
    }
    Ok(sources)
}

fn reconciler(spec: &ControllerSpec, sources: &[Source], at: &DocumentPath) -> Result<Option<String>, FieldError> {
    let has_keys = sources.iter().any(|source| source.section != Section::Reads);
    match &spec.reconciler {
        None if has_keys => Err(at.error("`reconciler` is missing")),
        None if !spec.writes.is_empty() => {
            Err(at.member("writes").error("only a `reconciler` writes, and there is none"))
        }
        None if !spec.calls.is_empty() => Err(at.member("calls").error("only a `reconciler` calls, and there is none")),
        reconciler => Ok(reconciler.clone()),
    }
}

fn source(entry: &SourceEntry, section: Section, bound: &[String], at: &DocumentPath) -> Result<Source, FieldError> {
    let kind = kinds::checked(&entry.api_version, &entry.kind, at)?;
    let cache = entry.cache.unwrap_or(true);
    let field_selector = match &entry.field_selector {
        Some(text) => FieldSelector::parse(text).map_err(|cause| at.member("fieldSelector").error(cause))?,
        None => FieldSelector::default(),
    };
    let source = Source {
        section,
        labels: selector(entry.labels.as_ref(), at)?,
        field_selector: field_selector.for_kind(&kind),
        kind,
        namespaces: namespaces(&entry.namespaces, bound, at)?,
        track: entry.track.unwrap_or(section == Section::Reads && cache),
        is_track_stated: entry.track.is_some(),
        cache,
        optional: entry.optional.unwrap_or(false),
        resource: entry.resource.as_ref().map(|DnsLabel(plural)| plural.clone()),
        predicates: entries(&entry.predicates, "predicates", at)?.map(|(_, name)| name.clone()).collect(),
        mapper: entry.mapper.clone(),
    };
    let (field, cause) = match section {
        Section::For if source.mapper.is_some() => {
            ("mapper", "events of `for` enqueue the object itself; to map them too, also list the kind under `watches`")
        }
        Section::Reads if source.mapper.is_some() => ("mapper", "`reads` has no events; move this entry to `watches`"),
        Section::Reads if !source.predicates.is_empty() => {
            ("predicates", "`reads` has no events; move this entry to `watches`")
        }
        Section::For | Section::Watches if !cache => ("cache", "only an entry of `reads` can do without the cache"),
        _ if source.track && !cache => ("track", "with `cache: false` nothing is watched, so nothing can be tracked"),
        _ => return Ok(source),
    };
    Err(at.member(field).error(cause))
}

fn bindable(writes: &[WriteEntry], at: &DocumentPath) -> Result<BTreeSet<(Kind, RoleRef)>, FieldError> {
    let mut all = BTreeSet::new();
    for (at, entry) in at.items("writes", writes) {
        let kind = Kind::new(&entry.api_version, &entry.kind);
        for (at, role) in entries(&entry.bind, "bind", &at)? {
            role.check(&kind, &at)?;
            all.insert((kind.clone(), role.clone()));
        }
    }
    Ok(all)
}

fn writes(
    listed: &[WriteEntry],
    sources: &[Source],
    at: &DocumentPath,
) -> Result<BTreeMap<Kind, BTreeSet<Verb>>, FieldError> {
    let mut writes = BTreeMap::<_, BTreeSet<_>>::new();
    for (at, entry) in entries(listed, "writes", at)? {
        let kind = kinds::checked(&entry.api_version, &entry.kind, &at)?;
        if !sources.iter().any(|source| source.kind == kind) {
            return Err(at.error(format!("a written kind must be readable, and {}", not_a_source(&kind, sources))));
        }
        if entry.verbs.is_empty() {
            return Err(at.error(format!("`verbs` must list some of: {}", Verb::ALL.map(Verb::name).join(", "))));
        }
        for (at, verb) in at.items("verbs", &entry.verbs) {
            if *verb == Verb::Evict && kind != Kind::pod() {
                return Err(at.error("only Pods can be evicted"));
            }
        }
        writes.entry(kind).or_default().extend(&entry.verbs);
    }
    Ok(writes)
}

fn call(entry: &CallEntry, sources: &[Source], bound: &[String], at: &DocumentPath) -> Result<CallGrant, FieldError> {
    let port = |Whole(port): Whole<65_535>| port as u16;
    let pods = |labels, at: DocumentPath| {
        if !sources.iter().any(|source| source.kind == Kind::pod()) {
            let advice = not_a_source(&Kind::pod(), sources);
            return Err(at.error(format!("a called Pod must be readable, and {advice}")));
        }
        selector(labels, &at)
    };
    let peer = match (&entry.pod, &entry.service, &entry.origin, &entry.exec) {
        (Some(pod), None, None, None) => {
            PeerGrant::Pod { port: pod.port.map(port), labels: pods(pod.labels.as_ref(), at.member("pod"))? }
        }
        (None, None, None, Some(exec)) if exec.command.as_ref().is_some_and(Vec::is_empty) => {
            return Err(at.member("exec").member("command").error("name a program, or leave it out to grant all"));
        }
        (None, None, None, Some(exec)) => PeerGrant::Exec {
            labels: pods(exec.labels.as_ref(), at.member("exec"))?,
            container: exec.container.as_ref().map(|name| name.0.clone()),
            command: exec.command.clone().unwrap_or_default(),
        },
        (None, Some(service), None, None) => {
            let at = at.member("service").member("namespace");
            PeerGrant::Service {
                namespace: service.namespace.as_ref().map(|name| namespace(name, bound, &at)).transpose()?,
                name: service.name.0.clone(),
                port: port(service.port),
            }
        }
        (None, None, Some(origin), None) => {
            PeerGrant::Origin(HttpOrigin::parse(origin).map_err(|cause| at.member("origin").error(cause))?)
        }
        _ => return Err(at.error("a call grant has exactly one of `pod`, `service`, `origin` and `exec`")),
    };
    Ok(CallGrant { peer, max_concurrent: entry.max_concurrent.map_or(DEFAULT_CONCURRENT_CALLS, |Whole(most)| most) })
}

fn resync(written: Option<&Scalar>, at: &DocumentPath) -> Result<Option<Duration>, FieldError> {
    let period = match written {
        None => DEFAULT_RESYNC,
        Some(Scalar(text)) if text == "never" => Duration::ZERO,
        Some(Scalar(text)) => parse_duration(text).map_err(|cause| at.error(cause))?,
    };
    match period {
        Duration::ZERO => Ok(None),
        _ if (limits::SHORTEST_TIMER..=limits::LONGEST_TIMER).contains(&period) => Ok(Some(period)),
        _ => Err(at.error("expected a period from 100ms to ten years, or `never`")),
    }
}

fn service_account(
    written: Option<&TextOr<AccountEntry>>,
    home: Option<&str>,
    at: &DocumentPath,
) -> Result<Option<(String, String)>, FieldError> {
    let text = match (written, home) {
        (None, _) => return Ok(None),
        (Some(TextOr::Map(AccountEntry { namespace, name })), _) => format!("{namespace}:{name}"),
        (Some(TextOr::Text(name)), Some(home)) if values::is_dns_name(name) => format!("{home}:{name}"),
        (Some(TextOr::Text(text)), _) => text.clone(),
    };
    values::service_account(&text).map(Some).map_err(|cause| at.error(cause))
}

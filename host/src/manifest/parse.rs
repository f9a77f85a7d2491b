//! Reads a `Controller` document and checks that its parts agree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use super::values::{self, dns_label, inline};
use super::{API_VERSION, CallGrant, Manifest, Origin, PeerGrant, Section, Source, Verb, policies};
use crate::manifest::yaml::{self, Error, Node};
use crate::model::{FieldSelector, Kind, limits};

const DEFAULT_WORKERS: usize = 8;
const DEFAULT_RESYNC: Duration = Duration::from_secs(10 * 3600);
const DEFAULT_CONCURRENT_CALLS: usize = 100;
/// In any one list.
const ENTRIES: usize = 1_000;

/// What a document in a directory of manifests is.
#[derive(Debug, PartialEq, Eq)]
pub enum DocumentKind {
    Controller,
    Test,
    /// A Kubernetes object of another API group, such as a CRD that is kept beside its controller.
    Foreign(Kind),
}

pub fn document_kind(root: &Node<'_>) -> Result<DocumentKind, Error> {
    if root.get("apiVersion").is_none() || root.get("kind").is_none() {
        let start = format!("a manifest starts with:\napiVersion: {API_VERSION}\nkind: Controller");
        return Err(root.error(format!("`apiVersion` or `kind` is missing; {start}")));
    }
    let (version, kind) = (root.require("apiVersion")?, root.require("kind")?);
    match (version.text()?, kind.text()?) {
        (API_VERSION, "Controller") => Ok(DocumentKind::Controller),
        (API_VERSION, "Test") => Ok(DocumentKind::Test),
        (API_VERSION, other) => {
            Err(kind.error(format!("unknown kind `{other}`; {}", yaml::suggestion(other, &["Controller", "Test"]))))
        }
        (other, name) if other.to_lowercase().starts_with("trimtab") || name.eq_ignore_ascii_case("Controller") => {
            Err(version.error(format!("unknown version `{other}`; this trimtab reads `{API_VERSION}`")))
        }
        (other, name) => Ok(DocumentKind::Foreign(Kind::new(other, name))),
    }
}

pub fn controller_name(root: &Node<'_>) -> Result<String, Error> {
    root.require("metadata")?.require("name")?.text_as(|name| match values::is_dns_name(name) {
        true if name.len() <= 63 => Ok(name.to_owned()),
        _ => Err(format!("`{name}` must be at most 63 lower-case letters, digits, inner dashes and dots")),
    })
}

/// The controllers in YAML or JSON text that holds nothing else. Their modules are not read.
pub fn from_text(text: &str) -> Result<Vec<Manifest>, Error> {
    let documents = yaml::read(text.as_bytes(), yaml::Limits::MANIFEST)?;
    documents.iter().map(|document| parse(&document.root(), Path::new(""))).collect()
}

/// `directory` is the one that holds the file.
pub fn parse(root: &Node<'_>, directory: &Path) -> Result<Manifest, Error> {
    // Keys that start with `x-` are a place for anchors.
    root.only_or(&["apiVersion", "kind", "metadata", "spec", "status"], |name| name.starts_with("x-"))?;
    let name = controller_name(root)?;

    let spec = root.require("spec")?;
    spec.only(&[
        "policies",
        "namespaces",
        "for",
        "watches",
        "reads",
        "reconciler",
        "writes",
        "calls",
        "workers",
        "resync",
        "serviceAccount",
    ])?;
    let namespaces = namespaces(&spec, &[])?;
    let sources = source_nodes(&spec)?.into_iter().map(|(section, node)| source(&node, section, &namespaces));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    if sources.iter().all(|source| source.section == Section::Reads) {
        return Err(spec.error("nothing would wake this controller; give it `for` or `watches`"));
    }
    let calls = entries(&spec, "calls")?.into_iter().map(|node| call(&node, &sources, &namespaces));
    Ok(Manifest {
        name,
        reconciler: spec.require("reconciler")?.text()?.to_owned(),
        policies: policies::parse(&spec, directory)?,
        writes: writes(&spec, &sources)?,
        calls: calls.collect::<Result<_, _>>()?,
        workers: spec.optional("workers", |node| values::whole(node, 1..=1024))?.unwrap_or(DEFAULT_WORKERS),
        resync: spec.optional("resync", resync)?.unwrap_or(Some(DEFAULT_RESYNC)),
        service_account: spec.optional("serviceAccount", |node| service_account(node, &namespaces))?,
        namespaces,
        sources,
        changes: BTreeSet::new(),
    })
}

fn entries<'a>(node: &Node<'a>, name: &str) -> Result<Vec<Node<'a>>, Error> {
    let entries = node.list(name)?;
    match entries.get(ENTRIES) {
        Some(extra) => Err(extra.error(format!("more than the limit of {ENTRIES} entries"))),
        None => Ok(entries),
    }
}

/// In the order of `Manifest::sources`.
pub(super) fn source_nodes<'a>(spec: &Node<'a>) -> Result<Vec<(Section, Node<'a>)>, Error> {
    let primary = spec.get("for").filter(|node| node.value().as_object().is_none_or(|members| !members.is_empty()));
    let mut nodes = Vec::from_iter(primary.map(|node| (Section::For, node)));
    for (section, name) in [(Section::Watches, "watches"), (Section::Reads, "reads")] {
        nodes.extend(entries(spec, name)?.into_iter().map(|node| (section, node)));
    }
    Ok(nodes)
}

fn namespace(node: &Node<'_>, bound: &[String]) -> Result<String, Error> {
    let name = dns_label(node)?;
    if bound.is_empty() || bound.binary_search(&name).is_ok() {
        return Ok(name);
    }
    Err(node.error(format!("`{name}` is not among the controller's namespaces; add it to spec.namespaces")))
}

/// The node's own list, else `bound`.
fn namespaces(node: &Node<'_>, bound: &[String]) -> Result<Vec<String>, Error> {
    let own =
        entries(node, "namespaces")?.iter().map(|item| namespace(item, bound)).collect::<Result<BTreeSet<_>, _>>()?;
    Ok(if own.is_empty() { bound.to_vec() } else { Vec::from_iter(own) })
}

fn source(node: &Node<'_>, section: Section, bound: &[String]) -> Result<Source, Error> {
    node.only(&[
        "apiVersion",
        "kind",
        "labels",
        "fieldSelector",
        "namespaces",
        "track",
        "cache",
        "optional",
        "resource",
        "predicates",
        "mapper",
    ])?;
    let cache = node.optional("cache", Node::boolean)?.unwrap_or(true);
    let predicates = entries(node, "predicates")?.into_iter().map(|item| item.text().map(str::to_owned));
    let kind = values::kind(node)?;
    let field_selector = node.optional("fieldSelector", |node| node.text_as(FieldSelector::parse))?;
    let source = Source {
        section,
        labels: node.optional("labels", values::selector)?.unwrap_or_default(),
        field_selector: field_selector.unwrap_or_default().for_kind(&kind),
        kind,
        namespaces: namespaces(node, bound)?,
        track: node.optional("track", Node::boolean)?.unwrap_or(section == Section::Reads && cache),
        cache,
        optional: node.optional("optional", Node::boolean)?.unwrap_or(false),
        resource: node.optional("resource", dns_label)?,
        predicates: predicates.collect::<Result<_, _>>()?,
        mapper: node.optional("mapper", Node::text)?.map(str::to_owned),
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
    Err(node.nearest(&[field]).error(cause))
}

/// Says that a kind is not a source, and how to make it one.
pub(super) fn not_a_source(kind: &Kind, sources: &[Source]) -> String {
    let alike = |source: &&Source| source.kind.kind.eq_ignore_ascii_case(&kind.kind);
    let listed = sources.iter().find(alike).map(|source| format!(" (`{}` is)", source.kind)).unwrap_or_default();
    format!("`{kind}` is not a source{listed}; add to spec:\nreads:\n  - {}", inline(kind, ""))
}

fn writes(spec: &Node<'_>, sources: &[Source]) -> Result<BTreeMap<Kind, BTreeSet<Verb>>, Error> {
    let mut writes = BTreeMap::<_, BTreeSet<_>>::new();
    for node in entries(spec, "writes")? {
        node.only(&["apiVersion", "kind", "verbs"])?;
        let kind = values::kind(&node)?;
        if !sources.iter().any(|source| source.kind == kind) {
            return Err(node.error(format!("a written kind must be readable, and {}", not_a_source(&kind, sources))));
        }
        let verbs = node.list("verbs")?;
        if verbs.is_empty() {
            return Err(node.error(format!("`verbs` must list some of: {}", Verb::ALL.map(Verb::name).join(", "))));
        }
        for item in verbs {
            let verb = item.text_as(Verb::parse)?;
            if verb == Verb::Evict && kind != Kind::pod() {
                return Err(item.error("only Pods can be evicted"));
            }
            writes.entry(kind.clone()).or_default().insert(verb);
        }
    }
    Ok(writes)
}

fn call(node: &Node<'_>, sources: &[Source], bound: &[String]) -> Result<CallGrant, Error> {
    node.only(&["pod", "service", "origin", "maxConcurrent"])?;
    let peer = match (node.get("pod"), node.get("service"), node.get("origin")) {
        (Some(pod), None, None) => {
            pod.only(&["port", "labels"])?;
            if !sources.iter().any(|source| source.kind == Kind::pod()) {
                return Err(
                    pod.error(format!("a called Pod must be readable, and {}", not_a_source(&Kind::pod(), sources)))
                );
            }
            let labels = pod.optional("labels", values::selector)?.unwrap_or_default();
            PeerGrant::Pod { port: pod.optional("port", values::port)?, labels }
        }
        (None, Some(service), None) => {
            service.only(&["namespace", "name", "port"])?;
            PeerGrant::Service {
                namespace: service.optional("namespace", |node| namespace(node, bound))?,
                name: dns_label(&service.require("name")?)?,
                port: values::port(&service.require("port")?)?,
            }
        }
        (None, None, Some(origin)) => PeerGrant::Origin(origin.text_as(Origin::parse)?),
        _ => return Err(node.error("a call grant has exactly one of `pod`, `service` and `origin`")),
    };
    let max_concurrent = node.optional("maxConcurrent", |node| values::whole(node, 1..=100_000))?;
    Ok(CallGrant { peer, max_concurrent: max_concurrent.unwrap_or(DEFAULT_CONCURRENT_CALLS) })
}

fn resync(node: &Node<'_>) -> Result<Option<Duration>, Error> {
    if node.value() == "never" {
        return Ok(None);
    }
    match values::duration(node)? {
        Duration::ZERO => Ok(None),
        period if (limits::SHORTEST_TIMER..=limits::LONGEST_TIMER).contains(&period) => Ok(Some(period)),
        _ => Err(node.error("expected a period from 100ms to ten years, or `never`")),
    }
}

fn service_account(node: &Node<'_>, namespaces: &[String]) -> Result<(String, String), Error> {
    let text = if node.value().is_object() {
        node.only(&["namespace", "name"])?;
        format!("{}:{}", node.require("namespace")?.text()?, node.require("name")?.text()?)
    } else {
        match (node.text()?, namespaces) {
            (name, [only]) if values::is_dns_name(name) => format!("{only}:{name}"),
            (text, _) => text.to_owned(),
        }
    };
    values::service_account(&text).map_err(|cause| node.error(cause))
}

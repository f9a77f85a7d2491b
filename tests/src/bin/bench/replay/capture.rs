//! Records what a real API server sends for one owner chain and one Pod's life, as patterns for any number of them.

use std::collections::HashMap;
use std::future::ready;
use std::io::Write;

use futures::StreamExt;
use serde_json::value::RawValue;
use trimtab_testbed::prelude::*;
use trimtab_testbed::runtime;

use super::protobuf;
use crate::objects::{self, owner_name, pod_name};
use crate::observer::{get, watch};

/// A Pod goes round these: ready, not ready, and ready with another controller's annotation.
pub const STAGES: u8 = 3;

// Values that stand out in the captured text.
const OWNER: usize = 999_999;
const SUFFIX: &str = "zzzzz";
const COUNT: u32 = 777_777;
const ANNOTATION: &str = "example.com/captured";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    WebApps,
    Deployments,
    ReplicaSets,
    Pods,
}

impl Resource {
    pub const ALL: [Self; 4] = [Self::WebApps, Self::Deployments, Self::ReplicaSets, Self::Pods];

    pub fn kind(self) -> Kind<'static> {
        [WEB_APP, DEPLOYMENT, REPLICA_SET, POD][self as usize]
    }
}

/// All in which an object differs from others of its kind, but for its index.
#[derive(Clone, Copy, Default)]
pub struct State {
    pub stage: u8,
    /// A Pod's restarts, or the sum on a WebApp.
    pub count: u32,
    pub version: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    Json,
    /// JSON too.
    MetadataOnly,
    /// Only for the built-in kinds. Each of its blanks is filled with as many bytes as were captured.
    Protobuf,
}

#[derive(Clone, Copy)]
enum Blank {
    Uid(Resource),
    Owner,
    Suffix,
    Count,
    RestartCountField,
    Annotation,
    Version,
}

/// Pieces, each followed by a blank.
struct Pattern(Vec<(Vec<u8>, Option<Blank>)>);

impl Pattern {
    fn cut(mut bytes: &[u8], marks: &[(Vec<u8>, Blank)]) -> Self {
        let mut pieces = Vec::new();
        let first = |bytes: &[u8]| {
            let mark_at = |at: usize| marks.iter().find(|(mark, _)| bytes[at..].starts_with(mark));
            (0..bytes.len()).find_map(|at| mark_at(at).map(|(mark, blank)| (at, mark.len(), *blank)))
        };
        while let Some((at, length, blank)) = first(bytes) {
            pieces.push((bytes[..at].to_owned(), Some(blank)));
            bytes = &bytes[at + length..];
        }
        pieces.push((bytes.to_owned(), None));
        Self(pieces)
    }
}

pub struct Capture {
    /// Replies by path.
    pub discovery: HashMap<String, String>,
    pub event_bytes: usize,
    /// By resource, form, stage and whether the count is above zero.
    patterns: HashMap<(Resource, Form, u8, bool), Pattern>,
}

fn member(json: &str, name: &str) -> String {
    serde_json::from_str::<HashMap<&str, &RawValue>>(json).expect("a JSON object")[name].get().to_owned()
}

impl Capture {
    pub fn take(ns: Namespace) -> Self {
        let (owner, pod) = (owner_name(OWNER), pod_name(&owner_name(OWNER), SUFFIX));
        let [app, deployment, set] = objects::create_chain(&ns, &owner);
        let created = objects::create_pod(&ns, &owner, &set, &pod);

        let uids = [app, deployment, set, created].map(|object| object["metadata"]["uid"].as_str().map(str::to_owned));
        let mut marks: Vec<_> = uids.into_iter().flatten().zip(Resource::ALL.map(Blank::Uid)).collect();
        marks.extend([
            (owner.clone(), Blank::Owner),
            (SUFFIX.to_owned(), Blank::Suffix),
            (COUNT.to_string(), Blank::Count),
            (ANNOTATION.to_owned(), Blank::Annotation),
        ]);
        let mut marks: Vec<_> = marks.into_iter().map(|(mark, blank)| (mark.into_bytes(), blank)).collect();
        marks.push((protobuf::restart_count(COUNT).to_vec(), Blank::RestartCountField));
        let mut capture = Self { discovery: discovery(&ns.cluster), event_bytes: 0, patterns: HashMap::new() };
        let mut record = |resource: Resource, stage, count: u32| {
            let latest = ns.list(resource.kind()).remove(0);
            let version = format!(r#""resourceVersion":{}"#, latest["metadata"]["resourceVersion"]);
            let mut events = watch(&ns, resource.kind()).filter(|event| ready(event.contains(&version)));
            let event = runtime().block_on(events.next()).expect("a watch event");
            let object = member(&event, "object");
            let metadata = member(&object, "metadata");
            let marks = [&marks[..], &[(version.clone().into_bytes(), Blank::Version)]].concat();
            let partial =
                format!(r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#);
            let mut keep = |form, bytes: &[u8]| {
                capture.patterns.insert((resource, form, stage, count > 0), Pattern::cut(bytes, &marks));
            };
            keep(Form::Json, object.as_bytes());
            keep(Form::MetadataOnly, partial.as_bytes());
            if resource != Resource::WebApps {
                let body = get(&ns.cluster, &ns.path(resource.kind(), name_of(&latest)), protobuf::CONTENT_TYPE);
                keep(Form::Protobuf, protobuf::unwrap(&body).expect("an object in protobuf"));
            }
            event.len()
        };

        for resource in [Resource::WebApps, Resource::Deployments, Resource::ReplicaSets] {
            record(resource, 0, 0);
        }
        ns.merge(WEB_APP, &owner, json!({"metadata": {"annotations": {ANNOTATION: COUNT.to_string()}}}));
        record(Resource::WebApps, 0, COUNT);
        let mut sizes = Vec::new();
        for (count, stage) in [0, COUNT].into_iter().flat_map(|count| (0..STAGES).map(move |stage| (count, stage))) {
            objects::report_pod(&ns, &pod, stage != 1, count);
            let cost = (stage == 2).then_some("100");
            ns.merge(
                POD,
                &pod,
                json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}}),
            );
            sizes.push(record(Resource::Pods, stage, count));
        }
        Self { event_bytes: sizes[0], ..capture }
    }

    pub fn write(&self, out: &mut Vec<u8>, object: Rendering<'_>) {
        let Rendering { resource, index, pods_per_owner, state, form, annotation } = object;
        let owner = if resource == Resource::Pods { index / pods_per_owner } else { index };
        for (bytes, blank) in &self.patterns[&(resource, form, state.stage, state.count > 0)].0 {
            out.extend_from_slice(bytes);
            _ = match blank {
                Some(Blank::Uid(of)) => {
                    let index = if *of == Resource::Pods { index } else { owner };
                    write!(out, "{index:08x}-5e1f-4c0a-9b3d-{:012x}", *of as u8)
                }
                Some(Blank::Owner) => out.write_all(owner_name(owner).as_bytes()),
                Some(Blank::Suffix) => write!(out, "{:05}", index % pods_per_owner),
                Some(Blank::Count) if form == Form::Protobuf => write!(out, "{:06}", state.count),
                Some(Blank::RestartCountField) => out.write_all(&protobuf::restart_count(state.count)),
                Some(Blank::Count) => write!(out, "{}", state.count),
                Some(Blank::Annotation) => out.write_all(annotation.as_bytes()),
                Some(Blank::Version) => write!(out, r#""resourceVersion":"{}""#, state.version),
                None => Ok(()),
            };
        }
        if form == Form::Protobuf {
            out.extend(protobuf::version(state.version));
        }
    }
}

pub struct Rendering<'a> {
    pub resource: Resource,
    pub index: usize,
    pub pods_per_owner: usize,
    pub state: State,
    pub form: Form,
    pub annotation: &'a str,
}

fn discovery(cluster: &Cluster) -> HashMap<String, String> {
    let get = |path: &str| cluster.send("GET", path, trimtab_testbed::api::JSON, &Value::Null);
    let groups = get("/apis");
    let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let paths = versions.filter_map(|version| Some(format!("/apis/{}", version["groupVersion"].as_str()?)));
    let paths = paths.chain(["/version", "/api", "/api/v1", "/apis"].map(str::to_owned));
    paths.map(|path| (path.clone(), get(&path).to_string())).collect()
}

//! Records what a real API server sends for one owner chain and one Pod's life, as patterns for any number of them.

use std::collections::HashMap;
use std::fmt::Write;
use std::future::ready;

use futures::StreamExt;
use serde_json::value::RawValue;
use trimtab_testbed::prelude::*;
use trimtab_testbed::runtime;

use crate::live::control_plane;
use crate::objects::{self, PODS_PER_OWNER, owner_name, pod_name};
use crate::observer::watch;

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

#[derive(Clone, Copy)]
enum Blank {
    Uid(Resource),
    Owner,
    Suffix,
    Count,
    Annotation,
    Version,
}

/// Text, each piece followed by a blank.
struct Pattern(Vec<(String, Option<Blank>)>);

impl Pattern {
    fn cut(mut text: &str, marks: &[(String, Blank)]) -> Self {
        let mut pieces = Vec::new();
        let first = |text: &str| {
            let found = marks.iter().filter_map(|(mark, blank)| Some((text.find(mark)?, mark.len(), *blank)));
            found.min_by_key(|(at, ..)| *at)
        };
        while let Some((at, length, blank)) = first(text) {
            pieces.push((text[..at].to_owned(), Some(blank)));
            text = &text[at + length..];
        }
        pieces.push((text.to_owned(), None));
        Self(pieces)
    }
}

pub struct Capture {
    /// Replies by path.
    pub discovery: HashMap<String, String>,
    pub event_bytes: usize,
    /// By resource, stage and whether the count is above zero: the whole object, and its metadata-only form.
    patterns: HashMap<(Resource, u8, bool), [Pattern; 2]>,
}

fn member(json: &str, name: &str) -> String {
    serde_json::from_str::<HashMap<&str, &RawValue>>(json).expect("a JSON object")[name].get().to_owned()
}

impl Capture {
    pub fn take() -> Self {
        let ns = control_plane();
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
        let mut capture = Self { discovery: discovery(&ns.cluster), event_bytes: 0, patterns: HashMap::new() };
        let mut record = |resource: Resource, stage, count: u32| {
            let latest = ns.list(resource.kind())[0]["metadata"]["resourceVersion"].take();
            let version = format!(r#""resourceVersion":{latest}"#);
            let mut events = watch(&ns, resource.kind()).filter(|event| ready(event.contains(&version)));
            let event = runtime().block_on(events.next()).expect("a watch event");
            let object = member(&event, "object");
            let metadata = member(&object, "metadata");
            let marks = [&marks[..], &[(version.clone(), Blank::Version)]].concat();
            let partial =
                format!(r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#);
            capture
                .patterns
                .insert((resource, stage, count > 0), [object, partial].map(|text| Pattern::cut(&text, &marks)));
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

    pub fn write(&self, out: &mut String, object: Rendering<'_>) {
        let Rendering { resource, index, state, metadata_only, annotation } = object;
        let owner = if resource == Resource::Pods { index / PODS_PER_OWNER } else { index };
        for (text, blank) in &self.patterns[&(resource, state.stage, state.count > 0)][usize::from(metadata_only)].0 {
            out.push_str(text);
            _ = match blank {
                Some(Blank::Uid(of)) => {
                    let index = if *of == Resource::Pods { index } else { owner };
                    write!(out, "{index:08x}-5e1f-4c0a-9b3d-{:012x}", *of as u8)
                }
                Some(Blank::Owner) => out.write_str(&owner_name(owner)),
                Some(Blank::Suffix) => write!(out, "{:05}", index % PODS_PER_OWNER),
                Some(Blank::Count) => write!(out, "{}", state.count),
                Some(Blank::Annotation) => out.write_str(annotation),
                Some(Blank::Version) => write!(out, r#""resourceVersion":"{}""#, state.version),
                None => Ok(()),
            };
        }
    }
}

pub struct Rendering<'a> {
    pub resource: Resource,
    pub index: usize,
    pub state: State,
    pub metadata_only: bool,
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

//! The replayed cluster: a few numbers for each object, and the watches that hear when they change.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::capture::{Capture, Form, Rendering, Resource, STAGES, State};
use crate::contestant::Job;
use crate::objects::{first_restarts, owner_name};

#[derive(Clone, Copy)]
pub enum News {
    Added(usize, State),
    /// The end of a streaming list, at this version.
    Listed(u64),
    Modified(usize, State),
    Expired,
}

pub struct World {
    pub capture: Arc<Capture>,
    pub job: Job,
    pods_per_owner: usize,
    inner: Mutex<Inner>,
}

struct Inner {
    version: u64,
    /// For each resource.
    objects: [Vec<State>; 4],
    watches: Vec<(Resource, UnboundedSender<News>)>,
    /// The names of the WebApps that have an Event.
    reported: HashSet<String>,
}

impl Inner {
    fn update(&mut self, resource: Resource, index: usize, change: impl FnOnce(&mut State)) -> State {
        self.version += 1;
        let state = &mut self.objects[resource as usize][index];
        change(state);
        state.version = self.version;
        self.watches
            .retain(|(of, watch)| *of != resource || watch.unbounded_send(News::Modified(index, *state)).is_ok());
        *state
    }

    /// Restarts a Pod that never has, if there is one: that changes a result in either job.
    fn restart_one(&mut self) {
        let pod = self.objects[Resource::Pods as usize].iter().position(|pod| pod.count == 0).unwrap_or(0);
        self.update(Resource::Pods, pod, |pod| pod.count += 1);
    }
}

impl World {
    pub fn new(capture: Arc<Capture>, job: Job, pods: usize, pods_per_owner: usize) -> Self {
        let first = State { version: 1000, ..State::default() };
        let pod = |index| State { stage: (index % usize::from(STAGES)) as u8, count: first_restarts(index), ..first };
        let owners = vec![first; pods / pods_per_owner];
        let objects = [owners.clone(), owners.clone(), owners, (0..pods).map(pod).collect()];
        let inner = Inner { version: first.version, objects, watches: Vec::new(), reported: HashSet::new() };
        Self { capture, job, pods_per_owner, inner: Mutex::new(inner) }
    }

    pub fn write(&self, out: &mut Vec<u8>, resource: Resource, index: usize, state: State, form: Form) {
        let (pods_per_owner, annotation) = (self.pods_per_owner, self.job.annotation());
        self.capture.write(out, Rendering { resource, index, pods_per_owner, state, form, annotation });
    }

    /// The version, the objects in that range, and how many more there are.
    pub fn page(&self, resource: Resource, range: Range<usize>) -> (u64, Vec<State>, usize) {
        let inner = self.inner.lock().unwrap();
        let all = &inner.objects[resource as usize];
        (
            inner.version,
            all[range.start.min(all.len())..range.end.min(all.len())].to_vec(),
            all.len().saturating_sub(range.end),
        )
    }

    pub fn watch(&self, resource: Resource, since: u64) -> UnboundedReceiver<News> {
        let (sender, receiver) = mpsc::unbounded();
        let mut inner = self.inner.lock().unwrap();
        let states = inner.objects[resource as usize].iter().copied().enumerate();
        let mut missed: Vec<_> = states.filter(|(_, state)| state.version > since).collect();
        missed.sort_by_key(|(_, state)| state.version);
        missed.into_iter().for_each(|(index, state)| _ = sender.unbounded_send(News::Modified(index, state)));
        inner.watches.push((resource, sender));
        receiver
    }

    /// A watch that starts with every object.
    pub fn streaming_list(&self, resource: Resource) -> UnboundedReceiver<News> {
        let (sender, receiver) = mpsc::unbounded();
        let mut inner = self.inner.lock().unwrap();
        let states = inner.objects[resource as usize].iter().enumerate();
        for news in states.map(|(index, state)| News::Added(index, *state)).chain([News::Listed(inner.version)]) {
            _ = sender.unbounded_send(news);
        }
        inner.watches.push((resource, sender));
        receiver
    }

    pub fn watches(&self, resource: Resource) -> usize {
        self.inner.lock().unwrap().watches.iter().filter(|(of, watch)| *of == resource && !watch.is_closed()).count()
    }

    /// Ends them with 410 Gone, and then makes a change that only a new list shows.
    pub fn expire_pod_watches(&self) {
        let mut inner = self.inner.lock().unwrap();
        let expiring = inner.watches.extract_if(.., |(resource, _)| *resource == Resource::Pods);
        expiring.for_each(|(_, watch)| _ = watch.unbounded_send(News::Expired));
        inner.restart_one();
    }

    /// `None` if the write was for another version.
    pub fn annotate(&self, owner: usize, sum: u32, version: Option<u64>) -> Option<State> {
        let mut inner = self.inner.lock().unwrap();
        let stored = inner.objects[Resource::WebApps as usize][owner];
        version.is_none_or(|version| version == stored.version).then(|| {
            if stored.count == sum { stored } else { inner.update(Resource::WebApps, owner, |app| app.count = sum) }
        })
    }

    pub fn report(&self, name: &str) {
        self.inner.lock().unwrap().reported.insert(name.to_owned());
    }

    pub fn restart_one(&self) {
        self.inner.lock().unwrap().restart_one();
    }

    /// The same events for every contestant. The last changes a result, so a right result shows that all have arrived.
    pub fn burst(&self, events: usize, events_per_restart: usize) {
        let mut random = StdRng::seed_from_u64(events_per_restart as u64);
        let mut inner = self.inner.lock().unwrap();
        for event in 1..events {
            let pod = random.random_range(0..inner.objects[Resource::Pods as usize].len());
            inner.update(Resource::Pods, pod, |pod| match event % events_per_restart {
                0 => pod.count += 1,
                _ => pod.stage = (pod.stage + 1) % STAGES,
            });
        }
        inner.restart_one();
    }

    pub fn mistake(&self) -> Option<String> {
        let inner = self.inner.lock().unwrap();
        let [apps, .., pods] = &inner.objects;
        apps.iter().zip(pods.chunks(self.pods_per_owner)).enumerate().find_map(|(owner, (app, pods))| {
            let sum: u32 = pods.iter().map(|pod| self.job.share(pod.count)).sum();
            let lacks_event = sum > 0 && self.job == Job::PodRestart && !inner.reported.contains(&owner_name(owner));
            match app.count {
                found if found != sum => Some(format!("{} has {found}, not {sum}", owner_name(owner))),
                _ => lacks_event.then(|| format!("{} has no Event", owner_name(owner))),
            }
        })
    }
}

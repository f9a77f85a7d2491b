//! What a Pod's status says about restarts.

use trimtab_sdk::prelude::*;

/// The paths of these leaves in both lists. Ephemeral containers never restart.
macro_rules! in_each_container {
    ($($leaf:literal),*) => {
        [$(concat!("status.containerStatuses[].", $leaf), concat!("status.initContainerStatuses[].", $leaf)),*]
    };
}

pub const COUNTS: [&str; 6] = in_each_container!("name", "restartCount", "lastState.terminated.finishedAt");
pub const RESTART_COUNT: [&str; 2] = in_each_container!("restartCount");
pub const FINISHED_AT: [&str; 2] = in_each_container!("lastState.terminated.finishedAt");
pub const SIGNS: [&str; 4] = in_each_container!("lastState.terminated.containerID", "state.waiting.reason");
pub const DETAILS: [&str; 4] = in_each_container!("lastState.terminated.reason", "lastState.terminated.exitCode");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Containers {
    init_container_statuses: Option<Vec<Container>>,
    container_statuses: Option<Vec<Container>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
struct State {
    waiting: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(rename = "containerID")]
    container_id: Option<String>,
    pub finished_at: Option<String>,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
}

impl Containers {
    pub fn of(pod: &Object) -> Result<Self> {
        pod.field_or_default("status")
    }

    fn lists(&self) -> [&[Container]; 2] {
        [&self.init_container_statuses, &self.container_statuses].map(|list| list.as_deref().unwrap_or_default())
    }

    pub fn all(self) -> impl Iterator<Item = Container> {
        self.init_container_statuses.into_iter().chain(self.container_statuses).flatten()
    }

    /// Each container that has restarted since, and how often.
    pub fn restarted_since(self, earlier: Self) -> Vec<(Container, u32)> {
        let earlier: Vec<_> = earlier.all().collect();
        let mut restarted = Vec::new();
        for container in self.all() {
            // Kubernetes keeps a name unique among all of a Pod's containers.
            let then = earlier.iter().find(|then| then.name == container.name);
            let times = then.map_or(container.restart_count, |then| container.restarts_since(then));
            if times > 0 {
                restarted.push((container, times));
            }
        }
        restarted
    }

    pub fn have_restarted(&self) -> bool {
        self.restart_since(&Self::default()).is_some()
    }

    /// Describes the first sign of a restart. Entries pair by list and name; a missing one has never restarted.
    pub fn restart_since(&self, earlier: &Self) -> Option<String> {
        let never = Container::default();
        self.lists().into_iter().zip(earlier.lists()).find_map(|(now, then)| {
            let named = |list: &'_ [Container], name: &str| list.iter().position(|container| container.name == name);
            now.iter().chain(then).find_map(|Container { name, .. }| {
                let [now, then] = [now, then].map(|list| named(list, name).map_or(&never, |index| &list[index]));
                Some(format!("container {name} {}", now.sign_since(then)?))
            })
        })
    }
}

impl Container {
    pub fn last_exit(&self) -> Option<&Detail> {
        self.last_state.terminated.as_ref()
    }

    pub fn finished_at(&self) -> Option<&str> {
        self.last_exit()?.finished_at.as_deref()
    }

    fn restarts_since(&self, earlier: &Self) -> u32 {
        match self.restart_count.checked_sub(earlier.restart_count) {
            Some(times) => times,
            // The kubelet counts from zero again when it loses its containers. A new exit shows restarts since then.
            None if self.finished_at() > earlier.finished_at() => self.restart_count,
            None => 0,
        }
    }

    fn is_backing_off(&self) -> bool {
        self.state.waiting.as_ref().is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"))
    }

    fn sign_since(&self, earlier: &Self) -> Option<&'static str> {
        let [exit, earlier_exit] =
            [self, earlier].map(|one| one.last_exit().map(|at| (&at.container_id, &at.finished_at)));
        if self.restart_count > earlier.restart_count {
            Some("restarted")
        } else if self.restart_count < earlier.restart_count {
            Some("had its restart count reset")
        } else if exit.is_some() && exit != earlier_exit {
            Some("terminated")
        } else {
            (self.is_backing_off() && !earlier.is_backing_off()).then_some("is in CrashLoopBackOff")
        }
    }
}

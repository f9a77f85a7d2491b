//! No node runs here, so a Pod stays Pending until this writes the status that a kubelet would.

use serde_json::{Value, json};

use crate::api::{Api, Refused};
use crate::kinds::{POD, condition, items, name_of};
use crate::wait::eventually_ok;

pub struct Kubelet {
    api: Api,
}

impl Kubelet {
    pub(crate) fn new(api: Api) -> Self {
        Self { api }
    }

    /// Waits until exactly `count` Pods match the label selector, and gives their names.
    #[track_caller]
    pub fn wait_for_pods(&self, labels: &str, count: usize) -> Vec<String> {
        eventually_ok(&format!("{count} Pods have {labels}"), || {
            let names: Vec<_> = self.api.select(POD, labels).iter().map(|pod| name_of(pod).to_owned()).collect();
            if names.len() == count { Ok(names) } else { Err(format!("there are {names:?}")) }
        })
    }

    /// Makes the Pod Running at 127.0.0.1, and Ready or not. Its restart counts stay.
    #[track_caller]
    pub fn run(&self, pod: &str, ready: bool) -> Value {
        self.update(pod, |pod| set_running(pod, ready))
    }

    /// Its first container crashes and starts again. The Pod's readiness stays as it was.
    #[track_caller]
    pub fn restart_container(&self, pod: &str) -> Value {
        self.update(pod, |pod| {
            let ready = condition(pod, "Ready")["status"] == "True";
            set_running(pod, ready);
            let container = &mut pod["status"]["containerStatuses"][0];
            let restarts = container["restartCount"].as_u64().unwrap_or(0) + 1;
            container["restartCount"] = restarts.into();
            container["lastState"] = json!({"terminated": {
                "exitCode": 1, "reason": "Error", "finishedAt": now(), "containerID": format!("testbed://{restarts}"),
            }});
        })
    }

    /// Changes the Pod's status as `change` says, once the Pod exists.
    #[track_caller]
    pub fn update(&self, name: &str, change: impl Fn(&mut Value)) -> Value {
        eventually_ok(&format!("the status of Pod {name} is written"), || {
            let mut pod = self.api.wait_for(POD, name);
            change(&mut pod);
            self.api.try_replace(&pod, "/status").map_err(|refused| match refused {
                Refused { code: 404 | 409, message } => message,
                other => panic!("cannot write the status of Pod {name}: {other:?}"),
            })
        })
    }
}

fn set_running(pod: &mut Value, ready: bool) {
    let containers = items(&pod["spec"]["containers"]).iter().enumerate().map(|(index, container)| {
        let mut status = pod["status"]["containerStatuses"].get(index).cloned().unwrap_or_else(|| {
            json!({
                "name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0,
                "state": {"running": {"startedAt": now()}},
            })
        });
        status["ready"] = ready.into();
        status
    });
    pod["status"]["containerStatuses"] = containers.collect::<Vec<_>>().into();
    let readiness = if ready { "True" } else { "False" };
    if condition(pod, "Ready")["status"] != readiness {
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": readiness, "lastTransitionTime": now()}]);
    }
    pod["status"]["phase"] = "Running".into();
    pod["status"]["podIP"] = "127.0.0.1".into();
    pod["status"]["podIPs"] = json!([{"ip": "127.0.0.1"}]);
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

//! One Event for each restart.
//!
//! The host merges Events of equal text. So each text names the Pod's UID and the container's count, which tells the
//! restart from that of a namesake.

use trimtab_sdk::prelude::*;

use crate::containers::{Container, Containers};

const REASON: &str = "ContainerRestarted";
/// Well within the host's limit on a plan. The last Event of so many stands for the rest.
const MOST_EVENTS: usize = 2_000;

pub struct Restart {
    pub pod: Object,
    pub container: Container,
    /// More than one where the host did not see each.
    pub times: u64,
}

impl Restart {
    pub fn all_in(events: &[Event]) -> Result<Vec<Self>> {
        let mut restarts = Vec::new();
        for event in events {
            let Some(pod) = event.after() else { continue };
            let before = event.before().map_or_else(|| Ok(Containers::default()), Containers::of)?;
            for (container, times) in Containers::of(pod)?.restarted_since(before) {
                let mut times = u64::from(times);
                if restarts.len() == MOST_EVENTS {
                    times += restarts.pop().map_or(0, |folded: Self| folded.times);
                }
                restarts.push(Self { pod: pod.clone(), container, times });
            }
        }
        Ok(restarts)
    }

    fn place(&self) -> String {
        let Self { pod, container, .. } = self;
        let (name, count) = (&container.name, container.restart_count);
        let time = container.finished_at().map_or(String::new(), |time| format!(" at {time}"));
        format!("container {name} of Pod {} (restart {count}{time}, Pod UID {})", pod.name(), pod.uid())
    }
}

/// Tells each as a rise, in steps that end at `total`.
pub fn as_rises(mut plan: Plan, owner: &Object, restarts: &[Restart], total: u64) -> Plan {
    let mut from = total.saturating_sub(restarts.iter().map(|restart| restart.times).sum());
    for restart in restarts {
        let to = from + restart.times;
        let message = format!("Restarts rose from {from} to {to}; the latest is in {}", restart.place());
        plan = plan.warn(owner, REASON, message);
        from = to;
    }
    plan
}

/// Tells each with its cause, and with no total.
pub fn singly(owner: &Object, restarts: &[Restart]) -> Plan {
    let mut plan = Plan::new();
    for restart in restarts {
        let mut message = match restart.times {
            1 => format!("A restart in {}", restart.place()),
            times => format!("{times} restarts; the latest is in {}", restart.place()),
        };
        if let Some(exit) = restart.container.last_exit()
            && let Some(code) = exit.exit_code
        {
            message += &format!(": {} with exit code {code}", exit.reason.as_deref().unwrap_or("ended"));
        }
        plan = plan.warn(owner, REASON, message);
    }
    plan
}

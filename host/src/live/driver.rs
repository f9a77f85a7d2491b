//! Runs one controller's jobs, for one term of leadership.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::environment::ClusterEnvironment;
use super::strays::keep_sweeping;
use crate::cluster::Term;
use crate::controller::Controller;

/// Events are not worth keeping a successor waiting for longer.
const EVENTS_PATIENCE: Duration = Duration::from_secs(2);

/// In a stream of events, a job for each costs more than routing it.
const ROUTING_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Driver {
    pub controller: Arc<Controller>,
    pub term: Term,
    stop: CancellationToken,
    jobs: AbortOnDropHandle<()>,
    events: AbortOnDropHandle<()>,
    _sweeps: AbortOnDropHandle<()>,
}

impl Driver {
    /// `events` is the future that sends the environment's Events.
    pub fn start(
        controller: Arc<Controller>,
        environment: Arc<ClusterEnvironment>,
        events: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        _ = environment.controller.set(Arc::downgrade(&controller));
        let (term, stop) = (environment.term.clone(), CancellationToken::new());
        let (swept, world) = (controller.clone(), environment.clone());
        let sweeps = async move { keep_sweeping(swept, &world.sweeps, world.dry_run).await };
        let _sweeps = AbortOnDropHandle::new(tokio::spawn(sweeps));
        let jobs = AbortOnDropHandle::new(tokio::spawn(drive(controller.clone(), environment, stop.clone())));
        Self { controller, term, stop, jobs, events: AbortOnDropHandle::new(tokio::spawn(events)), _sweeps }
    }

    /// Starts no more jobs from this moment. The future lets the plans under way finish and their Events go out.
    pub fn finish(mut self) -> impl Future<Output = ()> + use<> {
        self.controller.stop();
        self.stop.cancel();
        async move {
            _ = (&mut self.jobs).await;
            if tokio::time::timeout(EVENTS_PATIENCE, &mut self.events).await.is_err() {
                tracing::warn!(controller = self.controller.name(), "dropped the Events that were still waiting");
            }
            drop(self);
        }
    }
}

/// Abandons whatever is under way.
impl Drop for Driver {
    fn drop(&mut self) {
        self.controller.stop();
    }
}

async fn compare(controller: Arc<Controller>, environment: Arc<ClusterEnvironment>) {
    loop {
        environment.candidates_nudged.notified().await;
        while environment.term.holds() && controller.compare().await {}
    }
}

async fn drive(controller: Arc<Controller>, environment: Arc<ClusterEnvironment>, stop: CancellationToken) {
    let ClusterEnvironment { term, started, nudged, .. } = &*environment;
    // Not among the jobs, so that a stop does not wait for a candidate.
    let _comparing = AbortOnDropHandle::new(tokio::spawn(compare(controller.clone(), environment.clone())));
    let mut jobs = JoinSet::new();
    loop {
        while jobs.try_join_next().is_some() {}
        while term.holds()
            && let Some(job) = controller.next_job()
        {
            jobs.spawn(async move {
                if job.may_pause {
                    tokio::time::sleep(ROUTING_PAUSE).await;
                }
                job.run().await;
            });
        }
        let due = controller.next_due().filter(|_| term.holds());
        tokio::select! {
            () = nudged.notified() => {}
            () = tokio::time::sleep_until(*started + due.unwrap_or_default()), if due.is_some() => {}
            () = stop.cancelled() => break,
        }
    }
    while jobs.join_next().await.is_some() {}
    environment.close_events();
}

//! The rounds on the replay server, which sends faster and holds more than an API server on the same cores could.

mod capture;
mod protobuf;
mod server;
mod world;

use std::sync::Arc;
use std::time::Duration;

use trimtab_testbed::wait::eventually;

use self::capture::{Capture, Resource};
use self::server::Server;
use self::world::World;
use crate::contestant::{Contestant, Job, ONE_OWNER_PODS, Running, Variant};
use crate::live::control_plane;
use crate::objects::PODS_PER_OWNER;
use crate::results::{Measure, Results, Scenario};
use crate::{Arguments, usage};

/// What a round measures beyond the start.
#[derive(Clone, Copy, Default)]
struct Extent {
    /// The events of a burst, if there is one.
    events: Option<usize>,
    /// The same for the burst in which all are restarts.
    restarts: Option<usize>,
    relist: bool,
}

pub fn run(arguments: &Arguments, results: &mut Results) {
    let jobs: Vec<_> = arguments.jobs.iter().copied().filter(|job| *job != Job::HealthCheck).collect();
    if jobs.is_empty() {
        return;
    }
    let capture = Arc::new(Capture::take(control_plane(results)));
    results.progress(format_args!("captured a Pod's watch stream; an event has {} bytes", capture.event_bytes));
    let earlier = results.scenarios().into_iter().filter(|one| one.replayed && one.variant != Variant::OneOwner);
    let smallest = earlier.map(|scenario| scenario.objects).fold(arguments.replayed_pods[0], usize::min);
    let sizes = jobs.iter().flat_map(|job| arguments.replayed_pods.iter().map(|pods| (*job, *pods)));
    let mut entries: Vec<_> = sizes.flat_map(|(job, objects)| entries(job, objects, smallest, arguments)).collect();
    if jobs.contains(&Job::PodRestart) && !arguments.no_variants {
        for objects in ONE_OWNER_PODS {
            let scenario = Scenario { replayed: true, job: Job::PodRestart, variant: Variant::OneOwner, objects };
            entries.extend(arguments.contestants.iter().filter(|one| one.is_close()).map(|one| (scenario, *one)));
        }
    }
    // Each repetition goes through all, so that a machine whose speed drifts favours none.
    for repetition in 0..arguments.repetitions {
        for (scenario, contestant) in entries.iter().copied() {
            let Some(extent) = extent(scenario, contestant, smallest, repetition, arguments) else { continue };
            let peak = results.median(Scenario { objects: smallest, ..scenario }, Measure::PeakInRelist, contestant);
            if peak.unwrap_or(0.0) * scenario.objects as f64 / smallest as f64 > usage::available_memory() {
                results.note(format!("There was too little memory for {contestant} in {scenario}."));
            } else {
                results.add(scenario, contestant, &round(scenario, contestant, extent, &capture, arguments));
            }
        }
    }
}

/// `None` if the contestant sits this round out.
fn extent(
    scenario: Scenario,
    who: Contestant,
    smallest: usize,
    repetition: usize,
    arguments: &Arguments,
) -> Option<Extent> {
    let Scenario { job, variant, objects, .. } = scenario;
    let (is_first, is_smallest, is_usual) = (repetition == 0, objects == smallest, variant == Variant::Usual);
    let is_kopf = who == Contestant::Kopf;
    let mut extent = Extent {
        events: matches!(variant, Variant::Usual | Variant::Tracked)
            .then_some(arguments.events / if is_kopf { 10 } else { 1 }),
        restarts: (is_usual && is_smallest && job == Job::PodRestart).then_some(arguments.events / 10),
        relist: is_usual && (!is_kopf || is_smallest),
    };
    if !arguments.short {
        // The others take most of the time, and are far from any target.
        return (is_first || who.is_close() || is_smallest && !is_kopf).then_some(extent);
    }

    extent.relist &= is_first && is_smallest && !is_kopf;
    if !(is_smallest || who == Contestant::Trimtab && objects == 10 * smallest) {
        extent.events = None;
    }
    if is_kopf {
        extent.restarts = extent.restarts.map(|events| events / 10);
    }
    let plays = match who {
        Contestant::Trimtab | Contestant::Tuned => is_first || is_usual || variant == Variant::OneOwner,
        Contestant::Typed => extent.restarts.is_some() || is_first && objects <= 10 * smallest,
        Contestant::ClientGo => is_first && is_smallest,
        Contestant::Kopf => is_first && is_smallest && job == Job::PodRestart,
    };
    plays.then_some(extent)
}

/// Who plays this job at this size, and how trimtab is set up for it.
fn entries(job: Job, objects: usize, smallest: usize, arguments: &Arguments) -> Vec<(Scenario, Contestant)> {
    if job == Job::WholePods && objects > 10 * smallest {
        return Vec::new();
    }
    let mut entries: Vec<_> = arguments.contestants.iter().map(|contestant| (*contestant, Variant::Usual)).collect();
    if job == Job::PodRestart && arguments.contestants.contains(&Contestant::Trimtab) && !arguments.no_variants {
        entries.extend((objects <= 10 * smallest).then_some((Contestant::Trimtab, Variant::Tracked)));
        if objects == smallest {
            entries.extend([Variant::Uncompiled, Variant::ManyControllers].map(|one| (Contestant::Trimtab, one)));
        }
    }
    let scenario = |variant| Scenario { replayed: true, job, variant, objects };
    entries.into_iter().map(|(contestant, variant)| (scenario(variant), contestant)).collect()
}

fn round(
    scenario: Scenario,
    contestant: Contestant,
    extent: Extent,
    capture: &Arc<Capture>,
    arguments: &Arguments,
) -> Vec<(Measure, f64)> {
    let Scenario { job, variant, objects, .. } = scenario;
    let pods_per_owner = if variant == Variant::OneOwner { objects } else { PODS_PER_OWNER };
    let world = Arc::new(World::new(capture.clone(), job, objects, pods_per_owner));
    let server = Server::start(world.clone());
    let running = contestant.start(job, variant, &server.kubeconfig, arguments);
    running.finish(|| world.mistake());
    if variant == Variant::OneOwner {
        return vec![(Measure::CpuPerChange, lone_restarts(&running, &world, arguments.changes.min(100)))];
    }
    let mut figures = vec![
        (Measure::StartUp, running.start_up.as_secs_f64() * 1e3),
        (Measure::CpuAtStart, running.cpu().as_secs_f64() * 1e3),
    ];
    figures.extend(running.memory_at_rest());
    if variant == Variant::ManyControllers {
        figures.push((
            Measure::WatchesPerKind,
            Resource::ALL.map(|kind| world.watches(kind)).iter().fold(0.0, |most, count| f64::max(most, *count as f64)),
        ));
    }
    figures.extend(extent.events.map(|events| (Measure::CpuPerEvent, burst(&running, &world, events, 100))));
    figures.extend(extent.restarts.map(|events| (Measure::CpuPerRestart, burst(&running, &world, events, 1))));
    if extent.relist {
        world.expire_pod_watches();
        eventually("it has listed the Pods again", || world.watches(Resource::Pods) > 0);
        running.finish(|| world.mistake());
        figures.push((Measure::PeakInRelist, running.peak()));
    }
    figures
}

/// Microseconds of CPU for each. One comes only when all work on the last has ended, so that no two share a reconcile.
fn lone_restarts(running: &Running, world: &World, restarts: usize) -> f64 {
    let before = running.cpu();
    for _ in 0..restarts {
        world.restart_one();
        running.finish_when_quiet_for(Duration::from_millis(5), || world.mistake());
    }
    running.finish(|| world.mistake());
    (running.cpu() - before).as_secs_f64() * 1e6 / restarts as f64
}

/// Microseconds of CPU for each event, the writes that follow included.
fn burst(running: &Running, world: &World, events: usize, events_per_restart: usize) -> f64 {
    let before = running.cpu();
    world.burst(events, events_per_restart);
    running.finish(|| world.mistake());
    (running.cpu() - before).as_secs_f64() * 1e6 / events as f64
}

//! The rounds on the replay server, which sends faster and holds more than an API server on the same cores could.

mod capture;
mod server;
mod world;

use std::sync::Arc;

use trimtab_testbed::wait::eventually;

use self::capture::{Capture, Resource};
use self::server::Server;
use self::world::World;
use crate::contestant::{Contestant, Job, Running, Variant};
use crate::results::{Measure, Results, Scenario};
use crate::{Arguments, usage};

pub fn run(arguments: &Arguments, results: &mut Results) {
    let jobs: Vec<_> = arguments.jobs.iter().copied().filter(|job| *job != Job::HealthCheck).collect();
    if jobs.is_empty() {
        return;
    }
    let capture = Arc::new(Capture::take());
    results.progress(format_args!("captured a Pod's watch stream; an event has {} bytes", capture.event_bytes));
    let earlier = results.scenarios().into_iter().filter(|scenario| scenario.replayed);
    let smallest = earlier.map(|scenario| scenario.objects).fold(arguments.replayed_pods[0], usize::min);
    let sizes = jobs.iter().flat_map(|job| arguments.replayed_pods.iter().map(|pods| (*job, *pods)));
    let entries: Vec<_> = sizes.flat_map(|(job, objects)| entries(job, objects, smallest, arguments)).collect();
    // Each repetition goes through all, so that a machine whose speed drifts favours none.
    for repetition in 0..arguments.repetitions {
        for (scenario, contestant) in entries.iter().copied() {
            let is_smallest = scenario.objects == smallest;
            // These take most of the time, and are far from any target.
            let is_slow = contestant == Contestant::Kopf || contestant == Contestant::Typed && !is_smallest;
            let peak = results.median(Scenario { objects: smallest, ..scenario }, Measure::PeakInRelist, contestant);
            if peak.unwrap_or(0.0) * scenario.objects as f64 / smallest as f64 > usage::available_memory() {
                results.progress(format_args!("{scenario}: too little memory for {contestant}"));
            } else if !is_slow || repetition == 0 {
                results.add(scenario, contestant, &round(scenario, contestant, is_smallest, &capture, arguments));
            }
        }
    }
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
    is_smallest: bool,
    capture: &Arc<Capture>,
    arguments: &Arguments,
) -> Vec<(Measure, f64)> {
    let Scenario { job, variant, objects, .. } = scenario;
    let world = Arc::new(World::new(capture.clone(), job, objects));
    let server = Server::start(world.clone());
    let running = contestant.start(job, variant, &server.kubeconfig, arguments);
    running.finish(|| world.mistake());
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
    if matches!(variant, Variant::Uncompiled | Variant::ManyControllers) {
        return figures;
    }

    let events = if contestant == Contestant::Kopf { arguments.events / 10 } else { arguments.events };
    figures.push((Measure::CpuPerEvent, burst(&running, &world, events, 100)));
    if variant == Variant::Usual && is_smallest && job == Job::PodRestart {
        figures.push((Measure::CpuPerRestart, burst(&running, &world, arguments.events / 10, 1)));
    }
    if variant == Variant::Usual && (contestant != Contestant::Kopf || is_smallest) {
        world.expire_pod_watches();
        eventually("it has listed the Pods again", || world.watches(Resource::Pods) > 0);
        running.finish(|| world.mistake());
        figures.push((Measure::PeakInRelist, running.peak()));
    }
    figures
}

/// Microseconds of CPU for each event, the writes that follow included.
fn burst(running: &Running, world: &World, events: usize, events_per_restart: usize) -> f64 {
    let before = running.cpu();
    world.burst(events, events_per_restart);
    running.finish(|| world.mistake());
    (running.cpu() - before).as_secs_f64() * 1e6 / events as f64
}

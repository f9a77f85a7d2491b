//! Long runs on a throwaway control plane, too slow for CI. `scripts/soak` builds and runs this.

mod churn;
mod figures;
mod memory;
mod replicas;
mod resources;
mod sets;
mod share;
mod workloads;

use std::process::ExitCode;

use clap::Parser;
use jiff::SignedDuration;
use rand::SeedableRng;
use rand::rngs::StdRng;
use trimtab_testbed::prelude::*;

/// Runs trimtab under churn and faults on a throwaway Kubernetes control plane, and checks the result.
#[derive(Parser)]
#[command(name = "scripts/soak")]
struct Arguments {
    #[arg(value_enum, default_value = "churn")]
    trial: Trial,
    /// How long the churn lasts
    #[arg(long, default_value = "10m", value_parser = duration)]
    duration: Duration,
    /// For the random choices; timing still varies [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Trial {
    /// Two hosts with all default policies, while leaders and the API server fail at random
    Churn,
    /// The same with three hosts that share shards, while any of them fails and the count changes
    Shards,
    /// The CPU of each of three hosts that share a CPU-heavy policy, against that of one alone
    Share,
    /// The time that a reload takes, and memory over 200 reloads under traffic
    Reloads,
    /// The time from a leader's end to its standby's first write
    Handover,
    /// Memory while 500 Controller resources are made and removed, again and again
    Resources,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    let sane = parsed.filter(|duration| (30..=86_400).contains(&duration.as_secs()));
    sane.ok_or("expected a duration from 30s to 24h, such as 10m")
}

fn main() -> ExitCode {
    let Arguments { trial, duration, seed } = Arguments::parse();
    let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("Seed {seed}. Starting a control plane on 127.0.0.1.");
    let run = || {
        let cluster = Cluster::start(Options {
            controllers: matches!(trial, Trial::Churn | Trial::Shards),
            ..Options::default()
        });
        let (ns, random) = (cluster.namespace("soak"), &mut StdRng::seed_from_u64(seed));
        match trial {
            Trial::Churn => churn::run(&ns, duration, false, random),
            Trial::Shards => churn::run(&ns, duration, true, random),
            Trial::Share => share::run(&ns),
            Trial::Reloads => figures::reloads(&ns, random),
            Trial::Handover => figures::handover(&ns, random),
            Trial::Resources => resources::run(&ns),
        }
    };
    // The panic has already said what went wrong.
    if std::panic::catch_unwind(run).is_err() {
        eprintln!("The soak failed, with seed {seed}.");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

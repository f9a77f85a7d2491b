//! Runs trimtab and its peers through the same jobs, checks their results and compares their costs.
//! `scripts/bench` builds and runs it, and `docs/performance.md` gives the method.

mod admission;
mod chart;
mod contestant;
mod isolation;
mod languages;
mod live;
mod objects;
mod observer;
mod replay;
mod report;
mod results;
mod targets;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use crate::contestant::{Contestant, Job};
use crate::results::Results;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Server {
    /// A real kube-apiserver
    Real,
    /// A loopback server that replays what was captured from one
    Replay,
}

/// Compares trimtab with kube-rs, client-go, Kopf and OPA. It fails if one does a job wrongly, not if a target is missed.
#[derive(Clone, Parser)]
#[command(name = "scripts/bench", args_override_self = true)]
#[command(after_help = "`scripts/bench --build` only builds and installs what the runs need.")]
struct Arguments {
    /// Small sizes and one repetition, to see that everything works
    #[arg(long)]
    quick: bool,
    /// Full sizes in far less time: three repetitions of trimtab and `tuned`, and of the rest what a target needs
    #[arg(long)]
    short: bool,
    #[arg(long, value_delimiter = ',', default_value = "trimtab,typed,tuned,client-go,kopf")]
    contestants: Vec<Contestant>,
    #[arg(long, value_delimiter = ',', default_value = "pod-restart,whole-pods,health-check")]
    jobs: Vec<Job>,
    #[arg(long, value_delimiter = ',', default_value = "real,replay")]
    servers: Vec<Server>,
    /// Run only the admission job, in trimtab and OPA
    #[arg(long)]
    admission: bool,
    /// Run only the policy of `trimtab new`, in each language
    #[arg(long)]
    languages: bool,
    /// Run only trimtab beside 20 controllers that misbehave, once unless --repetitions says otherwise
    #[arg(long)]
    isolation: bool,
    /// Pods that those controllers search, on a real server
    #[arg(long, default_value = "50000", default_value_if("quick", "true", "500"), value_parser = size)]
    isolation_pods: usize,
    /// On the replay server, Kopf runs once, and so do `typed` and `client-go` at all sizes but the smallest
    #[arg(long, default_value = "5", value_parser = positive)]
    #[arg(default_value_ifs([("quick", "true", "1"), ("isolation", "true", "1")]))]
    #[arg(default_value_ifs([("short", "true", "3"), ("languages", "true", "3")]))]
    repetitions: usize,
    /// Pods on the real server, ten to an owner
    #[arg(long, default_value = "5000", default_value_if("quick", "true", "200"), value_parser = size)]
    pods: usize,
    /// Providers on the real server
    #[arg(long, default_value = "1000", default_value_if("quick", "true", "100"), value_parser = size)]
    providers: usize,
    /// Changes timed in each repetition, at most one for each owner
    #[arg(long, default_value = "200", value_parser = positive)]
    #[arg(default_value_ifs([("quick", "true", "10"), ("short", "true", "100")]))]
    changes: usize,
    /// How long a converged cluster is observed
    #[arg(long, default_value = "6", default_value_if("quick", "true", "1"), value_parser = positive)]
    idle_seconds: usize,
    /// Numbers of replayed Pods [default: 5000,50000,100000]
    #[arg(long, value_delimiter = ',', value_parser = size)]
    replayed_pods: Vec<usize>,
    /// Events in a replayed burst; a tenth of this for Kopf, and where every event is a restart
    #[arg(long, default_value = "50000", default_value_if("quick", "true", "2000"), value_parser = size)]
    events: usize,
    /// Admission reviews timed in each repetition
    #[arg(long, default_value = "2000", default_value_if("quick", "true", "100"), value_parser = size)]
    reviews: usize,
    /// Leave out the runs with nothing compiled, tracked reads, 50 controllers or one owner, admission and isolation
    #[arg(long)]
    no_variants: bool,
    /// Where results.json, results.md and chart.svg are written
    #[arg(long, default_value = "target/bench", value_name = "DIR")]
    out: PathBuf,
    /// Add to the results that are there, in place of replacing them
    #[arg(long)]
    add: bool,
    /// Print the JSON in place of the tables
    #[arg(long)]
    json: bool,
    /// The directory with the `typed` and `tuned` programs
    #[arg(long, env = "TRIMTAB_BENCH_PEERS", hide = true, default_value = "target/dist")]
    peers: PathBuf,
    #[arg(long, env = "TRIMTAB_BENCH_KOPF", hide = true)]
    kopf: Option<PathBuf>,
    #[arg(long, env = "TRIMTAB_BENCH_CLIENT_GO", hide = true)]
    client_go: Option<PathBuf>,
    #[arg(long, env = "TRIMTAB_BENCH_OPA", hide = true)]
    opa: Option<PathBuf>,
    /// Has what `trimtab build` made, in a directory for each language
    #[arg(long, env = "TRIMTAB_BENCH_PROJECTS", hide = true, default_value = "target/bench-languages")]
    projects: PathBuf,
}

fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|number| (1..=1_000_000).contains(number)).ok_or("expected a number from 1 to 1000000")
}

fn size(text: &str) -> Result<usize, &'static str> {
    positive(text).ok().filter(|number| number % 100 == 0).ok_or("expected a multiple of 100, up to 1000000")
}

fn main() -> ExitCode {
    let mut arguments = Arguments::parse();
    if arguments.replayed_pods.is_empty() {
        arguments.replayed_pods = if arguments.quick { vec![200, 2_000] } else { vec![5_000, 50_000, 100_000] };
    }
    arguments.replayed_pods.sort_unstable();
    arguments.replayed_pods.dedup();
    // The panic has already said what went wrong.
    if std::panic::catch_unwind(|| run(arguments.clone())).is_err() {
        eprintln!("The benchmark failed. What it had measured is in {}.", arguments.out.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(mut arguments: Arguments) {
    let mut results = Results::new(&arguments.out);
    if arguments.add {
        results.load();
    }
    let compares = !(arguments.admission || arguments.languages || arguments.isolation);
    let (present, missing): (Vec<Contestant>, _) =
        arguments.contestants.iter().partition(|one| one.program(&arguments).is_some());
    arguments.contestants = present;
    for peer in missing.into_iter().filter(|_| compares) {
        results.leave_out(peer, "it is not installed");
    }

    let arguments = &arguments;
    let uses = |server| compares && arguments.servers.contains(&server);
    if uses(Server::Real) {
        live::run(arguments, &mut results);
    }
    if uses(Server::Replay) {
        replay::run(arguments, &mut results);
    }
    let has_own_runs = arguments.contestants.contains(&Contestant::Trimtab) && !arguments.no_variants;
    let goes_on = uses(Server::Real) && has_own_runs && arguments.jobs.contains(&Job::PodRestart);
    if arguments.admission || goes_on {
        admission::run(arguments, &mut results);
    }
    if arguments.languages {
        languages::run(arguments, &mut results);
    }
    if arguments.isolation || goes_on {
        isolation::run(arguments, &mut results);
    }
    results.save();
    println!("{}", if arguments.json { results.json() } else { report::markdown(&results) });
    results.progress(format_args!("done; the results are in {}", arguments.out.display()));
}

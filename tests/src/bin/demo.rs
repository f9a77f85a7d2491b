//! Plays the four stories on a throwaway control plane. `scripts/demo` builds and runs it.

use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use trimtab_testbed::control_plane::binaries;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::{clean_up, clean_up_on_signal};
use trimtab_testbed::stories::{Say, claims, health, restarts, shipped_manifest, status_loop};

/// Shows trimtab's four default policies at work on a throwaway Kubernetes control plane.
#[derive(Parser)]
#[command(name = "scripts/demo", args_override_self = true)]
struct Arguments {
    /// Afterwards, leave it all running for kubectl until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Play only these
    #[arg(value_name = "STORY", value_parser = PossibleValuesParser::new(STORIES.map(|(policy, ..)| policy)))]
    stories: Vec<String>,
}

type Story = fn(&Namespace, &Host, Say);

const STORIES: [(&str, &str, Story); 4] = [
    ("pod-restart", "a custom resource hears of a restart three owners below it", restarts::play),
    ("status-loop", "writing status does not wake the writer", status_loop::play),
    ("pvc-retention", "volume claims follow their set's retention policy", claims::play_guarded),
    ("health-check", "a provider is Ready when its Deployment is Available", health::play),
];

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    clean_up_on_signal();
    let played = std::panic::catch_unwind(|| play(&arguments));
    clean_up();
    if played.is_err() {
        // The panic has already said what went wrong.
        eprintln!("The demo failed.");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn play(Arguments { keep, stories }: &Arguments) {
    println!("Starting etcd, kube-apiserver and kube-controller-manager on 127.0.0.1.");
    let cluster = Cluster::start(Options::default());
    println!("Starting trimtab, with only the rights that `trimtab rbac` prints.");
    let mut launch = Launch::new(&cluster.namespace("trimtab"))
        .file("stamp.yaml", status_loop::manifest())
        .file("widget-claims.yaml", claims::manifest())
        .module("puppet.wasm");
    for policy in ["pod-restart", "pvc-retention", "health-check"] {
        launch = launch.file(&format!("{policy}.yaml"), shipped_manifest(policy));
    }
    let host = launch.start();
    println!("No node runs here: the demo stands in for the kubelet, and makes the custom sets' Pods and claims.");

    for (number, (policy, title, story)) in (1..).zip(STORIES) {
        if stories.is_empty() || stories.iter().any(|name| name == policy) {
            println!("\n{number}. {policy}: {title}");
            story(&cluster.namespace(policy), &host, &|line| println!("   {line}"));
        }
    }
    println!("\nEvery story came true.");

    if *keep {
        let kubectl = binaries::program("kubectl").unwrap_or_else(|_| "kubectl".into());
        println!("\nThe host runs the manifests in {}, and reloads your edits.", launch.directory().display());
        println!("In another terminal:\n");
        println!("   export KUBECONFIG={}", cluster.admin_kubeconfig().display());
        println!("   {} get webapps,providers,widgets,pvc,events --all-namespaces", kubectl.display());
        println!("   curl http://{}/metrics", host.address);
        println!("   tail -f {}", host.process.log_file().display());
        println!("\nIt all keeps running until Ctrl-C.");
        loop {
            std::thread::park();
        }
    }
}

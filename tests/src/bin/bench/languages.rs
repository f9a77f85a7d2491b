//! What the policy of `trimtab new` costs in each language, with fresh state for every call.

use std::fs;
use std::path::Path;
use std::thread::sleep;

use trimtab_testbed::api::documents;
use trimtab_testbed::namespace::unique;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;

use crate::contestant::{AT_REST, Language};
use crate::live::control_plane;
use crate::results::{Measure, Results, Table};
use crate::{Arguments, usage};

const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");
const DEPLOYMENTS: usize = 20;
/// The steps of the shorter case, which takes whatever only the first calls cost.
const FEW: usize = 20;
/// The longer case grows until it costs this much more, so that the noise of loading is small beside it.
const ENOUGH: Duration = Duration::from_millis(400);
const MOST_STEPS: usize = 20_000;

struct Project {
    manifest: Value,
    file: String,
    module: Vec<u8>,
}

pub fn run(arguments: &Arguments, results: &mut Results) {
    let cluster = control_plane(results).cluster;
    let mut loaded = Vec::new();
    for language in Language::ALL {
        let directory = arguments.projects.join(language.directory());
        if !directory.is_dir() {
            results.leave_out(language, "its policy could not be built");
            continue;
        }
        let (project, cache) = (Project::read(&directory), scratch_dir("cache"));
        let (host, cpu) = project.start(&cluster.namespace(&unique("first")), cache.path());
        let figures = [
            (Measure::Module, project.module.len() as f64 / 1024.0),
            (Measure::FirstLoad, cpu.as_secs_f64()),
            (Measure::PeakInFirstLoad, usage::peak(host.process.id())),
        ];
        results.add(Table::Languages, language, &figures);
        loaded.push((language, project, cache, 10 * FEW));
    }
    for _ in 0..arguments.repetitions {
        for (language, project, cache, _) in &loaded {
            results.add(Table::Languages, *language, &project.serve(&cluster, cache.path()));
        }
    }
    // An API server is never quite idle.
    drop(cluster);
    for _ in 0..arguments.repetitions {
        for (language, project, cache, steps) in &mut loaded {
            let mut cpu = project.cpu_of_further_steps(*steps, cache.path());
            while cpu < ENOUGH && *steps < MOST_STEPS {
                let growth = (1.5 * ENOUGH.div_duration_f64(cpu)).min(10.0);
                *steps = MOST_STEPS.min((*steps as f64 * growth) as usize);
                cpu = project.cpu_of_further_steps(*steps, cache.path());
            }
            let each = cpu.as_secs_f64() * 1e6 / *steps as f64;
            results.add(Table::Languages, *language, &[(Measure::CpuPerReconcile, each)]);
        }
    }
}

fn labelled_deployment(name: &str) -> Value {
    let mut deployment = deployment(name, 3);
    deployment["metadata"]["labels"] = json!({"example.com/budget": "true"});
    deployment
}

fn budget_spec(name: &str) -> Value {
    json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}})
}

impl Project {
    /// From what `trimtab build` left.
    fn read(directory: &Path) -> Self {
        let read = |file: &str| {
            let path = directory.join(file);
            fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
        };
        let mut manifest = documents(&String::from_utf8_lossy(&read("controller.yaml"))).remove(0);
        let policy = manifest["spec"]["policies"]["budget"].as_object_mut().expect("the template's policy");
        policy.remove("reuse");
        let file = policy["module"].as_str().expect("the policy's module").to_owned();
        Self { module: read(&file), file, manifest }
    }

    /// A ready host that has nothing to reconcile yet, and the CPU that it took.
    fn start(&self, ns: &Namespace, cache: &Path) -> (Host, Duration) {
        let launch = Launch::new(ns).file(&self.file, &self.module).manifest("controller.yaml", &self.manifest);
        let host = launch.as_admin().flags([format!("--cache-dir={}", cache.display())]).start();
        let cpu = usage::cpu(host.process.id());
        (host, cpu)
    }

    fn serve(&self, cluster: &Cluster, cache: &Path) -> [(Measure, f64); 2] {
        let ns = cluster.namespace(&unique("later"));
        let (host, cpu) = self.start(&ns, cache);
        for name in (0..DEPLOYMENTS).map(|index| format!("web-{index}")) {
            ns.create(labelled_deployment(&name));
            ns.wait_for_field(BUDGET, &name, "/spec", budget_spec(&name));
        }
        sleep(AT_REST);
        [(Measure::LaterLoad, cpu.as_secs_f64()), (Measure::Resident, usage::resident(host.process.id()))]
    }

    /// The difference between two runs of `trimtab test`. Both cases are in one file, so reading it drops out too.
    fn cpu_of_further_steps(&self, steps: usize, cache: &Path) -> Duration {
        let files = scratch_dir("cases");
        let cases = format!("{}\n---\n{}\n---\n{}\n", self.manifest, case("few", FEW), case("many", FEW + steps));
        let path = files.path().join("cases.yaml");
        fs::write(&path, cases).expect("a file of cases");
        fs::write(files.path().join(&self.file), &self.module).expect("a module");
        let [few, many] = ["few", "many"].map(|name| {
            let before = usage::cpu_of_ended_children();
            let flags = ["--output=json", "--run", name, "--cache-dir"].map(Path::new);
            let report = trimtab([Path::new("test"), &path].into_iter().chain(flags).chain([cache])).success();
            assert_eq!(report.parse::<Value>().expect("a report in JSON")["passed"], 1, "{report}");
            usage::cpu_of_ended_children() - before
        });
        many.saturating_sub(few)
    }
}

/// A failed call fails the case. Comparing a plan costs the harness time, so only some are compared.
fn case(name: &str, steps: usize) -> Value {
    let budget = BUDGET.object("web", json!({"spec": budget_spec("web")}));
    let expect = json!({"actions": [{"apply": {"object": budget}}], "outcome": "done"});
    let steps = (0..steps).rev().map(|left| match left % 100 {
        0 => json!({"reconcile": "default/web", "expect": expect}),
        _ => json!({"reconcile": "default/web"}),
    });
    let spec = json!({"given": [labelled_deployment("web")], "steps": steps.collect::<Value>()});
    Kind::new(CONTROLLER.api_version, "Test").object(name, json!({"spec": spec}))
}

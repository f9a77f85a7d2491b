//! Starting a contestant on a job, and watching it from outside.

use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde_json::{Value, json};
use tempfile::TempDir;
use trimtab_testbed::api::documents;
use trimtab_testbed::kinds::POD;
use trimtab_testbed::process::{Process, free_port, scratch_dir};
use trimtab_testbed::wait::{eventually, eventually_ok, patience};
use trimtab_testbed::{host, http, paths};

use crate::results::Measure;
use crate::{Arguments, usage};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contestant {
    Trimtab,
    Typed,
    Tuned,
    ClientGo,
    Kopf,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Job {
    PodRestart,
    WholePods,
    HealthCheck,
}

/// How trimtab is set up. The peers run only as `Usual` and `OneOwner`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Variant {
    Usual,
    Uncompiled,
    /// Pods are under `reads`, so that only the record of what each key read wakes it.
    Tracked,
    ManyControllers,
    /// All Pods are below one WebApp.
    OneOwner,
    /// In one host with controllers that misbehave.
    Crowded,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    Rust,
    Go,
    TypedGo,
    TypeScript,
    Python,
}

/// A pause in which an allocator may give memory back.
pub const AT_REST: Duration = Duration::from_millis(1500);
pub const ONE_OWNER_PODS: [usize; 2] = [300, 3_000];
pub const MANY_CONTROLLERS: usize = 50;
pub const NEIGHBOURS: usize = 20;

fn name(value: &impl ValueEnum, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(value.to_possible_value().ok_or(fmt::Error)?.get_name())
}

impl fmt::Display for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        name(self, f)
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        name(self, f)
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["Rust", "Go", "Go with `k8s.io/api`", "TypeScript", "Python"][*self as usize])
    }
}

impl Language {
    pub const ALL: [Self; 5] = [Self::Rust, Self::Go, Self::TypedGo, Self::TypeScript, Self::Python];

    /// Where `scripts/bench` leaves its policy.
    pub fn directory(self) -> &'static str {
        ["rust", "go", "go-typed", "typescript", "python"][self as usize]
    }
}

impl Job {
    /// Where a job on Pods writes its sum.
    pub fn annotation(self) -> &'static str {
        if self == Self::PodRestart { "trimtab.dev/restarts" } else { "example.com/mentions" }
    }

    /// What a Pod with that many restarts adds to the sum. One that has restarted mentions `OOMKilled`.
    pub fn share(self, restarts: u32) -> u32 {
        if self == Self::PodRestart { restarts } else { restarts.min(1) }
    }

    fn write_manifests(self, variant: Variant, directory: &Path) {
        let shipped = if self == Self::HealthCheck { "health-check" } else { "pod-restart" };
        let text = fs::read_to_string(paths::repository(&format!("policies/manifests/{shipped}.yaml")));
        let mut manifest = documents(&text.expect("a shipped manifest")).remove(0);
        let spec = &mut manifest["spec"];
        if self == Self::WholePods {
            fs::copy(paths::built_policies().join("pod-search.wasm"), directory.join("pod-search.wasm"))
                .expect("pod-search.wasm; run scripts/build-policies");
            spec["policies"] = json!({"search": {"module": "pod-search.wasm", "config": {"word": "OOMKilled"}}});
            spec["watches"] = json!([POD.with(json!({"predicates": ["search"], "mapper": "search"}))]);
            spec["reconciler"] = "search".into();
        }
        if variant == Variant::Tracked {
            spec["watches"] = json!([]);
            spec["reads"].as_array_mut().expect("a list of reads").push(POD.with(json!({})));
        }
        for index in 0..if variant == Variant::ManyControllers { MANY_CONTROLLERS } else { 1 } {
            manifest["metadata"]["name"] = Value::from(format!("{self}-{index}"));
            fs::write(directory.join(format!("{index}.json")), manifest.to_string()).expect("a manifest");
        }
    }
}

pub struct Running {
    process: Process,
    /// From its start until its caches were filled.
    pub start_up: Duration,
    _files: TempDir,
}

impl Contestant {
    /// Whether it is close enough to a target for one round not to tell.
    pub fn is_close(self) -> bool {
        matches!(self, Self::Trimtab | Self::Tuned)
    }

    /// `None` for a peer that is not installed.
    pub fn program(self, arguments: &Arguments) -> Option<PathBuf> {
        let program = match self {
            Self::Trimtab => Some(paths::trimtab_binary()),
            Self::Typed | Self::Tuned => Some(arguments.peers.join(self.to_string())),
            Self::ClientGo => arguments.client_go.clone(),
            Self::Kopf => arguments.kopf.clone(),
        };
        program.filter(|program| program.is_file())
    }

    /// Returns as soon as it is ready.
    pub fn start(self, job: Job, variant: Variant, kubeconfig: &str, arguments: &Arguments) -> Running {
        let files = scratch_dir("contestant");
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let mut command = Command::new(self.program(arguments).expect("an installed contestant"));
        match self {
            Self::Trimtab => command.args(trimtab_arguments(job, variant, files.path(), address)),
            Self::Typed | Self::Tuned | Self::ClientGo => command.arg(job.to_string()),
            Self::Kopf => {
                let operator = if job == Job::HealthCheck { "health.py" } else { "pods.py" };
                command.args(["run", "--standalone", "--all-namespaces", "--quiet"]);
                command.arg(paths::repository("tests/peers/kopf").join(operator))
            }
        };
        fs::write(files.path().join("kubeconfig"), kubeconfig).expect("a kubeconfig");
        // Nothing of the user's may lead it to another cluster, or tune it.
        command.env_clear().env("HOME", files.path()).env("KUBECONFIG", files.path().join("kubeconfig"));
        command.env("JOB", job.to_string()).env("PYTHONPATH", paths::repository("tests/peers/kopf"));

        let started = Instant::now();
        let process = Process::spawn(&mut command, files.path(), "contestant");
        let is_ready = || match self {
            Self::Trimtab => http::request(address, "GET", "/readyz", "").is_ok_and(|reply| reply.status == 200),
            _ => process.stdout().contains("ready"),
        };
        while !is_ready() {
            let is_alive = process.exit_status().is_none() && started.elapsed() < 3 * patience();
            assert!(is_alive, "{self} did not become ready:\n{}", process.last_lines(20));
            sleep(Duration::from_millis(2).max(started.elapsed() / 100));
        }
        Running { start_up: started.elapsed(), process, _files: files }
    }
}

/// A cache that all rounds share, so that each module is compiled once.
pub fn compiled_code() -> &'static Path {
    static CACHE: LazyLock<TempDir> = LazyLock::new(|| scratch_dir("cache"));
    CACHE.path()
}

fn trimtab_arguments(job: Job, variant: Variant, files: &Path, address: SocketAddr) -> [OsString; 5] {
    let manifests = files.join("manifests");
    fs::create_dir(&manifests).expect("a directory");
    job.write_manifests(variant, &manifests);
    let cache = if variant == Variant::Uncompiled {
        files.join("cache")
    } else {
        host::trimtab(["check".as_ref(), manifests.as_path(), "--cache-dir".as_ref(), compiled_code()]).success();
        compiled_code().to_owned()
    };
    ["run".into(), manifests.into(), "--cache-dir".into(), cache.into(), format!("--listen={address}").into()]
}

impl Running {
    pub fn cpu(&self) -> Duration {
        self.assert_alive();
        usage::cpu(self.process.id())
    }

    pub fn peak(&self) -> f64 {
        usage::peak(self.process.id())
    }

    fn assert_alive(&self) {
        assert_eq!(self.process.exit_status(), None, "the contestant ended:\n{}", self.process.last_lines(20));
    }

    /// Waits until `mistake` finds none, and then until the process has stopped working.
    pub fn finish(&self, mistake: impl Fn() -> Option<String>) {
        self.finish_when_quiet_for(Duration::from_millis(200), mistake);
    }

    /// It counts as stopped once it has used less than a hundredth of `quiet`.
    pub fn finish_when_quiet_for(&self, quiet: Duration, mistake: impl Fn() -> Option<String>) {
        eventually_ok("the job is done correctly", || {
            self.assert_alive();
            mistake().map_or(Ok(()), |mistake| Err(format!("{mistake}\n{}", self.process.last_lines(10))))
        });
        eventually("the contestant is quiet", || {
            let before = self.cpu();
            sleep(quiet);
            self.cpu() - before < quiet / 100
        });
        assert_eq!(mistake(), None, "a result was right, and then became wrong");
    }

    pub fn memory_at_rest(&self) -> [(Measure, f64); 3] {
        sleep(AT_REST);
        let process = self.process.id();
        [
            (Measure::Resident, usage::resident(process)),
            (Measure::MappedFiles, usage::mapped_files(process)),
            (Measure::PeakAtStart, self.peak()),
        ]
    }
}

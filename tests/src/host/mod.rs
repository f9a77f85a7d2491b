//! The real `trimtab` binary, seen from outside.

mod launch;
mod metrics;

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::TempDir;

pub use self::launch::Launch;
pub use self::metrics::Metrics;
use crate::http::{self, Reply};
use crate::namespace::Account;
use crate::paths;
use crate::process::{Process, scratch_dir};
use crate::requests::{Match, Request};
use crate::wait::{eventually_ok, eventually_some};

/// How long a host must do nothing to count as settled.
const QUIET: Duration = Duration::from_millis(1500);

/// `trimtab`, in an environment that leads to no cluster of the user's.
pub fn command() -> Command {
    command_under(&[])
}

fn command_under(wrapper: &[OsString]) -> Command {
    let words = [wrapper, &[paths::trimtab_binary().into()]].concat();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command.env("KUBECONFIG", "/dev/null").env("NO_COLOR", "1");
    for name in
        ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"]
    {
        command.env_remove(name);
    }
    command
}

/// How a command ended.
#[derive(Clone, Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its standard output, if it exited with 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "trimtab failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a `trimtab` command to its end.
#[track_caller]
pub fn trimtab<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Output {
    let files = scratch_dir("command");
    let process = Process::spawn(command().args(arguments), files.path(), "trimtab");
    Output { code: process.wait_for_exit().code(), stdout: process.stdout(), stderr: process.stderr() }
}

/// What a host has done so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    /// By its metrics.
    pub reconciles: u64,
    /// By the audit log, Leases aside.
    pub writes: usize,
}

/// A running `trimtab run`. Dropping it kills it, and prints its log if the test is failing.
pub struct Host {
    /// For changing its files, or starting another like it.
    pub launch: Launch,
    pub account: Account,
    /// For its id, its standard output and signals.
    pub process: Process,
    /// Where it serves its routes.
    pub address: SocketAddr,
    _files: TempDir,
}

impl Host {
    #[track_caller]
    fn attach(launch: Launch, account: Account, process: Process, files: TempDir) -> Self {
        let address = eventually_ok("the host listens", || {
            assert_eq!(process.exit_status(), None, "the host ended:\n{}", process.stderr());
            let log = process.stderr();
            listening_address(&log).ok_or(log)
        });
        Self { launch, account, process, address, _files: files }
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// Waits for a log line that contains all of `parts`.
    #[track_caller]
    pub fn wait_for_log(&self, parts: &[&str]) -> String {
        eventually_some(&format!("the log has a line with {parts:?}"), || {
            self.log().lines().find(|line| parts.iter().all(|part| line.contains(part))).map(str::to_owned)
        })
    }

    /// A GET of one of its routes.
    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        match http::request(self.address, "GET", path, "") {
            Ok(reply) => reply,
            Err(error) => panic!("GET {path}: {error}; the host's exit status is {:?}", self.process.exit_status()),
        }
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually_ok("the host is ready", || match self.get("/readyz") {
            Reply { status: 200, .. } => Ok(()),
            other => Err(other.body),
        });
    }

    /// Waits until `/readyz` fails with a text that contains all of `parts`.
    #[track_caller]
    pub fn wait_until_unready(&self, parts: &[&str]) -> String {
        eventually_ok(&format!("/readyz fails and names {parts:?}"), || {
            let Reply { status, body, .. } = self.get("/readyz");
            let named = status != 200 && parts.iter().all(|part| body.contains(part));
            if named { Ok(body) } else { Err(format!("{status} {body}")) }
        })
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let reply = self.get("/metrics");
        assert_eq!(reply.status, 200, "{}", reply.body);
        Metrics { text: reply.body }
    }

    /// See [`Metrics::count`].
    #[track_caller]
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.metrics().count(name, labels)
    }

    /// Waits until a metric is at least `least`.
    #[track_caller]
    pub fn wait_for_count(&self, name: &str, labels: &[(&str, &str)], least: u64) {
        eventually_ok(&format!("{name}{labels:?} reaches {least}"), || {
            let count = self.count(name, labels);
            if count >= least { Ok(()) } else { Err(format!("it is {count}")) }
        });
    }

    /// The finished reconciles of all its controllers.
    #[track_caller]
    pub fn reconciles(&self) -> u64 {
        self.count("controller_runtime_reconcile_total", &[])
    }

    /// Its requests, by the API server's audit log.
    pub fn requests(&self, wanted: Match) -> Vec<Request> {
        self.launch.namespace.cluster.requests_of(&self.account.user(), &wanted)
    }

    #[track_caller]
    pub fn activity(&self) -> Activity {
        let writes = self.requests(Match::writes()).iter().filter(|request| request.resource != "leases").count();
        Activity { reconciles: self.reconciles(), writes }
    }

    /// Waits until its queues are empty and it has neither reconciled nor written for a while. Compare two results
    /// to learn what a change cost. A loop slower than 1.5 s passes: rule that out with `consistently`.
    #[track_caller]
    pub fn settles(&self) -> Activity {
        let (mut last, mut since) = (self.activity(), Instant::now());
        eventually_ok("the host settles", || {
            let quiet_for = since.elapsed();
            let (metrics, now) = (self.metrics(), self.activity());
            let busy = metrics.count("workqueue_depth", &[]) + metrics.count("controller_runtime_active_workers", &[]);
            if busy > 0 || now != last {
                (last, since) = (now, Instant::now());
            } else if quiet_for >= QUIET {
                return Ok(now);
            }
            Err(format!("it has reached {now:?}, with {busy} keys queued or running"))
        })
    }

    /// SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        self.process.wait_for_exit()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the end of the log of {} ---\n{}", self.account.user(), self.process.last_lines(60));
        }
    }
}

/// From the text or the JSON form of the log.
pub fn listening_address(log: &str) -> Option<SocketAddr> {
    let line = log.split_inclusive('\n').find(|line| line.contains("listening") && line.ends_with('\n'))?;
    let address = &line[line.find("127.0.0.1:")?..];
    address.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ':').next()?.parse().ok()
}

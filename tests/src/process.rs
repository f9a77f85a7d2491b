//! Child processes and scratch files that never outlive this process, however it ends.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;

use futures::future::select_all;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpgid};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::runtime;
use crate::wait::eventually_some;

/// No destructor runs on SIGKILL, or for a static. So all children join one process group, and a shell
/// outside it waits for its pipe from us to close, then kills the group and removes the scratch files.
struct Janitor {
    /// Keeps the group in being while it has no other member.
    group_leader: Child,
    shell: Mutex<Child>,
    scratch: PathBuf,
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    let detach = |command: &mut Command| {
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        command.spawn().expect("sh and cat start")
    };
    let scratch = TempDir::with_prefix("trimtab-").expect("a temporary directory").keep();
    let group_leader = detach(&mut Command::new("cat"));
    let script = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;
    let shell = detach(Command::new("sh").args(["-c", script, "sh", &group_leader.id().to_string()]).arg(&scratch));
    Janitor { group_leader, shell: Mutex::new(shell), scratch }
});

/// Ends every child and removes the scratch files now, and not just after this process has ended.
pub fn clean_up() {
    let mut shell = JANITOR.shell.lock().unwrap();
    let group = Pid::from_child(&JANITOR.group_leader);
    // Until none is left, since another thread may still be starting one.
    while kill_process_group(group, Signal::KILL).is_ok() && waitpgid(group, WaitOptions::empty()).is_ok() {}
    // Waiting closes its pipe.
    let _ = shell.wait();
}

/// From now on SIGINT, SIGTERM and SIGHUP end this process by way of [`clean_up`].
pub fn clean_up_on_signal() {
    let _context = runtime().enter();
    let listeners = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(|kind| {
        let mut listener = signal(kind).expect("a signal handler");
        Box::pin(async move { listener.recv().await.map_or(1, |()| 128 + kind.as_raw_value()) })
    });
    thread::spawn(move || {
        let (code, ..) = runtime().block_on(select_all(listeners));
        // Other threads are about to lose their servers, which is no failure to report.
        std::panic::set_hook(Box::new(|_| {
            loop {
                thread::park();
            }
        }));
        clean_up();
        std::process::exit(code);
    });
}

/// A new directory, removed on drop or when this process ends.
pub fn scratch_dir(label: &str) -> TempDir {
    TempDir::with_prefix_in(format!("{label}-"), &JANITOR.scratch).expect("a scratch directory")
}

/// A free loopback port below the ephemeral range, so that no client takes it while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random_range(10_000..30_000)));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .take(1_000)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("a free port on 127.0.0.1")
}

/// A running program. Dropping it kills it.
pub struct Process {
    child: Mutex<Child>,
    output: PathBuf,
    errors: PathBuf,
}

impl Process {
    /// Its standard output and error go to `NAME.out` and `NAME.log` in `directory`.
    pub fn spawn(command: &mut Command, directory: &Path, name: &str) -> Self {
        let (output, errors) = (directory.join(format!("{name}.out")), directory.join(format!("{name}.log")));
        let file = |path| File::create(path).expect("a log file");
        command.stdin(Stdio::null()).stdout(file(&output)).stderr(file(&errors));
        command.process_group(Pid::from_child(&JANITOR.group_leader).as_raw_nonzero().get());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self { child: Mutex::new(child), output, errors }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn stdout(&self) -> String {
        read_lossy(&self.output)
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.errors)
    }

    /// Where its standard error goes.
    pub fn log_file(&self) -> &Path {
        &self.errors
    }

    /// The end of its standard error.
    pub fn last_lines(&self, count: usize) -> String {
        let log = self.stderr();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("a child's status")
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "the process has already ended");
        kill_process(Pid::from_child(&self.child.lock().unwrap()), signal).expect("a child can be signalled");
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        eventually_some("the process ends", || self.exit_status())
    }

    /// SIGKILL, and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        // Both fail only when it is already gone.
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

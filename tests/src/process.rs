//! Child processes and scratch files that never outlive this process, however it ends.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{LazyLock, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::wait::eventually_some;

/// No destructor runs on SIGKILL, or for a static. So all children join one process group, and a shell
/// outside it waits for its pipe from us to close, then kills the group and removes the scratch files.
struct Janitor {
    /// Keeps the group in being while it has no other member.
    group_leader: Child,
    _shell: Child,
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
    Janitor { group_leader, _shell: shell, scratch }
});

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

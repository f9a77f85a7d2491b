//! The program behind `scripts/demo`. It runs the shipped manifests byte for byte, on a control plane of its own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use trimtab_testbed::control_plane::binaries;
use trimtab_testbed::paths;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::{Process, scratch_dir};

struct Demo {
    process: Process,
    /// Its `TMPDIR`.
    scratch: TempDir,
    _logs: TempDir,
}

impl Demo {
    fn start(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let (scratch, logs) = (scratch_dir("demo-tmp"), scratch_dir("demo"));
        let mut command = Command::new(env!("CARGO_BIN_EXE_demo"));
        let process = Process::spawn(prepare(command.env("TMPDIR", scratch.path())), logs.path(), "demo");
        Self { process, scratch, _logs: logs }
    }

    /// Waits until it prints `text`, and gives the rest of that line.
    #[track_caller]
    fn wait_for_output(&self, text: &str) -> String {
        eventually_some(&format!("the demo prints {text:?}"), || {
            let (ended, output) = (self.process.exit_status().is_some(), self.process.stdout());
            let rest = output.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || !ended, "the demo has ended:\n{output}{}", self.process.stderr());
            rest.map(|(rest, _)| rest.to_owned())
        })
    }

    /// The ids and commands of its children.
    fn children(&self) -> Vec<(String, String)> {
        let parent = self.process.id().to_string();
        let rows = processes().into_iter().filter(|[_, its_parent, _]| *its_parent == parent);
        rows.map(|[id, _, command]| (id, command)).collect()
    }

    /// Asserts that it exits with `code`, and that by then those children and all its files are gone.
    #[track_caller]
    fn ends_cleanly(&self, code: i32, children: &[(String, String)]) {
        let status = self.process.wait_for_exit();
        assert_eq!(status.code(), Some(code), "{}{}", self.process.stdout(), self.process.stderr());
        let is_child = |[id, _, command]: &[String; 3]| children.contains(&(id.clone(), command.clone()));
        assert_eq!(processes().into_iter().find(is_child), None);
        assert_eq!(fs::read_dir(self.scratch.path()).unwrap().count(), 0, "it left files behind");
    }
}

/// Each process's id, its parent's id and its command.
fn processes() -> Vec<[String; 3]> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "comm="]).output().expect("ps");
    let row = |line: &str| {
        let mut words = line.split_whitespace().map(str::to_owned);
        Some([words.next()?, words.next()?, words.next()?])
    };
    String::from_utf8_lossy(&listing.stdout).lines().filter_map(row).collect()
}

fn has(children: &[(String, String)], program: &str) -> bool {
    children.iter().any(|(_, command)| command.contains(program))
}

#[test]
fn the_demo_plays_four_stories_and_leaves_nothing_behind() {
    let demo = Demo::start(|command| command);
    demo.wait_for_output("stands in for the kubelet");
    let children = demo.children();
    assert!(
        ["etcd", "kube-apiserver", "kube-controller", "trimtab"].iter().all(|name| has(&children, name)),
        "{children:?}"
    );

    for title in
        ["1. pod-restart:", "2. status-loop:", "3. pvc-retention:", "4. health-check:", "Every story came true"]
    {
        demo.wait_for_output(title);
    }
    demo.ends_cleanly(0, &children);
    assert_eq!(demo.process.stderr(), "");
}

#[test]
fn with_keep_kubectl_works_until_ctrl_c_ends_it_all() {
    let demo = Demo::start(|command| command.args(["--keep", "pod-restart"]));
    demo.wait_for_output("until Ctrl-C");
    assert!(!demo.process.stdout().contains("2. status-loop"));

    let listed = Command::new(binaries::program("kubectl").unwrap())
        .args(["--kubeconfig", &demo.wait_for_output("export KUBECONFIG="), "--cache-dir="])
        .args(["get", "webapps", "--all-namespaces", "--output=name"])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&listed.stdout), "webapp.example.com/shop\n", "{listed:?}");

    let children = demo.children();
    assert!(has(&children, "trimtab"), "{children:?}");
    demo.process.signal(Signal::INT);
    demo.ends_cleanly(130, &children);
}

#[test]
fn ctrl_c_while_the_control_plane_starts_leaves_nothing_and_reports_no_failure() {
    let demo = Demo::start(|command| command);
    let children =
        eventually_some("the API server starts", || Some(demo.children()).filter(|all| has(all, "kube-apiserver")));

    demo.process.signal(Signal::INT);

    demo.ends_cleanly(130, &children);
    assert_eq!(demo.process.stderr(), "");
}

#[test]
fn the_demo_fails_with_the_cause_when_a_step_does_not_come_true() {
    let assets = scratch_dir("assets");
    let etcd = assets.path().join("etcd");
    fs::write(&etcd, "#!/bin/sh\necho 'the disk is full' >&2\nexit 3\n").unwrap();
    fs::set_permissions(&etcd, fs::Permissions::from_mode(0o755)).unwrap();

    let demo = Demo::start(|command| {
        command.env("KUBEBUILDER_ASSETS", assets.path()).env_remove("TRIMTAB_KUBERNETES_VERSION")
    });

    demo.ends_cleanly(1, &[]);
    let errors = demo.process.stderr();
    assert!(errors.contains("the disk is full") && errors.ends_with("The demo failed.\n"), "{errors}");
    assert!(!demo.process.stdout().contains("came true"));
}

#[test]
fn the_script_answers_help_and_refuses_a_wrong_argument_before_it_builds() {
    let run = |argument| {
        Command::new(paths::repository("scripts/demo")).arg(argument).current_dir(Path::new("/")).output().unwrap()
    };
    let (help, wrong) = (run("--help"), run("--kepe"));
    assert!(help.status.success() && help.stdout.starts_with(b"usage: scripts/demo [--keep]"), "{help:?}");
    assert!(wrong.status.code() == Some(2) && wrong.stderr.starts_with(b"error: unknown argument --kepe"), "{wrong:?}");
}

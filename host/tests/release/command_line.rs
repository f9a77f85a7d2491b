//! Subcommands, flags and their defaults, variables, exit codes, and the replay of a released recording.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::thread;

use serde::Deserialize;

use crate::frozen::{CACHE, Release, assert_finds, assert_no_break, printed};

/// An entry of `commands.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Invocation {
    run: String,
    /// `null` removes a variable.
    #[serde(default)]
    env: BTreeMap<String, Option<String>>,
    #[serde(default)]
    code: i32,
    says: Option<String>,
    creates: Option<String>,
}

fn invocations(release: &Release) -> Vec<Invocation> {
    serde_saphyr::from_str(&release.read("commands.yaml")).unwrap()
}

fn broken_invocations(release: &Release) -> Vec<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    let root = release.path(".").display().to_string();
    let expand = |text: &str| text.replace("$SERVER", &server).replace("$PWD", &root).replace("$CACHE", "cache");
    std::os::unix::fs::symlink(CACHE, release.path("cache")).unwrap();

    let mut breaks = Vec::new();
    for Invocation { run, env, code, says, creates } in invocations(release) {
        let mut command = release.trimtab(&expand(&run));
        for (name, value) in &env {
            match value {
                Some(value) => command.env(name, expand(value)),
                None => command.env_remove(name),
            };
        }
        let output = command.output().unwrap();
        let text = printed(&output);
        if output.status.code() != Some(code) {
            breaks.push(format!("`{run}` ended with {}: {text}", output.status));
        } else if let Some(says) = says.filter(|says| !text.contains(&expand(says))) {
            breaks.push(format!("`{run}` with {env:?} does not say {says}: {text}"));
        } else if let Some(path) = creates.filter(|path| !release.path(path).exists()) {
            breaks.push(format!("`{run}` with {env:?} does not create {path}"));
        }
    }
    breaks
}

/// What a page of help promises, such as `--output`, `--output -o` and `--output default: text`.
fn promises(help: &str) -> BTreeSet<String> {
    let (mut promises, mut flag) = (BTreeSet::new(), "");
    for line in help.lines().map(str::trim) {
        if line.starts_with('-') {
            let mut words = line.split([' ', ',', '[']);
            flag = words.find(|word| word.starts_with("--")).unwrap();
            promises.insert(flag.to_owned());
            if !line.starts_with("--") {
                promises.insert(format!("{flag} {}", &line[..2]));
            }
        }
        for note in line.split(" [").skip(1).filter_map(|note| note.strip_suffix(']')) {
            match note.split_once(": ") {
                // A default with a space is a description, which may be reworded.
                Some(("default", value)) if !value.contains(' ') => _ = promises.insert(format!("{flag} {note}")),
                Some(("possible values", values)) => {
                    promises.extend(values.split(", ").map(|value| format!("{flag} takes {value}")));
                }
                _ => {}
            }
        }
    }
    promises
}

/// Each command with its released help.
fn help_pages(release: &Release) -> Vec<(String, String)> {
    let pages = release.files("help").into_iter();
    pages.map(|page| (page.file_name().unwrap().to_str().unwrap().to_owned(), release.read(&page))).collect()
}

fn broken_promises(release: &Release) -> Vec<String> {
    let mut breaks = Vec::new();
    for (command, released) in help_pages(release) {
        let line = if command == "trimtab" { "-h".to_owned() } else { format!("{command} -h") };
        let today = promises(&printed(&release.trimtab(&line).output().unwrap()));
        breaks.extend(promises(&released).difference(&today).map(|promise| format!("{command} {promise} is gone")));
    }
    breaks
}

#[test]
fn released_command_lines_do_what_they_did() {
    assert_no_break(broken_invocations);
}

#[test]
fn released_flags_keep_their_short_forms_values_and_defaults() {
    assert_no_break(broken_promises);
}

#[test]
fn the_command_lines_use_every_released_command_and_flag() {
    for release in Release::all() {
        let lines = Vec::from_iter(invocations(&release).into_iter().map(|invocation| invocation.run));
        let pages = help_pages(&release);
        let global = promises(&release.read("help/trimtab"));
        for (command, help) in pages.iter().filter(|(command, _)| command != "trimtab") {
            let own = lines.iter().filter(|line| line.starts_with(&format!("{command} ")));
            let words = BTreeSet::from_iter(own.flat_map(|line| line.split(' ')));
            assert!(!words.is_empty(), "{command} is never run");
            for flag in promises(help).difference(&global).filter(|promise| !promise.contains(' ')) {
                assert!(words.contains(flag.as_str()), "{command} {flag} is never used");
            }
        }
    }
}

#[test]
fn a_lost_flag_a_lost_variable_and_a_record_that_replays_differently_are_found() {
    let release = Release::first();
    release.plant("commands.yaml", "--record-secrets", "--record-all");
    release.plant("commands.yaml", "TRIMTAB_CACHE_DIR: by-variable", "TRIMTAB_CACHE: by-variable");
    release.plant("host/tests/cli/recording-1/records-00000001.jsonl", "{\"keep\":\"no step", "{\"drop\":\"no step");
    assert_finds(&broken_invocations(&release), &["'--record-all'", "not create by-variable", "`replay host"]);
}

#[test]
fn another_default_a_lost_value_and_a_lost_short_form_are_found() {
    let release = Release::first();
    release.plant("help/run", "[default: :8081]", "[default: :8080]");
    release.plant("help/new", "rust, python]", "rust, python, cobol]");
    release.plant("help/explain", "-n, --namespace", "-s, --namespace");
    let planted = ["run --listen default: :8080", "new --lang takes cobol", "explain --namespace -s"];
    assert_finds(&broken_promises(&release), &planted);
}

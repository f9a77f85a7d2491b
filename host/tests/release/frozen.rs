//! A release's fixtures, unpacked where a test may change them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use walkdir::WalkDir;

/// All tests share one cache of compiled code.
pub const CACHE: &str = env!("CARGO_TARGET_TMPDIR");

pub struct Release {
    pub version: String,
    root: tempfile::TempDir,
}

impl Release {
    pub fn all() -> Vec<Self> {
        let mut releases = Vec::new();
        for entry in fs::read_dir(repository("host/tests/release")).unwrap().map(Result::unwrap) {
            if entry.path().is_dir() {
                releases.push(Self::unpack(entry.file_name().to_str().unwrap()));
            }
        }
        assert!(!releases.is_empty());
        releases
    }

    /// The one in which the tests plant their breaks.
    pub fn first() -> Self {
        Self::unpack("0.1.0")
    }

    fn unpack(version: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        copy(&repository("host/tests/release").join(version), root.path());
        succeeds(Command::new("tar").args(["-xJf", "frozen.tar.xz"]).current_dir(&root));
        Self { version: version.to_owned(), root }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The files in that folder and below it.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
    }

    /// Makes the release promise what today's code does not keep, which is the same as a break.
    #[track_caller]
    pub fn plant(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} lacks {from}");
        fs::write(self.path(name), text.replacen(from, to, 1)).unwrap();
    }

    /// Today's binary, with none of the user's settings. `line` is split at spaces.
    pub fn trimtab(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_trimtab"));
        command.args(line.split(' ')).current_dir(&self.root);
        command.env_clear().env("TRIMTAB_CACHE_DIR", CACHE).env("KUBECONFIG", "/dev/null");
        command
    }

    /// What a command prints with `--output json`, whether or not it succeeds.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let output = self.trimtab(&format!("{line} --output json")).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("trimtab {line}: {}", printed(&output)))
    }
}

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Copies what is in one directory into another.
pub fn copy(from: &Path, to: &Path) {
    succeeds(Command::new("cp").arg("-R").arg(from.join(".")).arg(to));
}

/// Standard output, then standard error.
pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Its standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", printed(&output));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}

/// What `released` says and `today` does not. A map may gain keys, and a list items, in any place.
pub fn lost(path: &str, released: &Value, today: &Value) -> Vec<String> {
    let mut losses = Vec::new();
    match (released, today) {
        (Value::Object(released), Value::Object(_)) => {
            for (key, value) in released {
                losses.extend(lost(&format!("{path}.{key}"), value, &today[key]));
            }
        }
        (Value::Array(released), Value::Array(today)) => {
            for (index, item) in released.iter().enumerate() {
                let path = format!("{path}[{index}]");
                let nearest = today.iter().map(|candidate| lost(&path, item, candidate)).min_by_key(Vec::len);
                losses.extend(nearest.unwrap_or_else(|| vec![format!("{path}: {item} is gone")]));
            }
        }
        _ if released == today => {}
        _ => losses.push(format!("{path}: {released} is now {today}")),
    }
    losses
}

#[track_caller]
pub fn assert_no_break(check: impl Fn(&Release) -> Vec<String>) {
    for release in Release::all() {
        let breaks = check(&release);
        assert!(breaks.is_empty(), "this breaks users of {}:\n{}", release.version, breaks.join("\n"));
    }
}

#[track_caller]
pub fn assert_finds(breaks: &[String], planted: &[&str]) {
    for part in planted {
        assert!(breaks.iter().any(|found| found.contains(part)), "`{part}` is not among {breaks:#?}");
    }
}

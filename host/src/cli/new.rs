//! `trimtab new`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use include_dir::{Dir, DirEntry, include_dir};
use serde_json::Value;

use super::{output, schema};
use crate::manifest;
use crate::manifest::crd::check_custom_kind;
use crate::model::Kind;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
/// A link to the SDK's `src` alone, since Cargo does not package a directory that holds a `Cargo.toml`.
static SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/sdk-src");
static LOGIC: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/logic-src");
/// Links to the other SDKs, in a directory for each language.
static SDKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/sdks");
const WIT: &str = include_str!("../../wit/policy.wit");

#[derive(clap::Args)]
pub struct NewArgs {
    /// The directory to create; its last part names the controller
    #[arg(value_name = "NAME")]
    directory: PathBuf,
    /// The policy's language
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
    /// Give the controller a kind of its own, such as Database, whose CRD is made from its Rust types
    #[arg(long, value_name = "KIND")]
    kind: Option<String>,
    /// The API group of that kind
    #[arg(long, requires = "kind", default_value = "example.com", value_name = "DOMAIN")]
    group: String,
    /// Where the Rust SDK is [default: a copy in the project]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    sdk: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
    Go,
    Typescript,
}

type Files = BTreeMap<PathBuf, String>;

pub fn run(NewArgs { directory, lang, kind, group, sdk }: NewArgs) -> anyhow::Result<ExitCode> {
    let name = name_of(&directory)?;
    let occupied = directory.exists() && !fs::read_dir(&directory).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(!occupied, "{} already exists and is not an empty directory", directory.display());
    if let Some(kind) = &kind {
        ensure!(lang == Language::Rust, "--kind makes a CRD from Rust types, so it needs --lang rust");
        check_custom_kind(&Kind::new(&format!("{group}/v1alpha1"), kind)).map_err(anyhow::Error::msg)?;
    }

    ensure!(sdk.is_none() || lang == Language::Rust, "--sdk is for Rust; a project in another language has a copy");

    let mut files = template("common");
    let (language, build) = match lang {
        Language::Rust => ("rust", "rustup target add wasm32-unknown-unknown\n  cargo test"),
        Language::Python => ("python", "pip install -r requirements.txt\n  python -m unittest"),
        Language::Go => ("go", "go test ./..."),
        Language::Typescript => ("typescript", "npm install\n  npm test"),
    };
    files.extend(template(language));
    if kind.is_some() {
        files.extend(template("kind"));
    }
    let module = match lang {
        Language::Rust => format!("target/wasm32-unknown-unknown/release/{}.wasm", name.replace('-', "_")),
        _ => "policy.wasm".to_owned(),
    };
    let dependency = sdk.as_deref().map_or(Ok(r#"path = "sdk""#.to_owned()), dependency)?;
    let (schemars, features) = if kind.is_some() { ("schemars = \"1\"\n", r#""crd", "#) } else { ("", "") };
    for text in files.values_mut() {
        *text = text.replace("@SCHEMARS@", schemars).replace("@FEATURES@", features);
        if let Some(kind) = &kind {
            *text = text.replace("@KIND@", kind).replace("@GROUP@", &group);
        }
        *text = text.replace("@NAME@", &name).replace("@MODULE@", &module);
        *text = text.replace("@SDK@", &dependency);
    }
    // The templates name it for editors. Under a name with no dot, it would be read as a manifest.
    files.insert(".trimtab/schema.json".into(), format!("{:#}\n", schema::schema()));
    if lang != Language::Rust {
        files.extend(copy_of_other_sdk(language));
        // For the fake context, where trimtab is not on PATH.
        let host = std::env::current_exe().context("cannot tell where trimtab is")?;
        files.insert(".trimtab/host".into(), format!("{}\n", host.display()));
    } else if sdk.is_none() {
        files.extend(copy_of_sdk());
    }

    for (path, text) in files {
        let path = directory.join(path);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let directory = directory.display();
    output::print(format_args!("Created {directory}. In it:\n  {build}\n  trimtab build\n  trimtab test ."))?;
    Ok(ExitCode::SUCCESS)
}

/// It must suit both a controller and a crate.
fn name_of(directory: &Path) -> anyhow::Result<String> {
    let given = directory.file_name().unwrap_or(directory.as_os_str()).to_string_lossy();
    let name = given.to_ascii_lowercase().replace('_', "-");
    ensure!(
        manifest::is_dns_label(&name) && name.starts_with(char::is_alphabetic),
        "{given:?} cannot name a controller: start with a letter, and use at most 63 letters, digits and inner dashes"
    );
    ensure!(
        !matches!(&*name, "schemars" | "serde" | "trimtab-logic" | "trimtab-sdk"),
        "{given:?} is the name of a crate that the project depends on"
    );
    Ok(name)
}

/// The files below a directory, by their path from `root`.
fn files_of(directory: &Dir<'_>, root: &Path) -> Files {
    let entry = |entry: &DirEntry<'_>| match entry {
        DirEntry::Dir(below) => files_of(below, root),
        DirEntry::File(file) => {
            let path = file.path().strip_prefix(root).unwrap_or(file.path());
            // Under their own names, these would act on trimtab's package instead of being part of it.
            let path = match path.to_str() {
                Some("Cargo.toml.in") => Path::new("Cargo.toml"),
                Some("cargo-config.toml.in") => Path::new(".cargo/config.toml"),
                Some("go.mod.in") => Path::new("go.mod"),
                Some("gitignore.in") => Path::new(".gitignore"),
                _ => path,
            };
            Files::from_iter(file.contents_utf8().map(|text| (path.to_owned(), text.to_owned())))
        }
    };
    directory.entries().iter().flat_map(entry).collect()
}

fn template(name: &str) -> Files {
    files_of(TEMPLATES.get_dir(name).expect("each template is built in"), Path::new(name))
}

fn copy_of_sdk() -> Files {
    let mut files = template("sdk");
    let logic = files_of(&LOGIC, Path::new("")).into_iter().map(|(path, text)| (Path::new("src").join(path), text));
    files.extend(logic.chain(template("logic")).map(|(path, text)| (Path::new("logic").join(path), text)));
    for text in files.values_mut() {
        *text = text.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    }
    files.insert("wit/policy.wit".into(), WIT.to_owned());
    files.extend(files_of(&SDK, Path::new("")).into_iter().map(|(path, text)| (Path::new("src").join(path), text)));
    files.into_iter().map(|(path, text)| (Path::new("sdk").join(path), text)).collect()
}

fn copy_of_other_sdk(language: &str) -> Files {
    let mut files = files_of(SDKS.get_dir(language).expect("each SDK is built in"), Path::new(language));
    files.retain(|path, _| !path.to_string_lossy().ends_with("_test.go"));
    if language == "typescript" {
        files.insert("wit/policy.wit".into(), WIT.to_owned());
    }
    files.into_iter().map(|(path, text)| (Path::new("sdk").join(path), text)).collect()
}

/// What goes between the braces of the dependency. JSON's strings are also TOML's.
fn dependency(sdk: &str) -> anyhow::Result<String> {
    if sdk.contains("://") {
        return Ok(format!("git = {}", Value::from(sdk)));
    }
    if let Some((host, path)) = sdk.split_once(':').filter(|(host, _)| host.starts_with("git@")) {
        return Ok(format!("git = {}", Value::from(format!("ssh://{host}/{path}"))));
    }
    let given = fs::canonicalize(sdk).with_context(|| format!("--sdk {sdk} is neither a directory nor a git URL"))?;
    let is_sdk = |path: &PathBuf| {
        fs::read_to_string(path.join("Cargo.toml")).is_ok_and(|text| text.contains(r#"name = "trimtab-sdk""#))
    };
    match [given.join("guest-sdk"), given].into_iter().find(is_sdk) {
        Some(path) => Ok(format!("path = {}", Value::from(path.to_string_lossy()))),
        None => bail!("--sdk {sdk} holds neither the crate trimtab-sdk nor a checkout of trimtab"),
    }
}

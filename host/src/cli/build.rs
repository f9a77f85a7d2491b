//! `trimtab build`.

mod toolchain;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

use self::toolchain::Compiled;
use super::output;
use crate::manifest::load::{Gathered, Loader, PackageOptions, Project};
use crate::manifest::registry::{CRDS, Files, Part};

#[derive(clap::Args)]
pub struct BuildArgs {
    /// The project, which has its manifests directly in it
    #[arg(default_value = ".", value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    packages: PackageOptions,
}

pub fn run(BuildArgs { directory, packages }: BuildArgs) -> anyhow::Result<ExitCode> {
    let root = fs::canonicalize(&directory).with_context(|| format!("{} cannot be read", directory.display()))?;
    ensure!(root.is_dir(), "{} is not a directory", directory.display());
    let dist = if directory == Path::new(".") { PathBuf::from("dist") } else { directory.join("dist") };
    for link in [dist.clone(), dist.join(CRDS.trim_end_matches('/'))] {
        ensure!(!link.is_symlink(), "{} is a link, and a build would remove files where it leads", link.display());
    }
    let loader = Loader::new(packages.into())?;
    let compiled = Compiled::project(&root)?;
    let locate = |path: &Path| compiled.locate(path, place);
    let gathered = loader.gather(&Project { directory: &directory, moves_crds: true, locate: &locate });
    let Some(files) = report(gathered) else { return Ok(ExitCode::FAILURE) };
    fill(&dist, &files).with_context(|| format!("cannot write {}", dist.display()))?;
    for path in files.keys() {
        output::print(dist.join(path).display())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The files, unless there is a problem.
pub(super) fn report(Gathered { files, problems, warnings }: Gathered) -> Option<Files> {
    for warning in &warnings {
        output::note(format_args!("warning: {warning}"));
    }
    for problem in &problems {
        output::note(format_args!("error: {problem}"));
    }
    problems.is_empty().then_some(files)
}

/// A host may be running the directory, so modules come first, and what is stale goes last.
fn fill(dist: &Path, files: &Files) -> std::io::Result<()> {
    let (modules, documents): (Vec<_>, Vec<_>) = files.iter().partition(|(path, _)| Part::of(path) == Part::Module);
    for (path, content) in modules.into_iter().chain(documents) {
        place(&dist.join(path), content)?;
    }
    for below in ["", CRDS].into_iter().filter(|below| dist.join(below).is_dir()) {
        for entry in fs::read_dir(dist.join(below))? {
            let entry = entry?;
            let path = format!("{below}{}", entry.file_name().to_string_lossy());
            if Part::of(&path) != Part::Other && !files.contains_key(&path) && !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}

/// In one step, and readable by whoever runs the host.
fn place(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(directory)?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

//! `trimtab push`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;

use super::{build, output};
use crate::manifest::load::{Loader, PackageOptions, Project};
use crate::manifest::registry::{self, Part, Reference, Upload};
use crate::manifest::yaml;
use crate::wasm::MODULE_BYTES;

#[derive(clap::Args)]
pub struct PushArgs {
    /// What `trimtab build` made, or another directory of manifests; or one module, FILE.wasm
    #[arg(value_name = "DIR")]
    source: PathBuf,
    /// Where to publish it
    #[arg(value_name = "oci://REPO:TAG", value_parser = tagged)]
    target: Reference,
    #[command(flatten)]
    packages: PackageOptions,
}

fn tagged(text: &str) -> anyhow::Result<Reference> {
    let reference: Reference = text.parse()?;
    ensure!(reference.digest().is_none() && reference.file().is_none(), "expected a tag, with no digest and no `#`");
    Ok(reference)
}

pub fn run(PushArgs { source, target, packages }: PushArgs) -> anyhow::Result<ExitCode> {
    let loader = Loader::new(packages.into())?;
    let upload = if source.is_file() {
        lone_module(&loader, &source)?
    } else {
        let project = Project { directory: &source, moves_crds: false, locate: &|path| Ok(path.to_owned()) };
        let Some(files) = build::report(loader.gather(&project)) else { return Ok(ExitCode::FAILURE) };
        output::note(format_args!("Pushing {}", Vec::from_iter(files.keys().map(String::as_str)).join(", ")));
        Upload::package(&files)?
    };
    output::print(registry::push(upload, &target).with_context(|| format!("cannot push to {target}"))?)?;
    Ok(ExitCode::SUCCESS)
}

fn lone_module(loader: &Loader, file: &Path) -> anyhow::Result<Upload> {
    let (shown, name) = (file.display(), file.file_name().unwrap_or_default().to_string_lossy());
    ensure!(Part::of(&name) == Part::Module, "{shown} is neither a directory nor a .wasm file");
    let module = Bytes::from(yaml::read_bytes(file, MODULE_BYTES).with_context(|| format!("{shown} cannot be read"))?);
    loader.check_module(module.clone()).map_err(|cause| anyhow!("{shown} {cause}"))?;
    Upload::module(&name, module).with_context(|| format!("{shown} cannot be pushed"))
}

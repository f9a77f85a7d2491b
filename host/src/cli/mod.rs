//! The command line. Each command has a file with its arguments and its `run`.
//!
//! Results go to standard output through `output::print`, and all else to standard error.

mod build;
mod check;
mod completions;
mod crd;
mod explain;
mod fake;
mod logging;
mod new;
mod output;
mod push;
mod rbac;
mod release;
mod replay;
mod run;
mod schema;
mod test;

use std::process::ExitCode;
use std::sync::LazyLock;

use clap::{CommandFactory, Parser, Subcommand};

static VERSION: LazyLock<String> =
    LazyLock::new(|| format!("{} (interface {})", env!("CARGO_PKG_VERSION"), crate::wasm::INTERFACE));

/// Runs Kubernetes controllers whose decisions are sandboxed WebAssembly policies
#[derive(Parser)]
#[command(name = "trimtab", version = VERSION.as_str())]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::LogOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controllers in these directories or packages
    Run(Box<crate::live::RunOptions>),
    /// Load and verify manifests and modules, with no cluster
    Check(check::CheckArgs),
    /// Start a policy project that builds, tests and runs as generated
    New(new::NewArgs),
    /// Compile a project, and put its manifests, modules and CRDs in dist/
    Build(build::BuildArgs),
    /// Publish a directory as a package, or one module, in an OCI registry
    Push(push::PushArgs),
    /// Print the least RBAC that these controllers need
    Rbac(rbac::RbacArgs),
    /// Print the CRDs that these controllers' policies declare
    Crd(crd::CrdArgs),
    /// Run YAML cases against compiled policies, in memory or on a throwaway API server
    Test(test::TestArgs),
    /// Ask a running host why an object was or was not reconciled
    Explain(explain::ExplainArgs),
    /// Make recorded decisions again, with no cluster, and show which differ
    Replay(replay::ReplayArgs),
    /// Remove a finalizer from the objects of a retired controller
    Release(Box<release::ReleaseArgs>),
    /// Print the JSON Schema of manifests and cases
    Schema,
    /// Answer one question of an SDK's fake context, from standard input
    Fake,
    /// Print a completion script for a shell
    #[command(alias = "completion")]
    Completions { shell: clap_complete::Shell },
}

/// Exits with 0 on success, 1 on failure, and 2 on a wrong command line.
pub fn main() -> ExitCode {
    let Cli { command, logging } = Cli::parse();
    logging.install();
    let result = match command {
        Command::Run(options) => run::run(*options),
        Command::Check(args) => check::run(args),
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Push(args) => push::run(args),
        Command::Rbac(args) => rbac::run(args),
        Command::Crd(args) => crd::run(args),
        Command::Test(args) => test::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Release(args) => release::run(*args),
        Command::Schema => schema::run(),
        Command::Fake => fake::run(),
        Command::Completions { shell } => completions::run(shell, Cli::command()),
    };
    let code = result.unwrap_or_else(|error| {
        logging.report(&error);
        ExitCode::FAILURE
    });
    crate::observe::Stderr::finish();
    code
}

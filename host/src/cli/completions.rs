//! `trimtab completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use super::output;

pub fn run(shell: Shell, mut command_line: clap::Command) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command_line, "trimtab", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(ExitCode::SUCCESS)
}

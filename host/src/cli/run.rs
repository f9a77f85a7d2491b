//! `trimtab run`. Its flags stand beside the tasks that they set, in `live`.

use std::process::ExitCode;

use crate::live;

pub fn run(options: live::RunOptions) -> anyhow::Result<ExitCode> {
    live::run(options)?;
    Ok(ExitCode::SUCCESS)
}

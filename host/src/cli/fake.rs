//! `trimtab fake`.

use std::io;
use std::process::ExitCode;

use anyhow::Context;

use super::output;
use crate::testing::fake;

pub fn run() -> anyhow::Result<ExitCode> {
    let request = io::read_to_string(io::stdin()).context("cannot read standard input")?;
    output::print(serde_json::to_string(&fake::answer(&request)?)?)?;
    Ok(ExitCode::SUCCESS)
}

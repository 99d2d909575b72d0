//! Asks `clang -###` for the commands that it would run.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Result, bail, ensure};
use offcc_exec::Runner;
use offcc_job::Arg;
use offcc_options::Invocation;
use offcc_toolchain::{Clang, QueryOutput, jobs};

use crate::console::{self, Reported};

/// Clang also judges the flags here, so its errors about them reach the user once.
pub(super) fn ask(
    runner: &Runner,
    clang: &Clang,
    invocation: &Invocation,
    args: Vec<OsString>,
) -> Result<QueryOutput> {
    let (status, answer) = run_query(runner, clang, args)?;
    if status.success() {
        return Ok(answer);
    }
    console::to_stderr(&answer.diagnostics);
    if status.code() != Some(1) || answer.diagnostics.is_empty() {
        bail!("'{} -###' failed with {status}", clang.path().display());
    }
    super::suggest::architectures(runner, clang, &answer.diagnostics);
    super::suggest::one_output(invocation, &answer.diagnostics);
    Err(Reported::FAILURE.into())
}

/// Asks with stand-ins for the names of files, so that one stored answer serves a whole project.
/// `None` if the real question might get another answer.
pub(super) fn ask_for_any_source(
    runner: &Runner,
    clang: &Clang,
    invocation: &Invocation,
) -> Result<Option<QueryOutput>> {
    // Its edits go by the real arguments.
    if env::var_os("CCC_OVERRIDE_OPTIONS").is_some() {
        return Ok(None);
    }
    let are_files = invocation.inputs.iter().all(|input| Path::new(&input.name).is_file());
    let stand_ins = invocation.with_stand_ins(runner.temp_dir());
    let Some(stand_ins) = stand_ins.filter(|it| are_files && File::create(&it.source).is_ok())
    else {
        return Ok(None);
    };
    let (status, answer) = run_query(runner, clang, stand_ins.query)?;
    Ok(answer.with_real_names(&stand_ins.names).filter(|_| status.success()))
}

/// Asks past the cache, and prints nothing.
pub(super) fn ask_afresh(
    runner: &Runner,
    clang: &Clang,
    args: Vec<OsString>,
) -> Result<QueryOutput> {
    let output = runner.capture(command(clang, args))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "'{} -###' fails:\n{said}", clang.path().display());
    Ok(QueryOutput::parse(&output.stderr))
}

fn command(clang: &Clang, mut args: Vec<OsString>) -> Command {
    if console::wants_colour() {
        args.insert(0, "-fcolor-diagnostics".into());
    }
    clang.query_command(&args)
}

fn run_query(
    runner: &Runner,
    clang: &Clang,
    args: Vec<OsString>,
) -> Result<(ExitStatus, QueryOutput)> {
    let command = command(clang, args);
    let args = command.get_args().map(Arg::text).collect();
    let output = runner.ask(&jobs::query(offcc_job::Command::new(clang.path(), args)))?;
    let mut answer = QueryOutput::parse(&output.stderr);
    // Clang judges the flags again for each pass.
    answer.diagnostics = console::without_repeats(&answer.diagnostics);
    Ok((output.status, answer))
}

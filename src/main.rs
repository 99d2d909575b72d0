//! The `offcc` binary: connects the stages, and is the only code that prints or picks an exit code.

mod cache;
mod compiler;
mod console;
mod discover;
mod dispatch;
mod doctor;
mod driver;
mod hipcc;
mod link;
mod remote;
mod site;
mod subcommand;
mod suggest;
mod trace;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use offcc_exec::Interrupted;

use compiler::Compiler;
use console::Reported;
use subcommand::Subcommand;

fn main() -> ExitCode {
    let mut args = env::args_os();
    let program = args.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    let Err(error) = run(&name, &args.collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    if let Some(interrupted) = error.downcast_ref::<Interrupted>() {
        interrupted.reraise();
    }
    if !error.is::<Reported>() && !console::reader_left(&error) {
        console::say("error", format_args!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn run(name: &str, args: &[OsString]) -> Result<()> {
    if let Some((subcommand, args)) = Subcommand::select(name, args) {
        return subcommand(args);
    }
    let (compiler, args) = Compiler::select(name, args)?;
    driver::run(&compiler, args)
}

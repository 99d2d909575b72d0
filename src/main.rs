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
mod merge_depfiles;
mod remote;
mod site;
mod subcommand;
mod suggest;
mod trace;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use offcc_exec::Interrupted;

use compiler::Compiler;
use console::Reported;

fn main() -> ExitCode {
    let mut args = env::args_os();
    let name = compiler::file_name(&args.next().unwrap_or_default());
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
    if let Some((subcommand, args)) = subcommand::select(name, args) {
        return subcommand(args);
    }
    if let Some((first, rest)) = args.split_first()
        && compiler::is_offcc(first)
    {
        return run(&compiler::file_name(first), rest);
    }
    let (compiler, args) = Compiler::select(name, args)?;
    driver::run(&compiler, args)
}

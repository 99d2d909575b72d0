//! The `offcc` binary: connects the stages, and is the only code that prints or picks an exit code.

mod cache;
mod clang;
mod console;
mod dispatch;
mod doctor;
mod environment;
mod execute;
mod explain;
mod front_end;
mod hand_over;
mod hipcc;
mod launcher;
mod link_wrapper;
mod merge_depfiles;
mod nvcc;
mod outer_cache;
mod settings;
mod subcommand;
mod trace;
mod worker;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use offcc_exec::Interrupted;

use console::Reported;
use execute::Goal;
use front_end::FrontEnd;

fn main() -> ExitCode {
    let mut args = env::args_os();
    let name = front_end::file_name(&args.next().unwrap_or_default());
    let Err(error) = run(&name, &args.collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    if let Some(interrupted) = error.downcast_ref::<Interrupted>() {
        interrupted.reraise();
    }
    if !error.is::<Reported>() && !console::reader_left(&error) {
        console::say("error", format_args!("{error:#}"));
    }
    error.downcast_ref::<Reported>().map_or(ExitCode::FAILURE, |it| it.exit_code.into())
}

fn run(name: &str, args: &[OsString]) -> Result<()> {
    if let Some((subcommand, args)) = subcommand::select(name, args) {
        return subcommand(args);
    }
    if let Some((first, rest)) = args.split_first()
        && front_end::is_offcc(first)
    {
        return run(&front_end::file_name(first), rest);
    }
    // SAFETY: no thread has been started yet.
    unsafe { settings::load() }?;
    let (front_end, args) = FrontEnd::select(name, args)?;
    front_end.run(Goal::Build, args)
}

//! Subcommands, chosen by the first argument or by the name of the tool that each stands in for.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result};

pub(crate) type Run = fn(&[OsString]) -> Result<()>;

/// The subcommand that the program's name or its first argument selects, and its arguments.
pub(crate) fn select<'a>(program: &str, args: &'a [OsString]) -> Option<(Run, &'a [OsString])> {
    let first = args.first().and_then(|first| first.to_str());
    // This comes first because jobs call this file with a subcommand, whatever its name is.
    if let Some(run) = first.and_then(named) {
        return Some((run, &args[1..]));
    }
    // The program's name may end in a version.
    if let Some((_, name)) = offcc_cli::PROGRAM_ALIASES.iter().find(|it| program.starts_with(it.0))
    {
        return Some((named(name)?, args));
    }
    let wants_help = args.len() == 1 && matches!(first, Some("--help" | "-h" | "help"));
    // Builds read the architectures that nvcc knows from its help.
    (wants_help && program != "nvcc").then_some((help as Run, args))
}

fn named(name: &str) -> Option<Run> {
    Some(match name {
        "doctor" => crate::doctor::run,
        "cache" => crate::cache::run,
        "report" => crate::trace::report::run,
        "inspect" => |args| tool(offcc_tools::inspect, args),
        "extract" => |args| tool(offcc_tools::extract, args),
        "bundler" => |args| tool(offcc_tools::bundler, args),
        "packager" => |args| tool(packager, args),
        "version" => |args| tool(version, args),
        "hipcc" => crate::hipcc::run,
        "link-wrapper" => crate::link_wrapper::run,
        // The rest are steps that offcc runs itself.
        crate::dispatch::WORKER => crate::worker::serve,
        offcc_worker::background::SUBCOMMAND => crate::worker::work_in_background,
        "embed" => |args| tool(offcc_tools::embed, args),
        "merge-depfiles" => crate::merge_depfiles::run,
        offcc_nvcc::SUBCOMMAND => crate::nvcc::run_helper,
        "verify-outputs" => crate::worker::verify_outputs,
        _ => return None,
    })
}

fn tool(run: fn(&[OsString], &mut dyn Write) -> Result<()>, args: &[OsString]) -> Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let result = run(args, &mut stdout);
    stdout.flush().context("cannot write to standard output")?;
    result
}

fn packager(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    offcc_tools::packager(args, out, &mut |message| crate::console::say("warning", message))
}

fn version(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    if offcc_cli::parse(offcc_cli::commands::version(), args, out)?.is_some() {
        writeln!(out, "offcc {}", offcc_cli::VERSION)?;
    }
    Ok(())
}

fn help(_: &[OsString]) -> Result<()> {
    Ok(write!(io::stdout(), "{}", offcc_cli::commands::offcc().render_help())?)
}

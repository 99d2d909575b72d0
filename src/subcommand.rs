//! Subcommands, chosen by the first argument or by the name of the tool that each stands in for.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::settings;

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
        "doctor" => |args| with_settings(crate::doctor::run, args),
        "cache" => |args| with_settings(crate::cache::run, args),
        // SAFETY: `main` runs a subcommand before it starts any thread.
        "config" => |args| unsafe { settings::show::run(args) },
        "report" => crate::trace::report::run,
        "inspect" => |args| tool(offcc_tools::inspect, args),
        "extract" => |args| tool(offcc_tools::extract, args),
        "bundler" => |args| tool(offcc_tools::bundler, args),
        "packager" => |args| tool(packager, args),
        "version" => |args| tool(version, args),
        "hipcc" => |args| with_settings(crate::hipcc::run, args),
        "link-wrapper" => |args| with_settings(crate::link_wrapper::run, args),
        // The rest are steps that offcc runs itself. They inherit its settings.
        crate::dispatch::WORKER => crate::worker::serve,
        offcc_worker::background::SUBCOMMAND => crate::worker::work_in_background,
        "embed" => |args| tool(offcc_tools::embed, args),
        "merge-depfiles" => crate::merge_depfiles::run,
        offcc_nvcc::SUBCOMMAND => crate::nvcc::run_helper,
        "verify-outputs" => crate::worker::verify_outputs,
        _ => return None,
    })
}

fn with_settings(run: Run, args: &[OsString]) -> Result<()> {
    // SAFETY: `main` runs a subcommand before it starts any thread.
    unsafe { settings::load() }?;
    run(args)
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

//! Subcommands, chosen by the first argument or by the name of the LLVM tool that each replaces.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result};

pub(crate) type Run = fn(&[OsString]) -> Result<()>;

pub(crate) struct Subcommand {
    name: &'static str,
    /// Programs that offcc acts as when it is called by their names, with or without a version.
    replaces: &'static [&'static str],
    run: Run,
}

const SUBCOMMANDS: &[Subcommand] = &[
    Subcommand {
        name: "link-wrapper",
        replaces: &["clang-linker-wrapper"],
        run: crate::link::wrapper,
    },
    Subcommand {
        name: "bundler",
        replaces: &["clang-offload-bundler"],
        run: |args| tool(offcc_tools::bundler, args),
    },
    Subcommand {
        name: "packager",
        replaces: &["clang-offload-packager", "llvm-offload-binary"],
        run: |args| tool(packager, args),
    },
    Subcommand { name: "hipcc", replaces: &["hipcc"], run: crate::hipcc::run },
    Subcommand { name: "doctor", replaces: &[], run: crate::doctor::run },
    Subcommand { name: "cache", replaces: &[], run: crate::cache::run },
    Subcommand { name: "report", replaces: &[], run: crate::trace::report::run },
    Subcommand { name: crate::dispatch::WORKER, replaces: &[], run: crate::dispatch::work },
    Subcommand { name: "embed", replaces: &[], run: |args| tool(offcc_tools::embed, args) },
    Subcommand { name: "inspect", replaces: &[], run: |args| tool(offcc_tools::inspect, args) },
    Subcommand { name: "extract", replaces: &[], run: |args| tool(offcc_tools::extract, args) },
    Subcommand { name: "merge-depfiles", replaces: &[], run: crate::merge_depfiles::run },
    Subcommand { name: "verify-outputs", replaces: &[], run: crate::driver::verify::outputs },
];

impl Subcommand {
    /// The subcommand that the program's name or its first argument selects, and its arguments.
    pub(crate) fn select<'a>(program: &str, args: &'a [OsString]) -> Option<(Run, &'a [OsString])> {
        let first = args.first().and_then(|first| first.to_str());
        // Jobs call this very file with a subcommand, whatever its name is.
        if let Some(subcommand) = SUBCOMMANDS.iter().find(|it| first == Some(it.name)) {
            return Some((subcommand.run, &args[1..]));
        }
        let replaces = |it: &&Self| it.replaces.iter().any(|name| program.starts_with(name));
        if let Some(subcommand) = SUBCOMMANDS.iter().find(replaces) {
            return Some((subcommand.run, args));
        }
        let wants_help = args.len() == 1 && matches!(first, Some("--help" | "-h" | "help"));
        wants_help.then_some((help as Run, args))
    }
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

fn help(_: &[OsString]) -> Result<()> {
    Ok(io::stdout().write_all(include_bytes!("help.txt"))?)
}

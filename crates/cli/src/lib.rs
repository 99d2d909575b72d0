//! The flags and help of offcc's subcommands.
//!
//! This is a crate of its own so that `xtask` can make the man pages and the completions from it.
//! A compiler's command line never goes through clap.

pub mod commands;

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail};
use clap::{ArgMatches, Command};

/// The version and the commit, as in `0.1.0 (91fe6bf04c2a)`.
pub const VERSION: &str = env!("OFFCC_VERSION");

/// The programs that offcc acts as when it is called by their names, each with its subcommand.
pub const PROGRAM_ALIASES: [(&str, &str); 5] = [
    ("clang-linker-wrapper", "link-wrapper"),
    ("clang-offload-bundler", "bundler"),
    ("clang-offload-packager", "packager"),
    ("llvm-offload-binary", "packager"),
    ("hipcc", "hipcc"),
];

/// Parses the arguments after a subcommand's name. Returns `None` if it wrote the help to `out`.
pub fn parse(
    command: Command,
    args: &[OsString],
    out: &mut dyn Write,
) -> Result<Option<ArgMatches>> {
    let name = format!("offcc {}", command.get_name());
    match command.bin_name(name).no_binary_name(true).try_get_matches_from(args) {
        Ok(matches) => Ok(Some(matches)),
        // The caller prints errors, with a prefix and an exit status of its own.
        Err(error) if error.use_stderr() => {
            bail!("{}", error.to_string().trim_start_matches("error: ").trim_end())
        }
        Err(help) => {
            write!(out, "{help}")?;
            Ok(None)
        }
    }
}

/// Whether `args` is `--help` or `-h` alone. Among other arguments, those may be the compiler's.
pub fn is_help(args: &[OsString]) -> bool {
    matches!(args, [only] if only == "--help" || only == "-h")
}

//! `offcc cache`: statistics, cleaning and explanations.

pub(crate) mod explain;
mod stats;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};

use crate::compiler::Compiler;
use crate::{console, dispatch, driver};

const HELP: &str = "\
Usage: offcc cache stats|clean|explain [ARGS]

Looks after the cache of compiled jobs and preambles.

Commands:
  stats     show hits by kind of job, the time saved and the size; --json for scripts
  clean     remove every stored result, and the statistics
  explain   name the file or flag that makes each job of 'offcc ARGS' miss

Environment:
  OFFCC_CACHE_DIR   the cache's folder (default: offcc in XDG_CACHE_HOME, else in ~/.cache)
  OFFCC_CACHE_SIZE  its limit, such as 500M or 20G (default: 10GiB)
  OFFCC_CACHE=off   use no cache, no preambles and no early cut-off
  OFFCC_PREAMBLE    which headers may be precompiled: all (default), system or off
  OFFCC_VERIFY=1    also run each job plainly, and fail on any difference
";

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let open = || dispatch::open()?.context("there is no home folder; set OFFCC_CACHE_DIR");
    let words = Vec::from_iter(args.iter().map(|arg| arg.to_str().unwrap_or_default()));
    let text = match words[..] {
        ["--help" | "-h"] | [_, "--help" | "-h"] => HELP.to_owned(),
        ["stats"] => stats::table(&open()?),
        ["stats", "--json"] => stats::json(&open()?),
        ["clean"] => {
            let cache = open()?;
            let folder = cache.settings().folder.display();
            let (size, _) = cache.measure();
            cache.clean().with_context(|| format!("cannot clean '{folder}'"))?;
            format!("Removed {} from {folder}\n", console::size(size))
        }
        ["explain", _, ..] => {
            let (compiler, args) = Compiler::select("offcc", &args[1..])?;
            return driver::explain(&compiler, args);
        }
        _ => bail!("expected 'stats [--json]', 'clean' or 'explain ARGS' after 'cache'"),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

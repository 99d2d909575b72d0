//! `offcc cache`: statistics, cleaning and explanations.

mod stats;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use offcc_cli::{commands, is_help};

use crate::execute::Goal;
use crate::front_end::FrontEnd;
use crate::{console, dispatch};

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let args = match args {
        // One help text covers all three commands.
        [_, rest @ ..] if is_help(rest) => rest,
        // clap must not read the compiler's arguments, in which even `--` has a meaning.
        [first, rest @ ..] if first == "explain" && !rest.is_empty() => {
            let (front_end, args) = FrontEnd::select("offcc", rest)?;
            return front_end.run(Goal::Explain, args);
        }
        _ => args,
    };
    let Some(matches) = offcc_cli::parse(commands::cache(), args, &mut io::stdout())? else {
        return Ok(());
    };
    let cache = dispatch::open()?.context("there is no home folder; set OFFCC_CACHE_DIR")?;
    let text = match matches.subcommand() {
        Some(("stats", flags)) if flags.get_flag("json") => stats::json(&cache),
        Some(("stats", _)) => stats::table(&cache),
        Some(("clean", _)) => {
            let folder = cache.config().folder.display();
            let (size, _) = cache.measure();
            cache.clean().with_context(|| format!("cannot clean '{folder}'"))?;
            format!("Removed {} from {folder}\n", console::size(size))
        }
        _ => bail!("expected 'stats', 'clean' or 'explain' after 'cache'"),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

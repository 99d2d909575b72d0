//! `offcc cache`: statistics, trimming, cleaning and explanations.

mod stats;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use offcc_cache::{Cache, Trimmed};
use offcc_cli::{commands, is_help};

use crate::execute::Goal;
use crate::front_end::FrontEnd;
use crate::{console, dispatch};

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let args = match args {
        // One help text covers all the commands.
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
    let mut config =
        dispatch::cache_config()?.context("there is no home folder; set OFFCC_CACHE_DIR")?;
    // `OFFCC_CACHE` is about builds.
    config.is_read_only = false;
    let cache = Cache::new(config);
    let folder = cache.config().folder.display();
    let text = match matches.subcommand() {
        Some(("stats", flags)) => {
            let text =
                if flags.get_flag("json") { stats::json(&cache) } else { stats::table(&cache) };
            if flags.get_flag("zero") {
                cache
                    .zero_stats()
                    .with_context(|| format!("cannot zero the counts in '{folder}'"))?;
            }
            text
        }
        Some(("trim", flags)) => {
            let size = flags.get_one("size").map_or(Ok(cache.config().size_limit), parse_size)?;
            let trimmed = cache.trim(size, flags.get_flag("unused"));
            let Trimmed { removed, left } =
                trimmed.with_context(|| format!("cannot trim '{folder}'"))?;
            let (removed, left) = (console::size(removed), console::size(left));
            format!("Removed {removed} from {folder}, and kept {left}\n")
        }
        Some(("clean", _)) => {
            let (size, _) = cache.measure();
            cache.clean().with_context(|| format!("cannot clean '{folder}'"))?;
            format!("Removed {} from {folder}\n", console::size(size))
        }
        _ => bail!("expected 'stats', 'trim', 'clean' or 'explain' after 'cache'"),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn parse_size(text: &OsString) -> Result<u64> {
    let text = text.to_string_lossy();
    let size: ByteSize = text.parse().ok().with_context(|| {
        format!("invalid value '{text}' for '--size'; expected a size such as 500M or 20G")
    })?;
    Ok(size.0)
}

//! `offcc cache`.

use clap::{ArgAction, Command, ValueHint};

use super::arguments::{command, operand, option, switch};

pub fn cache() -> Command {
    let stats = command(
        "stats",
        "Show hits, time saved and size; --json for scripts, --zero to start again",
    );
    let trim =
        command("trim", "Shrink to a --size, or remove what is --unused since 'stats --zero'");
    let explain = command("explain", "Name the file or flag that makes 'offcc ARGS' miss");
    command("cache", "Show statistics, trim or empty the cache, or explain a miss")
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommand(stats.args([
            switch("json", "Print JSON"),
            switch("zero", "Print, and then set the counts to zero"),
        ]))
        .subcommand(
            trim.args([
                option("size", "SIZE", "Keep the latest 500M, say (default: OFFCC_CACHE_SIZE)")
                    .action(ArgAction::Set)
                    .value_hint(ValueHint::Other),
                switch("unused", "Remove what was not used since 'stats --zero'"),
            ]),
        )
        .subcommand(command("clean", "Remove every stored result, and the statistics"))
        .subcommand(explain.arg(operand("ARGS", "A compile command").required(true).num_args(1..)))
        .after_help(
            "Environment:
  OFFCC_CACHE_DIR   The folder (default: offcc in XDG_CACHE_HOME or ~/.cache)
  OFFCC_CACHE_SIZE  Its limit, such as 500M or 20G (default: 10GiB)
  OFFCC_CACHE=off   Use no cache and no precompiled headers
  OFFCC_CACHE=read  Use stored results, but store and publish none
  OFFCC_PREAMBLE    Which headers to precompile: all (default), system or off
  OFFCC_BACKGROUND  off builds precompiled headers within a compile, not after it
  OFFCC_VERIFY=1    Also run each job uncached, and fail on any difference",
        )
}

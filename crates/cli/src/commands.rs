//! One function for each subcommand, so that running one does not build the others.

mod arguments;
mod cache;
mod tools;

use clap::Command;

use arguments::{command, operand};
pub use cache::cache;
pub use tools::{bundler, embed, extract, inspect, packager};

/// The whole program, for `offcc --help`, the man pages and the completions.
pub fn offcc() -> Command {
    Command::new("offcc")
        .about("Compile CUDA, HIP and OpenMP offloading to Clang's device code, sooner")
        .help_template(
            "{about}\n\n{usage-heading} {usage}\n\n\
            Subcommands (each has --help):\n{subcommands}{after-help}",
        )
        .override_usage("offcc [COMPILER] ARGS\n       offc++ ARGS\n       offcc SUBCOMMAND ARGS")
        .after_help(include_str!("help.txt").trim_end())
        .disable_help_subcommand(true)
        .subcommands([doctor(), config(), cache(), report(), inspect(), extract()])
        .subcommands([bundler(), packager(), version()])
        // These two parse their own arguments, and have their own help.
        .subcommand(Command::new("hipcc").about("Stand in for hipcc"))
        .subcommand(Command::new("link-wrapper").about("Stand in for clang-linker-wrapper"))
}

pub fn doctor() -> Command {
    command("doctor", "Test the toolchains, and say what is missing")
        .override_usage("offcc doctor [COMPILER] [FLAGS]...")
        .arg(operand(
            "COMPILER",
            "The Clang or nvcc to test (default: the Clang that offcc would use)",
        ))
        .arg(operand("FLAGS", "Flags for each test build, such as --offload-arch").num_args(1..))
        .after_help(
            "Shows which Clang, CUDA and ROCm offcc finds, and builds a small program in each\n\
            language. With OFFCC_REMOTE, it also tests that server. Exits with 1 if an\n\
            installed toolchain fails, or if no language works.",
        )
}

pub fn config() -> Command {
    command("config", "Show each setting, and where its value came from").after_help(
        "A value comes from the first of these that has it:
  its variable
  the project's file  offcc.toml in the working folder, or the nearest above it
  your file           offcc/offcc.toml in XDG_CONFIG_HOME or ~/.config

A key is the variable's name without its prefix, in lower case:
  cache_size = \"20G\"  sets OFFCC_CACHE_SIZE
  verify = true       sets OFFCC_VERIFY

A project's file may set only jobs, ptxas_threads, cache, background, preamble,
verify, plain and base_dir.",
    )
}

pub fn report() -> Command {
    command("report", "Show where the time and memory of a build went")
        .arg(operand("FILE", "The build's trace").required(true))
        .after_help("To record a trace, build with OFFCC_TRACE set to an absolute path.")
}

pub fn version() -> Command {
    command("version", "Show offcc's version and commit")
        .after_help("'offcc --version' shows the compiler's, because builds read it.")
}

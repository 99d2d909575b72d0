//! Set-up, tests, demo and benchmarks. `docs/development.md` describes each command.

mod bench;
mod demo;
mod dist;
mod gpu_check;
mod lab;
mod language;
mod process;
mod releases;
mod setup;
mod table;
mod test;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  setup                       install the toolchains that the tests need
  test                        set up, then check format, lints, docs and tests
  releases [--offcc PATH]     compare objects with those of Clang 19 to 23
  dist [--offcc PATH]         make the archive for users, from a release build
  install-check [--release]   try `cargo install --git` and the archive outside the checkout
  demo                        compile the examples with Clang and with offcc
  bench [NAME...] [--runs N]  measure offcc beside its peers
  gpu-check [--run]           build programs that check offcc on an NVIDIA GPU

The last three build offcc in release mode, or use the binary given with --offcc PATH.";

fn main() -> ExitCode {
    match dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch() -> Result<()> {
    let mut profile = "dev";
    let mut parser = lexopt::Parser::from_env();
    let (mut command, mut names) = (String::new(), Vec::new());
    let (mut offcc, mut runs, mut run) = (None::<PathBuf>, bench::DEFAULT_RUNS, false);
    while let Some(arg) = parser.next()? {
        match (command.as_str(), arg) {
            ("dist" | "releases", Long("offcc")) => offcc = Some(parser.value()?.into()),
            ("install-check", Long("release")) => profile = "release",
            (_, Short('h') | Long("help")) => command = "help".into(),
            ("", Value(name)) => command = name.string()?,
            ("bench", Value(name)) => names.push(name.string()?),
            ("bench", Long("runs")) => {
                runs = parser.value()?.parse().ok().context("--runs takes a number from 1 up")?
            }
            ("gpu-check", Long("run")) => run = true,
            ("demo" | "bench" | "gpu-check", Long("offcc")) => offcc = Some(parser.value()?.into()),
            (_, arg) => bail!("{}\n{USAGE}", arg.unexpected()),
        }
    }
    match command.as_str() {
        "setup" => setup::ensure([&setup::TESTS]),
        "dist" => dist::run(offcc),
        "install-check" => setup::ensure([&setup::TESTS]).and_then(|()| dist::check::run(profile)),
        "test" => test::run(),
        "releases" => releases::run(offcc),
        "demo" => demo::run(offcc),
        "bench" => bench::run(offcc, &names, runs),
        "gpu-check" => gpu_check::build(offcc, run),
        "" | "help" => {
            println!("{USAGE}\n\nBenchmarks: {}", bench::names());
            Ok(())
        }
        _ => bail!("unknown command '{command}'\n{USAGE}"),
    }
}

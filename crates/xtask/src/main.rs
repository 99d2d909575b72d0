//! Set-up, tests, demo and benchmarks. `docs/development.md` describes each command.

mod bench;
mod buildgrid;
mod demo;
mod dist;
mod gpu_check;
mod harness;
mod language;
mod process;
mod releases;
mod setup;
mod table;
mod test;
mod workspace;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  setup                       install the toolchains that the tests need
  test [--long]               set up, then check format, lints and tests; --long checks more
  releases [--offcc PATH]     compare objects with those of Clang 19 to 23
  buildgrid [--offcc PATH]    build on BuildGrid with two workers, and compare with local builds
  dist [--offcc PATH]         make the archive and the wheel, from a release build for glibc 2.28
  install-check [--release]   try `cargo install --git`, the archive and the wheel outside the checkout
  demo                        compile the examples with Clang and with offcc
  bench [NAME...]             measure offcc beside its peers
      --runs N                  rounds to measure (3)
      --files N                 files in the generated project (20)
      --without LIST            leave out any of ccache,sccache,nvcc,cuda,hip,openmp,
                                thrust,templates,debug
      --chart                   draw this run's scenarios into docs/performance.svg
  bench replay FILE           time the offloading commands of a compile_commands.json
      --files N                 only N of them, evenly spaced
      --jobs N                  commands at a time (one per core)
      --edits ROOT              time a loop of edits to each file instead, in a copy of ROOT
  gpu-check [--run]           build programs that check offcc on an NVIDIA GPU

demo, bench and gpu-check build offcc in release mode, or use the binary given with --offcc PATH.";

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
    let mut long = false;
    let mut parser = lexopt::Parser::from_env();
    let mut command = String::new();
    let mut offcc: Option<PathBuf> = None;
    let mut database: Option<PathBuf> = None;
    let mut root_to_edit: Option<PathBuf> = None;
    let mut run = false;
    let mut options = bench::BenchOptions::default();
    let mut jobs = harness::cores();
    while let Some(arg) = parser.next()? {
        match (command.as_str(), arg) {
            ("buildgrid" | "dist" | "releases", Long("offcc")) => {
                offcc = Some(parser.value()?.into())
            }
            ("test", Long("long")) => long = true,
            ("install-check", Long("release")) => profile = "release",
            (_, Short('h') | Long("help")) => command = "help".into(),
            ("", Value(name)) => command = name.string()?,
            ("bench", Value(name)) if name == "replay" && options.names.is_empty() => {
                command = "bench replay".into()
            }
            ("bench", Value(name)) => options.names.push(name.string()?),
            ("bench", Long("runs")) => options.runs = count(&mut parser, "--runs")?,
            ("bench", Long("without")) => options.leave_out(&parser.value()?.string()?)?,
            ("bench", Long("chart")) => options.chart = true,
            ("bench" | "bench replay", Long("files")) => {
                options.files = Some(count(&mut parser, "--files")?)
            }
            ("bench replay", Value(file)) if database.is_none() => database = Some(file.into()),
            ("bench replay", Long("jobs")) => jobs = count(&mut parser, "--jobs")?,
            ("bench replay", Long("edits")) => root_to_edit = Some(parser.value()?.into()),
            ("gpu-check", Long("run")) => run = true,
            ("demo" | "bench" | "bench replay" | "gpu-check", Long("offcc")) => {
                offcc = Some(parser.value()?.into())
            }
            (_, arg) => bail!("{}\n{USAGE}", arg.unexpected()),
        }
    }
    match command.as_str() {
        "setup" => setup::ensure([&setup::TESTS]),
        "dist" => dist::run(offcc),
        "install-check" => dist::check::run(profile),
        "test" => test::run(long),
        "releases" => releases::run(offcc),
        "buildgrid" => buildgrid::run(offcc),
        "demo" => demo::run(offcc),
        "bench" => bench::run(offcc, &options),
        "bench replay" => {
            let database = database.context("bench replay needs a compile_commands.json")?;
            bench::replay::run(offcc, &database, options.files, jobs, root_to_edit.as_deref())
        }
        "gpu-check" => gpu_check::build(offcc, run),
        "" | "help" => {
            println!("{USAGE}\n\nBenchmarks: {}", bench::names());
            Ok(())
        }
        _ => bail!("unknown command '{command}'\n{USAGE}"),
    }
}

fn count(parser: &mut lexopt::Parser, option: &str) -> Result<usize> {
    let count = parser.value()?.parse().ok().map(NonZero::get);
    count.with_context(|| format!("{option} takes a number from 1 up"))
}

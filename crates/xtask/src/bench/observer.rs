//! A miss under seccomp's listener and under ptrace, beside the same build with the cache off.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use offcc_testkit::{Kernel, cuda_13};

use super::BenchOptions;
use super::report::{Report, Target};
use super::timing::Timing;
use crate::harness::{Harness, use_cache};
use crate::language::{Language, nvcc_targets};
use crate::process::Run;
use crate::workspace::example;

/// The less a file has to compile, the greater the share of the calls for its headers.
const SOURCE: &str = "saxpy.cu";
const LISTENER: usize = 0;
const PTRACE: usize = 1;
const CACHE_OFF: usize = 2;

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let archs = Language::Cuda.archs(1);
    for compiler in ["Clang", "nvcc"] {
        let compile = || {
            let (mut command, flags) = match compiler {
                "Clang" => (harness.offcc_clang(), Language::Cuda.comparable_flags(archs)),
                _ => (harness.offcc(cuda_13().join("bin/nvcc")), nvcc_targets(archs)),
            };
            command.args(flags).arg("-c").arg(example(SOURCE));
            command
        };
        let case = format!("Light CUDA, {compiler}");
        eprintln!("==> {case}");
        let timings = time_misses(harness, &compile, options.runs)?;
        report.times(&case, &timings);
        let [ptrace, listener] = [PTRACE, LISTENER].map(|it| timings[it].cpu.median());
        let what = format!("{case}: CPU with ptrace over that with the listener");
        report.check_target(&what, ptrace / listener, Target::AtMost(1.1), "x");
    }
    Ok(())
}

/// The first round, which hashes the toolchain, is not timed.
fn time_misses(
    harness: &Harness,
    compile: &dyn Fn() -> Command,
    runs: usize,
) -> Result<[Timing; 3]> {
    let new_timings = || ["listener", "ptrace", "cache off"].map(Timing::named);
    let caches = [harness.folder()?, harness.folder()?];
    let mut timings = new_timings();
    for round in 0..=runs {
        for way in (0..timings.len()).map(|turn| (round + turn) % 3) {
            let mut command = compile();
            // Nothing reads it, but every key has the variables of the loader, so each round misses.
            command.env("LD_ROUND", round.to_string());
            command.args(["-o", &format!("{way}.o")]);
            if way != CACHE_OFF {
                use_cache(&mut command, &caches[way]).env("OFFCC_PREAMBLE", "off");
            }
            if way == PTRACE {
                Kernel::ListenerTaken.impose_on(&mut command);
            }
            timings[way].record(|| command.read().map(drop))?;
        }
        if round == 0 {
            timings = new_timings();
        }
    }
    for cache in &caches {
        ensure_only_misses(harness, cache)?;
    }
    let [listener, ptrace] = [LISTENER, PTRACE].map(|it| fs::read(harness.path(format!("{it}.o"))));
    ensure!(listener? == ptrace?, "the two observers give different objects");
    Ok(timings)
}

fn ensure_only_misses(harness: &Harness, cache: &Path) -> Result<()> {
    let stats = use_cache(harness.offcc("cache").args(["stats", "--json"]), cache).read()?;
    let stats: serde_json::Value = serde_json::from_str(&stats)?;
    let kinds = stats["kinds"].as_object().into_iter().flat_map(|kinds| kinds.values());
    let counts = |field| kinds.clone().filter_map(|kind| kind[field].as_u64()).sum::<u64>();
    let has_only_misses = counts("misses") > 0 && counts("hits") + counts("uncached") == 0;
    ensure!(has_only_misses, "not every job was an observed miss: {}", stats["kinds"]);
    Ok(())
}

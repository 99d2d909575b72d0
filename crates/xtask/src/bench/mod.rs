//! `cargo xtask bench`: offcc beside its peers. `docs/performance.md` gives the method.
//!
//! A new benchmark is a module with a `run` function, and a row in [`BENCHMARKS`].

mod archive;
mod bundler;
mod compile;
mod inspect;
mod machine;
mod overhead;
mod own_cost;
mod race;
mod rdc_link;
mod report;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::lab::Lab;
use crate::setup::{self, Needs};
use crate::workspace;
use report::Report;

pub(crate) const DEFAULT_RUNS: NonZero<usize> = NonZero::new(3).unwrap();

struct Benchmark {
    name: &'static str,
    title: &'static str,
    needs: &'static Needs,
    /// Takes the least number of runs to measure.
    run: fn(&Lab, usize, &mut Report) -> Result<()>,
}

const BENCHMARKS: &[Benchmark] = &[
    Benchmark {
        name: "compile",
        title: "One file, three architectures, nothing cached",
        needs: &setup::EXAMPLES,
        run: compile::run,
    },
    Benchmark {
        name: "overhead",
        title: "offcc's own CPU time and memory",
        needs: &setup::EXAMPLES,
        run: overhead::run,
    },
    Benchmark {
        name: "rdc-link",
        title: "Linking relocatable device code",
        needs: &setup::EXAMPLES,
        run: rdc_link::run,
    },
    Benchmark {
        name: "archive",
        title: "Linking an archive of many members",
        needs: &setup::EXAMPLES,
        run: archive::run,
    },
    Benchmark {
        name: "bundler",
        title: "An offload bundle of 500 MB",
        needs: &setup::CUDA,
        run: bundler::run,
    },
    Benchmark {
        name: "inspect",
        title: "Listing the device code of cuBLAS",
        needs: &setup::CUDA_WITH_CUBLAS,
        run: inspect::run,
    },
];

pub(crate) fn names() -> String {
    BENCHMARKS.iter().map(|benchmark| benchmark.name).collect::<Vec<_>>().join(", ")
}

pub(crate) fn run(offcc: Option<PathBuf>, names: &[String], runs: NonZero<usize>) -> Result<()> {
    let chosen = choose(names)?;
    setup::ensure(chosen.iter().map(|benchmark| benchmark.needs))?;
    let offcc = workspace::offcc(offcc)?;
    println!("{}", machine::describe(&Lab::new(&offcc))?);

    let mut report = Report::default();
    let mut failed = Vec::new();
    for benchmark in chosen {
        println!("### {} (`{}`)\n", benchmark.title, benchmark.name);
        let outcome = (benchmark.run)(&Lab::new(&offcc), runs.get(), &mut report);
        report.flush();
        if let Err(error) = outcome {
            eprintln!("xtask: error: {}: {error:#}\n", benchmark.name);
            failed.push(benchmark.name);
        }
    }
    println!("{}", report.summary());
    ensure!(failed.is_empty(), "these benchmarks did not finish: {}", failed.join(", "));
    Ok(())
}

fn choose(wanted: &[String]) -> Result<Vec<&'static Benchmark>> {
    if wanted.is_empty() {
        return Ok(BENCHMARKS.iter().collect());
    }
    let find = |name: &String| {
        let found = BENCHMARKS.iter().find(|benchmark| benchmark.name == name);
        found.with_context(|| format!("unknown benchmark '{name}'; there are {}", names()))
    };
    wanted.iter().map(find).collect()
}

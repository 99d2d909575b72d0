//! `cargo xtask bench`: offcc beside its peers. `docs/performance.md` gives the method.
//!
//! A new benchmark is a module with a `run` function, and a row in [`BENCHMARKS`].

mod any_j;
mod archive;
mod bundler;
mod cgroup;
mod chart;
mod compile;
mod corpus;
mod hit_time;
mod inspect;
mod machine;
mod nvcc;
mod observer;
mod options;
mod overhead;
mod project;
mod rdc_link;
mod rebuild;
mod remote;
pub(crate) mod replay;
mod report;
mod sccache;
mod timing;
mod tool;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::harness::Harness;
use crate::setup::{self, Needs};
use crate::workspace;
pub(crate) use options::BenchOptions;
use report::Report;

struct Benchmark {
    /// One name for each scenario that can be chosen. Scenarios share their measurements.
    names: &'static [&'static str],
    title: &'static str,
    needs: &'static Needs,
    run: fn(&Harness, &BenchOptions, &mut Report) -> Result<()>,
}

const BENCHMARKS: &[Benchmark] = &[
    Benchmark {
        names: &["compile"],
        title: "One file, three architectures, cache off",
        needs: &setup::EXAMPLES,
        run: compile::run,
    },
    Benchmark {
        names: &["overhead"],
        title: "The driver's own CPU time for many inputs",
        needs: &setup::CUDA,
        run: overhead::run,
    },
    Benchmark {
        names: &["rdc-link"],
        title: "Linking relocatable device code",
        needs: &setup::EXAMPLES,
        run: rdc_link::run,
    },
    Benchmark {
        names: &["archive"],
        title: "Linking an archive of many members",
        needs: &setup::EXAMPLES,
        run: archive::run,
    },
    Benchmark {
        names: &["bundler"],
        title: "An offload bundle of 500 MB",
        needs: &setup::CUDA,
        run: bundler::run,
    },
    Benchmark {
        names: &["inspect"],
        title: "Listing the device code of cuBLAS",
        needs: &setup::CUDA_WITH_CUBLAS,
        run: inspect::run,
    },
    Benchmark {
        names: &["project"],
        title: "A project of light files, two architectures, empty cache",
        needs: &setup::PROJECTS,
        run: project::run,
    },
    Benchmark {
        names: &any_j::NAMES,
        title: "More commands than the machine can take",
        needs: &setup::PROJECTS,
        run: any_j::run,
    },
    Benchmark {
        names: &rebuild::SCENARIOS,
        title: "Compiling one file again, three architectures",
        needs: &setup::EXAMPLES,
        run: rebuild::run,
    },
    Benchmark {
        names: &nvcc::NAMES,
        title: "In front of nvcc",
        needs: &setup::TESTS,
        run: nvcc::run,
    },
    Benchmark {
        names: &["hit-time"],
        title: "A hit in a small and in a large cache",
        needs: &setup::CUDA,
        run: hit_time::run,
    },
    Benchmark {
        names: &["observer"],
        title: "The cost of each observer on a miss",
        needs: &setup::EXAMPLES,
        run: observer::run,
    },
    Benchmark {
        names: &["remote"],
        title: "Jobs on a server on loopback",
        needs: &setup::TESTS,
        run: remote::run,
    },
];

pub(crate) fn names() -> String {
    BENCHMARKS.iter().flat_map(|benchmark| benchmark.names).copied().collect::<Vec<_>>().join(", ")
}

pub(crate) fn run(offcc: Option<PathBuf>, options: &BenchOptions) -> Result<()> {
    let chosen = choose(options)?;
    setup::ensure(chosen.iter().map(|benchmark| benchmark.needs))?;
    let offcc = workspace::offcc(offcc)?;
    println!("{}", machine::describe(&Harness::new(&offcc))?);

    let mut report = Report::default();
    let mut failed = Vec::new();
    for benchmark in chosen {
        let names = benchmark.names.iter().copied().filter(|name| options.is_selected(name));
        let name = names.collect::<Vec<_>>().join(" ");
        println!("### {} (`{name}`)\n", benchmark.title);
        let outcome = (benchmark.run)(&Harness::new(&offcc), options, &mut report);
        report.flush();
        if let Err(error) = outcome {
            eprintln!("xtask: error: {name}: {error:#}\n");
            failed.push(name);
        }
    }
    println!("{}", report.summary());
    ensure!(failed.is_empty(), "these benchmarks did not finish: {}", failed.join(", "));
    if options.chart {
        let file = workspace::root().join("docs/performance.svg");
        fs::write(&file, report.chart.draw()?).with_context(|| file.display().to_string())?;
        eprintln!("==> Drew {}", file.display());
    }
    Ok(())
}

fn choose(options: &BenchOptions) -> Result<Vec<&'static Benchmark>> {
    for name in &options.names {
        let known = BENCHMARKS.iter().any(|benchmark| benchmark.names.contains(&name.as_str()));
        ensure!(known, "unknown benchmark '{name}'; there are {}", names());
    }
    let chosen =
        |benchmark: &&Benchmark| benchmark.names.iter().any(|name| options.is_selected(name));
    Ok(BENCHMARKS.iter().filter(chosen).collect())
}

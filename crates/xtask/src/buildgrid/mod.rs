//! `cargo xtask buildgrid`: builds on a real cluster, and compares the results with the local build's.

mod cluster;
mod service;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offcc_testkit::Finished;

use crate::harness::{Harness, use_cache};
use crate::language::{Language, cuda_runtime};
use crate::setup;
use crate::table::Table;
use crate::workspace::{self, example};
use cluster::{Cluster, WORKERS};

const ARCHITECTURES: usize = 3;

pub(crate) fn run(offcc: Option<PathBuf>) -> Result<()> {
    setup::ensure([&setup::BUILDGRID])?;
    let offcc = workspace::debug_offcc(offcc)?;
    let harness = Harness::new(&offcc);
    eprintln!("==> Starting PostgreSQL, BuildGrid and {} workers", WORKERS.len());
    let cluster = Cluster::start()?;

    let header = ["Build", WORKERS[0], WORKERS[1], "Again, from an empty cache", "Output"];
    let mut table = Table::new(&header);
    for (name, arguments) in builds() {
        eprintln!("==> Building: {name}");
        let [first, second] = compare(&harness, &cluster, &arguments).context(name)?;
        table.row(&[name, &first.to_string(), &second.to_string(), "0", "identical"]);
    }
    println!("\nJobs that each worker ran, by the scheduler's records:\n\n{table}");
    ensure!(!cluster.finished_jobs()?.contains(&0), "a worker got no job");
    eprintln!("==> Stopping the cluster");
    Ok(())
}

fn builds() -> [(&'static str, Vec<String>); 3] {
    let source = |name: &str| example(name).display().to_string();
    let flags = |language: Language| language.flags(language.archs(ARCHITECTURES));
    let compile = |language, name| [flags(language), vec!["-c".into(), source(name)]].concat();
    let sources = ["rdc-archive.cu", "library-cube.cu", "library-sum.cu"];
    let sources = sources.map(|name| source(&format!("gpu-check/{name}")));
    let link = [flags(Language::Cuda), vec!["-fgpu-rdc".into()], sources.into(), cuda_runtime()];
    [
        ("CUDA", compile(Language::Cuda, "saxpy.cu")),
        ("HIP", compile(Language::Hip, "histogram.hip")),
        ("CUDA, linked with -fgpu-rdc", link.concat()),
    ]
}

/// Builds here, on the cluster, and on the cluster again. Returns how many jobs each worker ran.
fn compare(
    harness: &Harness,
    cluster: &Cluster,
    arguments: &[String],
) -> Result<[usize; WORKERS.len()]> {
    let build = |offcc: &mut Command| {
        let finished =
            Finished::of(use_cache(offcc, &harness.folder()?).args(arguments).arg("-oout"));
        // A warning would say that a job fell back to this machine.
        let (status, stderr) = (finished.output.status, finished.stderr());
        ensure!(status.success() && stderr.is_empty(), "offcc ended with {status}:\n{stderr}");
        let output = fs::read(harness.path("out"))?;
        fs::remove_file(harness.path("out"))?;
        Ok(output)
    };
    let local = build(&mut harness.offcc_clang())?;
    let remote = || -> Result<[usize; WORKERS.len()]> {
        let before = cluster.finished_jobs()?;
        let output = build(cluster.use_remote(&mut harness.offcc_clang()))?;
        ensure!(output == local, "the output differs from the local build's");
        let after = cluster.finished_jobs()?;
        Ok(std::array::from_fn(|worker| after[worker] - before[worker]))
    };
    let (jobs, again) = (remote()?, remote()?.iter().sum::<usize>());
    ensure!(jobs.iter().sum::<usize>() >= ARCHITECTURES, "too few jobs ran remotely: {jobs:?}");
    ensure!(again == 0, "{again} jobs ran again, though the cluster had their results");
    Ok(jobs)
}

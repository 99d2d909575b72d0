//! Measures offcc's overhead per remote job against a server on loopback, and what a build gains
//! from that server.

mod scaling;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offcc_testkit::{Finished, Server};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

use super::BenchOptions;
use super::corpus::{self, Build, Source};
use super::report::{Report, Target};
use super::timing::Samples;
use crate::harness::{Harness, use_cache};
use crate::language::Language;
use crate::process::Run;
use crate::table::Table;

/// The first file sends the tools and headers, and the second builds the preamble.
const WARM_UP: usize = 2;
const FILES_PER_RUN: usize = 2;

/// Each file's jobs run in sequence, so that no two compete for a core.
const CASES: [(Language, &str); 3] = [
    (Language::Cuda, "--offload-device-only"),
    (Language::Hip, "--offload-device-only"),
    (Language::Cuda, "--offload-host-only"),
];

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let server = on_core(1, Server::start)?;
    let header =
        ["Job", "Ours: median (range)", "The server's", "Sent", "Received", "Sent at first"];
    let mut table = Table::new(&header);
    let cache = harness.folder()?;
    for (language, side) in CASES.into_iter().filter(|(it, _)| options.includes(it.name())) {
        eprintln!("==> {} {side}", language.name());
        let build = Build { language, debug: false, archs: language.archs(1) };
        let mut compiles = Vec::new();
        let sources =
            corpus::light_files(harness, language, WARM_UP + FILES_PER_RUN * options.runs)?;
        for source in sources {
            let compiler = || {
                let mut command = compiler(harness, build, &source);
                command.arg(side);
                command
            };
            let mut jobs = traced(harness, use_remote(&mut compiler(), &server), &cache)?;
            jobs.retain(|job| job["args"]["remote"].is_object());
            let remote_output = fs::read(harness.path("out"))?;
            compiler().read()?;
            ensure!(remote_output == fs::read(harness.path("out"))?, "the local output differs");
            compiles.push(jobs);
        }
        for (position, first) in compiles[0].iter().enumerate() {
            let jobs = Vec::from_iter(compiles[WARM_UP..].iter().map(|jobs| &jobs[position]));
            let kind = first["cat"].as_str().unwrap_or_default();
            let name = format!("{} {kind}", language.name());
            let [ours, servers, sent, received] = measure(&jobs).context(name.clone())?;
            let first = size(number(&first["args"]["remote"]["sent"]));
            let (sent, received) = (size(sent.median()), size(received.median()));
            table.row(&[&name, &ours.show(), &servers.show_median(), &sent, &received, &first]);
            let what = format!("{name}: our overhead");
            report.check_target(&what, ours.median() * 1000.0, Target::AtMost(25.0), " ms");
        }
    }
    println!("{table}");
    scaling::shares(harness, options, &server, report)?;
    if options.includes("templates") {
        scaling::project(harness, &server, report)?;
    }
    Ok(())
}

/// Does `work`, and runs the processes that it starts, on one of the cores that this thread may use.
fn on_core<T>(position: usize, work: impl FnOnce() -> T) -> Result<T> {
    let (all, mut one) = (sched_getaffinity(None)?, CpuSet::new());
    let core = (0..CpuSet::MAX_CPU).filter(|&core| all.is_set(core)).nth(position);
    one.set(core.context("this benchmark needs two cores")?);
    sched_setaffinity(None, &one)?;
    let result = work();
    sched_setaffinity(None, &all)?;
    Ok(result)
}

/// Local and server time in seconds, and the bytes sent and received.
fn measure(jobs: &[&Value]) -> Result<[Samples; 4]> {
    let mut samples: [Samples; 4] = Default::default();
    for job in jobs {
        let remote = &job["args"]["remote"];
        ensure!(remote["result"] == "executed", "a job did not run on the server: {remote}");
        // A pass runs its preprocessor or front end locally in any case. For other jobs, all local time is overhead.
        let is_pass = job["cat"].as_str().is_some_and(|kind| kind.ends_with("pass"));
        let all = number(if is_pass { &remote["total_us"] } else { &job["dur"] });
        let [wait, sent, received] = ["wait_us", "sent", "received"].map(|it| number(&remote[it]));
        let values = [(all - wait) / 1e6, wait / 1e6, sent, received];
        for (samples, value) in samples.iter_mut().zip(values) {
            samples.push(value);
        }
    }
    Ok(samples)
}

fn compiler(harness: &Harness, build: Build, source: &Source) -> Command {
    let mut command = harness.offcc_clang();
    command.args(build.clang_flags(source)).args(["-c", &source.path, "-o", "out"]);
    command
}

fn use_remote<'a>(command: &'a mut Command, server: &Server) -> &'a mut Command {
    command.env("OFFCC_REMOTE", server.url()).env("OFFCC_REMOTE_FORCE", "1")
}

/// Runs `command` with this `cache`, and gives the events of its jobs in the order of their starts.
fn traced(harness: &Harness, command: &mut Command, cache: &Path) -> Result<Vec<Value>> {
    let trace = harness.folder()?.join("trace.json");
    let finished = Finished::of(use_cache(command, cache).env("OFFCC_TRACE", &trace));
    let (status, stderr) = (finished.output.status, finished.stderr());
    ensure!(
        status.success() && !stderr.contains("offcc: "),
        "offcc ended with {status}:\n{stderr}"
    );
    let events: Vec<Value> = serde_json::from_slice(&fs::read(trace)?)?;
    Ok(events.into_iter().filter(|event| event["args"]["outcome"].is_string()).collect())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

fn size(bytes: f64) -> String {
    if bytes < 1e6 { format!("{:.0} kB", bytes / 1e3) } else { format!("{:.1} MB", bytes / 1e6) }
}

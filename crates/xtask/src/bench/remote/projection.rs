//! Projects the traces of real compiles to many files and many workers. Nothing runs at that scale.

use std::collections::HashMap;

use anyhow::Result;
use offcc_testkit::Server;
use serde_json::Value;

use super::{WARM_UP, compiler, number, traced, use_remote};
use crate::bench::BenchOptions;
use crate::bench::corpus::{self, Build};
use crate::harness::Harness;
use crate::language::Language;
use crate::table::Table;

const FILES: f64 = 1000.0;
const CORES: f64 = 32.0;
const WORKERS: [f64; 3] = [16.0, 128.0, 1024.0];
const ARCHITECTURES: usize = 3;

/// What one file takes, in seconds.
struct Costs {
    local: f64,
    remote: f64,
    /// The jobs for one target, which run one after the other.
    longest_chain: f64,
}

pub(super) fn run(harness: &Harness, options: &BenchOptions, server: &Server) -> Result<()> {
    let language = Language::Cuda;
    let build = Build { language, debug: false, archs: language.archs(ARCHITECTURES) };
    // Skip the files that the server has compiled already, which would be hits.
    let known = WARM_UP + super::FILES_PER_RUN * options.runs;
    let light = corpus::light_files(harness, language, known + WARM_UP + 1)?.split_off(known);
    let mut cases = vec![("Light", light)];
    for (name, part, file) in
        [("Thrust", "thrust", "corpus/totals.cu"), ("Template-heavy", "templates", "matmul.cu")]
    {
        if options.includes(part) {
            cases.push((name, vec![corpus::copy(harness, file)?]));
        }
    }

    let mut measured = Table::new(&["File", "CPU, no server", "CPU, with it", "On its workers"]);
    let header = ["Files", "No cluster", "16 workers", "128 workers", "1,024 workers"];
    let mut projected = Table::new(&header);
    for (name, sources) in cases {
        eprintln!("==> Tracing: {name}");
        let costs = |server: Option<&Server>| {
            let (cache, mut jobs) = (harness.folder()?, Vec::new());
            for source in &sources {
                let mut command = compiler(harness, build, source);
                command.env("OFFCC_JOBS", "1").env("OFFCC_REMOTE_JOBS", "1");
                if let Some(server) = server {
                    use_remote(&mut command, server);
                }
                jobs = traced(harness, command.env("OFFCC_REMOTE_QUEUE_TIMEOUT", "3600"), &cache)?;
            }
            anyhow::Ok(Costs::of(&jobs))
        };
        let (without_server, with_server) = (costs(None)?, costs(Some(server))?);
        let [a, b, c] = [without_server.local, with_server.local, with_server.remote]
            .map(|it| format!("{it:.1} s"));
        measured.row(&[name, &a, &b, &c]);
        let [few, some, many] = WORKERS.map(|workers| with_server.build_time(workers));
        let [a, b, c, d] =
            [without_server.build_time(1.0), few, some, many].map(|it| format!("{it:.0} s"));
        projected.row(&[name, &a, &b, &c, &d]);
    }
    println!("Measured, for one CUDA file and {ARCHITECTURES} architectures:\n\n{measured}");
    println!(
        "A projection, not a measurement: {FILES} such files, {CORES} cores here:\n\n{projected}"
    );
    Ok(())
}

impl Costs {
    fn of(jobs: &[Value]) -> Self {
        let (mut local, mut remote, mut chains) = (0.0, 0.0, HashMap::<_, f64>::new());
        for job in jobs.iter().map(|job| &job["args"]) {
            let (cpu, wait) =
                (number(&job["cpu_ms"]) / 1e3, number(&job["remote"]["wait_us"]) / 1e6);
            local += cpu;
            remote += wait;
            *chains.entry(job["target"].as_str()).or_default() += cpu + wait;
        }
        Self { local, remote, longest_chain: chains.into_values().fold(0.0, f64::max) }
    }

    /// The time of the busier side, local or remote, plus the last file's longest chain of jobs.
    fn build_time(&self, workers: f64) -> f64 {
        FILES * (self.local / CORES).max(self.remote / workers) + self.longest_chain
    }
}

#[test]
fn more_workers_help_until_this_machine_is_the_limit() {
    let job = |target| serde_json::json!({"args": {"target": target, "cpu_ms": 1600, "remote": {"wait_us": 8e6}}});
    let costs = Costs::of(&[job("sm_80"), job("sm_90")]);
    assert_eq!(WORKERS.map(|workers| costs.build_time(workers).round()), [1010.0, 135.0, 110.0]);
}

//! offcc in front of nvcc, beside nvcc, `nvcc --threads`, ccache and sccache.
//!
//! Each file goes through a series of builds, and each tool keeps its cache through the series.
//! nvcc runs with `--keep`, which costs it nothing and gives the object that offcc's must equal.

use std::process::Command;
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Result, ensure};
use offcc_testkit::Server;

use super::BenchOptions;
use super::corpus::{self, Edit, Source};
use super::report::{Report, Target};
use super::timing::Timing;
use super::tool::{Kind, Tool};
use crate::harness::{Harness, cores};
use crate::language::{Language, nvcc_targets};
use crate::process::Run;

pub(super) const NAMES: [&str; 5] =
    ["nvcc-light", "nvcc-thrust", "nvcc-heavy", "nvcc-project", "nvcc-cluster"];

const HEAVY: &str = "matmul.cu";
/// A hit is too quick for one run to mean much.
const HIT_RUNS: usize = 10;

/// Positions among the contenders, whose first is offcc.
const NVCC: usize = 1;
const THREADS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// The first build.
    Cold,
    Nothing,
    Edit(Edit),
    AddArchitecture,
}

struct Contender<'a> {
    tool: Tool<'a>,
    has_threads: bool,
}

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    use Change::{AddArchitecture, Cold, Nothing};
    let light = || Ok(corpus::light_files(harness, Language::Cuda, 1)?.remove(0));
    let thrust = || corpus::copy(harness, "corpus/totals.cu");
    let heavy = || corpus::copy(harness, HEAVY);
    let mut series =
        |name, title, source: &dyn Fn() -> Result<Source>, archs, changes: &[Change]| {
            if !options.is_selected(name) {
                return Ok(());
            }
            let timings = time_series(harness, options, title, source, archs, changes)?;
            changes
                .iter()
                .zip(timings)
                .for_each(|(&it, timings)| judge(report, title, archs, it, &timings));
            anyhow::Ok(())
        };
    series("nvcc-light", "Light file", &light, 1, &[Cold, Nothing])?;
    series("nvcc-light", "Light file", &light, 3, &[Cold, Nothing])?;
    series("nvcc-thrust", "Thrust", &thrust, 1, &[Cold, Change::Edit(Edit::Kernel)])?;
    series(
        "nvcc-heavy",
        "Heavy kernels",
        &heavy,
        3,
        &[Cold, Change::Edit(Edit::Host), AddArchitecture],
    )?;
    if options.is_selected("nvcc-project") {
        project(harness, options, report)?;
    }
    if options.is_selected("nvcc-cluster") {
        cluster(harness, report)?;
    }
    Ok(())
}

fn judge(report: &mut Report, title: &str, archs: usize, change: Change, timings: &[Timing]) {
    let ccache = timings.iter().position(|timing| timing.name == Kind::Ccache.name());
    let (scenario, peer, factor) = match change {
        Change::Cold if archs == 1 => ("cold", Some(NVCC), 1.3),
        Change::Cold => ("cold", Some(THREADS), 1.0),
        Change::Nothing => ("unchanged", ccache, 1.0),
        Change::Edit(Edit::Kernel) => ("kernel edit", Some(THREADS), 2.5),
        Change::Edit(Edit::Host) => ("host edit", Some(THREADS), 4.0),
        Change::AddArchitecture => ("one more", Some(THREADS), 2.5),
    };
    let plural = if archs == 1 { "" } else { "s" };
    let case = format!("{title}, {archs} architecture{plural}, {scenario}");
    report.times(&case, timings);
    peer.into_iter()
        .for_each(|peer| report.check_speed(&case, &timings[0], &timings[peer], factor));
}

/// For each change, the times of the contenders that got through it.
fn time_series(
    harness: &Harness,
    options: &BenchOptions,
    title: &str,
    source: &dyn Fn() -> Result<Source>,
    first_archs: usize,
    changes: &[Change],
) -> Result<Vec<Vec<Timing>>> {
    let mut all = vec![Vec::new(); changes.len()];
    for _ in 0..options.runs {
        eprintln!("==> {title}");
        let (source, mut archs) = (source()?, first_archs);
        let contenders = Contender::all(harness, options)?;
        for (&change, timings) in changes.iter().zip(&mut all) {
            match change {
                Change::Edit(edit) => source.edit(harness, edit)?,
                Change::AddArchitecture => archs += 1,
                Change::Cold | Change::Nothing => {}
            }
            if timings.is_empty() {
                timings.extend(contenders.iter().map(Contender::timing));
            }
            for (contender, timing) in contenders.iter().zip(timings) {
                let has_cache = contender.tool.kind != Kind::Nvcc;
                for _ in 0..if change == Change::Nothing && has_cache { HIT_RUNS } else { 1 } {
                    contender.tool.time(title, contender.compiler(&source, archs), timing)?;
                }
            }
            ensure_same_object(&contenders, &source)?;
        }
    }
    all.iter_mut().for_each(|timings| timings.retain(|timing| timing.wall.count() > 0));
    Ok(all)
}

/// Light files for two architectures, one compile on each core.
fn project(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let sources = corpus::light_files(harness, Language::Cuda, options.files.unwrap_or(8))?;
    let case = format!("{} light files, 2 architectures, cold", sources.len());
    let mut timings = Vec::new();
    for _ in 0..options.runs {
        eprintln!("==> {case}");
        let mut contenders = Contender::all(harness, options)?;
        contenders.remove(THREADS);
        if timings.is_empty() {
            timings.extend(contenders.iter().map(Contender::timing));
        }
        for (contender, timing) in contenders.iter().zip(&mut timings) {
            let commands = sources.iter().map(|source| contender.compiler(source, 2)).collect();
            timing.record(|| run_on_all_cores(commands))?;
            contender.tool.drop_partial_cpu(timing);
        }
        sources.iter().try_for_each(|source| ensure_same_object(&contenders, source))?;
    }
    report.speed(&case, &timings, 1.25);
    let share = timings[0].cpu.median() / timings[NVCC].cpu.median();
    report.check_target(&format!("{case}: CPU over nvcc's"), share, Target::AtMost(1.0), "x");
    Ok(())
}

fn run_on_all_cores(commands: Vec<Command>) -> Result<()> {
    let queue = Mutex::new(commands);
    let next = || queue.lock().expect("no thread panics").pop();
    let work = || std::iter::from_fn(next).try_for_each(|mut command| command.read().map(drop));
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores()).map(|_| scope.spawn(work)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })
}

/// The server is on this machine, but its time is not counted as the client's.
fn cluster(harness: &Harness, report: &mut Report) -> Result<()> {
    eprintln!("==> Heavy kernels on a server");
    let (server, source) = (Server::start(), corpus::copy(harness, HEAVY)?);
    let new = |kind| anyhow::Ok(Contender { tool: Tool::new(harness, kind)?, has_threads: false });
    let contenders = [new(Kind::Offcc)?, new(Kind::Nvcc)?];
    let remote = |source, archs| {
        let mut command = contenders[0].compiler(source, archs);
        command.env("OFFCC_REMOTE", server.url()).env("OFFCC_REMOTE_FORCE", "1");
        command
    };
    // This sends the tools.
    let small = corpus::copy(harness, "saxpy.cu")?;
    remote(&small, 1).read()?;
    let mut timings = contenders.each_ref().map(Contender::timing);
    let commands = [remote(&source, 3), contenders[NVCC].compiler(&source, 3)];
    for (timing, mut command) in timings.iter_mut().zip(commands) {
        timing.record(|| command.read().map(drop))?;
    }
    ensure_same_object(&contenders, &source)?;
    let case = "Heavy kernels, 3 architectures, on a server";
    report.times(case, &timings);
    let share = 100.0 * (1.0 - timings[0].cpu.median() / timings[NVCC].cpu.median());
    let what = format!("{case}: share of nvcc's CPU that leaves the client");
    report.check_target(&what, share, Target::AtLeast(80.0), "%");
    Ok(())
}

fn ensure_same_object(contenders: &[Contender], source: &Source) -> Result<()> {
    let [ours, nvccs] = [0, NVCC].map(|index| fs::read(contenders[index].tool.object(source)));
    ensure!(ours? == nvccs?, "offcc's object for {} is not nvcc's", source.stem);
    Ok(())
}

impl<'a> Contender<'a> {
    /// Each with an empty cache.
    fn all(harness: &'a Harness, options: &BenchOptions) -> Result<Vec<Self>> {
        let caches =
            [Kind::Ccache, Kind::Sccache].into_iter().filter(|it| options.includes(it.name()));
        let kinds = [Kind::Offcc, Kind::Nvcc, Kind::Nvcc].into_iter().chain(caches).enumerate();
        let new = |(index, kind)| {
            Ok(Self { tool: Tool::new(harness, kind)?, has_threads: index == THREADS })
        };
        kinds.map(new).collect()
    }

    fn timing(&self) -> Timing {
        let threads =
            if self.has_threads { format!(" --threads {}", cores()) } else { String::new() };
        Timing::named(&format!("{}{threads}", self.tool.kind.name()))
    }

    fn compiler(&self, source: &Source, archs: usize) -> Command {
        let (mut command, object) = (self.tool.nvcc(), self.tool.object(source));
        command.args(nvcc_targets(Language::Cuda.archs(archs))).args(["-O3", "-c", &source.path]);
        command.args(["-MD", "-MF"]).arg(object.with_extension("d")).arg("-o").arg(object);
        if self.has_threads {
            command.arg(format!("--threads={}", cores()));
        } else if self.tool.kind == Kind::Nvcc {
            command.args(["--keep", "--keep-dir"]).arg(&self.tool.cache);
        }
        command
    }
}

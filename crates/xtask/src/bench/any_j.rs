//! Far more commands than the machine can take: under a limit on memory, and in a long queue.

use std::{fs, thread};

use anyhow::Result;

use super::BenchOptions;
use super::cgroup::Cgroup;
use super::corpus::{self, Build, Source};
use super::overhead::own_cpu;
use super::project::ninja;
use super::report::{Report, Target};
use super::timing::{Samples, Timing};
use super::tool::{Kind, Tool};
use crate::harness::{self, Harness, cores};
use crate::language::Language;
use crate::process::Run;
use crate::table::Table;

pub(super) const NAMES: [&str; 2] = ["memory-limit", "queue"];

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    if options.is_selected("memory-limit") {
        let light = corpus::light_files(harness, Language::Cuda, options.files.unwrap_or(32))?;
        within_limit(harness, report, "light files", &light)?;
        let heavy = (0..3).map(|number| {
            let stem = format!("totals-{number}");
            Ok(Source { stem, ..corpus::copy(harness, "corpus/totals.cu")? })
        });
        within_limit(harness, report, "Thrust files", &heavy.collect::<Result<Vec<_>>>()?)?;
    }
    if options.is_selected("queue") {
        queue(harness, report)?;
    }
    Ok(())
}

/// The limit is a quarter of what all passes need together. Every build has no cache and no history.
fn within_limit(
    harness: &Harness,
    report: &mut Report,
    title: &str,
    sources: &[Source],
) -> Result<()> {
    let build = Build { language: Language::Cuda, debug: false, archs: Language::Cuda.archs(1) };
    let clang = Tool::new(harness, Kind::Clang)?;
    // The first run brings the compiler's files into the page cache, outside the cgroup.
    let (mut one_file, unlimited) = (clang.compiler(build, &sources[0])?, Cgroup::new(None)?);
    one_file.read()?;
    unlimited.confine(&mut one_file)?;
    one_file.read()?;
    let limit = unlimited.peak()? * 2 * sources.len() as u64 / 4;
    let case = format!("{} {title} in {} MB", sources.len(), limit / 1_000_000);

    let mut timings = Vec::new();
    for jobs in [64, cores(), 1] {
        eprintln!("==> {case}, -j{jobs}");
        let (tool, cgroup) = (Tool::new(harness, Kind::Offcc)?, Cgroup::new(Some(limit))?);
        let (mut command, mut said) = (ninja(harness, &tool, build, sources, jobs)?, String::new());
        cgroup.confine(command.env("XDG_STATE_HOME", harness.folder()?))?;
        let mut timing = Timing::named(&format!("offcc, -j{jobs}"));
        timing.record(|| command.read().map(|text| said = text))?;
        tool.check(&clang, build, &sources[0])?;
        let kills = cgroup.kills()? as usize + said.matches("was killed").count();
        let what = format!("{case}, -j{jobs}: processes killed by the kernel or by offcc");
        report.check_target(&what, kills as f64, Target::AtMost(0.0), "");
        timings.push(timing);
    }
    report.times(&case, &timings);
    let best = timings[1].wall.median().min(timings[2].wall.median());
    let what = format!("{case}: time of -j64 over the best other");
    report.check_target(&what, timings[0].wall.median() / best, Target::AtMost(1.1), "x");

    let (mut command, cgroup) =
        (ninja(harness, &clang, build, sources, 64)?, Cgroup::new(Some(limit))?);
    cgroup.confine(&mut command)?;
    let verdict = if command.read().is_ok() { "succeeds" } else { "fails" };
    println!("{case}: with Clang alone, -j64 {verdict}, after {} kills.\n", cgroup.kills()?);
    Ok(())
}

/// The CPU time of each driver's own process, when all commands start at once.
fn queue(harness: &Harness, report: &mut Report) -> Result<()> {
    let mut table = Table::new(&["Commands at once", "Driver's CPU: median (range)"]);
    let mut medians = Vec::new();
    for count in [2 * cores(), 256] {
        eprintln!("==> {count} commands at once");
        let (folder, cache) = (harness.folder()?, harness.folder()?);
        let compile = |number: usize| {
            let source = folder.join(format!("{number}.cu"));
            fs::write(&source, format!("int number = {number};\n"))?;
            let mut offcc = harness.offcc_clang();
            offcc.args(Language::Cuda.flags(&["sm_80"])).args(["-nogpuinc", "-nogpulib", "-c"]);
            own_cpu(harness::use_cache(&mut offcc, &cache).current_dir(&folder).arg(source))
        };
        // This one hashes the toolchain.
        compile(count)?;
        let cpu = thread::scope(|scope| {
            let threads = Vec::from_iter((0..count).map(|it| scope.spawn(move || compile(it))));
            threads
                .into_iter()
                .map(|it| it.join().expect("no thread panics"))
                .collect::<Result<Samples>>()
        })?;
        table.row(&[&count.to_string(), &cpu.show()]);
        medians.push(cpu.median());
    }
    println!("{table}");
    let what = "The driver's CPU among 256 commands over that among a few";
    report.check_target(what, medians[1] / medians[0], Target::AtMost(1.5), "x");
    Ok(())
}

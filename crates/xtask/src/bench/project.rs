//! Builds a project of light files with ninja, one job per core, from empty caches.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use offcc_testkit::program;

use super::BenchOptions;
use super::chart::Row;
use super::corpus::{self, Build, Source};
use super::report::Report;
use super::timing::Timing;
use super::tool::{self, Kind, Tool};
use crate::harness::{Harness, cores};
use crate::language::Language;
use crate::process::Run;

const FILES: usize = 20;

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    tool::print_cache_versions(harness, options)?;
    let files = options.files.unwrap_or(FILES);
    for build in Build::all(options, 2) {
        let (language, level) = (build.language, build.level());
        let case = format!("{}, {level}, ninja -j{}, files: {files}", language.name(), cores());
        eprintln!("==> {case}");
        let sources = corpus::light_files(harness, language, files)?;
        let timings = measure(harness, options, &case, build, &sources).context(case.clone())?;
        report.speed(&case, &timings, 2.5);
        if language == Language::Cuda {
            let title = format!("Build {files} light files, empty cache");
            report.chart.add(Row::Project, &title, build, timings);
        }
    }
    Ok(())
}

fn measure(
    harness: &Harness,
    options: &BenchOptions,
    case: &str,
    build: Build,
    sources: &[Source],
) -> Result<Vec<Timing>> {
    // Warm the page cache, or the first tool to be timed would pay for reading compilers and
    // headers.
    let one_arch = Build { archs: &build.archs[..1], ..build };
    Tool::new(harness, Kind::OffccWithoutCache)?.compiler(one_arch, &sources[0])?.read()?;

    let kinds = [vec![Kind::Offcc], Kind::peers(options, build.language)].concat();
    let mut timings: Vec<_> = kinds.iter().map(|kind| Timing::named(kind.name())).collect();
    for round in 0..options.runs {
        let tools =
            kinds.iter().map(|&kind| Tool::new(harness, kind)).collect::<Result<Vec<_>>>()?;
        for index in (0..tools.len()).map(|turn| (round + turn) % tools.len()) {
            let failed_before = timings[index].wall.count() < round;
            if !failed_before {
                let tool = &tools[index];
                tool.time(
                    case,
                    ninja(harness, tool, build, sources, cores())?,
                    &mut timings[index],
                )?;
            }
        }
        sources.iter().try_for_each(|source| tools[0].check(&tools[1], build, source))?;
    }
    timings.retain(|timing| timing.wall.count() == options.runs);
    Ok(timings)
}

pub(super) fn ninja(
    harness: &Harness,
    tool: &Tool,
    build: Build,
    sources: &[Source],
    jobs: usize,
) -> Result<Command> {
    let mut text = format!("builddir = {}\n", harness.relative(&tool.outputs)?);
    text += "rule compile\n  command = $line\n  depfile = $out.d\n  deps = gcc\n";
    for source in sources {
        let words = tool.words(build, source)?;
        let line = shlex::try_join(words.iter().map(String::as_str))?.replace('$', "$$");
        let object = harness.relative(&tool.object(source))?;
        text += &format!("build {object}: compile {}\n  line = {line}\n", source.path);
    }
    let file = tool.outputs.join("build.ninja");
    fs::write(&file, text)?;
    let mut ninja = tool.command(&program("ninja"));
    ninja.arg("-f").arg(file).arg("--quiet").arg(format!("-j{jobs}"));
    Ok(ninja)
}

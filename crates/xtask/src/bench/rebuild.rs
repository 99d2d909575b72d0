//! Compiles one file after an edit, unchanged, and with an empty cache.
//!
//! For Clang, nvcc, ccache and sccache (the peers), an edited file is as much work as a first
//! compile. So each compiles one new version of the file per round, and that time is used for all
//! these scenarios. Clang's output is also what offcc's is checked against.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::BenchOptions;
use super::chart::Row;
use super::corpus::{self, Build, Edit, Source};
use super::report::{Report, Target};
use super::timing::{Timing, time_interleaved};
use super::tool::{self, Kind, Tool};
use crate::harness::Harness;
use crate::language::Language;
use crate::process::Run;

pub(super) const SCENARIOS: [&str; 4] = ["edit-kernel", "edit-host", "unchanged", "one-file"];

/// How many edits follow the first one in each round.
const LATER_EDITS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum File {
    Light,
    Thrust,
    Templates,
}

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    tool::print_cache_versions(harness, options)?;
    let builds = Build::all(options, 3);
    let cuda = Vec::from_iter(builds.iter().filter(|build| build.language == Language::Cuda));
    let mut cases = Vec::from_iter(builds.iter().map(|&build| (File::Light, build)));
    if options.includes("thrust") {
        cases.extend(cuda.iter().map(|&&build| (File::Thrust, build)));
    }
    if options.includes("templates")
        && let Some(&&build) = cuda.first()
    {
        cases.push((File::Templates, build));
    }
    for (file, build) in cases {
        let mut case = Case::new(harness, options, file, build)?;
        case.run(report).with_context(|| case.name.clone())?;
        report.flush();
    }
    Ok(())
}

/// One file with one set of flags.
struct Case<'a> {
    harness: &'a Harness,
    options: &'a BenchOptions,
    name: String,
    file: File,
    build: Build,
    source: Source,
    edit: Edit,
    /// The peers, Clang first, each with its time for an edited file. All have compiled the current text.
    peers: Vec<(Tool<'a>, Timing)>,
}

impl<'a> Case<'a> {
    fn new(
        harness: &'a Harness,
        options: &'a BenchOptions,
        file: File,
        build: Build,
    ) -> Result<Self> {
        let (name, source, edit) = match file {
            File::Light => {
                let source = corpus::light_files(harness, build.language, 1)?.remove(0);
                (format!("Light {}", build.language.name()), source, Edit::Kernel)
            }
            File::Thrust => {
                ("Thrust".into(), corpus::copy(harness, "corpus/totals.cu")?, Edit::Host)
            }
            File::Templates => {
                ("Templates".into(), corpus::copy(harness, "matmul.cu")?, Edit::Host)
            }
        };
        let name = format!("{name}, {}", build.level());
        let peer = |kind: Kind| Ok((Tool::new(harness, kind)?, Timing::named(kind.name())));
        let peers = Kind::peers(options, build.language).into_iter().map(peer);
        let peers = peers.collect::<Result<_>>()?;
        Ok(Self { harness, options, name, file, build, source, edit, peers })
    }

    fn run(&mut self, report: &mut Report) -> Result<()> {
        let edits = if self.edit == Edit::Kernel { "edit-kernel" } else { "edit-host" };
        let [edits, unchanged, one_file] =
            [edits, "unchanged", "one-file"].map(|name| self.options.is_selected(name));
        // The offcc whose cache holds the current text.
        let mut warm = None;
        if edits {
            warm = Some(self.edits(report)?);
        } else if unchanged || one_file {
            for _ in 0..self.options.runs {
                self.source.edit(self.harness, self.edit)?;
                self.time_peers()?;
            }
        }
        if one_file {
            warm = Some(self.empty_cache(report)?);
        }
        if unchanged {
            self.unchanged(warm.map_or_else(|| Tool::new(self.harness, Kind::Offcc), Ok)?, report)?;
        }
        Ok(())
    }

    fn edits(&mut self, report: &mut Report) -> Result<Tool<'a>> {
        let what = if self.edit == Edit::Kernel { "a kernel" } else { "host code" };
        eprintln!("==> {}: editing {what}", self.name);
        let (mut first, mut later) = (Timing::named("offcc"), Timing::named("offcc"));
        let offcc = repeat(self.options.runs, |_| {
            let offcc = Tool::new(self.harness, Kind::Offcc)?;
            offcc.compiler(self.build, &self.source)?.read()?;
            self.time_edit(&offcc, &mut first)?;
            for _ in 0..LATER_EDITS {
                self.time_edit(&offcc, &mut later)?;
            }
            self.time_peers()?;
            self.check(&offcc)?;
            Ok(offcc)
        })?;

        for (when, offcc) in [("first edit", &first), ("later edits", &later)] {
            let case = format!("{}: {when} of {what}", self.name);
            let timings = self.with_peer_timings(vec![offcc.clone()]);
            match self.file {
                _ if when == "first edit" => report.speed(&case, &timings, 0.95),
                File::Light => report.speed(&case, &timings, 5.0),
                File::Thrust => report.speed(&case, &timings, 8.0),
                File::Templates => report.times(&case, &timings),
            }
        }
        first.name = "offcc, first edit".into();
        let timings = self.with_peer_timings(vec![later, first]);
        match self.file {
            File::Light => {
                self.chart(report, Row::Kernel, "Edit a kernel in a light file", timings)
            }
            File::Thrust => {
                self.chart(report, Row::Host, "Edit host code in a Thrust file", timings)
            }
            File::Templates => {}
        }
        Ok(offcc)
    }

    fn empty_cache(&self, report: &mut Report) -> Result<Tool<'a>> {
        let case = format!("{}: empty cache", self.name);
        eprintln!("==> {case}");
        let kinds = [Kind::Offcc, Kind::OffccWithoutCache];
        let mut timings = kinds.map(|kind| Timing::named(kind.name()));
        let offcc = repeat(self.options.runs, |round| {
            let tools = [Tool::new(self.harness, kinds[0])?, Tool::new(self.harness, kinds[1])?];
            for index in [round % 2, 1 - round % 2] {
                self.time(&tools[index], &mut timings[index])?;
                self.check(&tools[index])?;
            }
            let [offcc, _] = tools;
            Ok(offcc)
        })?;

        let ratio = timings[0].wall.median() / timings[1].wall.median();
        let timings = self.with_peer_timings(timings.into());
        report.times(&case, &timings);
        report.check_target(
            &format!("{case}: time over cache off"),
            ratio,
            Target::AtMost(1.1),
            "x",
        );
        if self.file == File::Light {
            self.chart(report, Row::OneFile, "One light file, empty cache", timings);
        }
        Ok(offcc)
    }

    fn unchanged(&self, offcc: Tool, report: &mut Report) -> Result<()> {
        let case = format!("{}: nothing changed", self.name);
        // A cache that gets no hit would only compile again, so its time for an edit is reused.
        let (mut caches, mut others) = (Vec::new(), Vec::new());
        for (tool, timing) in &self.peers {
            if !tool.kind.is_other_cache() {
                others.push(timing.clone());
            } else if self.hits(tool)? {
                caches.push(tool);
            } else {
                others.push(Timing { name: format!("{}, no hit", timing.name), ..timing.clone() });
            }
        }
        offcc.compiler(self.build, &self.source)?.read()?;
        let tools = [vec![&offcc], caches].concat();
        let timed = |tool: &&Tool| tool.timed_command(tool.kind.name(), self.build, &self.source);
        let mut commands = tools.iter().map(timed).collect::<Result<Vec<_>>>()?;
        time_interleaved(&case, &mut commands, self.options.runs)?;
        self.check(&offcc)?;

        let mut timings: Vec<_> = commands.into_iter().map(|c| c.timing).collect();
        for (tool, timing) in tools.iter().zip(&mut timings) {
            tool.drop_partial_cpu(timing);
        }
        timings.extend(others);
        report.times(&case, &timings);
        if let Some(ccache) = tools.iter().position(|tool| tool.kind == Kind::Ccache) {
            report.check_speed(&case, &timings[0], &timings[ccache], 1.0);
        }
        Ok(())
    }

    fn time_edit(&self, offcc: &Tool, timing: &mut Timing) -> Result<()> {
        let before = fs::read(offcc.object(&self.source))?;
        self.source.edit(self.harness, self.edit)?;
        self.time(offcc, timing)?;
        ensure!(fs::read(offcc.object(&self.source))? != before, "an edit changed no code");
        Ok(())
    }

    fn time_peers(&mut self) -> Result<()> {
        for (tool, mut timing) in std::mem::take(&mut self.peers) {
            if self.time(&tool, &mut timing)? {
                self.peers.push((tool, timing));
            }
        }
        Ok(())
    }

    fn time(&self, tool: &Tool, timing: &mut Timing) -> Result<bool> {
        tool.time(&self.name, tool.compiler(self.build, &self.source)?, timing)
    }

    fn hits(&self, cache: &Tool) -> Result<bool> {
        ensure!(cache.hits()? == 0, "{} had a hit on a new text", cache.kind.name());
        cache.compiler(self.build, &self.source)?.read()?;
        Ok(cache.hits()? > 0)
    }

    fn check(&self, offcc: &Tool) -> Result<()> {
        offcc.check(&self.peers[0].0, self.build, &self.source)
    }

    fn with_peer_timings(&self, mut timings: Vec<Timing>) -> Vec<Timing> {
        timings.extend(self.peers.iter().map(|(_, timing)| timing.clone()));
        timings
    }

    fn chart(&self, report: &mut Report, row: Row, title: &str, timings: Vec<Timing>) {
        if self.build.language == Language::Cuda {
            report.chart.add(row, title, self.build, timings);
        }
    }
}

/// Returns the last round's result.
fn repeat<T>(rounds: usize, mut round: impl FnMut(usize) -> Result<T>) -> Result<T> {
    for index in 0..rounds - 1 {
        round(index)?;
    }
    round(rounds - 1)
}

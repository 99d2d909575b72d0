//! offcc and its peers as a build uses them: a compiler, with a cache of its own if it has one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use offcc_testkit::{Llvm, nvcc_13};
use serde_json::Value;

use super::BenchOptions;
use super::corpus::{Build, Source};
use super::sccache::Server;
use super::timing::{TimedCommand, Timing};
use crate::harness::{self, Harness, cores};
use crate::language::Language;
use crate::process::Run;
use crate::setup;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Offcc,
    OffccWithoutCache,
    Clang,
    Ccache,
    Sccache,
    Nvcc,
}

impl Kind {
    /// The peers for `language` that the user did not leave out, Clang first.
    pub(super) fn peers(options: &BenchOptions, language: Language) -> Vec<Self> {
        [Self::Clang, Self::Ccache, Self::Sccache, Self::Nvcc]
            .into_iter()
            .filter(|kind| options.includes(kind.name()))
            .filter(|&kind| kind != Self::Nvcc || language == Language::Cuda)
            .collect()
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Offcc => "offcc",
            Self::OffccWithoutCache => "offcc, cache off",
            Self::Clang => "Clang",
            Self::Ccache => "ccache",
            Self::Sccache => "sccache",
            Self::Nvcc => "nvcc",
        }
    }

    pub(super) fn is_other_cache(self) -> bool {
        matches!(self, Self::Ccache | Self::Sccache)
    }
}

pub(super) fn print_cache_versions(harness: &Harness, options: &BenchOptions) -> Result<()> {
    for kind in Kind::peers(options, Language::Cuda).into_iter().filter(|k| k.is_other_cache()) {
        let version =
            harness.command(setup::compiler_cache(kind.name())?).arg("--version").read()?;
        println!("Peer: {}, launching Clang.\n", version.lines().next().unwrap_or_default());
    }
    Ok(())
}

pub(super) struct Tool<'a> {
    pub(super) kind: Kind,
    pub(super) cache: PathBuf,
    pub(super) outputs: PathBuf,
    harness: &'a Harness,
    program: PathBuf,
    server: Option<Server>,
}

impl<'a> Tool<'a> {
    /// The tool starts with an empty cache.
    pub(super) fn new(harness: &'a Harness, kind: Kind) -> Result<Self> {
        let program = match kind {
            Kind::Offcc | Kind::OffccWithoutCache => harness.offcc_binary().into(),
            Kind::Clang => Llvm::V22.tool("clang++"),
            Kind::Ccache | Kind::Sccache => setup::compiler_cache(kind.name())?,
            Kind::Nvcc => nvcc_13(),
        };
        let (cache, outputs) = (harness.folder()?, harness.folder()?);
        let server = (kind == Kind::Sccache).then(|| Server::start(harness, &program, &cache));
        Ok(Self { kind, cache, outputs, harness, program, server: server.transpose()? })
    }

    /// `program`, with the variables that name this tool's cache.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = self.harness.command(program);
        if self.kind == Kind::Offcc {
            harness::use_cache(&mut command, &self.cache);
        } else if self.kind == Kind::Ccache {
            command.env("CCACHE_DIR", &self.cache);
        } else if let Some(server) = &self.server {
            server.configure_client(&mut command);
        }
        command
    }

    /// nvcc itself, or this tool in front of it.
    pub(super) fn nvcc(&self) -> Command {
        let mut command = self.command(&self.program);
        command.args((self.kind != Kind::Nvcc).then(nvcc_13));
        command
    }

    pub(super) fn object(&self, source: &Source) -> PathBuf {
        self.outputs.join(format!("{}.o", source.stem))
    }

    /// The program and arguments that compile `source`, with a depfile as CMake asks for one.
    pub(super) fn words(&self, build: Build, source: &Source) -> Result<Vec<String>> {
        let mut words = vec![self.program.display().to_string()];
        if !matches!(self.kind, Kind::Clang | Kind::Nvcc) {
            words.push(Llvm::V22.tool("clang++").display().to_string());
        }
        let nvcc = self.kind == Kind::Nvcc;
        words.extend(if nvcc { build.nvcc_flags() } else { build.clang_flags(source) });
        let object = self.harness.relative(&self.object(source))?;
        let depfile = format!("{object}.d");
        let files = ["-MD", "-MT", &object, "-MF", &depfile, "-o", &object, "-c", &source.path];
        words.extend(files.map(String::from));
        Ok(words)
    }

    /// Compiles one file with every core to itself.
    pub(super) fn compiler(&self, build: Build, source: &Source) -> Result<Command> {
        let mut command = self.command(&self.program);
        command.args(&self.words(build, source)?[1..]);
        command.args((self.kind == Kind::Nvcc).then(|| format!("--threads={}", cores())));
        Ok(command)
    }

    pub(super) fn timed_command(
        &self,
        name: &str,
        build: Build,
        source: &Source,
    ) -> Result<TimedCommand> {
        Ok(TimedCommand::writing_to(self.outputs.clone(), name, self.compiler(build, source)?))
    }

    /// Times `command`. If ccache or sccache fails on it, prints the error and returns false.
    pub(super) fn time(&self, case: &str, mut command: Command, into: &mut Timing) -> Result<bool> {
        match into.record(|| command.read().map(drop)) {
            Err(error) if self.kind.is_other_cache() => {
                let message = error.to_string();
                let cause = message.lines().find(|line| line.contains("error")).unwrap_or(&message);
                println!("{case}: {} fails with `{cause}`.\n", self.kind.name());
                Ok(false)
            }
            outcome => {
                self.drop_partial_cpu(into);
                outcome.map(|()| true)
            }
        }
    }

    /// Drops the CPU time of sccache, which would leave out the work of its server.
    pub(super) fn drop_partial_cpu(&self, timing: &mut Timing) {
        if self.server.is_some() {
            timing.cpu = Default::default();
        }
    }

    /// How many hits ccache or sccache has counted.
    pub(super) fn hits(&self) -> Result<u64> {
        let mut command = self.command(&self.program);
        if self.kind == Kind::Ccache {
            let counters = command.arg("--print-stats").read()?;
            let counters = counters.lines().filter_map(|line| line.split_once('\t'));
            let hits = counters.filter(|(name, _)| name.ends_with("_cache_hit"));
            return hits.map(|(_, count)| Ok(count.parse::<u64>()?)).sum();
        }
        let json = command.args(["--show-stats", "--stats-format=json"]).read()?;
        let json: Value = serde_json::from_str(&json)?;
        let counts = json["stats"]["cache_hits"]["counts"].as_object();
        Ok(counts.context("sccache counts no hits")?.values().filter_map(Value::as_u64).sum())
    }

    /// Fails unless the last compile of `source` made the same device code as `clang`'s.
    pub(super) fn check(&self, clang: &Self, build: Build, source: &Source) -> Result<()> {
        let objects = [&*self.object(source), &*clang.object(source)];
        let same = build.language.compare(self.harness, objects, build.archs);
        same.with_context(|| format!("{}, compiled by {}", source.stem, self.kind.name()))
    }
}

//! A folder with a cache of its own, in which offcc and Clang build the same commands.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use offcc_testkit::{Finished, Llvm, Sandbox};
use serde_json::Value;

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");

// Each of these is one pass.
pub(crate) const PTX: &str = "-x cuda --offload-arch=sm_80 --cuda-device-only -O2 -S";
pub(crate) const GCN: &str = "-x hip --offload-arch=gfx90a --cuda-device-only -O2 -S";
pub(crate) const HOST: &str = "-x hip --offload-arch=gfx90a --cuda-host-only -O2 -c";
// And these make whole objects.
pub(crate) const CUDA: &str = "-x cuda --offload-arch=sm_80 -O2 -c";
pub(crate) const HIP: &str = "-x hip --offload-arch=gfx90a -O2 -c";
pub(crate) const OPENMP: &str =
    "-x c++ -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -Wno-attributes -O2 -c";

/// Stands in for the toolkits' headers.
pub(crate) const RUNTIME: &str = include_str!("../link/gpu.h");

pub(crate) struct Project {
    sandbox: Sandbox,
    pub llvm: Llvm,
    /// The working folder of commands.
    pub folder: PathBuf,
    pub variables: BTreeMap<&'static str, String>,
    /// Flags that every command starts with.
    pub flags: Vec<String>,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    pub(crate) fn new() -> Self {
        Self::with(Llvm::V22)
    }

    pub(crate) fn with(llvm: Llvm) -> Self {
        let sandbox = Sandbox::default();
        let cache = sandbox.path("../cache").display().to_string();
        let mut flags = llvm.cuda_flags();
        flags.extend(["-Qunused-arguments", "-nogpuinc", "-nogpulib", "-cuid=a"].map(String::from));
        let variables = [("OFFCC_CACHE_DIR", cache)].into();
        Self { folder: sandbox.path(""), sandbox, llvm, variables, flags }
    }

    /// Writes `text` after the runtime's declarations.
    pub(crate) fn source(&self, name: &str, text: &str) {
        self.write(name, format!("{RUNTIME}\n{text}\n"));
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.variables.insert(name, value.as_ref().to_str().unwrap().into());
    }

    pub(crate) fn start(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.current_dir(&self.folder).envs(&self.variables);
        command
    }

    /// Clang's path and its arguments. `line` is quoted as for a shell.
    pub(crate) fn words(&self, line: &str) -> Vec<String> {
        let clang = self.llvm.tool("clang++").display().to_string();
        let output = vec!["-o".into(), "out".into()];
        [vec![clang], self.flags.clone(), output, shlex::split(line).unwrap()].concat()
    }

    pub(crate) fn offcc(&self, line: &str) -> Finished {
        Finished::of(self.start(OFFCC).args(self.words(line)))
    }

    pub(crate) fn clang(&self, line: &str) -> Finished {
        let words = self.words(line);
        Finished::of(self.start(&words[0]).args(&words[1..]))
    }

    pub(crate) fn explain(&self, line: &str) -> String {
        let mut command = self.start(OFFCC);
        Finished::of(command.args(["cache", "explain"]).args(self.words(line))).ok().stdout()
    }

    pub(crate) fn stats(&self) -> Value {
        let stats = Finished::of(self.start(OFFCC).args(["cache", "stats", "--json"])).ok();
        serde_json::from_slice(&stats.output.stdout).unwrap()
    }

    pub(crate) fn run_and_count(&self, command: &mut Command) -> (Counters, Finished) {
        let (before, finished) = (self.stats(), Finished::of(command));
        (Counters { before, after: self.stats() }, finished)
    }

    /// Builds with offcc alone.
    #[track_caller]
    pub(crate) fn build(&self, line: &str) -> Counters {
        let (counters, finished) = self.run_and_count(self.start(OFFCC).args(self.words(line)));
        finished.ok();
        counters
    }

    /// Builds with both, and asserts that they succeed with the same results.
    #[track_caller]
    pub(crate) fn check(&self, line: &str) -> Counters {
        let (counters, ours) = self.run_and_count(self.start(OFFCC).args(self.words(line)));
        let (ours, theirs) = (self.take(ours), self.take(self.clang(line).ok()));
        assert_eq!(ours.difference(&theirs), None, "{line}");
        counters
    }

    /// Removes the files `out` and `out.d` that a command has written.
    pub(crate) fn take(&self, finished: Finished) -> Built {
        let take = |name| {
            let path = self.folder.join(name);
            fs::read(&path).inspect(|_| fs::remove_file(&path).unwrap()).unwrap_or_default()
        };
        let depfile = take("out.d");
        let names = depfile.split(u8::is_ascii_whitespace).filter(|word| *word != b"\\");
        Built {
            succeeded: finished.output.status.success(),
            diagnostics: without_own_remarks(&finished.stderr()),
            output: take("out"),
            dependencies: names.map(|name| name.escape_ascii().to_string()).collect(),
        }
    }
}

/// offcc says which pass a message is from, and which one failed.
fn without_own_remarks(stderr: &str) -> String {
    let lines = stderr.split("offcc: error: the compile").next().unwrap().split_inclusive('\n');
    lines.filter(|line| !line.starts_with("offcc: note: when compiling")).collect()
}

pub(crate) struct Built {
    pub succeeded: bool,
    pub diagnostics: String,
    pub output: Vec<u8>,
    dependencies: BTreeSet<String>,
}

impl Built {
    pub(crate) fn difference(&self, clang: &Self) -> Option<String> {
        if (self.succeeded, &self.diagnostics) != (clang.succeeded, &clang.diagnostics) {
            Some(format!("offcc says:\n{}\nClang says:\n{}", self.diagnostics, clang.diagnostics))
        } else if self.succeeded && self.dependencies != clang.dependencies {
            let names = self.dependencies.symmetric_difference(&clang.dependencies);
            Some(format!("only one depfile has {:?}", Vec::from_iter(names)))
        } else {
            (self.output != clang.output).then(|| "the code differs".into())
        }
    }
}

/// What one command added to the statistics.
pub(crate) struct Counters {
    before: Value,
    after: Value,
}

impl Counters {
    fn count(&self, kind: &str, field: &str) -> u64 {
        let read = |stats: &Value| stats["kinds"][kind][field].as_u64().unwrap_or(0);
        read(&self.after) - read(&self.before)
    }

    pub(crate) fn hits(&self, kind: &str) -> u64 {
        self.count(kind, "hits")
    }

    pub(crate) fn runs(&self, kind: &str) -> u64 {
        self.count(kind, "misses") + self.count(kind, "uncached")
    }

    /// The kinds of work that were done, sorted.
    pub(crate) fn ran(&self) -> Vec<&str> {
        let kinds = self.after["kinds"].as_object().unwrap().keys();
        kinds.map(String::as_str).filter(|kind| self.runs(kind) > 0).collect()
    }

    /// Why jobs were not cached, one a line.
    pub(crate) fn reasons(&self) -> String {
        let reasons = self.after["uncached_reasons"].as_object().unwrap().iter();
        let new = reasons.filter(|(why, count)| self.before["uncached_reasons"][why] != **count);
        new.map(|(why, _)| format!("{why}\n")).collect()
    }
}

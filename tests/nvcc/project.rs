//! A folder with a cache of its own, in which offcc and nvcc build the same commands.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use offcc_testkit::{Finished, Sandbox, Tier, nvcc_12, nvcc_13};
use serde_json::Value;

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");
pub(crate) const TWO_ARCHS: &str =
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]";
pub(crate) const SOURCE: &str = "__global__ void kernel(int *x) { *x = 1; }
void launch(int *x) { kernel<<<1, 2>>>(x); }\n";

/// The releases for one of several cases: they take turns, and in the long tier each case gets both.
pub(crate) fn releases(case: usize) -> Vec<PathBuf> {
    let both = vec![nvcc_13(), nvcc_12()];
    Tier::current().pick(vec![both[case % 2].clone()], both)
}

pub(crate) struct Project {
    sandbox: Sandbox,
    pub(crate) nvcc: PathBuf,
    pub(crate) variables: BTreeMap<&'static str, OsString>,
    /// Flags that every command starts with.
    pub(crate) flags: Vec<OsString>,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    /// It holds [`SOURCE`] as `a.cu`.
    pub(crate) fn new(nvcc: PathBuf) -> Self {
        let mut project = Self::with_real_runtime(nvcc);
        project.write("../small/cuda_runtime.h", include_str!("small_runtime.h"));
        project
            .flags
            .extend(["-I../small", "-Xcompiler=-D__COMMON_FUNCTIONS_H__"].map(OsString::from));
        project
    }

    pub(crate) fn with_real_runtime(nvcc: PathBuf) -> Self {
        let sandbox = Sandbox::default();
        sandbox.write("a.cu", SOURCE);
        // The wheels keep their libraries where nvcc does not look.
        let libraries = nvcc_13().with_file_name("../lib");
        let mut flags = vec!["-Wno-deprecated-gpu-targets".into()];
        flags.extend((nvcc == nvcc_13()).then(|| format!("-L{}", libraries.display()).into()));
        Self { sandbox, nvcc, variables: BTreeMap::new(), flags }
    }

    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.insert(name, value.into());
    }

    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read_text(name);
        assert!(text.contains(old), "{name} lacks {old:?}");
        self.write(name, text.replace(old, new));
    }

    pub(crate) fn start(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.envs(&self.variables).env("OFFCC_TRACE", self.path("../trace.json"));
        command
    }

    /// `line` is quoted as for a shell.
    pub(crate) fn offcc(&self, line: &str) -> Command {
        let mut command = self.start(OFFCC);
        command.arg(&self.nvcc).args(&self.flags).args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn plain(&self, line: &str) -> Command {
        let mut command = self.start(&self.nvcc);
        command.args(&self.flags).args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn explain(&self, line: &str) -> String {
        let mut command = self.start(OFFCC);
        Finished::of(command.args(["cache", "explain"]).args(self.offcc(line).get_args()))
            .ok()
            .stdout()
    }

    pub(crate) fn stats(&self) -> Value {
        serde_json::from_str(&self.run(OFFCC, ["cache", "stats", "--json"]).ok().stdout()).unwrap()
    }

    /// Builds with both, and asserts that they succeed, print the same and write the same.
    #[track_caller]
    pub(crate) fn check(&self, line: &str) -> Work {
        self.check_with(line, &[])
    }

    #[track_caller]
    pub(crate) fn check_with(&self, line: &str, more: &[&OsStr]) -> Work {
        let (ours, theirs, work) = self.build_both(line, more);
        assert_eq!(theirs.code, Some(0), "{line}: {}", theirs.stderr);
        ours.assert_same_files(&theirs, line);
        assert_eq!(ours.stderr, theirs.stderr, "{line}");
        work
    }

    /// offcc must plan the command. The files of both are removed.
    #[track_caller]
    pub(crate) fn build_both(&self, line: &str, more: &[&OsStr]) -> (Built, Built, Work) {
        let (ours, work) = self.build(self.offcc(line).args(more));
        let before = self.all_files();
        let finished = Finished::of(self.plain(line).args(more).arg("--keep"));
        let mut theirs = self.take_new_files(&before, &finished);
        if !line.contains("-keep") {
            theirs.files.retain(|name, _| ours.files.contains_key(name) || !is_intermediate(name));
        }
        (ours, theirs, work)
    }

    #[track_caller]
    pub(crate) fn build(&self, offcc: &mut Command) -> (Built, Work) {
        let _ = fs::remove_file(self.path("../trace.json"));
        let (before, stats) = (self.all_files(), self.stats());
        let finished = Finished::unless_handed_over(offcc);
        let finished =
            finished.unwrap_or_else(|| panic!("handed over: {offcc:?} {}", self.stats()));
        self.assert_no_litter();
        let events: Vec<Value> = serde_json::from_slice(&self.read("../trace.json")).unwrap();
        (
            self.take_new_files(&before, &finished),
            Work { events, before: stats, after: self.stats() },
        )
    }

    fn all_files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.path("")]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() { folders.push(path) } else { files.push(path) }
            }
        }
        files
    }

    fn take_new_files(&self, before: &[PathBuf], finished: &Finished) -> Built {
        let mut files = BTreeMap::new();
        for path in self.all_files().into_iter().filter(|path| !before.contains(path)) {
            files
                .insert(path.strip_prefix(self.path("")).unwrap().into(), fs::read(&path).unwrap());
            fs::remove_file(path).unwrap();
        }
        let (stdout, stderr) = (finished.stdout(), finished.stderr());
        Built { code: finished.output.status.code(), stdout, stderr, files }
    }
}

/// Tests give their outputs names that start with `out`, or that end as an object's or a depfile's.
fn is_intermediate(path: &Path) -> bool {
    let name = path.file_name().unwrap().to_string_lossy();
    let is_named = name.starts_with("out") && name.matches('.').count() <= 1 && !name.contains('_');
    !(is_named && !name.ends_with(".fatbin") || name.ends_with(".d"))
}

pub(crate) struct Built {
    pub(crate) code: Option<i32>,
    stdout: String,
    pub(crate) stderr: String,
    pub(crate) files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Built {
    #[track_caller]
    pub(crate) fn assert_same_files(&self, nvcc: &Self, context: &str) {
        assert_eq!(self.code, nvcc.code, "{context}: {}", self.stderr);
        assert_eq!(self.stdout, nvcc.stdout, "{context}");
        assert_eq!(
            Vec::from_iter(self.files.keys()),
            Vec::from_iter(nvcc.files.keys()),
            "{context}"
        );
        assert!(self.code != Some(0) || !self.files.is_empty() || !self.stdout.is_empty());
        for (name, contents) in &self.files {
            assert!(*contents == nvcc.files[name], "{context}: {} differs", name.display());
        }
    }
}

/// What offcc did for one command.
pub(crate) struct Work {
    events: Vec<Value>,
    before: Value,
    after: Value,
}

impl Work {
    pub(crate) fn jobs(&self) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(|event| event["args"]["cache"].is_string())
    }

    /// The labels of the jobs that were not replayed and that start with `step`, sorted.
    pub(crate) fn ran(&self, step: &str) -> Vec<&str> {
        let ran = self.jobs().filter(|job| job["args"]["cache"] != "hit");
        let labels = ran.map(|job| job["name"].as_str().unwrap());
        let mut labels = Vec::from_iter(labels.filter(|label| label.starts_with(step)));
        labels.sort();
        labels
    }

    pub(crate) fn hits(&self, kind: &str) -> u64 {
        let read = |stats: &Value| stats["kinds"][kind]["hits"].as_u64().unwrap_or(0);
        read(&self.after) - read(&self.before)
    }
}

//! A scratch project with small sources that need no runtime headers.

use std::ffi::OsString;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use offcc_testkit::{Finished, Llvm, PRELUDE, Sandbox};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");

pub(crate) const KERNEL: &str = "__global__ void scale(float* x) { *x = *x * 2 + 1; }\n";
pub(crate) const TARGET_REGION: &str =
    "int twice(int x) {\n#pragma omp target map(x)\nx *= 2;\nreturn x;\n}\n";

pub(crate) const DRIVERS: [&str; 2] = ["--no-offload-new-driver", "--offload-new-driver"];

pub(crate) struct Project {
    sandbox: Sandbox,
    pub(crate) llvm: Llvm,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    /// Holds `a.cu`, `a.hip` and `a.c`.
    pub(crate) fn new(llvm: Llvm) -> Self {
        let project = Self { sandbox: Sandbox::default(), llvm };
        project.write_gpu("a.cu", KERNEL);
        project.write_gpu("a.hip", KERNEL);
        project.write("a.c", TARGET_REGION);
        project
    }

    pub(crate) fn write_gpu(&self, name: &str, code: &str) {
        self.write(name, format!("{PRELUDE}{code}"));
    }

    /// `args`, split at spaces, after the flags that every command here needs.
    pub(crate) fn args(&self, args: &str) -> Vec<OsString> {
        let cuda = format!("--cuda-path={}", self.llvm.cuda().display());
        let common =
            ["-nogpuinc", "-nogpulib", &cuda, "-Wno-unknown-cuda-version", "-Qunused-arguments"];
        common.into_iter().chain(args.split_whitespace()).map(OsString::from).collect()
    }

    pub(crate) fn offcc_command(&self, args: &str) -> Command {
        let mut command = self.command(OFFCC);
        command.arg(self.llvm.tool("clang")).args(self.args(args));
        command
    }

    pub(crate) fn offcc(&self, args: &str) -> Finished {
        Finished::of(&mut self.offcc_command(args))
    }

    /// Runs an offcc command, and returns the trace's events for its jobs too. Asserts that a pass
    /// is among them: a command that offcc leaves to Clang agrees with Clang, and proves nothing.
    #[track_caller]
    pub(crate) fn traced(&self, command: &mut Command) -> (Finished, Vec<Value>) {
        let path = self.path("../trace.json");
        let finished = Finished::of(command.env("OFFCC_TRACE", &path));
        let trace = fs::read(&path).and_then(|text| fs::remove_file(&path).map(|()| text));
        let mut jobs: Vec<Value> = serde_json::from_slice(&trace.unwrap_or("[]".into())).unwrap();
        jobs.retain(|event| event["args"]["outcome"].is_string());
        let is_pass = |job: &Value| job["cat"] == "host pass" || job["cat"] == "device pass";
        assert!(jobs.iter().any(is_pass), "offcc ran no pass: {command:?}\n{}", finished.stderr());
        (finished, jobs)
    }

    /// As [`Self::offcc`], for a command that offcc must plan and run itself.
    #[track_caller]
    pub(crate) fn planned(&self, args: &str) -> Finished {
        self.traced(&mut self.offcc_command(args)).0
    }

    pub(crate) fn clang_command(&self, args: &str) -> Command {
        let mut command = self.command(self.llvm.tool("clang"));
        command.args(self.args(args));
        command
    }

    pub(crate) fn clang(&self, args: &str) -> Finished {
        Finished::of(&mut self.clang_command(args))
    }

    pub(crate) fn stats(&self) -> Value {
        let text = self.run(OFFCC, ["cache", "stats", "--json"]).ok().output.stdout;
        serde_json::from_slice(&text).unwrap()
    }

    /// The files beyond the three sources.
    pub(crate) fn new_files(&self) -> Vec<String> {
        let is_new = |name: &String| !["a.c", "a.cu", "a.hip"].contains(&name.as_str());
        self.files().into_iter().filter(is_new).collect()
    }

    /// The architectures that `offcc inspect` finds in a file, sorted and without repeats.
    pub(crate) fn archs_in(&self, file: &str) -> Vec<String> {
        let listing = self.run(OFFCC, ["inspect", file]).ok().stdout();
        let is_arch = |word: &&str| word.starts_with("sm_") || word.starts_with("gfx");
        let mut archs: Vec<_> =
            listing.split_whitespace().filter(is_arch).map(str::to_owned).collect();
        archs.sort();
        archs.dedup();
        archs
    }

    /// A Clang that runs the shell commands `before` ahead of each compiler pass. `$PASS` is the
    /// pass's processor, or `host`.
    pub(crate) fn hooked_clang(&self, before: &str) -> PathBuf {
        let real = fs::canonicalize(self.llvm.tool("clang")).unwrap();
        let real = real.display();
        self.script("hooks/clang", &format!(
            r#"if [ "$1" = '-###' ]; then "{real}" "$@" 2>&1 | sed "s|^ \"{real}\"| \"$0\"|" >&2; exit; fi
PASS=host; previous=
for word; do case "$previous $word" in "-target-cpu sm_"*|"-target-cpu gfx"*) PASS=$word;; esac; previous=$word; done
{before}
exec "{real}" "$@""#
        ))
    }

    /// Makes the jobserver that [`Self::makeflags`] names. Its tokens last while the file is open.
    pub(crate) fn jobserver(&self, tokens: usize) -> fs::File {
        self.run("mkfifo", ["../tokens"]).ok();
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let fifo = rustix::fs::open(self.path("../tokens"), flags, Mode::empty()).unwrap();
        rustix::io::write(&fifo, &b"+".repeat(tokens)).unwrap();
        fifo.into()
    }

    pub(crate) fn makeflags(&self) -> String {
        format!("-j --jobserver-auth=fifo:{}", self.path("../tokens").display())
    }
}

//! A scratch project with a cache of its own, and the server that most tests share.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::{fs, thread};

use offcc_testkit::{Finished, Llvm, PRELUDE, Sandbox, Server};
use serde_json::Value;

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");

/// Uploading Clang to a new server takes seconds, so concurrent tests share one.
pub(crate) fn shared_server() -> Arc<Server> {
    static LATEST: Mutex<Weak<Server>> = Mutex::new(Weak::new());
    let mut latest = LATEST.lock().unwrap();
    let server = latest.upgrade().unwrap_or_else(|| {
        let (sender, receiver) = mpsc::channel();
        // A server ends with the thread that started it.
        thread::spawn(move || {
            sender.send(Arc::new(Server::start())).unwrap();
            loop {
                thread::park();
            }
        });
        receiver.recv().expect("the server starts")
    });
    *latest = Arc::downgrade(&server);
    server
}

pub(crate) struct Project {
    sandbox: Sandbox,
    /// Goes into every kernel, so that no test finds another's results on the server.
    name: &'static str,
    pub(crate) llvm: Llvm,
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    /// Holds `a.cu` and `a.hip`, which use `FACTOR` of `factor.h`. Every job that can goes to `url`.
    pub(crate) fn new(name: &'static str, url: &str) -> Self {
        let variables = vec![
            ("OFFCC_REMOTE", url.into()),
            ("OFFCC_REMOTE_FORCE", "1".into()),
            // Other tests keep the server and the machine busy.
            ("OFFCC_REMOTE_TIMEOUT", "60".into()),
            ("OFFCC_REMOTE_QUEUE_TIMEOUT", "300".into()),
        ];
        let project = Self { sandbox: Sandbox::default(), name, llvm: Llvm::V22, variables };
        // Below a repository's root, unit IDs are the same in every checkout.
        project.write(".git", "");
        project.write("gpu.h", format!("#pragma once{PRELUDE}"));
        project.set_factor(2);
        project.write_kernel("a.cu", "");
        project.write_kernel("a.hip", "");
        project
    }

    pub(crate) fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub(crate) fn set_factor(&self, factor: u32) {
        self.write("factor.h", format!("#define FACTOR {factor}\n"));
    }

    pub(crate) fn write_kernel(&self, file: &str, more: &str) {
        let kernel = format!("__global__ void {}(int* x) {{ *x *= FACTOR; }}", self.name);
        self.write(file, format!("#include \"gpu.h\"\n#include \"factor.h\"\n{kernel}\n{more}\n"));
    }

    /// With `args`, split at spaces, and no server.
    fn compiler(&self, args: &str) -> Command {
        let cuda = self.llvm.cuda().display().to_string();
        let mut command = self.command(OFFCC);
        command.env("PATH", format!("{cuda}/bin:/usr/bin:/bin")).arg(self.llvm.tool("clang"));
        command.args(["-O2", "-nogpuinc", "-nogpulib", "-Wno-unknown-cuda-version"]);
        command.args([&format!("--cuda-path={cuda}"), "-Qunused-arguments", "-o", "out"]);
        command.args(args.split_whitespace());
        command
    }

    pub(crate) fn remote_command(&self, args: &str) -> Command {
        let _ = fs::remove_file(self.path("trace.json"));
        let mut command = self.compiler(args);
        command.envs(self.variables.clone()).env("OFFCC_TRACE", self.path("trace.json"));
        command
    }

    pub(crate) fn build_locally(&self, args: &str) -> Finished {
        Finished::of(self.compiler(args).env("OFFCC_CACHE", "off"))
    }

    /// With the cache.
    pub(crate) fn build_without_server(&self, args: &str) {
        Finished::of(&mut self.compiler(args)).ok();
    }

    /// Asserts that the files are those of a local build, and so is all that is printed.
    #[track_caller]
    pub(crate) fn build(&self, args: &str) {
        assert_eq!(self.build_with_warnings(args), Vec::<String>::new());
    }

    /// The same, but gives the lines that offcc itself printed.
    #[track_caller]
    pub(crate) fn build_with_warnings(&self, args: &str) -> Vec<String> {
        let take = || {
            ["out", "out.d"].map(|name| {
                fs::read(self.path(name))
                    .inspect(|_| fs::remove_file(self.path(name)).unwrap())
                    .ok()
            })
        };
        take();
        let remote = Finished::of(&mut self.remote_command(args)).ok().stderr();
        let remote_files = take();
        let local = self.build_locally(args).ok().stderr();
        assert!(remote_files[0].is_some() && remote_files == take(), "the files differ: {args}");
        let (ours, theirs): (Vec<_>, Vec<_>) =
            remote.lines().partition(|line| line.starts_with("offcc: warning: "));
        assert_eq!(theirs, Vec::from_iter(local.lines()));
        assert_eq!(self.litter(), Vec::<PathBuf>::new());
        ours.into_iter().map(String::from).collect()
    }

    /// The latest build's jobs that could use the server.
    pub(crate) fn jobs(&self) -> Vec<Value> {
        let events: Vec<Value> = serde_json::from_slice(&self.read("trace.json")).unwrap();
        events.into_iter().filter(|event| event["args"]["remote"].is_object()).collect()
    }

    /// Each of those as `KIND: RESULT`, sorted.
    pub(crate) fn results(&self) -> Vec<String> {
        let result = |job: &Value| format!("{}: {}", job["cat"], job["args"]["remote"]["result"]);
        let mut results =
            Vec::from_iter(self.jobs().iter().map(|job| result(job).replace('"', "")));
        results.sort();
        results
    }

    pub(crate) fn stats(&self) -> Value {
        serde_json::from_str(&self.run(OFFCC, ["cache", "stats", "--json"]).ok().stdout()).unwrap()
    }

    /// The doctor's section on the server. Without headers, its other builds end at once.
    pub(crate) fn doctor(&self) -> String {
        let mut command = self.command(OFFCC);
        command.envs(self.variables.clone()).arg("doctor").arg(self.llvm.tool("clang"));
        let report = Finished::of(command.args(["-nostdinc", "-nogpuinc"])).stdout();
        report.split_once("\nRemote\n").unwrap_or_else(|| panic!("{report}")).1.into()
    }
}

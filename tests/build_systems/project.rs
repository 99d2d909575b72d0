//! A copy of `sources/`, with offcc installed beside it.
//!
//! Each project has a `device_only.h` that only device passes read, and that gives the device code
//! an edition number. Clang's depfiles miss that header in CUDA and HIP, and `host_only.h` in
//! OpenMP, so a build that follows the edits also shows that offcc compiled.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use offcc_testkit::{Finished, Sandbox, build_tools, cuda_13};
use serde_json::Value;

const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/build_systems/sources");

/// With a space, which every command and depfile has to carry.
const ROOT: &str = "my project";

pub(crate) struct Project {
    sandbox: Sandbox,
    folder: PathBuf,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    /// Commands run in the copy of `sources/NAME`.
    pub(crate) fn new(name: &str) -> Self {
        let sandbox = Sandbox::default();
        sandbox.run("cp", ["-R", SOURCES, ROOT]).ok();
        fs::create_dir(sandbox.path("bin")).unwrap();
        for name in ["offcc", "offc++"] {
            symlink(OFFCC, sandbox.path("bin").join(name)).unwrap();
        }
        Self { folder: sandbox.path(ROOT).join(name), sandbox }
    }

    pub(crate) fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// A command that finds offcc, CUDA and the build systems on `PATH`.
    pub(crate) fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let tools = build_tools();
        let path = [
            self.path("bin"),
            tools.join("cmake/data/bin"),
            tools.join("bin"),
            cuda_13().join("bin"),
            "/usr/bin".into(),
        ];
        let mut command = self.command(program);
        command.current_dir(&self.folder).env("PATH", env::join_paths(path).unwrap());
        command.env("PYTHONPATH", tools);
        command
    }

    /// Builds, and shows `check` the first edition; builds again, which must leave `output` alone;
    /// then edits the device's headers, builds, and shows `check` the second edition.
    #[track_caller]
    pub(crate) fn follows_edits(&self, build: &mut Command, output: &str, check: impl Fn(u32)) {
        succeed(build);
        check(1);
        let built = self.modified(output);
        succeed(build);
        assert_eq!(self.modified(output), built, "{output} was rebuilt for nothing");

        for header in ["gpu/device_only.h", "openmp/device_only.h"] {
            let header = Path::new(ROOT).join(header);
            self.write(&header, self.read_text(&header).replace('1', "2"));
        }
        succeed(build);
        check(2);
    }

    /// The same for the OpenMP program, and then for the header that only the host pass reads.
    #[track_caller]
    pub(crate) fn follows_openmp_edits(&self, build: &mut Command, program: &str) {
        self.follows_edits(build, program, |edition| self.assert_prints(program, edition));
        fs::write(self.file("host_only.h"), "#define ADDED 10\n").unwrap();
        succeed(build);
        self.assert_prints(program, 12);
    }

    /// Asserts that `file` has machine code for exactly `archs`, each with exactly `kernels`.
    #[track_caller]
    pub(crate) fn assert_kernels(&self, file: &str, archs: &[&str], kernels: &[&str]) {
        let listing = succeed(self.tool("offcc").args(["inspect", "--json", "--kernels", file]));
        let listing: Value = serde_json::from_str(&listing).unwrap();
        let mut found = Vec::new();
        for image in listing["files"][0]["images"].as_array().unwrap() {
            if image["format"] == "cubin" || image["format"] == "hsaco" {
                let names = image["kernels"].as_array().unwrap().iter().map(|it| &it["name"]);
                let text = |value: &Value| value.as_str().unwrap().to_owned();
                found.extend(names.map(|name| (text(&image["arch"]), text(name))));
            }
        }
        found.sort();
        let wanted =
            archs.iter().flat_map(|&arch| kernels.iter().map(move |&it| (arch.into(), it.into())));
        assert_eq!(found, Vec::from_iter(wanted), "in {file}");
    }

    /// Runs the OpenMP program, whose target region gives 0 if it falls back to the host.
    #[track_caller]
    pub(crate) fn assert_prints(&self, program: &str, edition: u32) {
        let mut command = self.tool(self.file(program));
        command.env("LD_LIBRARY_PATH", "/usr/lib/llvm-22/lib");
        assert_eq!(succeed(&mut command), format!("edition {edition}\n"));
    }

    fn modified(&self, name: &str) -> SystemTime {
        fs::metadata(self.file(name)).unwrap().modified().unwrap()
    }
}

/// Returns standard output, which is also where build tools say why they failed.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let finished = Finished::of(command);
    println!("{}", finished.stdout());
    finished.ok().stdout()
}

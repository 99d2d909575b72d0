//! ccache and sccache, behind offcc and in front of it.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use offcc_testkit::{Finished, Llvm, install_dir};
use serde_json::Value;

use crate::project::{Project, succeed};

const CUDA: &str = "-nogpuinc -nogpulib -w --offload-arch=sm_80 -c k.cu -o k.o";
const OPENMP: &str = "-nogpulib -fopenmp --offload-arch=gfx90a -c k.cpp -o k.o";
const SOURCE: &str = r#"
#if defined(__CUDA_ARCH__) || defined(__AMDGPU__)
#include "device.h"
#else
#include "host.h"
#endif
#pragma omp declare target
#ifndef _OPENMP
__attribute__((device))
#endif
int value = VALUE;
#pragma omp end declare target
int on_host() { return VALUE; }
"#;

/// A project with both caches on `PATH`, after the folder `links`.
struct Mixed(Project);

impl Mixed {
    fn new() -> Self {
        let project = Project::new("");
        for (name, text) in [("k.cu", SOURCE), ("k.cpp", SOURCE), ("plain.cpp", "int plain;\n")] {
            fs::write(project.file(name), text).unwrap();
        }
        for name in ["ccache", "sccache"] {
            let real = install_dir().join("caches/env/bin").join(name);
            assert!(real.exists(), "{name} is missing; `cargo xtask setup` installs it");
            symlink(real, project.path("bin").join(name)).unwrap();
        }
        fs::create_dir(project.file("links")).unwrap();
        let mixed = Self(project);
        mixed.define("device.h", 0);
        mixed.define("host.h", 0);
        mixed
    }

    fn define(&self, header: &str, value: u32) {
        fs::write(self.0.file(header), format!("#define VALUE {value}\n")).unwrap();
    }

    fn link_to_ccache(&self, name: &str) {
        symlink(self.0.path("bin/ccache"), self.0.file("links").join(name)).unwrap();
    }

    /// `line` is split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.0.tool(words.next().unwrap());
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
        let path = [self.0.file("links")].into_iter().chain(env::split_paths(path));
        let path: OsString = env::join_paths(path).unwrap();
        command.args(words).env("PATH", path).env("SCCACHE_SERVER_UDS", self.0.path("socket"));
        // ccache otherwise stores nothing for a while after an edit.
        command.env("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime");
        command
    }

    fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    /// How many results ccache has stored or replayed.
    fn cached_by_ccache(&self) -> u64 {
        let stats: Value =
            serde_json::from_str(&self.run("ccache --print-stats --format=json")).unwrap();
        let counters = ["cache_miss", "direct_cache_hit", "preprocessed_cache_hit"];
        counters.iter().map(|name| stats[name].as_u64().unwrap()).sum()
    }

    /// Runs `line` twice, and asserts that offcc replays each of its jobs the second time.
    #[track_caller]
    fn assert_cached_by_offcc(&self, line: &str) {
        self.run(line);
        let trace = self.0.file("trace.json");
        succeed(self.command(line).env("OFFCC_TRACE", &trace));
        let events: Vec<Value> = serde_json::from_slice(&fs::read(&trace).unwrap()).unwrap();
        fs::remove_file(trace).unwrap();
        let jobs = Vec::from_iter(events.iter().filter(|it| it["args"]["outcome"].is_string()));
        let is_hit = |job: &&Value| job["args"]["cache"] == "hit";
        assert!(jobs.len() > 1 && jobs.iter().all(is_hit), "{line}: {jobs:#?}");
    }

    #[track_caller]
    fn assert_follows(&self, header: &str, command: &mut Command) {
        let objects = [1, 2].map(|value| {
            self.define(header, value);
            assert_eq!(Finished::of(command).ok().stderr(), "");
            fs::read(self.0.file("k.o")).unwrap()
        });
        assert!(objects[0] != objects[1], "{command:?} missed an edit to {header}");
    }
}

#[test]
fn ccache_behind_offcc_gets_only_the_plain_compiles() {
    let mixed = Mixed::new();
    mixed.assert_cached_by_offcc(&format!("offcc ccache clang++-22 {CUDA}"));
    assert_eq!(mixed.cached_by_ccache(), 0);
    let compilers = ["clang++-22 --offload-jobs=2", "g++", "offc++", "max_size=1G g++"];
    for (compiler, count) in compilers.into_iter().zip(1..) {
        mixed.run(&format!("offcc ccache {compiler} -c plain.cpp"));
        assert_eq!(mixed.cached_by_ccache(), count, "{compiler}");
    }
    assert_eq!(mixed.run("offcc ccache --version"), mixed.run("ccache --version"));
    Finished::of(&mut mixed.command("offcc ccache no-such-cc -c plain.cpp"))
        .fails_with("cannot find the compiler 'no-such-cc'");
}

#[test]
fn ccaches_link_is_seen_through() {
    let mixed = Mixed::new();
    mixed.link_to_ccache("clang++-22");
    mixed.link_to_ccache("clang-22");
    for (compiler, count) in [("offcc clang++-22", 1), ("offc++", 2)] {
        mixed.assert_cached_by_offcc(&format!("{compiler} {CUDA}"));
        mixed.run(&format!("{compiler} -c plain.cpp"));
        assert_eq!(mixed.cached_by_ccache(), count);
    }
}

#[test]
fn ccaches_settings_choose_the_compiler() {
    let mixed = Mixed::new();
    let folder = Llvm::V19.prefix().join("bin");
    let plan = |launcher: &str| {
        let line = format!("offcc {launcher} clang++ -### -x hip -nogpuinc -nogpulib -c k.cu");
        Finished::of(&mut mixed.command(&line)).ok().stderr()
    };
    assert!(plan("ccache compiler=clang++-19").contains(folder.to_str().unwrap()));
    mixed.run(&format!("ccache --set-config path={}", folder.display()));
    assert!(plan("ccache").contains(folder.to_str().unwrap()));
}

#[test]
fn ccache_in_front_stores_nothing_in_any_mode() {
    let mixed = Mixed::new();
    for mode in ["CCACHE_DIRECT", "CCACHE_NODIRECT", "CCACHE_DEPEND"] {
        let mut command = mixed.command(&format!("ccache offc++ {CUDA} -MD"));
        mixed.assert_follows("device.h", command.env(mode, "1"));
    }
    mixed.0.script("bin/wrapper", "timeout 600 offc++ \"$@\" -O1; exit $?");
    mixed.assert_follows("device.h", &mut mixed.command(&format!("ccache wrapper {CUDA}")));
    // Its key would not have the Clang behind `offc++`.
    mixed.run("ccache offc++ -c plain.cpp");
    assert!(mixed.0.file("plain.o").exists());
    assert!(mixed.run("ccache offc++ -E plain.cpp").contains("int plain;"));
    assert_eq!(mixed.cached_by_ccache(), 0);
}

#[test]
#[ignore = "long tier"]
fn as_ccaches_prefix_offcc_takes_only_what_offloads() {
    let mixed = Mixed::new();
    mixed.run("ccache --set-config prefix_command=offcc");
    mixed.assert_follows("device.h", &mut mixed.command(&format!("ccache clang++-22 {OPENMP}")));
    assert_eq!(mixed.cached_by_ccache(), 0);
    mixed.run("ccache clang++-22 -c plain.cpp");
    assert_eq!(mixed.cached_by_ccache(), 1);
}

#[test]
#[ignore = "long tier"]
fn nvcc_with_ccache_in_either_order() {
    let mixed = Mixed::new();
    mixed.assert_follows("host.h", &mut mixed.command("ccache offcc nvcc -c k.cu -o k.o"));
    mixed.assert_cached_by_offcc("offcc ccache nvcc -c k.cu -o k.o");
    for name in ["nvcc", "gcc", "g++"] {
        mixed.link_to_ccache(name);
    }
    for host in ["", "-ccbin g++", "-ccbin=links/g++", "--compiler-bindir links"] {
        mixed.assert_cached_by_offcc(&format!("offcc nvcc {host} -c k.cu -o k.o"));
    }
    assert_eq!(mixed.cached_by_ccache(), 0);
    mixed.run("offcc ccache nvcc -c plain.cpp");
    assert_eq!(mixed.cached_by_ccache(), 1);
}

#[test]
#[ignore = "long tier"]
fn sccache_in_either_order() {
    struct Server<'a>(&'a Mixed);

    impl Drop for Server<'_> {
        fn drop(&mut self) {
            Finished::of(&mut self.0.command("sccache --stop-server"));
        }
    }

    let mixed = Mixed::new();
    let _server = Server(&mixed);
    // The server's own file is gone, as after an upgrade.
    let copy = mixed.0.file("sccache");
    let real = std::fs::canonicalize(mixed.run("which sccache").trim_end()).unwrap();
    mixed.run(&format!("cp {} sccache", real.display()));
    let mut start = mixed.command("env ./sccache --start-server");
    Finished::of(start.env("LD_LIBRARY_PATH", real.with_file_name("../lib"))).ok();
    std::fs::remove_file(copy).unwrap();
    let requests = || {
        let stats = mixed.run("sccache --show-stats --stats-format=json");
        serde_json::from_str::<Value>(&stats).unwrap()["stats"]["compile_requests"].clone()
    };
    mixed.assert_cached_by_offcc(&format!("offcc sccache clang++-22 {OPENMP}"));
    mixed.run("offcc sccache clang++-22 -c plain.cpp");
    assert_eq!(requests(), 1);
    mixed.assert_follows("device.h", &mut mixed.command(&format!("sccache offc++ {OPENMP}")));
    let wrapper = mixed.0.script("bin/wrapper", "offc++ \"$@\"; exit $?").display().to_string();
    mixed.assert_follows("device.h", &mut mixed.command(&format!("sccache {wrapper} {OPENMP}")));
    let preprocess = OPENMP.replace("-c k.cpp -o k.o", "-E k.cpp");
    assert!(mixed.run(&format!("sccache offc++ {preprocess}")).contains("on_host"));
}

#[test]
fn a_wrapper_whose_name_starts_like_ccaches_is_a_compiler() {
    let mixed = Mixed::new();
    let wrapper = mixed.0.script("ccache-gcc", "exec g++ \"$@\"");
    std::os::unix::fs::symlink(wrapper, mixed.0.file("wrapped")).unwrap();
    mixed.run("offcc ./wrapped -c plain.cpp");
    assert!(mixed.0.file("plain.o").exists());
}

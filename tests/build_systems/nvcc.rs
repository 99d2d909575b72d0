//! Projects that use nvcc. offcc gives nvcc's files, so its statistics show that it did the work.

use std::os::unix::fs::symlink;
use std::process::Command;

use offcc_testkit::{Tier, cuda_13, nvcc_12, program};
use serde_json::Value;

use crate::cargo::cargo_build;
use crate::project::{Project, succeed};

fn follows_edits(project: &Project, build: &mut Command, output: &str, kernels: &[&str]) {
    project.follows_edits(build, output, |edition| {
        let edition = format!("edition_{edition}()");
        project.assert_kernels(output, &["sm_80"], &[kernels, &[&edition]].concat());
    });
    let stats = succeed(project.tool("offcc").args(["cache", "stats", "--json"]));
    let kinds = &serde_json::from_str::<Value>(&stats).unwrap()["kinds"];
    assert!(kinds["device pass"]["misses"].as_u64() >= Some(2), "{stats}");
}

fn check_cmake(project: &Project, settings: &[&str], flags: &str) {
    let mut cmake = project.tool("cmake");
    cmake.args(["-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=80"]).args(settings);
    // The wheels keep their libraries where nvcc does not look.
    succeed(cmake.env("CUDAFLAGS", format!("-L{} {flags}", cuda_13().join("lib").display())));
    let linked = "build/CMakeFiles/separable.dir/cmake_device_link.o";
    let mut build = project.tool("cmake");
    build.args(["--build", "build", "--parallel", "2"]);
    follows_edits(project, &mut build, linked, &["caller(int*)"]);
    succeed(&mut project.tool(project.file("build/separable")));
}

/// It comes first on `PATH`.
fn link_as_nvcc(project: &Project) {
    symlink("offcc", project.path("bin/nvcc")).unwrap();
}

#[test]
fn cmake_with_separable_compilation_as_launcher() {
    let project = Project::new("nvcc");
    project.write("small/cuda_runtime.h", include_str!("../nvcc/small_runtime.h"));
    let small =
        format!("-I{} -Xcompiler=-D__COMMON_FUNCTIONS_H__", project.path("small").display());
    let flags = Tier::current().pick(&*small, "");
    check_cmake(&project, &["-GNinja", "-DCMAKE_CUDA_COMPILER_LAUNCHER=offcc"], flags);
}

#[test]
#[ignore = "long tier"]
fn cmake_with_separable_compilation_as_compiler() {
    let project = Project::new("nvcc");
    link_as_nvcc(&project);
    check_cmake(&project, &["-GUnix Makefiles"], "");
}

#[test]
#[ignore = "long tier"]
fn make() {
    let project = Project::new("nvcc");
    let mut make = project.tool(program("make"));
    follows_edits(
        &project,
        make.arg(format!("NVCC=offcc {}", nvcc_12().display())),
        "whole.o",
        &[],
    );
}

#[test]
#[ignore = "long tier"]
fn meson() {
    let project = Project::new("nvcc");
    let binaries = format!("[binaries]\ncuda = ['offcc', '{}']\n", nvcc_12().display());
    let file = project.write("offcc.ini", binaries);
    succeed(project.tool("meson").args(["setup", "build", "--native-file"]).arg(file));
    follows_edits(&project, project.tool("ninja").args(["-C", "build"]), "build/libwhole.a", &[]);
}

#[test]
#[ignore = "long tier"]
fn cargo_with_cc() {
    let project = Project::new("nvcc");
    link_as_nvcc(&project);
    let mut build = cargo_build(&project);
    build.env("RUSTFLAGS", format!("-L{}", cuda_13().join("lib").display()));
    follows_edits(&project, &mut build, "target/debug/app", &[]);
}

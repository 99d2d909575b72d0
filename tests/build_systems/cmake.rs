//! CMake. The tests cover each pair of language, generator and offcc's role.

use std::fs;
use std::path::Path;
use std::process::Command;

use offcc_testkit::Llvm;

use crate::project::{Project, succeed};

const NINJA: &str = "Ninja";
const MAKE: &str = "Unix Makefiles";

#[derive(Clone, Copy)]
enum Role {
    /// In front of this Clang's compiles. Clang itself links.
    Launcher(&'static str),
    /// In front of its compiles and links.
    BothLaunchers(&'static str),
    Compiler,
}

fn configure(project: &Project, generator: &str, languages: &[&str], role: Role) -> Command {
    let mut cmake = project.tool("cmake");
    cmake.args(["-G", generator, "-B", "build"]);
    for language in languages {
        let mut set = |name, value| _ = cmake.arg(format!("-DCMAKE_{language}_{name}={value}"));
        match role {
            Role::Compiler => set("COMPILER", "offc++"),
            Role::Launcher(clang) | Role::BothLaunchers(clang) => {
                set("COMPILER", clang);
                set("COMPILER_LAUNCHER", "offcc");
            }
        }
        if let Role::BothLaunchers(_) = role {
            set("LINKER_LAUNCHER", "offcc");
        }
    }
    cmake
}

fn build(project: &Project) -> Command {
    let mut cmake = project.tool("cmake");
    cmake.args(["--build", "build", "--parallel", "2"]);
    cmake
}

/// A shared library, and a program with separable compilation and a precompiled header.
fn check_gpu_project(project: &Project, archs: &[&str]) {
    project.follows_edits(&mut build(project), "build/separable", |edition| {
        let kernel = format!("edition_{edition}()");
        project.assert_kernels("build/libwhole.so", archs, &[&kernel]);
        project.assert_kernels("build/separable", archs, &["caller(int*)", &kernel]);
        succeed(&mut project.tool(project.file("build/separable")));
    });
    assert!(project.file("build/CMakeFiles/separable.dir/cmake_pch.hxx.pch").exists());
}

fn configure_hip(project: &Project, generator: &str, role: Role, llvm: Llvm) -> Command {
    // ROCm 5's CMake package looks for this library only beside the compiler.
    let flags = ["--rtlib=compiler-rt", "-print-libgcc-file-name"];
    let builtins = succeed(project.tool("offcc").args(flags));
    let mut cmake = configure(project, generator, &["CXX", "HIP"], role);
    cmake.env("CMAKE_LIBRARY_PATH", Path::new(&builtins).parent().unwrap());
    cmake.env("HIPFLAGS", llvm.hip_flags().join(" ")).arg("-DGPU=HIP");
    cmake
}

#[test]
fn cuda_with_ninja_as_launcher() {
    let project = Project::new("gpu");
    let mut cmake = configure(&project, NINJA, &["CXX", "CUDA"], Role::Launcher("clang++-22"));
    succeed(cmake.args(["-DGPU=CUDA", "-DCMAKE_CUDA_ARCHITECTURES=80-real;90-real"]));
    check_gpu_project(&project, &["sm_80", "sm_90"]);
}

#[test]
#[ignore = "long tier"]
fn cuda_with_make_as_compiler() {
    let project = Project::new("gpu");
    // CMake reads the default architecture from the output of `-v`.
    succeed(configure(&project, MAKE, &["CXX", "CUDA"], Role::Compiler).arg("-DGPU=CUDA"));
    check_gpu_project(&project, &["sm_75"]);
}

#[test]
#[ignore = "long tier"]
fn hip_with_ninja_as_compiler() {
    let project = Project::new("gpu");
    // CMake finds HIP's package through the link line that `-v` shows, and the architecture too.
    succeed(&mut configure_hip(&project, NINJA, Role::Compiler, Llvm::V22));
    check_gpu_project(&project, &["gfx906"]);
}

#[test]
#[ignore = "long tier"]
fn hip_with_make_as_launcher_of_clang_19() {
    let project = Project::new("gpu");
    let mut cmake = configure_hip(&project, MAKE, Role::BothLaunchers("clang++-19"), Llvm::V19);
    succeed(cmake.arg("-DCMAKE_HIP_ARCHITECTURES=gfx90a"));
    check_gpu_project(&project, &["gfx90a"]);
}

#[test]
#[ignore = "long tier"]
fn openmp_with_ninja_as_launcher() {
    let project = Project::new("openmp");
    succeed(&mut configure(&project, NINJA, &["CXX"], Role::BothLaunchers("clang++-22")));
    project.follows_openmp_edits(&mut build(&project), "build/app");
}

#[test]
#[ignore = "long tier"]
fn openmp_with_make_as_compiler() {
    let project = Project::new("openmp");
    succeed(&mut configure(&project, MAKE, &["CXX"], Role::Compiler));
    project.follows_openmp_edits(&mut build(&project), "build/app");
}

#[test]
#[ignore = "long tier"]
fn cmake_learns_the_same_of_offcc_as_of_clang() {
    let [ours, clangs] = ["offc++", "clang++-22"].map(|compiler| {
        let project = Project::new("");
        let lists = "cmake_minimum_required(VERSION 3.28)\nproject(probe CXX)\n\
                     configure_file(${CMAKE_PLATFORM_INFO_DIR}/CMakeCXXCompiler.cmake facts COPYONLY)";
        fs::write(project.file("CMakeLists.txt"), lists).unwrap();
        // With these flags, offcc plans CMake's probes itself.
        let flags = ("CXXFLAGS", "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu");
        succeed(project.tool("cmake").args(["-B", "build"]).envs([("CXX", compiler), flags]));
        let facts = fs::read_to_string(project.file("build/facts")).unwrap();
        let topics = ["_IMPLICIT_", "_COMPILER_ID ", "_COMPILER_VERSION ", "_ARCHITECTURE ", "_LINKER_ID "];
        let lines = facts.lines().filter(|line| topics.iter().any(|topic| line.contains(topic)));
        lines.collect::<Vec<_>>().join("\n")
    });
    assert!(clangs.contains("omptarget"), "{clangs}");
    assert_eq!(ours, clangs);
}

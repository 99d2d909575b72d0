//! Meson, for OpenMP.

use crate::project::{Project, succeed};

fn check(compiler: &str) {
    let project = Project::new("openmp");
    succeed(project.tool("meson").args(["setup", "build"]).env("CXX", compiler));
    let mut ninja = project.tool("ninja");
    ninja.args(["-C", "build"]);
    project.follows_openmp_edits(&mut ninja, "build/app");
}

#[test]
fn openmp_as_launcher() {
    check("offcc clang++-22");
}

#[test]
#[ignore = "long tier"]
fn openmp_as_compiler() {
    check("offc++");
}

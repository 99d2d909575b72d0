//! Plain Makefiles, with `-MMD -MP`.

use std::fs;

use offcc_testkit::program;

use crate::project::{Project, succeed};

#[test]
fn cuda_as_launcher() {
    let project = Project::new("gpu");
    let mut make = project.tool(program("make"));
    make.args(["-j2", "CXX=offcc clang++-22"]);
    make.arg("CXXFLAGS=--offload-arch=sm_80,sm_90 -nogpuinc -nogpulib");
    project.follows_edits(&mut make, "libwhole.so", |edition| {
        let kernel = format!("edition_{edition}()");
        project.assert_kernels("libwhole.so", &["sm_80", "sm_90"], &[&kernel]);
    });

    // Without a rule of its own from `-MP`, a header that is gone would stop make.
    fs::remove_file(project.file("device_only.h")).unwrap();
    fs::write(project.file("edition.h"), "int host_only;").unwrap();
    succeed(&mut make);
    project.assert_kernels("libwhole.so", &[], &[]);
}

#[test]
fn openmp_as_compiler() {
    let project = Project::new("openmp");
    let mut make = project.tool(program("make"));
    make.args(["-j2", "CXX=offc++"]);
    project.follows_openmp_edits(&mut make, "app");
}

//! A Rust program whose `build.rs` uses the `cc` crate.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::project::Project;

const MANIFEST: &str = r#"
package = { name = "app", edition = "2024" }
bin = [{ name = "app", path = "app.rs" }]
build-dependencies = { cc = "1" }
profile.dev = { debug = false, incremental = false }
"#;

pub(crate) fn cargo_build(project: &Project) -> Command {
    fs::write(project.file("Cargo.toml"), MANIFEST).unwrap();
    // offcc's own build has fetched the `cc` that this file names.
    fs::write(project.file("Cargo.lock"), include_str!("../../Cargo.lock")).unwrap();

    let cargo = Path::new(env!("CARGO"));
    let default_home = || env::home_dir().unwrap().join(".cargo").into();
    let mut build = project.tool(cargo);
    build.args(["build", "--offline"]).env("RUSTC", cargo.with_file_name("rustc"));
    build.env("CARGO_HOME", env::var_os("CARGO_HOME").unwrap_or_else(default_home));
    build.env("CARGO_TARGET_DIR", "target");
    build
}

#[test]
fn openmp_and_hip_with_offcc_as_launcher_and_linker() {
    let project = Project::new("rust");
    let mut build = cargo_build(&project);
    build.env("CXX", "offcc clang++-22").env("RUSTFLAGS", "-C linker=offcc");

    project.follows_edits(&mut build, "target/debug/app", |edition| {
        project.assert_prints("target/debug/app", edition);
        project.assert_kernels("target/debug/app", &["gfx90a"], &[&format!("edition_{edition}()")]);
    });
}

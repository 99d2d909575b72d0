//! `cargo xtask test`: everything that CI checks, the quickest first.

use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::{cargo, root};
use crate::{dist, setup};

pub(crate) fn run() -> Result<()> {
    setup::ensure([&setup::TESTS])?;
    // The fuzz targets are a workspace of their own.
    let workspaces = [root().to_owned(), root().join("fuzz")];
    for folder in &workspaces {
        step(cargo().current_dir(folder).args(["fmt", "--all", "--check"]))?;
    }
    for (folder, scope) in workspaces.iter().zip(["--workspace", "--no-default-features"]) {
        let clippy = ["clippy", scope, "--all-targets", "--", "-D", "warnings"];
        step(cargo().current_dir(folder).args(clippy))?;
    }
    let doc = ["doc", "--workspace", "--no-deps", "--document-private-items"];
    step(cargo().args(doc).env("RUSTDOCFLAGS", "-D warnings"))?;
    step(cargo().args(["test", "--workspace", "--no-fail-fast"]))?;
    dist::check::run("dev")
}

fn step(cargo: &mut Command) -> Result<()> {
    let args: Vec<_> = cargo.get_args().map(|arg| arg.to_string_lossy()).collect();
    let folder = cargo.get_current_dir().unwrap_or(root());
    eprintln!("==> cargo {} (in {})", args.join(" "), folder.display());
    cargo.run()
}

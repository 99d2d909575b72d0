//! `cargo xtask test`: the checks of one tier, the quickest first. CI runs the quick tier.

use std::process::Command;

use anyhow::Result;
use offcc_testkit::{Kernel, Tier};

use crate::harness::cores;
use crate::process::Run;
use crate::workspace::{cargo, root};
use crate::{dist, setup};

pub(crate) fn run(long: bool) -> Result<()> {
    setup::ensure([&setup::TESTS])?;
    lint()?;
    if long {
        let doc = ["doc", "--workspace", "--no-deps", "--document-private-items"];
        step(cargo().args(doc).env("RUSTDOCFLAGS", "-D warnings"))?;
        test(Tier::Long)?;
        test_with_ptrace()?;
        dist::check::run("dev")
    } else {
        test(Tier::Quick)?;
        eprintln!(
            "==> The quick tier passed. `cargo xtask test --long` adds the skipped tests, \
             more seeds, more of Clang 19, the cache under ptrace, rustdoc and install-check"
        );
        Ok(())
    }
}

fn lint() -> Result<()> {
    // The fuzz targets are a workspace of their own.
    let workspaces = [root().to_owned(), root().join("fuzz")];
    for folder in &workspaces {
        step(cargo().current_dir(folder).args(["fmt", "--all", "--check"]))?;
    }
    for (folder, scope) in workspaces.iter().zip(["--workspace", "--no-default-features"]) {
        let clippy = ["clippy", scope, "--all-targets", "--", "-D", "warnings"];
        step(cargo().current_dir(folder).args(clippy))?;
    }
    Ok(())
}

/// Tests that only the long tier runs are marked `#[ignore]`.
fn test(tier: Tier) -> Result<()> {
    const EVERY_TEST: [&str; 2] = ["--workspace", "--no-fail-fast"];
    let run = |command: &mut Command| step(command.env(Tier::VARIABLE, tier.name()));
    let Some(mut nextest) = setup::nextest()? else {
        eprintln!("==> Without cargo-nextest, the test programs run one after another");
        let ignored = tier.pick(None, Some("--include-ignored"));
        return run(cargo().arg("test").args(EVERY_TEST).arg("--").args(ignored));
    };
    // nextest does not run the examples in doc comments.
    run(cargo().args(["test", "--doc"]).args(EVERY_TEST))?;
    // One more than there are cores, because some tests mostly wait.
    nextest.arg("run").arg(format!("--test-threads={}", cores() + 1));
    run(nextest.args(EVERY_TEST).args(tier.pick(None, Some("--run-ignored=all"))))
}

/// Runs the quick tests that hold the cache to its promise again, on a kernel with no listener.
fn test_with_ptrace() -> Result<()> {
    let mut runner = match setup::nextest()? {
        Some(mut nextest) => {
            nextest.arg("run");
            nextest
        }
        None => {
            let mut cargo = cargo();
            cargo.arg("test");
            cargo
        }
    };
    runner.args(["--workspace", "--no-fail-fast", "--test=cache", "--test=edits", "--test=nvcc"]);
    runner.env(Tier::VARIABLE, Tier::Quick.name()).env(Kernel::VARIABLE, Kernel::Linux4_18.name());
    step(&mut runner)
}

fn step(cargo: &mut Command) -> Result<()> {
    let args: Vec<_> = cargo.get_args().map(|arg| arg.to_string_lossy()).collect();
    let folder = cargo.get_current_dir().unwrap_or(root());
    eprintln!("==> cargo {} (in {})", args.join(" "), folder.display());
    cargo.run()
}

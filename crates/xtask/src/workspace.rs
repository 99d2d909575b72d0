//! This repository, and Cargo run on it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::Run;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask lies in crates/")
}

pub(crate) fn example(name: &str) -> PathBuf {
    root().join("examples").join(name)
}

pub(crate) fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root());
    // `cargo run` sets these variables for xtask. Passed on, they would make Cargo rerun the build
    // scripts that depend on them.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|p| name.to_string_lossy().starts_with(p)) {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn target_dir() -> Result<PathBuf> {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    Ok(metadata["target_directory"].as_str().context("Cargo names no target folder")?.into())
}

/// The binary that the user chose, or else a fresh release build.
pub(crate) fn offcc(chosen: Option<PathBuf>) -> Result<PathBuf> {
    match chosen {
        Some(path) => path.canonicalize().with_context(|| format!("--offcc {}", path.display())),
        None => build("offcc", "offcc", "release"),
    }
}

/// The same with a debug build, for checks that time nothing.
pub(crate) fn debug_offcc(chosen: Option<PathBuf>) -> Result<PathBuf> {
    if chosen.is_some() { offcc(chosen) } else { build("offcc", "offcc", "dev") }
}

pub(crate) fn build(package: &str, binary: &str, profile: &str) -> Result<PathBuf> {
    eprintln!("==> Building {binary} ({profile} profile)");
    let messages = cargo()
        .args(["build", "--profile", profile, "--package", package, "--bin", binary])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .read()?;
    let executable = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().find_map(executable).context("Cargo built no executable")
}

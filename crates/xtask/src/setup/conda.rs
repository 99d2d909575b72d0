//! conda-forge's packages.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;

/// Installs `packages` and all that they depend on into the new folder `prefix`.
pub(crate) fn create<'a>(prefix: &Path, packages: impl Iterator<Item = &'a str>) -> Result<()> {
    Command::new("micromamba")
        .args(["create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"])
        .arg("--prefix")
        .arg(prefix)
        .args(packages)
        .read()
        .map(drop)
        .context("cannot install from conda-forge, which needs micromamba on PATH")
}

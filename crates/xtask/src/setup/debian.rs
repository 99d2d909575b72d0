//! Debian packages: which are missing, and installing or only unpacking them.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;

/// Those of `packages` that are not fully installed. A half-configured one counts as missing.
pub(super) fn missing(mut packages: Vec<&str>) -> Result<Vec<&str>> {
    let states = Command::new("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .read()
        .context("set-up needs Debian 12; docs/development.md lists what it installs")?;
    let installed: Vec<_> = states.lines().filter_map(|l| l.strip_suffix(" installed")).collect();
    packages.retain(|package| !installed.contains(package));
    Ok(packages)
}

pub(super) fn update() -> Result<()> {
    // `apt-get update` fails if any source is unreachable, even one that our packages do not come
    // from. If one of ours is affected, the install fails and names it.
    let status = apt_as_root().arg("update").status().context("cannot run apt-get as root")?;
    if !status.success() {
        eprintln!("xtask: warning: apt-get update failed; going on with the lists there are");
    }
    Ok(())
}

pub(super) fn install(packages: &[&str]) -> Result<()> {
    let options = ["--yes", "--no-install-recommends", "--no-remove"];
    apt_as_root().arg("install").args(options).args(packages).run()
}

/// Puts the files of `packages` under `folder`, unknown to the package manager.
pub(super) fn unpack(packages: &[&str], folder: &Path) -> Result<()> {
    let archives = tempfile::tempdir_in(folder)?;
    Command::new("apt-get")
        .args(["-qq", "download"])
        .args(packages)
        .current_dir(&archives)
        .run()?;
    extract(archives.path(), folder)
}

/// As [`unpack`], but from the testing suite of the system's mirror, and with every dependency.
/// The system's own lists and sources stay as they are.
pub(super) fn unpack_testing(packages: &[&str], folder: &Path) -> Result<()> {
    const KEYS: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
    let mirrors = Command::new("apt-get")
        .args(["indextargets", "--format", "$(REPO_URI)", "Release: bookworm"])
        .read()?;
    let mirror = mirrors.lines().next().context("apt knows no mirror of Debian 12")?;
    let state = tempfile::tempdir_in(folder)?;
    for name in ["lists/partial", "archives/partial", "empty"] {
        fs::create_dir_all(state.path().join(name))?;
    }
    fs::write(state.path().join("status"), "")?;
    fs::write(
        state.path().join("sources"),
        format!("deb [signed-by={KEYS}] {mirror} testing main\n"),
    )?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        for (option, name) in [
            ("Dir::Etc::sourcelist", "sources"),
            ("Dir::Etc::sourceparts", "empty"),
            ("Dir::State::lists", "lists"),
            ("Dir::State::status", "status"),
            ("Dir::Cache", ""),
        ] {
            apt.arg("-o").arg(format!("{option}={}", state.path().join(name).display()));
        }
        apt
    };
    apt().args(["update", "--error-on=any"]).read()?;
    let options = ["--yes", "--download-only", "--no-install-recommends"];
    apt().arg("install").args(options).args(packages).read()?;
    extract(&state.path().join("archives"), folder)
}

fn extract(archives: &Path, folder: &Path) -> Result<()> {
    for entry in fs::read_dir(archives)? {
        let archive = entry?.path();
        if archive.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg-deb").arg("--extract").arg(archive).arg(folder).run()?;
        }
    }
    Ok(())
}

fn apt_as_root() -> Command {
    // `env` and `sudo` both accept `NAME=VALUE` before the program.
    let mut command =
        Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    command
}

//! Builds offcc for glibc 2.28, which RHEL 8 and `manylinux_2_28` have, and checks the result.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::setup::old_glibc_prefix;
use crate::workspace::{cargo, target_dir};

const CONDA_TRIPLE: &str = "x86_64-conda-linux-gnu";

/// The newest symbol versions that `manylinux_2_28` allows.
const NEWEST: [(&str, &[u32]); 2] = [("GLIBC_", &[2, 28]), ("GCC_", &[7, 0, 0])];
/// The libraries that every such system has, of those that a Rust program uses.
const LIBRARIES: &str = "ld-linux-x86-64.so.2 libc.so.6 libdl.so.2 libgcc_s.so.1 libm.so.6 \
    libpthread.so.0 librt.so.1 libutil.so.1";

pub(super) fn build(profile: &str) -> Result<PathBuf> {
    eprintln!("==> Building offcc for glibc 2.28 ({profile} profile)");
    let tool = |name| old_glibc_prefix().join(format!("bin/{CONDA_TRIPLE}-{name}"));
    // In the usual folder, this linker and the usual one would each make Cargo rebuild everything.
    let target = target_dir()?.join("glibc-2.28");
    cargo()
        .args(["build", "--locked", "--profile", profile, "--package=offcc", "--target-dir"])
        .arg(&target)
        .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", tool("gcc"))
        .envs([("CC", tool("gcc")), ("AR", tool("ar"))])
        .run()?;
    Ok(target.join(if profile == "dev" { "debug" } else { profile }).join("offcc"))
}

/// Fails if the program needs anything that a system with glibc 2.28 may lack.
pub(super) fn check_portable(program: &Path) -> Result<()> {
    let mut objdump = Command::new(old_glibc_prefix().join(format!("bin/{CONDA_TRIPLE}-objdump")));
    let headers = objdump.arg("--private-headers").arg(program).env("LC_ALL", "C").read()?;
    let needs = beyond_manylinux(&headers).join(", ");
    ensure!(needs.is_empty(), "{} is not for glibc 2.28: it needs {needs}", program.display());
    Ok(())
}

/// The libraries, search paths and symbol versions in objdump's output that are not allowed.
fn beyond_manylinux(headers: &str) -> Vec<&str> {
    let is_old = |version: &str| {
        NEWEST.iter().any(|(prefix, newest)| {
            let Some(number) = version.strip_prefix(prefix) else { return false };
            let parts: Result<Vec<u32>, _> = number.split('.').map(str::parse).collect();
            parts.is_ok_and(|parts| parts[..] <= **newest)
        })
    };
    let mut needs = Vec::new();
    for line in headers.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["NEEDED", name] if !LIBRARIES.split(' ').any(|it| it == name) => needs.push(name),
            ["RPATH" | "RUNPATH", folders, ..] => needs.push(folders),
            [hash, _, _, version] if hash.starts_with("0x") && !is_old(version) => {
                needs.push(version)
            }
            _ => {}
        }
    }
    needs
}

/// Edits the program to run on glibc 2.28's loader and libraries. Starting it through the loader
/// would not do: offcc starts itself again, and the compilers need this machine's glibc.
pub(super) fn switch_to_old_loader(program: &Path) -> Result<()> {
    let prefix = old_glibc_prefix();
    let glibc = prefix.join(CONDA_TRIPLE).join("sysroot/lib64");
    Command::new(prefix.join("bin/patchelf"))
        .arg("--set-interpreter")
        .arg(glibc.join("ld-2.28.so"))
        .args(["--force-rpath", "--set-rpath"])
        .arg(std::env::join_paths([&glibc, &prefix.join("lib")])?)
        .arg(program)
        .run()?;
    let loaded = Command::new(program).env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").read()?;
    let libc = loaded.split_once("libc.so.6 => ").and_then(|(_, rest)| rest.split_once(" (0x"));
    let libc = fs::canonicalize(libc.context("the loader lists no libc")?.0)?;
    ensure!(libc.ends_with("libc-2.28.so"), "{} loads {}", program.display(), libc.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_versions_other_libraries_and_search_paths_are_found() {
        let headers = "\
Dynamic Section:
  NEEDED               libgcc_s.so.1
  NEEDED               libzstd.so.1
  RUNPATH              /opt/lib

Version References:
  required from libgcc_s.so.1:
    0x09276060 0x00 09 GCC_4.2.0
    0x06a28d20 0x00 10 GCC_12.0.0
  required from libc.so.6:
    0x09691974 0x00 05 GLIBC_2.3.4
    0x06969188 0x00 04 GLIBC_2.28
    0x06969189 0x02 03 GLIBC_2.29
    0x00fd0e42 0x00 02 GLIBC_ABI_DT_RELR
";
        let needs = ["libzstd.so.1", "/opt/lib", "GCC_12.0.0", "GLIBC_2.29", "GLIBC_ABI_DT_RELR"];
        assert_eq!(beyond_manylinux(headers), needs);
    }
}

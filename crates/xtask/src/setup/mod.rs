//! `cargo xtask setup`: finds what a command lacks, says so, and installs only that.

mod catalogue;
pub(crate) mod conda;
mod debian;
mod download;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use offcc_testkit::install_dir;

use crate::process::Run;
use crate::workspace::cargo;
use catalogue::{CACHES, CUBLAS, CUDA_12, CUDA_13, NEXTEST, OPENMP_19};
use download::Download;

/// What one command needs beside Rust.
pub(crate) struct Needs {
    packages: &'static [&'static [&'static str]],
    downloads: &'static [&'static Download],
    /// Whether it needs rustfmt and clippy, and can use nextest.
    cargo_tools: bool,
}

pub(crate) const TESTS: Needs = Needs {
    packages: &[CLANG_22, HIP, OPENMP_22, TEST_TOOLS],
    downloads: &[
        &CUDA_13,
        &CUDA_12,
        &catalogue::NVCC_12,
        &OPENMP_19,
        &catalogue::BUILD_TOOLS,
        &catalogue::BUILDBOX,
        &CACHES,
    ],
    cargo_tools: true,
};

pub(crate) const EXAMPLES: Needs =
    Needs { packages: &[CLANG_22, HIP, OPENMP_22], downloads: &[&CUDA_13], cargo_tools: false };

pub(crate) const PROJECTS: Needs =
    Needs { packages: &[CLANG_22, HIP, OPENMP_22, &["ninja-build"]], ..EXAMPLES };

pub(crate) const BUILDGRID: Needs = Needs {
    packages: &[CLANG_22, HIP, &["postgresql-15"]],
    downloads: &[&CUDA_13, &catalogue::BUILDGRID, &catalogue::BUILDBOX_WORKER],
    cargo_tools: false,
};

pub(crate) const DIST: Needs = Needs {
    packages: &[],
    downloads: &[&catalogue::OLD_GLIBC, &catalogue::WHEEL],
    cargo_tools: false,
};

pub(crate) const INSTALL_CHECK: Needs = Needs { packages: &[&["python3-venv"]], ..DIST };

pub(crate) const CUDA: Needs = Needs { packages: &[CLANG_22], ..EXAMPLES };

pub(crate) const CUDA_WITH_CUBLAS: Needs = Needs { downloads: &[&CUDA_13, &CUBLAS], ..CUDA };

/// offcc needs neither `clang-tools-22` nor `llvm-22`, but Clang does, to offload on its own.
const CLANG_22: &[&str] = &["clang-22", "lld-22", "clang-tools-22", "llvm-22", "g++", "binutils"];
const HIP: &[&str] = &["libamdhip64-dev", "rocm-device-libs"];
const OPENMP_22: &[&str] = &["libomp-22-dev", "liboffload-22-dev"];
const TEST_TOOLS: &[&str] = &[
    "bindfs",
    "bubblewrap",
    "clang-19",
    "lld-19",
    "clang-tools-19",
    "e2fsprogs",
    "fish",
    "git",
    "libclang-rt-22-dev",
    "make",
    "man-db",
    "ninja-build",
    "openssl",
    "squashfs-tools",
    "strace",
    "zsh",
];

/// Each rustup component with the Cargo subcommand that it provides.
const LINTERS: &[(&str, &str)] = &[("rustfmt", "fmt"), ("clippy", "clippy")];

pub(crate) fn ensure<'a>(needs: impl IntoIterator<Item = &'a Needs>) -> Result<()> {
    let missing = Missing::find(&Vec::from_iter(needs))?;
    missing.announce();
    missing.install()
}

/// The library that holds most of cuBLAS's kernels.
pub(crate) fn cublas_library() -> PathBuf {
    CUBLAS.marker_file(&install_dir())
}

/// The Python that has BuildGrid. Run its scripts through this: their `#!` lines name the staging
/// folder, which has been renamed.
pub(crate) fn buildgrid_python() -> PathBuf {
    catalogue::BUILDGRID.folder(&install_dir()).join("env/bin/python")
}

/// Where BuildBox's worker is unpacked, with all the libraries that it needs.
pub(crate) fn buildbox_worker_root() -> PathBuf {
    catalogue::BUILDBOX_WORKER.folder(&install_dir())
}

/// The conda environment with glibc 2.28 and its GCC.
pub(crate) fn old_glibc_prefix() -> PathBuf {
    catalogue::OLD_GLIBC.folder(&install_dir()).join("env")
}

/// The command `wheel`, which packs and unpacks wheels.
pub(crate) fn wheel() -> Command {
    let mut command = Command::new("python3");
    command.args(["-m", "wheel"]).env("PYTHONPATH", catalogue::WHEEL.folder(&install_dir()));
    command
}

/// The command `cargo nextest`, if Cargo finds it or `ensure` has installed it.
pub(crate) fn nextest() -> Result<Option<Command>> {
    let mut command = cargo();
    command.arg("nextest");
    if has_subcommand("nextest") {
        return Ok(Some(command));
    }
    if !NEXTEST.is_in(&install_dir()) {
        return Ok(None);
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([NEXTEST.folder(&install_dir()).join("env/bin")]);
    command.env("PATH", env::join_paths(folders)?);
    Ok(Some(command))
}

/// Finds or installs `ccache` or `sccache`. Debian's are old, so they are the last choice.
pub(crate) fn compiler_cache(name: &str) -> Result<PathBuf> {
    const CONDA: Needs = Needs { packages: &[], downloads: &[&CACHES], cargo_tools: false };
    const DEBIAN: Needs = Needs { packages: &[&["ccache", "sccache"]], downloads: &[], ..CONDA };
    let debians = PathBuf::from("/usr/bin").join(name);
    let is_other = |found: &PathBuf| found.canonicalize().is_ok_and(|path| path != debians);
    if let Some(found) = which::which_all(name)?.find(is_other) {
        return Ok(std::path::absolute(found)?);
    }
    let condas = CACHES.marker_file(&install_dir()).with_file_name(name);
    let use_conda = condas.exists() || which::which("micromamba").is_ok();
    let (program, needs) = if use_conda { (condas, &CONDA) } else { (debians, &DEBIAN) };
    if !program.exists() {
        ensure([needs])?;
    }
    Ok(program)
}

struct Missing {
    packages: Vec<&'static str>,
    components: Vec<&'static str>,
    downloads: Vec<&'static Download>,
}

impl Missing {
    fn find(needs: &[&Needs]) -> Result<Self> {
        let mut downloads = distinct(needs.iter().flat_map(|needs| needs.downloads.to_vec()));
        let cargo_tools = needs.iter().any(|needs| needs.cargo_tools);
        // Building nextest from source takes longer than it saves, so without micromamba the tests
        // use `cargo test`.
        if cargo_tools && !has_subcommand("nextest") && which::which("micromamba").is_ok() {
            downloads.push(&NEXTEST);
        }
        downloads.retain(|download| !download.is_in(&install_dir()));
        let packages = distinct(needs.iter().flat_map(|needs| needs.packages.concat()));
        let mut packages = debian::missing(packages)?;
        if downloads.iter().any(|download| download.uses_pip())
            && download::pip().arg("--version").read().is_err()
        {
            packages.push("python3-pip");
        }
        let components = LINTERS
            .iter()
            .filter(|(_, name)| cargo_tools && !has_subcommand(name))
            .map(|(component, _)| *component)
            .collect();
        Ok(Self { packages, components, downloads })
    }

    fn announce(&self) {
        let mut lines = Vec::new();
        if !self.packages.is_empty() {
            lines.push(format!("with apt-get, as root: {}", self.packages.join(" ")));
        }
        if !self.components.is_empty() {
            lines.push(format!("with rustup: {}", self.components.join(" ")));
        }
        lines.extend(self.downloads.iter().map(|download| download.describe(&install_dir())));
        if lines.is_empty() {
            eprintln!("==> Nothing to install");
        } else {
            eprintln!("==> About to install\n    {}", lines.join("\n    "));
        }
    }

    fn install(&self) -> Result<()> {
        if !self.packages.is_empty() || self.downloads.iter().any(|download| download.uses_apt()) {
            debian::update()?;
        }
        if !self.packages.is_empty() {
            debian::install(&self.packages)?;
        }
        if !self.components.is_empty() {
            Command::new("rustup").args(["component", "add"]).args(&self.components).run()?;
        }
        for download in &self.downloads {
            let failed = || format!("cannot install {}", download.describe(&install_dir()));
            download.install(&install_dir()).with_context(failed)?;
        }
        Ok(())
    }
}

fn has_subcommand(name: &str) -> bool {
    cargo().args([name, "--version"]).read().is_ok()
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

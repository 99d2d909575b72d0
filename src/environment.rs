//! What this process learns from its environment: its folders, its own path and its switches.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

pub(crate) fn working_dir() -> Result<PathBuf> {
    env::current_dir().context("cannot find the working folder")
}

/// Whether a variable such as `OFFCC_PLAIN` is set to anything but 0.
pub(crate) fn is_switched_on(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

pub(crate) fn own_path() -> Result<PathBuf> {
    env::current_exe().context("cannot find offcc's own path")
}

pub(crate) fn ptxas_threads() -> Result<u16> {
    let value = env::var_os("OFFCC_PTXAS_THREADS").unwrap_or_default();
    let value = value.to_string_lossy();
    let count = if value.is_empty() { Some(1) } else { value.parse().ok().filter(|&it| it > 0) };
    count.with_context(|| {
        format!("invalid value '{value}' in OFFCC_PTXAS_THREADS; expected a positive number")
    })
}

/// The outermost repository, because submodules are linked together and may share file names.
pub(crate) fn base_dir(working_dir: &Path) -> Option<PathBuf> {
    match env::var_os("OFFCC_BASE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => fs::canonicalize(folder).ok(),
        None => {
            working_dir.ancestors().filter(|it| it.join(".git").exists()).last().map(Path::to_owned)
        }
    }
}

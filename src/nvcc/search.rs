//! Finds the real nvcc.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) fn is_nvcc(program: &OsStr) -> bool {
    Path::new(program).file_name().is_some_and(|name| name == "nvcc")
}

/// The nvcc that `name` means. If that is a link to offcc, or a bare name that is not on `PATH`,
/// the one that offcc stands in for.
pub(crate) fn find(name: &OsStr) -> Result<PathBuf> {
    let offcc = env::current_exe().ok();
    let is_offcc = |path: &PathBuf| path.canonicalize().ok() == offcc;
    let others = |name: &OsStr| which::which_all(name.to_owned()).ok()?.find(|it| !is_offcc(it));
    let missing = |name: &OsStr| format!("cannot find the compiler '{}'", name.display());
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if name != "nvcc" {
        let path = which::which(name).ok().with_context(|| missing(name))?;
        if !is_offcc(&path) {
            return Ok(path);
        }
    }
    if let Some(chosen) = variable("OFFCC_NVCC") {
        return others(&chosen).with_context(|| missing(&chosen) + ", which OFFCC_NVCC names");
    }
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable);
    let mut toolkits = toolkits.chain(["/usr/local/cuda".into()]);
    others("nvcc".as_ref())
        .or_else(|| toolkits.find_map(|root| others(Path::new(&root).join("bin/nvcc").as_os_str())))
        .context("cannot find nvcc; put it on PATH, or name it in OFFCC_NVCC")
}

//! The active Python and conda environments, as places for CUDA.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::{Candidate, Origin, lazily, variable, versioned};

/// Trying each name is quicker than listing a `lib` of thousands of files.
const PYTHON_3_RELEASES: RangeInclusive<u32> = 8..=20;

/// Folders that may hold a toolkit.
pub(super) fn toolkits() -> impl Iterator<Item = Candidate> {
    environments().flat_map(|(prefix, name)| {
        let conda = (name == "CONDA_PREFIX").then(|| (prefix.clone(), Origin::Variable(name)));
        let wheels = nvidia_dirs(prefix).flat_map(|nvidia| versioned(nvidia, "cu"));
        conda.into_iter().chain(wheels.map(move |root| (root, Origin::Wheels(name))))
    })
}

/// The folder of CUDA 12's compiler wheel, which is not a full toolkit: it has no `fatbinary`.
pub fn cuda_12_wheels() -> Option<PathBuf> {
    let mut dirs = environments().flat_map(|(prefix, _)| nvidia_dirs(prefix));
    dirs.find(|nvidia| nvidia.join("cuda_nvcc/bin/ptxas").exists())
}

/// Each prefix, with the variable that selects it.
fn environments() -> impl Iterator<Item = (PathBuf, &'static str)> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter();
    let named = named.filter_map(|name| Some((variable(name)?.0, name)));
    named.chain(lazily(prefixes_of_path).map(|prefix| (prefix, "PATH")))
}

/// Where the `python3` on `PATH` looks for packages, in its order.
fn prefixes_of_path() -> Vec<PathBuf> {
    let prefix_of = |python: &Path| python.ancestors().nth(2).map(Path::to_owned);
    let Ok(python) = which::which("python3") else { return Vec::new() };
    if let Some(venv) = prefix_of(&python).filter(|prefix| prefix.join("pyvenv.cfg").exists()) {
        return vec![venv];
    }
    let Some(prefix) = python.canonicalize().ok().as_deref().and_then(prefix_of) else {
        return Vec::new();
    };
    let user = variable("HOME").map(|(home, _)| home.join(".local"));
    user.into_iter().chain([prefix.join("local"), prefix]).collect()
}

fn nvidia_dirs(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    let names = PYTHON_3_RELEASES.rev().flat_map(|minor| [format!("{minor}"), format!("{minor}t")]);
    let libraries = names.map(move |name| prefix.join(format!("lib/python3.{name}")));
    let libraries = libraries.filter(|library| library.exists());
    libraries
        .flat_map(|it| ["site-packages/nvidia", "dist-packages/nvidia"].map(|dir| it.join(dir)))
}

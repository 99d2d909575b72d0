//! Finds CUDA and ROCm, from files and variables alone: no process starts here.
//!
//! If Clang would find a component by itself, offcc uses that one, so its output matches Clang's.
//! offcc searches further only where Clang would fail.

mod cuda;
mod python;
mod rocm;

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

pub use cuda::Cuda;
pub use python::cuda_12_wheels;
pub(crate) use rocm::clang_dirs as rocm_clang_dirs;
pub use rocm::{DeviceLibraries, Hip};

/// How a compiler or an SDK component was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Flag(&'static str),
    Variable(&'static str),
    /// It belongs to this program on `PATH`.
    Program(&'static str),
    /// The Python environment that this variable selects.
    Wheels(&'static str),
    BesideClang,
    UsualPlace,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(name) | Self::Variable(name) => write!(formatter, "from {name}"),
            Self::Program(name) => write!(formatter, "from {name} on PATH"),
            Self::Wheels(name) => write!(formatter, "NVIDIA's wheels, in the Python of {name}"),
            Self::BesideClang => formatter.write_str("installed with Clang"),
            Self::UsualPlace => formatter.write_str("in a usual place"),
        }
    }
}

/// A folder that may hold a component, and how it was found.
type Candidate = (PathBuf, Origin);

pub(crate) fn variable(name: &'static str) -> Option<Candidate> {
    env::var_os(name).filter(|it| !it.is_empty()).map(|it| (it.into(), Origin::Variable(name)))
}

/// The folder above the `bin` that really holds a program on `PATH`.
fn prefix_of(program: &'static str) -> Option<Candidate> {
    let path = which::which(program).ok()?.canonicalize().ok()?;
    let bin = path.parent().filter(|bin| bin.ends_with("bin"))?;
    Some((bin.parent()?.to_owned(), Origin::Program(program)))
}

fn usual(path: impl Into<PathBuf>) -> Candidate {
    (path.into(), Origin::UsualPlace)
}

/// An iterator that runs `search` only when its first item is needed.
fn lazily<I: IntoIterator>(search: impl FnOnce() -> I) -> impl Iterator<Item = I::Item> {
    std::iter::once_with(search).flatten()
}

/// The entries of `folder` that are `stem` and a version, the newest first.
pub(crate) fn versioned(folder: impl AsRef<Path>, stem: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let numbered = entries.filter_map(|entry| {
        let name = entry.file_name();
        let parts = name.to_str()?.strip_prefix(stem)?.split(['.', '-']);
        Some((parts.map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()?, entry.path()))
    });
    let mut numbered: Vec<_> = numbered.collect();
    numbered.sort();
    numbered.into_iter().rev().map(|(_, path)| path).collect()
}

/// The number after `name` on the first line of `file` that has one.
fn number_in(file: &Path, name: &str) -> Option<u32> {
    let text = fs::read(file).ok()?;
    String::from_utf8_lossy(&text).lines().find_map(|it| it.split_once(name)?.1.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_numbers() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["cuda-9.2", "cuda-12.10", "cuda-12.9", "cuda-old", "cuda"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        let expected = ["cuda-12.10", "cuda-12.9", "cuda-9.2"].map(|name| folder.path().join(name));
        assert_eq!(versioned(&folder, "cuda-"), expected);
    }
}

//! The compilers that offcc tells apart.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use offcc_toolchain::Clang;

use crate::clang::ClangDriver;
use crate::execute::Goal;
use crate::hipcc::InstalledHipcc;
use crate::launcher::bypass_for_host_compiler;
use crate::nvcc::NvccDriver;

pub(super) enum Driver {
    Clang(ClangDriver),
    Nvcc(NvccDriver),
    Hipcc(InstalledHipcc),
    /// A compiler whose command line offcc does not know, such as GCC. It runs unchanged.
    Unknown(PathBuf),
}

impl Driver {
    pub(super) fn at(compiler: PathBuf) -> Result<Self> {
        Clang::at(compiler).map(Self::of)
    }

    pub(super) fn of(compiler: Clang) -> Self {
        let path = compiler.path().to_owned();
        match path.file_name().and_then(OsStr::to_str).unwrap_or_default() {
            "nvcc" => Self::Nvcc(NvccDriver { nvcc: path }),
            "hipcc" => Self::Hipcc(InstalledHipcc { path }),
            _ if compiler.is_clang() => Self::Clang(ClangDriver::new(compiler, false)),
            _ => Self::Unknown(path),
        }
    }

    /// The driver for the real `compiler` behind a launcher's link.
    pub(super) fn replaced_by(&self, compiler: PathBuf) -> Result<Self> {
        match self {
            Self::Clang(ClangDriver { mode, .. }) if !mode.is_empty() => {
                Ok(Self::Clang(ClangDriver::new(Clang::at(compiler)?, true)))
            }
            _ => Self::at(compiler),
        }
    }

    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Clang(driver) => driver.clang.path(),
            Self::Nvcc(NvccDriver { nvcc: path })
            | Self::Hipcc(InstalledHipcc { path })
            | Self::Unknown(path) => path,
        }
    }

    pub(super) fn run(&self, goal: Goal, args: &[OsString]) -> Result<()> {
        match self {
            Self::Clang(driver) => driver.run(goal, args),
            // SAFETY: no thread starts before a driver runs.
            Self::Nvcc(driver) => driver.run(goal, &unsafe { bypass_for_host_compiler(args) }?),
            Self::Hipcc(hipcc) => hipcc.run(goal, args),
            Self::Unknown(compiler) => goal.hand_over(compiler, args),
        }
    }

    /// The compiler's arguments, if the command has no work for offcc.
    pub(super) fn plain_compile(&self, args: &[OsString]) -> Option<Vec<OsString>> {
        match self {
            Self::Clang(driver) => driver.plain_compile(args),
            Self::Nvcc(_) => is_plain_for_nvcc(args).then(|| args.into()),
            // It takes C++ for HIP.
            Self::Hipcc(_) => None,
            Self::Unknown(_) => Some(args.into()),
        }
    }
}

/// Whether it has a C or C++ source, and nothing that might make that CUDA or add a CUDA source.
fn is_plain_for_nvcc(args: &[OsString]) -> bool {
    let variables = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(env::var_os);
    let texts = args.iter().chain(variables.iter().flatten()).map(|it| it.to_string_lossy());
    let texts = Vec::from_iter(texts);
    let mut words = texts.iter().flat_map(|text| text.split([' ', '=', '"']));
    let may_be_cuda = |word: &str| {
        ["cu", "-xcu", "-optf", "--options-file"].contains(&word)
            || word.ends_with(".cu")
            || word.starts_with('@')
    };
    let is_source = |word: &str| [".c", ".cc", ".cpp", ".cxx"].iter().any(|it| word.ends_with(it));
    words.clone().any(is_source) && !words.any(may_be_cuda)
}

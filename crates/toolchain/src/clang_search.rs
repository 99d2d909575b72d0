//! Chooses among the installed Clangs.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::sdk::{Origin, rocm_clang_dirs, variable, versioned};
use crate::{Clang, ClangRelease};

/// Releases that offcc is tested against come before whatever `clang` is.
const PREFERRED_NAMES: [&str; 6] =
    ["clang-22", "clang-21", "clang-20", "clang-19", "clang-23", "clang"];
/// How many releases after the newest known one are tried by name.
const FUTURE_RELEASES: u32 = 8;

impl Clang {
    /// The Clang that `OFFCC_CLANG` names, else the best one installed.
    pub fn find() -> Result<Self> {
        Ok(Self::search(false)?.0)
    }

    /// Like [`Self::find`], and also says where it was found. `rocm_first` prefers the Clang that
    /// comes with ROCm, as hipcc does.
    pub fn search(rocm_first: bool) -> Result<(Self, Origin)> {
        if let Some((name, origin)) = variable("OFFCC_CLANG") {
            return Ok((Self::at(name).context("OFFCC_CLANG is wrong")?, origin));
        }
        let in_dir =
            |(dir, origin): (PathBuf, _)| Some((Self::at(dir.join("clang")).ok()?, origin));
        let of_rocm = || rocm_clang_dirs().find_map(in_dir);
        let on_path = || {
            let future = (1..=FUTURE_RELEASES).map(|step| ClangRelease::NEWEST_VERSION + step);
            let names = PREFERRED_NAMES.into_iter().map(str::to_owned);
            let mut names = names.chain(future.map(|release| format!("clang-{release}")));
            Some((names.find_map(|name| Self::at(name).ok())?, Origin::Variable("PATH")))
        };
        let of_debian = || {
            let mut llvms = versioned("/usr/lib", "llvm-").into_iter();
            llvms.find_map(|llvm| in_dir((llvm.join("bin"), Origin::UsualPlace)))
        };
        let first = rocm_first.then(of_rocm).flatten();
        first.or_else(on_path).or_else(of_rocm).or_else(of_debian).context(
            "cannot find Clang on PATH; install Clang 19 or newer, or set OFFCC_CLANG to its path",
        )
    }
}

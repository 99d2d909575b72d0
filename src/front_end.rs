//! Chooses the front end for the compiler behind this run.
//!
//! A front end turns its compiler's command line into a plan of jobs. All that follows, from the
//! scheduler to the cache and the worker, is the same for every compiler.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use offcc_options::FileType;
use offcc_toolchain::Clang;
use offcc_worker::{Context, Strategy};

use crate::clang::ClangDriver;
use crate::execute::Goal;
use crate::nvcc::{self, NvccDriver};

pub(crate) enum FrontEnd {
    Clang(ClangDriver),
    Nvcc(NvccDriver),
    /// A compiler whose command line offcc does not know, such as GCC. It runs unchanged.
    Unknown(PathBuf),
}

impl FrontEnd {
    /// For the compiler that the first argument names, else the default one; and its arguments.
    pub(crate) fn select<'a>(
        program: &str,
        args: &'a [OsString],
    ) -> Result<(Self, &'a [OsString])> {
        let nvcc = |name| anyhow::Ok(Self::Nvcc(NvccDriver { nvcc: nvcc::find(name)? }));
        match args.split_first() {
            _ if program == "nvcc" => return Ok((nvcc(program.as_ref())?, args)),
            Some((first, rest)) if !is_flag_or_input(first) && nvcc::is_nvcc(first) => {
                return Ok((nvcc(first)?, rest));
            }
            _ => {}
        }
        if let Some((first, rest)) = args.split_first()
            && let Some(compiler) = launched(first)?
        {
            let front_end = match compiler.is_clang() {
                true => Self::Clang(ClangDriver::new(compiler, false)),
                false => Self::Unknown(compiler.path().into()),
            };
            return Ok((front_end, rest));
        }
        // What `OFFCC_CLANG` names takes Clang's command line, whatever its name.
        Ok((Self::Clang(ClangDriver::new(Clang::find()?, program.contains("++"))), args))
    }

    pub(crate) fn run(&self, goal: Goal, args: &[OsString]) -> Result<()> {
        match self {
            Self::Clang(driver) => driver.run(goal, args),
            Self::Nvcc(driver) => driver.run(goal, args),
            Self::Unknown(compiler) => goal.hand_over(compiler, args),
        }
    }
}

/// The strategy that a job names, from the front end that it belongs to.
pub(crate) fn choose_strategy<'a>(context: &mut Context<'a, '_>) -> Box<dyn Strategy + 'a> {
    match context.job.strategy {
        offcc_job::Strategy::Nvcc(step) => offcc_nvcc::strategy(step),
        _ => offcc_shortcuts::choose_strategy(context),
    }
}

/// The program that `first` names, unless it is a flag or an input.
pub(crate) fn launched(first: &OsStr) -> Result<Option<Clang>> {
    if is_flag_or_input(first) {
        return Ok(None);
    }
    let path = Path::new(first);
    match Clang::at(first) {
        Ok(clang) => Ok(Some(clang)),
        Err(_) if path.exists() => Ok(None),
        Err(error) if file_name(first).contains("clang") => Err(error),
        // Clang would call it a missing file, or would answer `icpx --version` itself.
        Err(_) if path.extension().is_none() => {
            bail!("'{}' is no subcommand, compiler or file; see 'offcc --help'", path.display())
        }
        Err(_) => Ok(None),
    }
}

/// Whether `first` can only mean this program, as when a build has it as launcher and compiler.
pub(crate) fn is_offcc(first: &OsStr) -> bool {
    let real_path = || which::which(first).ok()?.canonicalize().ok();
    !is_flag_or_input(first)
        && real_path().is_some_and(|path| env::current_exe().is_ok_and(|own| own == path))
        && Clang::at(first).is_err()
}

fn is_flag_or_input(word: &OsStr) -> bool {
    let is_flag = matches!(word.as_encoded_bytes().first(), None | Some(b'-' | b'@'));
    // Shared libraries are executable, and so is every file on some mounts.
    let is_linker_input =
        file_name(word).split('.').skip(1).any(|part| ["o", "obj", "a", "so"].contains(&part));
    is_flag || is_linker_input || FileType::is_source_name(word)
}

pub(crate) fn file_name(path: &OsStr) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

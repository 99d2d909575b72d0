//! Chooses the front end for the compiler behind this run.
//!
//! A front end turns its compiler's command line into a plan of jobs. All that follows, from the
//! scheduler to the cache and the worker, is the same for every compiler.

mod driver;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use offcc_options::FileType;
use offcc_toolchain::Clang;
use offcc_worker::{Context, Strategy};

use crate::clang::ClangDriver;
use crate::execute::Goal;
use crate::launcher::Launcher;
use crate::nvcc::{self, NvccDriver};
use crate::outer_cache;
use driver::Driver;

pub(crate) struct FrontEnd {
    driver: Driver,
    /// It gets the compiles that do not offload.
    launcher: Option<Launcher>,
    /// Whether the command line starts with the compiler's absolute path.
    names_compiler: bool,
}

impl FrontEnd {
    /// For the compiler that the first arguments name, else the default one; and its arguments.
    pub(crate) fn select<'a>(
        program: &str,
        args: &'a [OsString],
    ) -> Result<(Self, &'a [OsString])> {
        let Some((launcher, rest)) = Launcher::split(args)? else {
            let (mut driver, rest) = select_driver(program, args)?;
            // A link may also be in front of a compiler that offcc knows by its target alone.
            let launcher = Launcher::behind_link(driver.path());
            if let Some(launcher) = &launcher {
                driver = driver.replaced_by(launcher.find_compiler(driver.path().as_os_str())?)?;
            }
            let names_compiler = rest.len() < args.len() && Path::new(&args[0]).is_absolute();
            return Ok((Self { driver, launcher, names_compiler }, rest));
        };
        let (driver, rest) = match rest.split_first() {
            Some((name, rest)) if is_offcc(name) && file_name(name) != "hipcc" => {
                let (front_end, rest) = Self::select(&file_name(name), rest)?;
                (front_end.driver, rest)
            }
            Some((name, rest)) if !is_flag_or_input(name) && !is_offcc(name) => {
                (Driver::at(launcher.find_compiler(name)?)?, rest)
            }
            _ => return Ok((Self::unchanged(launcher.program), &args[1..])),
        };
        Ok((Self { driver, launcher: Some(launcher), names_compiler: false }, rest))
    }

    fn unchanged(program: PathBuf) -> Self {
        Self { driver: Driver::Unknown(program), launcher: None, names_compiler: false }
    }

    pub(crate) fn run(&self, goal: Goal, args: &[OsString]) -> Result<()> {
        let offloads = || self.driver.plain_compile(args).is_none();
        if outer_cache::intercept(args, self.names_compiler, offloads)? {
            return Ok(());
        }
        if let Some(launcher) = &self.launcher
            && let Some(args) = self.driver.plain_compile(args)
        {
            return goal.hand_over(&launcher.program, &launcher.args(self.driver.path(), &args));
        }
        self.driver.run(goal, args)
    }
}

fn select_driver<'a>(program: &str, args: &'a [OsString]) -> Result<(Driver, &'a [OsString])> {
    let nvcc = |name| anyhow::Ok(Driver::Nvcc(NvccDriver { nvcc: nvcc::find(name)? }));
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
        return Ok((Driver::of(compiler), rest));
    }
    // What `OFFCC_CLANG` names takes Clang's command line, whatever its name.
    Ok((Driver::Clang(ClangDriver::new(Clang::find()?, program.contains("++"))), args))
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

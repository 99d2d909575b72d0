//! Which Clang is in use, and how to ask it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Dialect;
use crate::sdk::{Origin, rocm_clang_dirs, variable, versioned};
use crate::wrapper::Wrapped;

/// Releases that offcc is tested against come before whatever `clang` is.
const PREFERRED_NAMES: [&str; 6] =
    ["clang-22", "clang-21", "clang-20", "clang-19", "clang-23", "clang"];
/// How many releases after the newest known one are tried by name.
const FUTURE_RELEASES: u32 = 8;

#[derive(Clone, Debug)]
pub struct Clang {
    path: PathBuf,
    /// With all links followed.
    real_path: PathBuf,
    /// Known only after [`Self::see_through_wrapper`].
    wrapped: Option<Wrapped>,
}

impl Clang {
    /// The Clang that `OFFCC_CLANG` names, else the best one installed.
    pub fn find() -> Result<Self> {
        Ok(Self::search(false)?.0)
    }

    /// The same, and why. `rocm_first` prefers the Clang that comes with ROCm, as hipcc does.
    pub fn search(rocm_first: bool) -> Result<(Self, Origin)> {
        if let Some((name, origin)) = variable("OFFCC_CLANG") {
            return Ok((Self::at(name).context("OFFCC_CLANG is wrong")?, origin));
        }
        let in_dir =
            |(dir, origin): (PathBuf, _)| Some((Self::at(dir.join("clang")).ok()?, origin));
        let of_rocm = || rocm_clang_dirs().find_map(in_dir);
        let on_path = || {
            let future = (1..=FUTURE_RELEASES).map(|step| Dialect::NEWEST_VERSION + step);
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

    /// The compiler at a path, or with a name on `PATH`. A link to offcc itself does not count.
    pub fn at(name: impl AsRef<OsStr>) -> Result<Self> {
        let name = name.as_ref();
        let missing = || format!("cannot find the compiler '{}'", name.display());
        let mut found = which::which_all(name).ok().with_context(missing)?.peekable();
        ensure!(found.peek().is_some(), missing());
        let offcc = env::current_exe().ok();
        found
            .map(|path| Self {
                real_path: path.canonicalize().unwrap_or_default(),
                path,
                wrapped: None,
            })
            .find(|clang| Some(&clang.real_path) != offcc.as_ref())
            .with_context(|| format!("'{}' is offcc itself", name.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same compiler, with the folders of the Clang that it wraps and the flags that it adds.
    /// `None` if it is no wrapper. Unlike the search, this may start a process.
    pub fn see_through_wrapper(&self) -> Option<Self> {
        Some(Self { wrapped: Some(Wrapped::behind(self, &self.real_path)?), ..self.clone() })
    }

    /// The Clang to run for offcc's own purposes, which a wrapper's flags are not meant for.
    pub fn unwrapped_path(&self) -> &Path {
        self.wrapped.as_ref().map_or(&self.path, |wrapped| &wrapped.clang)
    }

    /// A command line that holds the wrapper's flags, to look for one in.
    pub fn wrapper_flags(&self) -> &[OsString] {
        self.wrapped.as_ref().map_or(&[], |wrapped| &wrapped.flags)
    }

    /// The same, split where the user's inputs go.
    pub fn wrapper_flags_around_inputs(&self) -> [&[OsString]; 2] {
        self.wrapped.as_ref().map_or([&[], &[]], Wrapped::flags_around_inputs)
    }

    /// The folder of the runtime libraries that were built with it.
    pub fn library_dir(&self) -> Option<PathBuf> {
        Some(self.prefix()?.join("lib"))
    }

    /// The folder above the `bin` that really holds it.
    pub(crate) fn prefix(&self) -> Option<PathBuf> {
        let wrapped = self.wrapped.as_ref().and_then(|it| it.clang.canonicalize().ok());
        Some(wrapped.as_ref().unwrap_or(&self.real_path).parent()?.parent()?.to_owned())
    }

    /// Its resource folder, among those of any other releases in the same prefix.
    pub(crate) fn resource_dirs(&self) -> Vec<PathBuf> {
        self.library_dir().map(|dir| versioned(dir.join("clang"), "")).unwrap_or_default()
    }

    /// Whether the program is Clang's GCC-style driver, judged by its name and its link's target.
    pub fn is_clang(&self) -> bool {
        let name = file_name(&self.path);
        let target = file_name(&self.real_path);
        let other_driver = name.contains("clang-cl") || name.contains("clang-cpp");
        (name.contains("clang") || target.contains("clang")) && !other_driver
    }

    /// Whether its name makes it a C++ compiler.
    pub fn is_cxx(&self) -> bool {
        file_name(&self.path).contains("++")
    }

    /// The command whose standard error is an [`Answer`](crate::Answer).
    pub fn settings_command(&self, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.path);
        command.arg("-###").args(args);
        command
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

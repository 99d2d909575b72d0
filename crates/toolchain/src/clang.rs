//! Which Clang is in use, and how to ask it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Releases that offcc is tested against come before whatever `clang` is.
const PREFERRED_NAMES: [&str; 6] =
    ["clang-22", "clang-21", "clang-20", "clang-19", "clang", "clang-23"];

#[derive(Clone, Debug)]
pub struct Clang {
    path: PathBuf,
}

impl Clang {
    /// The Clang that `OFFCC_CLANG` names, else the best one on `PATH`.
    pub fn find() -> Result<Self> {
        if let Some(name) = env::var_os("OFFCC_CLANG").filter(|name| !name.is_empty()) {
            return Self::at(name).context("OFFCC_CLANG is wrong");
        }
        PREFERRED_NAMES.iter().find_map(|name| Self::at(name).ok()).context(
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
        let path = found.find(|path| path.canonicalize().ok() != offcc);
        Ok(Self { path: path.with_context(|| format!("'{}' is offcc itself", name.display()))? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder of the runtime libraries that were built with it.
    pub fn library_dir(&self) -> Option<PathBuf> {
        Some(self.path.canonicalize().ok()?.parent()?.parent()?.join("lib"))
    }

    /// Whether the program is Clang's GCC-style driver, judged by its name and its link's target.
    pub fn is_clang(&self) -> bool {
        let name = file_name(&self.path);
        let target = self.path.canonicalize().map(|path| file_name(&path)).unwrap_or_default();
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

//! A scratch folder and a clean environment, so that offcc and the tools that it is compared with
//! run under the same conditions.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::Result;
use offcc_testkit::{Llvm, Sandbox, cuda_13};

pub(crate) struct Harness {
    sandbox: Sandbox,
    offcc: PathBuf,
}

impl Harness {
    pub(crate) fn new(offcc: &Path) -> Self {
        Self { sandbox: Sandbox::default(), offcc: offcc.to_owned() }
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.sandbox.path(name)
    }

    /// A new, empty folder, which is removed with the harness.
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        Ok(tempfile::Builder::new().prefix("run-").tempdir_in(self.path(""))?.keep())
    }

    /// `path` relative to the folder in which commands run.
    pub(crate) fn relative(&self, path: &Path) -> Result<String> {
        Ok(path.strip_prefix(self.path(""))?.display().to_string())
    }

    pub(crate) fn offcc_binary(&self) -> &Path {
        &self.offcc
    }

    /// A command in a clean environment, where offcc's cache is off until [`use_cache`].
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // Clang looks for `nvlink` on `PATH` only.
        let mut path = OsString::from(cuda_13().join("bin"));
        path.push(":/usr/bin:/bin");
        let mut command = self.sandbox.command(program);
        command.env("PATH", path).env("OFFCC_CACHE", "off");
        command
    }

    pub(crate) fn llvm(&self, tool: &str) -> Command {
        self.command(Llvm::V22.tool(tool))
    }

    pub(crate) fn cuda(&self, tool: &str) -> Command {
        self.command(cuda_13().join("bin").join(tool))
    }

    pub(crate) fn offcc(&self, subcommand: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(&self.offcc);
        command.arg(subcommand);
        command
    }

    pub(crate) fn clang(&self) -> Command {
        self.llvm("clang++")
    }

    /// offcc as a launcher of the same Clang as [`Self::clang`].
    pub(crate) fn offcc_clang(&self) -> Command {
        self.offcc(Llvm::V22.tool("clang++"))
    }
}

/// Gives offcc its default settings, with the cache in `folder`.
pub(crate) fn use_cache<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.env_remove("OFFCC_CACHE").env_remove("OFFCC_BACKGROUND").env("OFFCC_CACHE_DIR", folder)
}

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Creates `folder`, or empties it.
pub(crate) fn clear(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}

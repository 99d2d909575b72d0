//! The Clang in use: its path, its folders, and any wrapper around it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::wrapper::Wrapped;

#[derive(Clone, Debug)]
pub struct Clang {
    path: PathBuf,
    /// With all links followed.
    real_path: PathBuf,
    /// Known only after [`Self::see_through_wrapper`].
    wrapped: Option<Wrapped>,
}

impl Clang {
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
        Some(Self { wrapped: Some(Wrapped::behind(&self.path, &self.real_path)?), ..self.clone() })
    }

    /// The Clang to run for offcc's own purposes, which a wrapper's flags are not meant for.
    pub fn unwrapped_path(&self) -> &Path {
        self.wrapped.as_ref().map_or(&self.path, |wrapped| &wrapped.clang)
    }

    /// A command line that holds the wrapper's flags, to look for one in.
    pub fn wrapper_flags(&self) -> &[OsString] {
        self.wrapped.as_ref().map_or(&[], |wrapped| &wrapped.flags)
    }

    /// The wrapper's flags before and after the user's inputs.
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

    /// The `clang -###` command, whose standard error is a [`QueryOutput`](crate::QueryOutput).
    pub fn query_command(&self, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.path);
        command.arg("-###").args(args);
        command
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

//! The compiler behind this run, and handing a command over to it.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use offcc_options::FileType;
use offcc_toolchain::Clang;

pub(crate) struct Compiler {
    pub(crate) clang: Clang,
    /// Goes before the user's arguments, to make a C compiler's name act as a C++ one.
    pub(crate) mode: Vec<OsString>,
    /// Whether it takes Clang's command line. What `OFFCC_CLANG` names does, whatever its name.
    pub(crate) is_clang: bool,
}

impl Compiler {
    /// The compiler that the first argument names, else the default one; and its arguments.
    pub(crate) fn select<'a>(
        program: &str,
        args: &'a [OsString],
    ) -> Result<(Self, &'a [OsString])> {
        if let Some((first, rest)) = args.split_first()
            && let Some(clang) = launched(first)?
        {
            return Ok((Self { is_clang: clang.is_clang(), clang, mode: Vec::new() }, rest));
        }
        Ok((Self::default_one(Clang::find()?, program.contains("++")), args))
    }

    /// A Clang that offcc stands in for, as a C++ compiler if `as_cxx`.
    pub(crate) fn default_one(clang: Clang, as_cxx: bool) -> Self {
        let needs_mode = as_cxx && !clang.is_cxx();
        let mode = needs_mode.then(|| "--driver-mode=g++".into()).into_iter().collect();
        Self { clang, mode, is_clang: true }
    }

    /// Replaces this process with the compiler. Returns only if that fails.
    pub(crate) fn take_over(&self, args: &[OsString]) -> anyhow::Error {
        let error = Command::new(self.clang.path()).args(args).exec();
        anyhow::Error::new(error)
            .context(format!("unable to execute '{}'", self.clang.path().display()))
    }
}

/// The program that `first` names, unless it is a flag or an input.
pub(crate) fn launched(first: &OsStr) -> Result<Option<Clang>> {
    let name = Path::new(first).file_name().unwrap_or_default().to_string_lossy();
    let is_flag = matches!(first.as_encoded_bytes().first(), None | Some(b'-' | b'@'));
    // Shared libraries are executable, and so is every file on some mounts.
    let is_linker_input =
        name.split('.').skip(1).any(|part| ["o", "obj", "a", "so"].contains(&part));
    if is_flag || is_linker_input || FileType::is_source_name(first) {
        return Ok(None);
    }
    match Clang::at(first) {
        Err(error) if !Path::new(first).exists() && name.contains("clang") => Err(error),
        found => Ok(found.ok()),
    }
}

//! The compiler behind this run, and handing a command over to it.

use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use offcc_options::{FileType, move_to_response_files};
use offcc_toolchain::Clang;
use rustix::fs::{MemfdFlags, memfd_create};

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
        let mut error = Command::new(self.clang.path()).args(args).exec();
        if error.kind() == ErrorKind::ArgumentListTooLong {
            Err(error) = self.take_over_through_files(args);
        }
        anyhow::Error::new(error)
            .context(format!("unable to execute '{}'", self.clang.path().display()))
    }

    /// The response files have no name, since no process of ours will be left to remove them.
    fn take_over_through_files(&self, args: &[OsString]) -> io::Result<Infallible> {
        let mut files = Vec::new();
        let args = move_to_response_files(args, |text| {
            let mut file = File::from(memfd_create("arguments", MemfdFlags::empty())?);
            file.write_all(text)?;
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            files.push(file);
            Ok(path.into())
        })?;
        Err(Command::new(self.clang.path()).args(args).exec())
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
        // Clang would call it a missing file, or would answer `nvcc --version` itself.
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

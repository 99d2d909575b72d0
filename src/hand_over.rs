//! Replaces this process with the compiler, for a command that offcc does not plan.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use offcc_job::move_to_response_files;
use rustix::fs::{MemfdFlags, memfd_create};

/// Returns only if that fails.
pub(crate) fn exec(compiler: &Path, args: &[OsString]) -> anyhow::Error {
    let mut error = Command::new(compiler).args(args).exec();
    if error.kind() == ErrorKind::ArgumentListTooLong {
        Err(error) = exec_with_response_files(compiler, args);
    }
    anyhow::Error::new(error).context(format!("unable to execute '{}'", compiler.display()))
}

/// The response files have no name, since no process of ours will be left to remove them.
fn exec_with_response_files(compiler: &Path, args: &[OsString]) -> io::Result<Infallible> {
    let mut files = Vec::new();
    let args = move_to_response_files(args, |text| {
        let mut file = File::from(memfd_create("arguments", MemfdFlags::empty())?);
        file.write_all(text)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        files.push(file);
        Ok(path.into())
    })?;
    Err(Command::new(compiler).args(args).exec())
}

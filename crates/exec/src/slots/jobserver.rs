//! Slots from GNU make, ninja or Cargo: each is a byte read from a pipe and later written back.
//!
//! The `jobserver` crate offers no descriptor to wait on beside the children's pipes, and takes any
//! two pipes for the jobserver, although make often names descriptors that it has closed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, str};

use crate::fifo::open_fifo;

pub(super) struct Jobserver {
    pipe: File,
    tokens: Vec<u8>,
}

impl Jobserver {
    pub(super) fn from_environment() -> Option<Self> {
        // Cargo gives its own to build scripts, and leaves that of a make above it in the other.
        ["CARGO_MAKEFLAGS", "MAKEFLAGS"].iter().find_map(|name| Self::of(&env::var_os(name)?))
    }

    fn of(flags: &OsStr) -> Option<Self> {
        let address = address_in(flags.as_bytes())?;
        let path = match address.strip_prefix(b"fifo:") {
            Some(path) => PathBuf::from(OsStr::from_bytes(path)),
            None => inherited_pipe(str::from_utf8(address).ok()?)?,
        };
        Some(Self { pipe: open_fifo(&path)?, tokens: Vec::new() })
    }

    /// Tries to hold `count` tokens in all, without blocking.
    pub(super) fn borrow_up_to(&mut self, count: usize) -> bool {
        let mut token = [0];
        while self.tokens.len() < count && self.pipe.read_exact(&mut token).is_ok() {
            self.tokens.extend(token);
        }
        self.tokens.len() >= count
    }

    pub(super) fn return_beyond(&mut self, count: usize) {
        let spare = self.tokens.split_off(count.min(self.tokens.len()));
        // The pipe has room, since the tokens came out of it.
        let _ = self.pipe.write_all(&spare);
    }

    pub(super) fn wakeup_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

impl Drop for Jobserver {
    fn drop(&mut self) {
        self.return_beyond(0);
    }
}

/// The last address counts. After `--` come the variables set on make's command line.
fn address_in(flags: &[u8]) -> Option<&[u8]> {
    let options = flags.split(|&byte| byte == b' ').take_while(|word| *word != b"--");
    let addresses = options.filter_map(|word| {
        word.strip_prefix(b"--jobserver-auth=").or(word.strip_prefix(b"--jobserver-fds="))
    });
    addresses.last()
}

/// A path that opens the pipe `READ,WRITE` afresh, so that others do not share our `O_NONBLOCK`.
fn inherited_pipe(descriptors: &str) -> Option<PathBuf> {
    let end = |text: &str, wanted_mode| {
        let descriptor: RawFd = text.parse().ok()?;
        // SAFETY: these commands only read flags, and fail if the descriptor is not open.
        let [descriptor_flags, status_flags] = [libc::F_GETFD, libc::F_GETFL]
            .map(|command| unsafe { libc::fcntl(descriptor, command) });
        // Whatever this process opened itself has the close-on-exec flag.
        let usable = descriptor_flags == 0
            && [wanted_mode, libc::O_RDWR].contains(&(status_flags & libc::O_ACCMODE));
        let path = PathBuf::from(format!("/proc/self/fd/{descriptor}"));
        let metadata = fs::metadata(&path).ok().filter(|_| usable)?;
        Some((path, (metadata.dev(), metadata.ino())))
    };
    let (read, write) = descriptors.split_once(',')?;
    let ((path, read_pipe), (_, write_pipe)) =
        (end(read, libc::O_RDONLY)?, end(write, libc::O_WRONLY)?);
    (read_pipe == write_pipe).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_address_before_the_variables_counts() {
        let flags = b"s -j4 --jobserver-fds=3,4 --jobserver-auth=5,6 -- A=\\ --jobserver-auth=7,8";
        assert_eq!(address_in(flags), Some(&b"5,6"[..]));
        assert_eq!(address_in(b" --jobserver-fds=3,4 -j"), Some(&b"3,4"[..]));
        assert_eq!(address_in(b"-j1"), None);
    }
}

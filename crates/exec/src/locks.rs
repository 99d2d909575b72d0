//! Locks on bytes of a file, which the kernel frees when their process ends, however it ends.

use std::ffi::{c_int, c_short};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{io, mem};

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_UNLCK, F_WRLCK, off_t};

pub(crate) const ALL_BYTES: Range<off_t> = 0..1 << 16;

/// Locks the first of `bytes` that nobody else holds.
pub(crate) fn take_first(file: &File, bytes: impl Iterator<Item = off_t>) -> io::Result<off_t> {
    for byte in bytes {
        match control(file, F_OFD_SETLK, F_WRLCK, byte..byte + 1) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.map(|_| byte),
        }
    }
    Err(io::ErrorKind::WouldBlock.into())
}

pub(crate) fn free(file: &File, byte: off_t) {
    let _ = control(file, F_OFD_SETLK, F_UNLCK, byte..byte + 1);
}

/// Those of `bytes` that are locked other than through `file`.
pub(crate) fn held_by_others(file: &File, bytes: Range<off_t>) -> io::Result<Vec<off_t>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let lock = control(file, F_OFD_GETLK, F_WRLCK, bytes.clone())?;
    if lock.l_type == F_UNLCK as c_short {
        return Ok(Vec::new());
    }
    // The kernel names any one lock in a range, so there may be more on both sides of it.
    let start = lock.l_start.max(bytes.start);
    let end = (lock.l_start + lock.l_len).clamp(start + 1, bytes.end);
    let mut held = held_by_others(file, bytes.start..start)?;
    held.extend((start..end).chain(held_by_others(file, end..bytes.end)?));
    Ok(held)
}

fn control(
    file: &File,
    command: c_int,
    kind: c_int,
    bytes: Range<off_t>,
) -> io::Result<libc::flock> {
    // SAFETY: zeroes are a valid `flock`, with offsets that count from the start of the file.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    lock.l_type = kind as c_short;
    (lock.l_start, lock.l_len) = (bytes.start, bytes.end - bytes.start);
    // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}

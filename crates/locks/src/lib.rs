//! Locks on a whole file (`flock`) or on single bytes (`fcntl`). The kernel releases them when
//! their process ends, even after a crash. A [`LockFile`] is for file systems that have neither.

mod lock_file;
mod runtime_folder;

use std::ffi::{c_int, c_short};
use std::fs::{File, TryLockError};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, off_t};

pub use lock_file::LockFile;
pub use runtime_folder::{check_private, ensure_private, runtime_folders};

/// The range of byte locks. Each locked byte stands for one job slot or one running offcc.
pub const ALL_BYTES: Range<off_t> = 0..1 << 16;
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// Whether a lock failed because the file system has none, as Lustre without `flock` and NFS without
/// its lock manager. Then nobody holds it, and waiting is in vain.
pub fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::ENOLCK | libc::EOPNOTSUPP))
}

/// Locks the whole file. It gives up after `timeout`, because the holder may be a build that
/// someone has paused. This lock is independent of the byte locks.
pub fn lock_file(file: &File, timeout: Duration) -> io::Result<()> {
    let (started, mut pause) = (Instant::now(), Duration::from_micros(100));
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < timeout => thread::sleep(pause),
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "another process keeps it locked",
                ));
            }
            result => return Ok(result?),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Locks the first of `bytes` that nobody else holds.
pub fn lock_first_free_byte(file: &File, bytes: impl Iterator<Item = off_t>) -> io::Result<off_t> {
    for byte in bytes {
        match fcntl_lock(file, F_OFD_SETLK, F_WRLCK, byte..byte + 1) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.map(|_| byte),
        }
    }
    Err(io::ErrorKind::WouldBlock.into())
}

/// Locks one byte together with any others that do so. `file` must be open for reading.
pub fn share_byte(file: &File, byte: off_t) -> io::Result<()> {
    fcntl_lock(file, F_OFD_SETLK, F_RDLCK, byte..byte + 1).map(drop)
}

/// Unlocks one byte.
pub fn unlock_byte(file: &File, byte: off_t) {
    let _ = fcntl_lock(file, F_OFD_SETLK, F_UNLCK, byte..byte + 1);
}

/// Those of `bytes` that are locked other than through `file`.
pub fn held_by_others(file: &File, bytes: Range<off_t>) -> io::Result<Vec<off_t>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let lock = fcntl_lock(file, F_OFD_GETLK, F_WRLCK, bytes.clone())?;
    if lock.l_type == F_UNLCK as c_short {
        return Ok(Vec::new());
    }
    // `F_OFD_GETLK` reports an arbitrary lock in the range, so search on both sides of it.
    let start = lock.l_start.max(bytes.start);
    let end = (lock.l_start + lock.l_len).clamp(start + 1, bytes.end);
    let mut held = held_by_others(file, bytes.start..start)?;
    held.extend((start..end).chain(held_by_others(file, end..bytes.end)?));
    Ok(held)
}

fn fcntl_lock(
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

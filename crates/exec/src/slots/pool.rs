//! Slots that processes share through a folder, and that a killed process cannot drain.
//!
//! Each job stands for one locked byte of a file. A run locks a byte for its own slot even when the
//! pool is full, so the others see that it is overdrawn and give up slots as their jobs end.

use std::ffi::{c_int, c_short};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::time::Duration;

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_UNLCK, F_WRLCK, off_t};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::jobserver::open_fifo;
use super::{Lender, VacancyNotice};
use crate::folder::ensure_private;

const ALL_BYTES: Range<off_t> = 0..1 << 16;
/// A killed process frees its slots without ringing the bell.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    size: usize,
    locks: File,
    /// A fifo that gets a byte whenever a slot is freed, to wake those who wait for one.
    bell: File,
    own: Option<off_t>,
    borrowed: Vec<off_t>,
}

impl Pool {
    pub(super) fn join(folder: &Path, size: usize, parent_holds_first: bool) -> io::Result<Self> {
        ensure_private(folder)?;
        let locks = File::options().append(true).create(true).open(folder.join("slots"))?;
        let _ = mkfifoat(CWD, folder.join("bell"), Mode::RUSR | Mode::WUSR);
        let bell = open_fifo(&folder.join("bell")).ok_or(ErrorKind::InvalidData)?;
        let mut pool = Self { size, locks, bell, own: None, borrowed: Vec::new() };
        if !parent_holds_first {
            pool.own = Some(pool.lock_free_byte()?);
        }
        Ok(pool)
    }

    fn grow_to(&mut self, count: usize) -> io::Result<bool> {
        let ours = count + usize::from(self.own.is_some());
        if count >= self.size || ours + self.count_others(ALL_BYTES)? > self.size {
            return Ok(false);
        }
        while self.borrowed.len() < count {
            self.borrowed.push(self.lock_free_byte()?);
        }
        Ok(true)
    }

    fn lock_free_byte(&self) -> io::Result<off_t> {
        let not_ours = |byte: &off_t| self.own != Some(*byte) && !self.borrowed.contains(byte);
        for byte in ALL_BYTES.filter(not_ours) {
            match self.control(F_OFD_SETLK, F_WRLCK, byte..byte + 1) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result.map(|_| byte),
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }

    /// The kernel names any one lock in a range, so there may be more on both sides of it.
    fn count_others(&self, bytes: Range<off_t>) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let lock = self.control(F_OFD_GETLK, F_WRLCK, bytes.clone())?;
        if lock.l_type == F_UNLCK as c_short {
            return Ok(0);
        }
        let start = lock.l_start.max(bytes.start);
        let end = (lock.l_start + lock.l_len).clamp(start + 1, bytes.end);
        let beside = self.count_others(bytes.start..start)? + self.count_others(end..bytes.end)?;
        Ok((end - start) as usize + beside)
    }

    fn free(&mut self, byte: off_t) {
        let _ = self.control(F_OFD_SETLK, F_UNLCK, byte..byte + 1);
        self.ring();
    }

    fn ring(&mut self) {
        // A bell that is full is ringing already.
        let _ = self.bell.write(b".");
    }

    fn control(&self, command: c_int, kind: c_int, bytes: Range<off_t>) -> io::Result<libc::flock> {
        // SAFETY: zeroes are a valid `flock`, with offsets that count from the start of the file.
        let mut lock: libc::flock = unsafe { mem::zeroed() };
        lock.l_type = kind as c_short;
        (lock.l_start, lock.l_len) = (bytes.start, bytes.end - bytes.start);
        // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
        match unsafe { libc::fcntl(self.locks.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock),
        }
    }
}

impl Lender for Pool {
    fn borrow_up_to(&mut self, count: usize) -> bool {
        let mut rings = Vec::new();
        let _ = self.bell.read_to_end(&mut rings);
        let granted = self.grow_to(count).unwrap_or(false);
        // There may be room for another waiter, who has not heard the bell that we silenced.
        if granted && !rings.is_empty() {
            self.ring();
        }
        granted
    }

    fn return_beyond(&mut self, count: usize) {
        for byte in self.borrowed.split_off(count.min(self.borrowed.len())) {
            self.free(byte);
        }
    }

    fn vacancy_notice(&self) -> VacancyNotice<'_> {
        VacancyNotice { descriptor: self.bell.as_fd(), look_again_after: Some(LOOK_AGAIN_AFTER) }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.return_beyond(0);
        if let Some(byte) = self.own {
            self.free(byte);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overdrawn_pool_lends_nothing_until_it_is_even() {
        let root = tempfile::tempdir().unwrap();
        let join = || Pool::join(&root.path().join("pool"), 4, false).unwrap();
        let mut first = join();
        assert!(first.borrow_up_to(3) && !first.borrow_up_to(4));
        let (mut second, third) = (join(), join());
        assert!(!first.borrow_up_to(2), "even a slot that it holds must not be used again");
        first.return_beyond(1);
        assert!(first.borrow_up_to(1) && !second.borrow_up_to(1));
        drop(third);
        assert!(second.borrow_up_to(1) && !second.borrow_up_to(2));
    }
}

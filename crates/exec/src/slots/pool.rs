//! Slots that processes share through a folder. The kernel frees those of a killed process.
//!
//! Each running job is one locked byte of a file. A run locks a byte for its own slot even when the
//! pool is full. The other runs then see that it is oversubscribed, and give up slots as jobs end.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use libc::off_t;
use offcc_locks::{self as locks, ALL_BYTES};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::SlotSource;
use super::jobserver::open_fifo;
use offcc_locks::ensure_private;

pub(super) struct Pool {
    size: usize,
    locks: File,
    /// A fifo that gets a byte whenever a slot is freed, to wake those who wait for one.
    wakeups: File,
    own: Option<off_t>,
    has_lent_own: bool,
    borrowed: Vec<off_t>,
}

impl Pool {
    pub(super) fn join(folder: &Path, size: usize, parent_holds_first: bool) -> io::Result<Self> {
        ensure_private(folder)?;
        let locks = File::options().append(true).create(true).open(folder.join("slots"))?;
        let _ = mkfifoat(CWD, folder.join("bell"), Mode::RUSR | Mode::WUSR);
        let wakeups = open_fifo(&folder.join("bell")).ok_or(ErrorKind::InvalidData)?;
        let mut pool =
            Self { size, locks, wakeups, own: None, has_lent_own: false, borrowed: Vec::new() };
        if !parent_holds_first {
            pool.own = Some(pool.lock_free_byte()?);
        }
        Ok(pool)
    }

    fn grow_to(&mut self, count: usize) -> io::Result<bool> {
        let ours = count + usize::from(self.own.is_some());
        if count >= self.size
            || ours + locks::held_by_others(&self.locks, ALL_BYTES)?.len() > self.size
        {
            return Ok(false);
        }
        while self.borrowed.len() < count {
            self.borrowed.push(self.lock_free_byte()?);
        }
        Ok(true)
    }

    fn lock_free_byte(&self) -> io::Result<off_t> {
        let not_ours = |byte: &off_t| self.own != Some(*byte) && !self.borrowed.contains(byte);
        locks::lock_first_free_byte(&self.locks, ALL_BYTES.filter(not_ours))
    }

    fn free(&mut self, byte: off_t) {
        locks::unlock_byte(&self.locks, byte);
        self.wake_waiters();
    }

    fn wake_waiters(&mut self) {
        // If the fifo is full, it is already readable.
        let _ = self.wakeups.write(b".");
    }
}

impl SlotSource for Pool {
    fn borrow_up_to(&mut self, count: usize) -> bool {
        let mut drained = Vec::new();
        let _ = self.wakeups.read_to_end(&mut drained);
        let granted = self.grow_to(count).unwrap_or(false);
        // We drained the fifo, so pass the wake-up on in case another slot is free.
        if granted && !drained.is_empty() {
            self.wake_waiters();
        }
        granted
    }

    fn return_beyond(&mut self, count: usize) {
        for byte in self.borrowed.split_off(count.min(self.borrowed.len())) {
            self.free(byte);
        }
    }

    fn set_idle(&mut self, is_idle: bool) {
        if is_idle && let Some(byte) = self.own.take() {
            self.has_lent_own = true;
            self.free(byte);
        } else if !is_idle && std::mem::take(&mut self.has_lent_own) {
            self.own = self.lock_free_byte().ok();
        }
    }

    /// A killed process frees its slots without writing to the fifo, so waiters must also poll.
    fn wakeup_fd(&self) -> BorrowedFd<'_> {
        self.wakeups.as_fd()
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
    fn an_oversubscribed_pool_lends_no_slots() {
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
        first.set_idle(true);
        assert!(second.borrow_up_to(2), "an idle run lends its own slot");
        first.set_idle(false);
        assert!(!second.borrow_up_to(2));
    }
}

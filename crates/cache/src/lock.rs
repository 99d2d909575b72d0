//! Locks that keep the processes of one machine from doing the same work twice.
//!
//! Nothing's correctness depends on them. They are in the runtime folder, because the cache may be on
//! a file system without locks. If that folder has none either, every lock is granted.

use std::fs::File;
use std::io::{self, ErrorKind};

use libc::off_t;
use rustix::fs::{Access, access};

use crate::store::{Store, runtime_folder};
use crate::{Cache, Digest};

/// Held until it is dropped or the process ends.
pub struct Lock {
    _file: Option<File>,
}

/// Callers lock in order to make something for the cache. Where it could not be stored, each lock
/// therefore counts as held by another process.
impl Cache {
    /// `None` if it is held.
    pub fn try_lock(&self, name: Digest) -> Option<Lock> {
        self.can_store().then(|| self.store.try_lock(name))?
    }

    /// A lock that any number of processes can hold at once.
    pub fn lock_shared(&self, name: Digest) -> Option<Lock> {
        self.can_store().then(|| self.store.lock_with(name, offcc_locks::share_byte))?
    }

    /// Whether any process holds the lock, in either way.
    pub fn is_locked(&self, name: Digest) -> bool {
        let is_held = |(file, byte): (File, off_t)| {
            offcc_locks::held_by_others(&file, byte..byte + 1).is_ok_and(|held| !held.is_empty())
        };
        !self.can_store() || self.store.lock_byte(name).is_some_and(is_held)
    }

    fn can_store(&self) -> bool {
        !self.config.is_read_only
            && self.store.create().is_ok()
            && access(&self.store.root, Access::WRITE_OK).is_ok()
    }
}

impl Store {
    pub(crate) fn try_lock(&self, name: Digest) -> Option<Lock> {
        self.lock_with(name, |file, byte| {
            offcc_locks::lock_first_free_byte(file, [byte].into_iter()).map(drop)
        })
    }

    fn lock_with(&self, name: Digest, lock: fn(&File, off_t) -> io::Result<()>) -> Option<Lock> {
        let Some((file, byte)) = self.lock_byte(name) else { return Some(Lock { _file: None }) };
        let is_held = lock(&file, byte).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        (!is_held).then_some(Lock { _file: Some(file) })
    }

    /// Each name stands for one byte of one file, so that no lock files accumulate.
    fn lock_byte(&self, name: Digest) -> Option<(File, off_t)> {
        let path = runtime_folder()?.join("cache-locks");
        let file = File::options().read(true).append(true).create(true).open(path).ok()?;
        let name = self.name_on_this_machine(name);
        Some((file, (u64::from_le_bytes(*name.0.first_chunk()?) >> 2) as _))
    }
}

//! A lock that needs nothing of the file system but `O_EXCL`, and so holds between machines.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::LONGEST_PAUSE;

/// An empty file that exists until this is dropped. It outlives a killed process, so it suits only
/// brief work. Close the files that it guards first, because NFS sends their data only then.
pub struct LockFile(PathBuf);

impl LockFile {
    /// Fails with `AlreadyExists` if it is held.
    pub fn try_create(path: &Path) -> io::Result<Self> {
        File::create_new(path).map(|_| Self(path.into()))
    }

    /// Waits for the lock. A process that holds it for all of `timeout` is taken to be dead.
    pub fn wait_for(path: &Path, timeout: Duration) -> io::Result<Self> {
        let holder = || fs::metadata(path).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        let (started, first_holder) = (Instant::now(), holder());
        // The second half is for the other waiters to take their turns after a dead holder.
        while started.elapsed() < 2 * timeout {
            match Self::try_create(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => return result,
            }
            if started.elapsed() >= timeout && first_holder.is_some() && holder() == first_holder {
                let _ = fs::remove_file(path);
            } else {
                thread::sleep(LONGEST_PAUSE);
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, "another process keeps it locked"))
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

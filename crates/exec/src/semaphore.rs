//! A counting semaphore that all of the user's processes on this machine share.

use std::fs::File;
use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use offcc_locks as locks;

use offcc_locks::{ensure_private, runtime_folders};

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Held until it is dropped or the process ends.
pub struct Semaphore {
    _lock: Option<File>,
}

impl Semaphore {
    /// Takes one of the `count` permits of the semaphore `name`, or returns `None` after `timeout`.
    /// If there is no usable runtime folder, nothing is limited.
    pub fn take(name: &str, count: usize, timeout: Duration) -> Option<Self> {
        let folder = runtime_folders().find(|folder| ensure_private(folder).is_ok());
        let open = |path| File::options().append(true).create(true).open(path).ok();
        let Some(file) = folder.and_then(|folder| open(folder.join(name))) else {
            return Some(Self { _lock: None });
        };
        let started = Instant::now();
        let is_full = || {
            let taken = locks::lock_first_free_byte(&file, locks::ALL_BYTES.take(count));
            taken.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        while is_full() {
            let waited = started.elapsed();
            if waited >= timeout {
                return None;
            }
            thread::sleep((waited / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        Some(Self { _lock: Some(file) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permit_is_free_again_once_it_is_dropped() {
        let name = format!("test-permits-{}", std::process::id());
        let take = || Semaphore::take(&name, 2, Duration::ZERO);
        let permits = [take(), take(), take()];
        let taken = permits.each_ref().map(Option::is_some);
        drop(permits);
        let again = take();
        runtime_folders().for_each(|folder| drop(std::fs::remove_file(folder.join(&name))));
        assert_eq!((taken, again.is_some()), ([true, true, false], true));
    }
}

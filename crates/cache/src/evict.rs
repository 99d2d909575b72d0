//! Keeps the cache within its size. Only a process that has added to it does this work.
//!
//! The size is that of the latest listing, plus all growth since that listing began. That needs no
//! lock: when machines evict at the same time, the sum comes out too large, and costs one more listing.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::store::size_on_disk;
use crate::{Cache, Digest, Stats};

/// A temporary or lock file this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
/// How often one process evicts while others keep adding.
const MOST_ROUNDS: usize = 3;

struct Stored {
    last_use: SystemTime,
    size: u64,
    path: PathBuf,
}

/// In bytes.
pub struct Trimmed {
    pub removed: u64,
    pub left: u64,
}

impl Cache {
    /// `unsaved` is growth that could not be counted, as on a full disk.
    pub(crate) fn keep_within_limit(&self, unsaved: u64) {
        let (limit, mut last_growth) = (self.config.size_limit, None);
        for _ in 0..MOST_ROUNDS {
            let growth = self.growth();
            let size = self.shards().listing().and_then(|(size, growth_then)| {
                Some(size + growth.checked_sub(growth_then)? + unsaved)
            });
            if last_growth == Some(growth) || size.is_some_and(|size| size <= limit) {
                return;
            }
            // If another process on this machine is evicting, it looks again when it is done.
            let Some(_lock) = self.store.try_lock(Digest::of("eviction")) else { return };
            // Evict to 90% of the limit, so that the folder is not listed again after every store.
            let _ = self.evict(|size| if size > limit { limit - limit / 10 } else { limit }, None);
            last_growth = Some(growth);
        }
    }

    /// Removes the least recently used files until at most `size` bytes are left. With `unused`, it
    /// removes all that were not used since [`Self::zero_stats`].
    pub fn trim(&self, size: u64, unused: bool) -> io::Result<Trimmed> {
        let zeroed = self.shards().restarted().filter(|_| unused);
        if unused && zeroed.is_none() {
            let advice =
                "it is not known when the build began; run 'offcc cache stats --zero' before it";
            return Err(io::Error::other(advice));
        }
        self.migrate();
        self.evict(|_| size, zeroed)
    }

    /// `goal` is given the size of the folder. Goes on past a file that cannot be removed.
    fn evict(
        &self,
        goal: impl FnOnce(u64) -> u64,
        used_before: Option<SystemTime>,
    ) -> io::Result<Trimmed> {
        let growth = self.growth();
        let mut files = stored_files(&self.store.root);
        let total: u64 = files.iter().map(|file| file.size).sum();
        let (goal, mut left, mut result) = (goal(total), total, Ok(()));
        // Every machine goes in the same order, and counts what another has removed.
        files.sort_by(|a, b| (a.last_use, &a.path).cmp(&(b.last_use, &b.path)));
        for file in files {
            let is_abandoned = file.path.extension().is_none() && is_old(file.last_use);
            if left > goal || is_abandoned || Some(file.last_use) < used_before {
                match fs::remove_file(&file.path) {
                    Err(error) if !is_gone(&error) => result = Err(error),
                    _ => left -= file.size,
                }
            }
        }
        self.shards().remove_locks(is_old);
        let _ = self.shards().set_listing(left, growth);
        result.map(|()| Trimmed { removed: total - left, left })
    }

    fn growth(&self) -> u64 {
        self.shards().sum::<Stats>().growth.unwrap_or(0)
    }

    /// Lists the folder, and returns its size in bytes and its number of entries. Files of an older
    /// format count only towards the size.
    pub fn measure(&self) -> (u64, usize) {
        let files = stored_files(&self.store.root);
        let old = self.old_folder().map(|old| stored_files(&old)).unwrap_or_default();
        let is_entry = |file: &&Stored| file.path.extension().is_some_and(|it| it.len() == 1);
        let size = files.iter().chain(&old).map(|file| file.size).sum();
        (size, files.iter().filter(is_entry).count())
    }

    /// Removes every result and the statistics, but nothing that offcc did not put in the folder.
    pub fn clean(&self) -> io::Result<()> {
        self.old_folder().iter().chain([&self.store.root]).try_for_each(|it| remove_folder(it))
    }
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        // A build that is running may have stored something new.
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) =>
        {
            Ok(())
        }
        result => result,
    }
}

fn stored_files(root: &Path) -> Vec<Stored> {
    let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = list(root.into()).filter(|folder| folder.file_name().len() == 2);
    let entries = folders.flat_map(|folder| list(folder.path()));
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        let (last_use, size) = (file.modified().ok()?, size_on_disk(file.len()));
        Some(Stored { last_use, size, path: entry.path() })
    };
    entries.filter_map(describe).collect()
}

fn is_old(date: SystemTime) -> bool {
    date.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;
    use crate::CacheConfig;

    const LIMIT: u64 = 100 * 4096;

    /// Each spelling of the folder has locks of its own, as each machine has.
    fn machine(folder: &Path, number: usize) -> Cache {
        let folder = folder.join("./".repeat(number));
        Cache::new(CacheConfig { size_limit: LIMIT, ..CacheConfig::for_test(&folder, &folder) })
    }

    #[test]
    fn several_machines_keep_one_folder_near_its_limit() {
        let (folder, barrier) = (tempfile::tempdir().unwrap(), Barrier::new(4));
        let add = |number: usize, round: usize| {
            let cache = machine(folder.path(), number);
            (0..10).for_each(|at| cache.remember(Digest::of_value(&(number, round, at)), &1));
            // They all evict at once.
            barrier.wait();
        };
        for round in 1..10 {
            thread::scope(|scope| {
                (0..4).for_each(|number| drop(scope.spawn(move || add(number, round))));
            });
            let (size, _) = machine(folder.path(), 0).measure();
            let least = (round as u64 * 40 * 4096).min(LIMIT - LIMIT / 10);
            assert!((least..=LIMIT).contains(&size), "{size} bytes in round {round}");
        }
    }
}

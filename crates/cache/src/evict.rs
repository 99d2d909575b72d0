//! Keeps the cache within its size. Only a process that has added to it does this work.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::store::size_on_disk;
use crate::{Cache, Digest};

/// A temporary file this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

struct Stored {
    last_use: SystemTime,
    size: u64,
    path: PathBuf,
}

impl Cache {
    /// Removes the least recently used files, and returns the remaining size. `None` if another
    /// process is already evicting.
    pub(crate) fn evict(&self) -> Option<u64> {
        let _lock = self.try_lock(Digest::of("eviction"))?;
        let mut files = stored_files(&self.store.root);
        let mut size: u64 = files.iter().map(|file| file.size).sum();
        let limit = self.config.size_limit;
        // Evict to 90% of the limit, so that the folder is not listed again after every store.
        let goal = if size > limit { limit - limit / 10 } else { limit };
        files.sort_by_key(|file| file.last_use);
        for file in files {
            if (size > goal || file.is_abandoned()) && fs::remove_file(&file.path).is_ok() {
                size -= file.size;
            }
        }
        Some(size)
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
    let entries = list(root.into()).flat_map(|folder| list(folder.path()));
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        let (last_use, size) = (file.modified().ok()?, size_on_disk(file.len()));
        Some(Stored { last_use, size, path: entry.path() })
    };
    entries.filter_map(describe).collect()
}

impl Stored {
    fn is_abandoned(&self) -> bool {
        self.path.extension().is_none()
            && self.last_use.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
    }
}

//! Migrates a cache folder from the `v1` format.
//!
//! Any result in `v1` may be wrong, and none says how it was made. So they are all removed, unread,
//! and only the counts are kept. This happens again whenever an older release has stored more.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use borsh::BorshDeserialize;

use crate::shards::{decode, write};
use crate::store::TAG;
use crate::{Cache, Counters, Counts, Digest, Stats};

const OLD_FORMAT: &str = "v1";
/// It holds a checksum and then `OldStats`.
const OLD_STATS: &str = "stats";
/// It holds `Counters`, with no checksum.
const OLD_COUNTERS: &str = "tallies";

/// The counts of each kind, those of each reason, and the size.
type OldStats = (BTreeMap<String, Counts>, BTreeMap<String, u64>, Option<u64>);

impl Cache {
    /// `None` if there is none. A folder of that name that is no cache is the user's own.
    pub(crate) fn old_folder(&self) -> Option<PathBuf> {
        let folder = Some(self.config.folder.join(OLD_FORMAT)).filter(|it| it.is_dir())?;
        let is_tagged = fs::read(folder.join("CACHEDIR.TAG")).is_ok_and(|it| it == TAG.as_bytes());
        let has_stats = || decode::<OldStats>(&fs::read(folder.join(OLD_STATS)).ok()?);
        (is_tagged || has_stats().is_some()).then_some(folder)
    }

    /// What has been counted in the older format, and not yet taken over.
    pub(crate) fn old_stats(&self) -> Stats {
        self.old_folder().map(|folder| read_old(&folder)).unwrap_or_default()
    }

    /// Moves the old counts into the current format and removes the old folder. Does nothing if
    /// another process is already migrating.
    pub(crate) fn migrate(&self) -> Option<()> {
        let folder = self.old_folder()?;
        let _lock = self.store.try_lock(Digest::of("migration"))?;
        self.shards().add_with(|| take_old(&folder)).ok()?;
        // Remove the files that identify the folder as a cache last. If this process is killed,
        // another one can then finish the work.
        for shard in 0..=u8::MAX {
            let _ = fs::remove_dir_all(folder.join(format!("{shard:02x}")));
        }
        let is_empty = fs::read_dir(&folder).ok()?.flatten().all(|it| !it.path().is_dir());
        if is_empty { fs::remove_dir_all(&folder).ok() } else { None }
    }
}

fn read_old(folder: &Path) -> Stats {
    let [stats, counters] =
        [OLD_STATS, OLD_COUNTERS].map(|name| fs::read(folder.join(name)).unwrap_or_default());
    let (kinds, reasons, _): OldStats = decode(&stats).unwrap_or_default();
    Stats::new(kinds, reasons, Counters::deserialize(&mut &counters[..]).unwrap_or_default())
}

/// Leaves no counts in `folder`, so that none is added twice if the folder outlives this process.
fn take_old(folder: &Path) -> Stats {
    let open = |name| File::options().read(true).write(true).open(folder.join(name)).ok();
    let files = [OLD_STATS, OLD_COUNTERS].map(open);
    // That release rewrites each file under a lock.
    for file in files.iter().flatten() {
        let _ = offcc_locks::lock_file(file, Duration::from_millis(200));
    }
    let taken = read_old(folder);
    let [stats, counters] = files;
    if let Some(file) = stats {
        let _ = write(&file, &OldStats::default());
    }
    if let Some(file) = counters {
        let _ = file.set_len(0);
    }
    taken
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Output};

    use super::*;
    use crate::{CacheConfig, Observations, Task};

    /// Written by offcc 0.1.0. It holds a result of the task below, which has no conditions.
    const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v1");
    /// The name under which that release shares the result.
    const RELEASED_REMOTE_NAME: &str =
        "8a84f48828d1ff4fd4a9e4b156d055ef1d77c94cf6617b3b70d758dd1376f700";

    #[test]
    fn a_released_result_is_not_found_here_or_asked_of_a_server() {
        let root = tempfile::tempdir().unwrap();
        let copy = Command::new("cp").arg("-r").arg(RELEASED).arg(root.path()).status();
        assert!(copy.unwrap().success());
        let open = || Cache::new(CacheConfig::for_test(root.path(), Path::new("/project")));
        let private = root.path().join("private");
        let (words, outputs) = (vec!["tool".into()], vec![private.join("out")]);
        let task = Task { words, outputs, ..Task::new("device pass", &private, Vec::new()) };

        let mut cache = open();
        assert!(cache.find(&task).is_err());
        let names = cache.shared_result_names(&task).unwrap().map(|name| name.to_string());
        assert!(!names.contains(&RELEASED_REMOTE_NAME.into()));
        let output = Output { status: Default::default(), stdout: vec![], stderr: vec![] };
        cache.store_result(&task, &output, &Observations::default(), Duration::ZERO, false);
        drop(cache);
        assert!(open().find(&task).is_ok() && !root.path().join("v1").exists());
        let stats = open().stats();
        assert_eq!((stats.kinds["device pass"].hits, stats.counters["ptxas"]["fetched"]), (1, 3));
    }
}

//! The cache's counters: hits and misses, its callers' own counts, and the total of its size.
//!
//! They are in one file, behind a checksum, which is rewritten in place under a lock.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::mem;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Cache, Digest};

const FILE: &str = "counters";
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);
/// Reasons contain file names, so their number needs a limit.
const MAX_REASONS: usize = 50;

/// A caller's own counts: by subject, and then by what is counted.
pub type Counters = BTreeMap<String, BTreeMap<String, u64>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub uncached: u64,
    /// Negative where shortcuts have cost more than they saved.
    pub milliseconds_saved: i64,
}

#[derive(Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Stats {
    pub kinds: BTreeMap<String, Counts>,
    /// How many tasks ran uncached for each reason.
    pub reasons: BTreeMap<String, u64>,
    pub counters: Counters,
    /// `None` until the folder has been listed.
    size: Option<u64>,
}

impl Counts {
    pub fn add(&mut self, other: &Self) {
        self.hits += other.hits;
        self.misses += other.misses;
        self.uncached += other.uncached;
        self.milliseconds_saved += other.milliseconds_saved;
    }
}

impl Stats {
    /// With the size unknown.
    pub(crate) fn new(
        kinds: BTreeMap<String, Counts>,
        reasons: BTreeMap<String, u64>,
        counters: Counters,
    ) -> Self {
        Self { kinds, reasons, counters, size: None }
    }

    pub(crate) fn add(&mut self, other: Self) {
        for (kind, counts) in other.kinds {
            self.kinds.entry(kind).or_default().add(&counts);
        }
        for (reason, count) in other.reasons {
            if self.reasons.len() < MAX_REASONS || self.reasons.contains_key(&reason) {
                *self.reasons.entry(reason).or_default() += count;
            }
        }
        for (subject, counts) in other.counters {
            let sums = self.counters.entry(subject).or_default();
            for (name, count) in counts {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(count);
            }
        }
    }
}

impl Cache {
    pub fn count_hit(&mut self, kind: &str, saved: Duration) {
        let counts = self.counted.kinds.entry(kind.into()).or_default();
        counts.hits += 1;
        counts.milliseconds_saved += saved.as_millis() as i64;
    }

    /// Takes the time that a shortcut has cost off the time saved.
    pub fn count_loss(&mut self, kind: &str, lost: Duration) {
        let counts = self.counted.kinds.entry(kind.into()).or_default();
        counts.milliseconds_saved -= lost.as_millis() as i64;
    }

    pub(crate) fn count_miss(&mut self, kind: &str) {
        self.counted.kinds.entry(kind.into()).or_default().misses += 1;
    }

    /// A reason is a fixed clause, and then perhaps a colon and details such as a path. Only the
    /// clause is counted, so that the list stays short.
    pub fn count_uncached(&mut self, kind: &str, reason: &str) {
        let reason = reason.split_once(": ").map_or(reason, |(clause, _)| clause);
        self.counted.kinds.entry(kind.into()).or_default().uncached += 1;
        *self.counted.reasons.entry(reason.into()).or_default() += 1;
    }

    /// The time that hits have saved since [`Cache::new`], less the losses.
    pub fn time_saved(&self) -> Duration {
        let saved: i64 = self.counted.kinds.values().map(|it| it.milliseconds_saved).sum();
        Duration::from_millis(saved.try_into().unwrap_or(0))
    }

    /// Adds `counters` to the counters file immediately.
    pub fn add_counters(&self, counters: Counters) {
        self.update(|stats| stats.add(Stats { counters, ..Stats::default() }));
    }

    /// All that has been counted since the cache was made or cleaned.
    pub fn stats(&self) -> Stats {
        let file = File::open(self.store.root.join(FILE)).ok();
        let mut stats: Stats = file.and_then(|file| decode(&read(&file)?)).unwrap_or_default();
        stats.add(self.old_stats());
        stats
    }

    /// `growth` is how many bytes this process has added to the folder.
    pub(crate) fn save_counts(&mut self, growth: u64) {
        let counted = mem::take(&mut self.counted);
        if counted == Stats::default() && growth == 0 {
            return;
        }
        let size = self.update(|stats| {
            stats.add(counted);
            stats.size = stats.size.map(|size| size + growth);
            stats.size
        });
        // If the lock timed out, skip eviction. Listing the folder in every waiting process would
        // slow a busy build further.
        let Some(size) = size else { return };
        if growth > 0
            && size.is_none_or(|size| size > self.config.size_limit)
            && let Some(left) = self.evict()
        {
            self.update(|stats| {
                let added_meanwhile = stats.size.unwrap_or(0).saturating_sub(size.unwrap_or(0));
                stats.size = Some(left + added_meanwhile);
            });
        }
    }

    /// Applies `change` to the counters file and returns its result, or `None` if the file cannot
    /// be opened or stays locked. A damaged file is reset to zero.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Stats) -> T) -> Option<T> {
        self.store.create().ok()?;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(self.store.root.join(FILE)).ok()?;
        offcc_locks::lock_file(&file, LOCK_TIMEOUT).ok()?;
        let mut stats = decode(&read(&file)?).unwrap_or_default();
        let result = change(&mut stats);
        // On a full disk, the caller must still get to evict.
        let _ = write(&file, &stats);
        Some(result)
    }
}

/// Reads `file` under a lock that lasts until it is closed, or without one if locking times out.
pub(crate) fn read(mut file: &File) -> Option<Vec<u8>> {
    let _ = offcc_locks::lock_file(file, LOCK_TIMEOUT);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// `None` if the checksum is wrong.
pub(crate) fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Option<T> {
    let (sum, bytes) = bytes.split_first_chunk()?;
    if Digest::of(bytes) == Digest(*sum) { borsh::from_slice(bytes).ok() } else { None }
}

/// Replaces the contents of `file` with a checksum and `value`.
pub(crate) fn write(file: &File, value: &impl BorshSerialize) -> io::Result<()> {
    let bytes = borsh::to_vec(value)?;
    let bytes = [&Digest::of(&bytes).0[..], &bytes].concat();
    file.write_all_at(&bytes, 0)?;
    if file.metadata()?.len() > bytes.len() as u64 {
        file.set_len(bytes.len() as u64)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::CacheConfig;

    fn open(folder: &Path) -> Cache {
        Cache::new(CacheConfig::for_test(folder, Path::new("/project")))
    }

    #[test]
    fn a_lock_that_times_out_starts_no_eviction() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path()).remember(Digest::of("old"), &1);
        let overfill = |name: &str| {
            let mut cache = open(folder.path());
            cache.config.size_limit = 1;
            cache.remember(Digest::of(name), &1);
        };
        let has_old = || open(folder.path()).recall::<i32>(Digest::of("old")).is_some();

        let holder = File::open(folder.path().join("v2").join(FILE)).unwrap();
        holder.lock().unwrap();
        overfill("while locked");
        assert!(has_old());
        holder.unlock().unwrap();
        overfill("afterwards");
        assert!(!has_old());
    }

    #[test]
    fn damaged_counters_start_again() {
        let folder = tempfile::tempdir().unwrap();
        let cache = open(folder.path());
        let add = || {
            cache.add_counters([("ptxas".into(), [("fetched".into(), 1)].into())].into());
            cache.stats().counters["ptxas"]["fetched"]
        };
        assert_eq!([add(), add()], [1, 2]);
        let path = folder.path().join("v2").join(FILE);
        let mut bytes = fs::read(&path).unwrap();
        // The count's highest byte, which only the unknown size follows.
        *bytes.iter_mut().nth_back(1).unwrap() = 1;
        fs::write(path, bytes).unwrap();
        assert_eq!(add(), 1);
    }
}

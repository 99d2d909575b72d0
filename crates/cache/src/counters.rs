//! The cache's counters: hits and misses, its callers' own counts, and how much it has grown.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{io, mem};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Cache;
use crate::shards::{Shards, Sum};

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
    /// How many bytes were ever added to the folder. Earlier releases keep the folder's size here,
    /// which grows alike.
    pub(crate) growth: Option<u64>,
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
    pub(crate) fn new(
        kinds: BTreeMap<String, Counts>,
        reasons: BTreeMap<String, u64>,
        counters: Counters,
    ) -> Self {
        Self { kinds, reasons, counters, growth: None }
    }
}

impl Sum for Stats {
    fn add(&mut self, other: Self) {
        self.growth = Some(self.growth.unwrap_or(0).saturating_add(other.growth.unwrap_or(0)));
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

    /// Adds `counters` to the stored ones immediately.
    pub fn add_counters(&self, counters: Counters) {
        let _ = self.shards().add(Stats { counters, ..Stats::default() });
    }

    /// All that has been counted since the cache was made, cleaned or zeroed.
    pub fn stats(&self) -> Stats {
        let mut stats: Stats = self.shards().sum();
        stats.add(self.old_stats());
        stats
    }

    /// Starts the counts again. What is used from now on survives a [trim](Self::trim).
    pub fn zero_stats(&self) -> io::Result<()> {
        self.migrate();
        self.shards().restart(|old: Stats| Stats { growth: old.growth, ..Stats::default() })
    }

    pub(crate) fn shards(&self) -> Shards<'_> {
        Shards::of(&self.store)
    }

    /// `growth` is how many bytes this process has added to the folder. Returns whether it is saved.
    pub(crate) fn save_counts(&mut self, growth: u64) -> bool {
        let counted =
            Stats { growth: Some(growth).filter(|it| *it > 0), ..mem::take(&mut self.counted) };
        counted == Stats::default() || self.shards().add(counted).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::{fs, thread};

    use super::*;
    use crate::CacheConfig;

    fn open(folder: &Path) -> Cache {
        Cache::new(CacheConfig::for_test(folder, Path::new("/project")))
    }

    /// Adds one, and returns the total.
    fn count(cache: &Cache) -> u64 {
        cache.add_counters([("ptxas".into(), [("fetched".into(), 1)].into())].into());
        cache.stats().counters.get("ptxas").map_or(0, |counts| counts["fetched"])
    }

    #[test]
    fn no_count_is_lost_among_many_writers() {
        let folder = tempfile::tempdir().unwrap();
        thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| (0..50).map(|_| count(&open(folder.path()))).max());
            }
        });
        assert_eq!(count(&open(folder.path())), 16 * 50 + 1);
    }

    #[test]
    fn a_killed_writer_stops_nobody_and_its_shard_still_counts() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, lock) = (open(folder.path()), folder.path().join("v2/statistics/0.lock"));
        count(&cache);
        fs::write(&lock, "").unwrap();
        assert_eq!([count(&cache), count(&cache)], [2, 3]);
        cache.zero_stats().unwrap();
        assert_eq!((count(&cache), lock.exists()), (1, false));
    }

    #[test]
    fn damaged_counters_start_again() {
        let folder = tempfile::tempdir().unwrap();
        let cache = open(folder.path());
        assert_eq!([count(&cache), count(&cache)], [1, 2]);
        let path = folder.path().join("v2/statistics/0.shard");
        let mut bytes = fs::read(&path).unwrap();
        // The count's highest byte, which only the growth follows.
        *bytes.iter_mut().nth_back(9).unwrap() = 1;
        fs::write(path, bytes).unwrap();
        assert_eq!(count(&cache), 1);
    }
}

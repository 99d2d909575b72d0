//! Counts of hits and misses, and the running total of the cache's size.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{mem, thread};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Cache, Digest};

/// Reasons name files, so there is no end to them.
const MOST_REASONS: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub uncached: u64,
    pub milliseconds_saved: u64,
}

#[derive(Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Stats {
    pub kinds: BTreeMap<String, Counts>,
    /// How many tasks ran uncached for each reason.
    pub reasons: BTreeMap<String, u64>,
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
    fn decode(bytes: &[u8]) -> Option<Self> {
        let (sum, bytes) = bytes.split_first_chunk()?;
        (Digest::of(bytes) == Digest(*sum)).then(|| borsh::from_slice(bytes).ok())?
    }

    fn add(&mut self, other: Self) {
        for (kind, counts) in other.kinds {
            self.kinds.entry(kind).or_default().add(&counts);
        }
        for (reason, count) in other.reasons {
            if self.reasons.len() < MOST_REASONS || self.reasons.contains_key(&reason) {
                *self.reasons.entry(reason).or_default() += count;
            }
        }
    }
}

impl Cache {
    pub fn count_hit(&mut self, kind: &str, saved: Duration) {
        let counts = self.counted.kinds.entry(kind.into()).or_default();
        counts.hits += 1;
        counts.milliseconds_saved += saved.as_millis() as u64;
    }

    pub(crate) fn count_miss(&mut self, kind: &str) {
        self.counted.kinds.entry(kind.into()).or_default().misses += 1;
    }

    pub fn count_uncached(&mut self, kind: &str, reason: &str) {
        self.counted.kinds.entry(kind.into()).or_default().uncached += 1;
        *self.counted.reasons.entry(reason.into()).or_default() += 1;
    }

    /// The time that hits have saved since [`Cache::new`].
    pub fn time_saved(&self) -> Duration {
        Duration::from_millis(self.counted.kinds.values().map(|it| it.milliseconds_saved).sum())
    }

    /// All that has been counted since the cache was made or cleaned.
    pub fn stats(&self) -> Stats {
        let _lock = File::open(self.store.root.join("stats")).ok().filter(|it| lock(it).is_some());
        let bytes = fs::read(self.store.root.join("stats")).unwrap_or_default();
        Stats::decode(&bytes).unwrap_or_default()
    }

    pub(crate) fn save_counts(&mut self) {
        let (counted, growth) = (mem::take(&mut self.counted), self.store.take_growth());
        if counted == Stats::default() && growth == 0 {
            return;
        }
        let size = self.update(|stats| {
            stats.add(counted);
            stats.size = stats.size.map(|size| size + growth);
        });
        if growth > 0
            && size.is_none_or(|size| size > self.settings.size_limit)
            && let Some(left) = self.evict()
        {
            self.update(|stats| {
                let added_meanwhile = stats.size.unwrap_or(0).saturating_sub(size.unwrap_or(0));
                stats.size = Some(left + added_meanwhile);
            });
        }
    }

    /// Returns the size afterwards, if it is known.
    fn update(&self, change: impl FnOnce(&mut Stats)) -> Option<u64> {
        let file = self.open_to_update("stats")?;
        let old = read_locked(&file)?;
        let mut stats = Stats::decode(&old).unwrap_or_default();
        change(&mut stats);
        let bytes = borsh::to_vec(&stats).ok()?;
        let bytes = [&Digest::of(&bytes).0[..], &bytes].concat();
        file.write_all_at(&bytes, 0).ok()?;
        if bytes.len() < old.len() {
            file.set_len(bytes.len() as u64).ok()?;
        }
        stats.size
    }

    pub(crate) fn open_to_update(&self, name: &str) -> Option<File> {
        self.store.create().ok()?;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        options.open(self.store.root.join(name)).ok()
    }
}

/// The lock lasts until `file` is closed.
pub(crate) fn read_locked(mut file: &File) -> Option<Vec<u8>> {
    lock(file)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Gives up in the end, because the holder may be a build that someone has paused.
fn lock(file: &File) -> Option<()> {
    let pauses = (0..20).map(|step| Duration::from_micros(100 << (step / 2)));
    pauses.into_iter().find_map(|pause| file.try_lock().map_err(|_| thread::sleep(pause)).ok())
}

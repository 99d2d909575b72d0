//! Counts of hits and misses, and the running total of the cache's size.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;
use std::{mem, thread};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Cache, Digest};

const FILE: &str = "stats";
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
    /// `None` if `folder` has none, or they are damaged.
    pub(crate) fn read(folder: &Path) -> Option<Self> {
        let mut file = File::open(folder.join(FILE)).ok()?;
        let (_, mut bytes) = (lock(&file), Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        Self::decode(&bytes)
    }

    /// Returns those of `folder`, and leaves none there.
    pub(crate) fn take(folder: &Path) -> Option<Self> {
        let file = File::options().read(true).write(true).open(folder.join(FILE)).ok()?;
        let mut taken = None;
        rewrite(&file, |stats| taken = Some(mem::take(stats)))?;
        taken
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (sum, bytes) = bytes.split_first_chunk()?;
        (Digest::of(bytes) == Digest(*sum)).then(|| borsh::from_slice(bytes).ok())?
    }

    pub(crate) fn add(&mut self, other: Self) {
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
        let mut stats = Stats::read(&self.store.root).unwrap_or_default();
        stats.add(self.old_folder().and_then(|old| Stats::read(&old)).unwrap_or_default());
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
        rewrite(&self.open_to_update(FILE)?, change)?.size
    }

    pub(crate) fn open_to_update(&self, name: &str) -> Option<File> {
        self.store.create().ok()?;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        options.open(self.store.root.join(name)).ok()
    }
}

fn rewrite(file: &File, change: impl FnOnce(&mut Stats)) -> Option<Stats> {
    let old = read_locked(file)?;
    let mut stats = Stats::decode(&old).unwrap_or_default();
    change(&mut stats);
    let bytes = borsh::to_vec(&stats).ok()?;
    let bytes = [&Digest::of(&bytes).0[..], &bytes].concat();
    file.write_all_at(&bytes, 0).ok()?;
    if bytes.len() < old.len() {
        file.set_len(bytes.len() as u64).ok()?;
    }
    Some(stats)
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

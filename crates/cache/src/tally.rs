//! Named counts that the cache keeps for its callers, beside its own statistics.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use borsh::BorshDeserialize;

use crate::Cache;
use crate::stats::lock;

const FILE: &str = "tallies";

/// By subject, and then by what is counted.
pub type Tallies = BTreeMap<String, BTreeMap<String, u64>>;

impl Cache {
    /// All that has been added since the cache was made or cleaned.
    pub fn tallies(&self) -> Tallies {
        let file = File::open(self.store.root.join(FILE)).ok();
        file.and_then(|file| read_locked(&file)).unwrap_or_default()
    }

    pub fn add_tallies(&self, added: Tallies) -> Option<()> {
        self.store.create().ok()?;
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(self.store.root.join(FILE)).ok()?;
        let mut tallies = read_locked(&file)?;
        for (subject, counts) in added {
            let sums = tallies.entry(subject).or_default();
            for (name, count) in counts {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        file.write_all_at(&borsh::to_vec(&tallies).ok()?, 0).ok()
    }
}

/// A damaged file starts again from nothing.
fn read_locked(mut file: &File) -> Option<Tallies> {
    lock(file)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(Tallies::deserialize(&mut &bytes[..]).unwrap_or_default())
}

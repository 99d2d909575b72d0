//! Named counts that the cache keeps for its callers, beside its own statistics.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use borsh::BorshDeserialize;

use crate::Cache;
use crate::stats::read_locked;

const FILE: &str = "tallies";

/// By subject, and then by what is counted.
pub type Tallies = BTreeMap<String, BTreeMap<String, u64>>;

impl Cache {
    /// All that has been added since the cache was made or cleaned.
    pub fn tallies(&self) -> Tallies {
        let mut tallies = Tallies::new();
        for folder in self.old_folder().iter().chain([&self.store.root]) {
            let file = File::open(folder.join(FILE)).ok();
            add(&mut tallies, file.and_then(|file| read(&file)).unwrap_or_default());
        }
        tallies
    }

    pub fn add_tallies(&self, added: Tallies) -> Option<()> {
        let file = self.open_to_update(FILE)?;
        let mut tallies = read(&file)?;
        add(&mut tallies, added);
        file.write_all_at(&borsh::to_vec(&tallies).ok()?, 0).ok()
    }
}

/// Returns those of `folder`, and leaves none there.
pub(crate) fn take(folder: &Path) -> Option<Tallies> {
    let file = File::options().read(true).write(true).open(folder.join(FILE)).ok()?;
    read(&file).filter(|_| file.set_len(0).is_ok())
}

fn add(tallies: &mut Tallies, added: Tallies) {
    for (subject, counts) in added {
        let sums = tallies.entry(subject).or_default();
        for (name, count) in counts {
            let sum = sums.entry(name).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}

/// A damaged file starts again from nothing.
fn read(file: &File) -> Option<Tallies> {
    Some(Tallies::deserialize(&mut &read_locked(file)?[..]).unwrap_or_default())
}

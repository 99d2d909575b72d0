//! Converts entries to and from the form in which a remote cache shares them.

use crate::condition::State;
use crate::entry::{StoredEntry, VARIANTS};
use crate::placeholders::BasePlaceholder;
use crate::store::RecordKind;
use crate::{Cache, Digest, Task};

/// Part of every shared name. Change it with the store's `FORMAT`, since releases share a server.
const SHARED_FORMAT: &str = "parcel 2";

/// An entry and its outputs, without stamps or inode numbers.
pub struct SharedResult {
    /// One of [`Cache::shared_result_names`].
    pub name: Digest,
    pub entry: Vec<u8>,
    pub outputs: Vec<Vec<u8>>,
}

impl Cache {
    /// The remote cache's names for results of `task`. They are hashes, so they reveal no paths.
    pub fn shared_result_names(&mut self, task: &Task) -> Option<[Digest; 2]> {
        Some(self.entry_names(task)?.map(remote_name))
    }

    /// The stored result of `task`, unless it depends on inode numbers or the cache is read-only.
    pub fn pack(&mut self, task: &Task) -> Option<SharedResult> {
        let names = self.entry_names(task).filter(|_| !self.config.is_read_only)?;
        let mut places =
            (0..VARIANTS).flat_map(|it| names.map(|name| (name, RecordKind::Entry(it))));
        let (name, mut entry) = places.find_map(|(name, kind)| {
            let entry = self.peek_entry(name, kind)?;
            self.check(task, &entry).ok().map(|()| (name, entry))
        })?;
        strip_stamps(&mut entry)?;
        let outputs =
            entry.result.outputs.iter().flatten().map(|(it, _)| self.store.read_blob(*it));
        let (outputs, entry) = (outputs.collect::<Option<_>>()?, borsh::to_vec(&entry).ok()?);
        Some(SharedResult { name: remote_name(name), entry, outputs })
    }

    /// Stores a shared result for `task`, if its manifest is valid on this machine. `outputs` is
    /// called only then, since it may download them. A read-only cache keeps it for this process.
    pub fn unpack(
        &mut self,
        task: &Task,
        name: Digest,
        entry: &[u8],
        outputs: impl FnOnce() -> Option<Vec<Vec<u8>>>,
    ) -> Option<()> {
        let name = self.entry_names(task)?.into_iter().find(|&it| remote_name(it) == name)?;
        let mut entry: StoredEntry = borsh::from_slice(entry).ok()?;
        strip_stamps(&mut entry)?;
        let is_known = |(_, path): &(u32, u32)| (*path as usize) < entry.manifest.conditions.len();
        if !entry.manifest.aliases.iter().all(is_known) {
            return None;
        }
        self.check(task, &entry).ok()?;
        // With this machine's stamps, later hits need not hash the files.
        let base = BasePlaceholder::new(&self.config);
        for condition in &mut entry.manifest.conditions {
            let mut filled = condition.clone();
            filled.path = base.expand(&condition.path).into_owned();
            if let Some(stamp) = condition.state.stamp_mut() {
                *stamp = self.files.status(filled.path())?.stamp_settled_by(self.opened);
            }
        }
        let outputs = outputs()?;
        let expected = entry.result.outputs.iter().flatten().map(|(digest, _)| *digest);
        if !outputs.iter().map(Digest::of).eq(expected) {
            return None;
        }
        for bytes in &outputs {
            self.store.write_blob(bytes, task).ok()?;
        }
        self.write_entry(name, &entry).ok()
    }

    /// The entry name for any checkout, and the one for this checkout only.
    fn entry_names(&mut self, task: &Task) -> Option<[Digest; 2]> {
        let name = self.key(task).ok()?.shared_name();
        Some([name, self.local_name(name)])
    }
}

fn remote_name(entry_name: Digest) -> Digest {
    Digest::of_value(&(SHARED_FORMAT, entry_name))
}

/// Removes the stamps. `None` if the result depends on inode numbers, so it cannot be shared.
fn strip_stamps(entry: &mut StoredEntry) -> Option<()> {
    for condition in &mut entry.manifest.conditions {
        if matches!(&condition.state, State::Contents(file) if file.inode.is_some()) {
            return None;
        }
        if let Some(stamp) = condition.state.stamp_mut() {
            *stamp = None;
        }
    }
    Some(())
}

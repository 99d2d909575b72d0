//! Results on their way to and from the caches of other machines.

use std::sync::Arc;

use crate::condition::State;
use crate::entry::VARIANTS;
use crate::marks::Base;
use crate::store::Shelf;
use crate::{Cache, Digest, Entry, Task};

/// Raise it with the folder's format, since other releases share the same server.
const EDITION: &str = "parcel 2";

/// A result with nothing in it that holds only on this machine.
pub struct SharedResult {
    /// One of [`Cache::shared_result_names`].
    pub name: Digest,
    pub entry: Vec<u8>,
    pub outputs: Vec<Vec<u8>>,
}

impl Cache {
    /// The names under which results of `task` travel. They reveal nothing of it.
    pub fn shared_result_names(&mut self, task: &Task) -> Option<[Digest; 2]> {
        Some(self.entry_names(task)?.map(parcel_name))
    }

    /// The stored result of `task`, unless it goes by inode numbers.
    pub fn pack(&mut self, task: &Task) -> Option<SharedResult> {
        let names = self.entry_names(task)?;
        let mut places = (0..VARIANTS).flat_map(|it| names.map(|name| (name, Shelf::Entry(it))));
        let (name, mut entry) = places.find_map(|(name, shelf)| {
            let entry: Entry = self.store.peek_record(name, shelf)?;
            self.check(task, &entry).ok().map(|()| (name, entry))
        })?;
        forget_this_machine(&mut entry)?;
        let outputs =
            entry.product.outputs.iter().flatten().map(|(it, _)| self.store.read_blob(*it));
        let (outputs, entry) = (outputs.collect::<Option<_>>()?, borsh::to_vec(&entry).ok()?);
        Some(SharedResult { name: parcel_name(name), entry, outputs })
    }

    /// Stores a parcel as a result of `task`, if its conditions hold for the files here. Only then
    /// does it ask for the `outputs`.
    pub fn unpack(
        &mut self,
        task: &Task,
        name: Digest,
        entry: &[u8],
        outputs: impl FnOnce() -> Option<Vec<Vec<u8>>>,
    ) -> Option<()> {
        let name = self.entry_names(task)?.into_iter().find(|&it| parcel_name(it) == name)?;
        let mut entry: Entry = borsh::from_slice(entry).ok()?;
        forget_this_machine(&mut entry)?;
        let is_known = |(_, path): &(u32, u32)| (*path as usize) < entry.grounds.conditions.len();
        if !entry.grounds.aliases.iter().all(is_known) {
            return None;
        }
        self.check(task, &entry).ok()?;
        // With this machine's stamps, later hits need not hash the files.
        let base = Base::new(&self.config);
        for condition in &mut Arc::make_mut(&mut entry.grounds).conditions {
            let mut filled = condition.clone();
            filled.path = base.fill(&condition.path).into_owned();
            if let Some(stamp) = condition.state.stamp_mut() {
                *stamp = self.files.status(filled.path())?.stamp_settled_by(self.opened);
            }
        }
        let outputs = outputs()?;
        let expected = entry.product.outputs.iter().flatten().map(|(digest, _)| *digest);
        if !outputs.iter().map(Digest::of).eq(expected) {
            return None;
        }
        outputs.iter().try_for_each(|bytes| self.store.write_blob(bytes).map(drop)).ok()?;
        self.shelve(name, &entry).ok()
    }

    /// For any checkout, and for this one's path alone.
    fn entry_names(&mut self, task: &Task) -> Option<[Digest; 2]> {
        let name = self.key(task).ok()?.shared_name();
        Some([name, self.local_name(name)])
    }
}

fn parcel_name(entry_name: Digest) -> Digest {
    Digest::of_value(&(EDITION, entry_name))
}

/// `None` if the result cannot do without it.
fn forget_this_machine(entry: &mut Entry) -> Option<()> {
    for condition in &mut Arc::make_mut(&mut entry.grounds).conditions {
        if matches!(&condition.state, State::Contents(file) if file.inode.is_some()) {
            return None;
        }
        condition.state.stamp_mut().map(Option::take);
    }
    Some(())
}

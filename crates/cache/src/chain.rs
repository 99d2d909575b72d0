//! Replays tasks that feed each other, without writing what they hand on.
//!
//! A result names its outputs by their digests, which is all that the next task's key needs.

use std::fs;
use std::path::Path;
use std::process::Output;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::store::Shelf;
use crate::{Cache, Digest, Entry, Task};

impl Cache {
    /// What each task printed and how long it took, if all of them hit. Only the outputs that none
    /// of them reads are written. A task's private inputs exist, or come from one before it.
    pub fn replay_chain(&mut self, tasks: &[Task]) -> Option<Vec<(Output, Duration)>> {
        let read: HashSet<&Path> = tasks.iter().flat_map(|it| &it.inputs).map(|it| &**it).collect();
        let (mut handed_on, mut entries) = (HashMap::default(), Vec::new());
        for task in tasks {
            let key = self.key_given(task, |path| handed_on.get(path).copied()).ok()?;
            let is_whole = |entry: &Entry| entry.product.outputs.len() == task.outputs.len();
            let entry = self.find_by(&key, task).ok().filter(is_whole)?;
            for (path, stored) in outputs(task, &entry).filter(|(path, _)| read.contains(path)) {
                handed_on.insert(path, self.digest_as_delivered(task, path, stored?.0)?);
            }
            entries.push(entry);
        }
        let results = || tasks.iter().zip(&entries);
        let is_delivered = results().all(|(task, entry)| {
            let mut kept = outputs(task, entry).filter(|(path, _)| !read.contains(path));
            kept.all(|(path, stored)| self.deliver(task, path, stored).is_some())
        });
        if !is_delivered {
            tasks.iter().flat_map(|task| &task.outputs).for_each(|it| drop(fs::remove_file(it)));
            return None;
        }
        Some(results().map(|(task, entry)| (entry.printed(task), entry.time())).collect())
    }

    /// Counts as a use of the blob, which the next miss may need.
    fn digest_as_delivered(&self, task: &Task, path: &Path, blob: Digest) -> Option<Digest> {
        if task.path_list.as_deref() == Some(path) {
            return self.path_list(blob).map(Digest::of);
        }
        self.store.mark_used(blob, Shelf::Blob);
        Some(blob)
    }
}

fn outputs<'t>(
    task: &'t Task,
    entry: &Entry,
) -> impl Iterator<Item = (&'t Path, Option<(Digest, bool)>)> {
    task.outputs.iter().map(|path| &**path).zip(entry.product.outputs.iter().copied())
}

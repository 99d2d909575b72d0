//! Replays a chain of dependent tasks without writing their intermediate files.
//!
//! A result lists its outputs by digest, and the next task's key needs only those digests.

use std::path::Path;
use std::process::Output;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::entry::remove_files;
use crate::folder_stamps::SeenFolders;
use crate::store::RecordKind;
use crate::{Cache, Digest, Entry, Task};

impl Cache {
    /// Returns each task's output and original run time, or `None` unless all of them hit. Only
    /// outputs that no task reads are written. `tasks` must be in dependency order.
    pub fn replay_chain(&mut self, tasks: &[Task]) -> Option<Vec<(Output, Duration)>> {
        let read: HashSet<&Path> = tasks.iter().flat_map(|it| &it.inputs).map(|it| &**it).collect();
        let (mut intermediates, mut entries) = (HashMap::default(), Vec::new());
        let mut folders = SeenFolders::default();
        for task in tasks {
            let key = self.key_given(task, |path| intermediates.get(path).copied()).ok()?;
            let is_whole = |entry: &Entry| entry.result.outputs.len() == task.outputs.len();
            let entry = self.find_by(&key, task, &mut folders).ok().filter(is_whole)?;
            for (path, stored) in outputs(task, &entry).filter(|(path, _)| read.contains(path)) {
                intermediates.insert(path, self.digest_as_restored(task, path, stored?.0)?);
            }
            entries.push(entry);
        }
        let results = || tasks.iter().zip(&entries);
        for (task, entry) in results() {
            for (path, stored) in outputs(task, entry).filter(|(path, _)| !read.contains(path)) {
                if self.restore_output(task, path, stored).is_none() {
                    remove_files(tasks.iter().flat_map(|task| &task.outputs));
                    return None;
                }
            }
        }
        Some(results().map(|(task, entry)| (entry.printed(task), entry.time())).collect())
    }

    /// The digest that `path` would have if `blob` were restored there. Marks the blob as used,
    /// because a later miss in the chain may need it.
    fn digest_as_restored(&self, task: &Task, path: &Path, blob: Digest) -> Option<Digest> {
        if task.path_list.as_deref() == Some(path) {
            return self.path_list(blob).map(Digest::of);
        }
        self.store.mark_used(blob, RecordKind::Blob);
        Some(blob)
    }
}

fn outputs<'t>(
    task: &'t Task,
    entry: &Entry,
) -> impl Iterator<Item = (&'t Path, Option<(Digest, bool)>)> {
    task.outputs.iter().map(|path| &**path).zip(entry.result.outputs.iter().copied())
}

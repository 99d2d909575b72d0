//! The host compiler on the user's own source. It depends on more than its system calls show.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Rules, Task};
use offcc_worker::{Context, Done, LocalTool, Next, Strategy};

pub(super) struct ReadSources;

impl Strategy for ReadSources {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        LocalTool.attempt(context)
    }

    /// For GCC's `#pragma once`, two files with the same text are one if they have the same date.
    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        let mut by_contents = HashMap::<_, Vec<&Path>>::new();
        for file in done.observations.data_files() {
            by_contents.entry(file.data()).or_default().push(file.path());
        }
        let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let are_twins = |paths: &Vec<&Path>| {
            paths[1..].iter().any(|path| inode(path) != inode(paths[0]))
                && fs::read(paths[0]).is_ok_and(|text| text.contains_str("once"))
        };
        let mut twins = Vec::from_iter(by_contents.into_values().filter(are_twins).flatten());
        twins.sort();
        let rules = Rules { probes_for_dates: true, ..Rules::default() };
        let task = Task { rules, ..context.task.part(context.task.kind) };
        let dates = context.cache.observe_probes(&task, twins.into_iter());
        done.observations.add(&dates);
    }
}

//! Steps that run as they are, but depend on something that their system calls do not show.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Rules, Task};
use offcc_worker::{Context, Done, LocalTool, Next, Strategy};

use crate::steps::{MODULE_ID, is_random_module_id};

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

pub(super) struct Cudafe;

impl Strategy for Cudafe {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        LocalTool.attempt(context)
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        check_clock_macros(context, done);
        // A device link fails if two objects have the same ID, so each compile must draw its own.
        let args = &context.job.args;
        let file = args.iter().skip_while(|arg| *arg != MODULE_ID).nth(1);
        let is_random =
            || file.and_then(|it| fs::read(it).ok()).is_some_and(|id| is_random_module_id(&id));
        if args.iter().any(|arg| arg == "--device-c") && is_random() {
            let reason = "its module ID is random, which -frandom-seed prevents";
            done.observations.uncacheable = Some(reason.into());
        }
    }
}

/// NVIDIA's front ends always ask for the time. They use it if such a macro survived preprocessing.
pub(super) fn check_clock_macros(context: &Context, done: &mut Done) {
    let has_macro = |text: Vec<u8>| {
        ["__DATE__", "__TIME__", "__TIMESTAMP__"].iter().any(|name| text.contains_str(name))
    };
    if context.job.inputs.iter().any(|input| fs::read(input).is_ok_and(has_macro)) {
        done.observations.uncacheable = Some("it uses __DATE__, __TIME__ or __TIMESTAMP__".into());
    }
}

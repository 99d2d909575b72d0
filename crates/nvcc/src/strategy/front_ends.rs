//! NVIDIA's front ends, `cudafe++` and `cicc`, here or on a cluster.
//!
//! `cicc` has no early cut-off. The only IR that it can write is that of `-olto`, which is not what its
//! optimiser otherwise gets: with that flag, `__restrict__` on local pointers has no effect on the PTX.

use std::{fs, io};

use bstr::ByteSlice;
use offcc_worker::{Context, Done, LocalTool, Next, ResolvedJob, Strategy};

use super::remote;
use crate::steps::{MODULE_ID, is_random_module_id};

pub(super) struct Cudafe;

impl Strategy for Cudafe {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        // A server could give an ID that it drew for another object.
        if is_relocatable(context.job) { LocalTool.attempt(context) } else { attempt(context) }
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        finish(context, done);
        // A device link fails if two objects have the same ID, so each compile must draw its own.
        let file = context.job.args.iter().skip_while(|arg| *arg != MODULE_ID).nth(1);
        let is_random =
            || file.and_then(|it| fs::read(it).ok()).is_some_and(|id| is_random_module_id(&id));
        if is_relocatable(context.job) && is_random() {
            let reason = "its module ID is random, which -frandom-seed prevents";
            done.observations.uncacheable = Some(reason.into());
        }
    }
}

pub(super) struct Cicc;

impl Strategy for Cicc {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        attempt(context)
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        finish(context, done);
        store_without_stub(context, done);
    }
}

fn attempt(context: &mut Context) -> io::Result<Next> {
    let may_be_remote = context.cluster.is_some() && !uses_clock(context.job);
    let next = may_be_remote.then(|| remote::attempt(context)).flatten();
    next.map_or_else(|| LocalTool.attempt(context), Ok)
}

fn finish(context: &Context, done: &mut Done) {
    if uses_clock(context.job) {
        done.observations.uncacheable = Some("it uses __DATE__, __TIME__ or __TIMESTAMP__".into());
    }
    remote::note_time(context, done);
}

fn is_relocatable(job: &ResolvedJob) -> bool {
    job.args.iter().any(|arg| arg == "--device-c")
}

/// Both always ask for the time. They use it if such a macro survived preprocessing.
fn uses_clock(job: &ResolvedJob) -> bool {
    let has_macro = |text: Vec<u8>| {
        ["__DATE__", "__TIME__", "__TIMESTAMP__"].iter().any(|name| text.contains_str(name))
    };
    job.inputs.iter().any(|input| fs::read(input).is_ok_and(has_macro))
}

/// Only the last architecture's stub is used. When another is added, this job comes back without one.
fn store_without_stub(context: &mut Context, done: &Done) {
    let (job, mut task) = (context.job, context.task.clone());
    let position = job.cache_policy().self_naming_arg.filter(|_| done.output.status.success());
    let Some(stub) = position.map(|position| &job.args[position]) else { return };
    task.words.retain(|word| word != stub);
    task.outputs.retain(|output| output != stub);
    let is_local = job.may_depend_on_checkout(context.cache, &done.observations);
    context.cache.store_uncounted(&task, &done.output, &done.observations, done.time, is_local);
}

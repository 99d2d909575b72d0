//! `cicc`, here or on a cluster.
//!
//! It has no early cut-off. The only IR that it can write is that of `-olto`, which is not what its
//! optimiser otherwise gets: with that flag, `__restrict__` on local pointers has no effect on the PTX.

use std::io;

use offcc_worker::{Context, Done, LocalTool, Next, Strategy};

use super::{remote_cicc, tools};

pub(super) struct Cicc;

impl Strategy for Cicc {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        remote_cicc::attempt(context).map_or_else(|| LocalTool.attempt(context), Ok)
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        tools::check_clock_macros(context, done);
        remote_cicc::note_time(context, done);
        store_without_stub(context, done);
    }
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

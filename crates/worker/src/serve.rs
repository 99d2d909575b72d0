//! The worker's one request: look in the shared cache, run the strategy, verify, and store.

use std::io;
use std::process::Output;

use anyhow::{Context as _, Result};
use offcc_cache::Cache;
use offcc_cluster::Cluster;
use offcc_exec::SlotLease;

use crate::protocol::{RemoteReport, Reply, Request};
use crate::replay::replay;
use crate::strategy::{ChooseStrategy, Context, Done, Next, Strategy};
use crate::verify;

/// A tool that fails is no error here: the reply tells of it.
pub fn serve(
    request: &Request,
    cache: &mut Cache,
    cluster: Option<Cluster>,
    lease: &mut SlotLease,
    choose_strategy: ChooseStrategy,
) -> Result<Reply> {
    let (job, task) = (&request.job, &request.job.task());
    let background = request.background.as_ref();
    let late_input = request.late_input.map(|position| &*job.inputs[position]);
    let mut context = Context {
        job,
        task,
        cache,
        cluster: cluster.as_ref(),
        background,
        shortcuts: None,
        late_input,
        lease,
    };
    let output = match find_stored(&mut context, request.verifies) {
        Some((output, origin)) if request.verifies => verified(&context, output, origin)?,
        Some((output, _)) => output,
        None => run_and_store(&mut context, choose_strategy, request.verifies)?,
    };
    let shortcuts = context.shortcuts;
    let remote = cluster.map(|cluster| {
        let stats = cluster.finish(cache, &task.label, task.kind, output.status.success());
        RemoteReport::new(stats, task.kind)
    });
    Ok(Reply::new(output, cache, shortcuts, remote))
}

/// A stored result, and where it came from. The driver has already looked in the local cache,
/// unless it `verifies`.
fn find_stored(context: &mut Context, verifies: bool) -> Option<(Output, &'static str)> {
    if verifies && let Some(output) = replay(context.cache, context.job) {
        return Some((output, "the cache"));
    }
    if !context.cluster?.fetch(context.cache, context.task) {
        return None;
    }
    Some((replay(context.cache, context.job)?, "the shared cache"))
}

fn run_and_store(
    context: &mut Context,
    choose_strategy: ChooseStrategy,
    verifies: bool,
) -> Result<Output> {
    let (job, task) = (context.job, context.task);
    let mut done = run(&mut *choose_strategy(context), context)
        .with_context(|| format!("unable to execute '{}'", job.program.display()))?;
    if verifies && done.took_shortcut {
        done.output = verified(context, done.output, "a shortcut")?;
    }
    if !done.output.status.success() {
        return Ok(done.output);
    }
    let reply = Reply::new(done.output.clone(), context.cache, context.shortcuts.clone(), None);
    context.lease.announce_outputs(&borsh::to_vec(&reply)?);
    let Done { output, mut observations, time, is_portable, .. } = done;
    if let Some(reason) = &job.cache_policy().uncacheable {
        observations.uncacheable = Some(reason.clone());
    }
    let is_local = !is_portable && job.may_depend_on_checkout(context.cache, &observations);
    context.cache.store_result(task, &output, &observations, time, is_local);
    if let Some(cluster) = context.cluster {
        cluster.publish_later(task);
    }
    Ok(output)
}

fn run(strategy: &mut dyn Strategy, context: &mut Context) -> io::Result<Done> {
    let mut done = loop {
        match strategy.attempt(context)? {
            Next::Finish(done) => break done,
            Next::TryAgain => {}
            Next::RunPlainly => {
                break context.cache.observe(context.task, context.job.plain_command())?.into();
            }
        }
    };
    strategy.finish(context, &mut done);
    if done.output.status.success() {
        context.job.remove_folder_from_output()?;
    }
    Ok(done)
}

fn verified(context: &Context, output: Output, origin: &str) -> Result<Output> {
    if let Some(cluster) = context.cluster {
        // The plain job needs a slot here.
        cluster.fall_back_to_local();
    }
    verify::against_plain_job(context.job, output, origin)
}

//! Does less work for the same outputs: replays a job from the cache, starts a compiler pass from
//! a precompiled preamble, and stops one whose back end has seen the same code before.
//!
//! A shortcut gives the outputs and diagnostics of the plain job, or the plain job runs.
//! `docs/cache.md` and `docs/shortcuts.md` have the rules.

mod away;
mod compile;
mod cutoff;
mod ir;
mod order;
mod pass;
mod preamble;
mod rules;
mod verify;

use std::process::Output;
use std::time::Duration;

use anyhow::{Context, Result};
use offcc_cache::Cache;
use offcc_cluster::Cluster;

pub use away::is_shared;
pub use order::Order;
pub use preamble::Scope;
pub use verify::verify_outputs;

use pass::Pass;

/// What the user has chosen.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub preambles: Scope,
    /// Also run the plain job, and fail if its outputs differ.
    pub verifies: bool,
}

/// Writes the outputs of `order` from the cache, if they are there. Starts no process.
pub fn replay(cache: &mut Cache, order: &Order) -> Option<Output> {
    let task = rules::task(order);
    let entry = cache.find(&task).ok()?;
    let output = cache.replay(&task, &entry)?;
    cache.count_hit(task.kind, entry.time());
    Some(output)
}

/// The same for all of `orders` or none, with the time that each has saved. What one writes for a
/// later one is left out.
pub fn replay_all(cache: &mut Cache, orders: &[Order]) -> Option<Vec<(Output, Duration)>> {
    let tasks = Vec::from_iter(orders.iter().map(rules::task));
    let results = cache.replay_chain(&tasks)?;
    tasks.iter().zip(&results).for_each(|(task, (_, time))| cache.count_hit(task.kind, *time));
    Some(results)
}

/// The same as [`replay`] without counting, or else why it has to run, as a clause.
pub fn explain(cache: &mut Cache, order: &Order) -> Result<Output, String> {
    let task = rules::task(order);
    let entry = cache.find(&task).map_err(|miss| cache.explain(&task, &miss))?;
    cache.replay(&task, &entry).ok_or_else(|| "its stored output was evicted or damaged".into())
}

/// Carries out `order`, and stores its result.
pub fn work(
    cache: &mut Cache,
    order: &Order,
    options: Options,
    cluster: Option<&Cluster>,
) -> Result<Output> {
    let unable = || format!("unable to execute '{}'", order.program.display());
    let verify = |output, origin| {
        cluster.inspect(|cluster| cluster.stay());
        verify::against_plain_job(order, output, origin)
    };
    if options.verifies
        && let Some(output) = replay(cache, order)
    {
        return verify(output, "the cache");
    }
    let task = rules::task(order);
    if cluster.is_some_and(|cluster| cluster.fetch(cache, &task))
        && let Some(output) = replay(cache, order)
    {
        return if options.verifies { verify(output, "the shared cache") } else { Ok(output) };
    }
    let mut done = match Pass::of(order) {
        Some(pass) => compile::run(cache, &pass, &task, options.preambles, cluster),
        None => away::run_tool(cache, cluster, order, &task),
    }
    .with_context(unable)?;
    if options.verifies && done.took_shortcut {
        done.output = verify(done.output, "a shortcut")?;
    }
    if !done.output.status.success() {
        return Ok(done.output);
    }
    done.evidence.flaw = rules::flaw(order, &done.evidence).or(done.evidence.flaw);
    let is_local = rules::is_local(cache, order, &done.evidence, done.code_is_placeless);
    cache.keep(&task, &done.output, &done.evidence, done.time, is_local);
    cluster.inspect(|cluster| cluster.offer(&task));
    Ok(done.output)
}

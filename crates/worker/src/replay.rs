//! Cache hits, which the driver replays in its own process.

use std::process::Output;
use std::time::Duration;

use offcc_cache::Cache;

use crate::ResolvedJob;

/// Writes the outputs of `job` from the cache, if they are there. Starts no process.
pub fn replay(cache: &mut Cache, job: &ResolvedJob) -> Option<Output> {
    let task = job.task();
    let entry = cache.find(&task).ok()?;
    let output = cache.replay(&task, &entry)?;
    cache.count_hit(task.kind, entry.time());
    Some(output)
}

/// The same for all of `jobs` or none, with the time that each has saved. A file that one of them
/// writes only for a later one is not written.
pub fn replay_all(cache: &mut Cache, jobs: &[ResolvedJob]) -> Option<Vec<(Output, Duration)>> {
    let tasks = Vec::from_iter(jobs.iter().map(ResolvedJob::task));
    let results = cache.replay_chain(&tasks)?;
    for (task, (_, time)) in tasks.iter().zip(&results) {
        cache.count_hit(task.kind, *time);
    }
    Some(results)
}

/// Like [`replay`], but counts nothing. The error says why the job has to run, as a clause.
pub fn explain(cache: &mut Cache, job: &ResolvedJob) -> Result<Output, String> {
    let task = job.task();
    let entry = cache.find(&task).map_err(|miss| cache.explain(&task, &miss))?;
    cache.replay(&task, &entry).ok_or_else(|| "its stored output was evicted or damaged".into())
}

//! `offcc cache explain`: looks each job of a plan up, and runs none.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use offcc_exec::Runner;
use offcc_job::{Artifact, Plan};

use crate::dispatch;

pub(crate) fn plan(runner: &Runner, plan: &Plan) -> Result<()> {
    let Some(mut cache) = dispatch::open()?.filter(|_| dispatch::is_enabled().unwrap_or(false))
    else {
        return say("the cache is off, so every job runs");
    };
    let mut lines = Vec::new();
    // For each artifact that is not known yet, the job that has to run first.
    let mut unknown: HashMap<_, String> = HashMap::new();
    let mut staged: HashMap<_, PathBuf> = HashMap::new();
    runner.dry_run(plan, &mut |mut call| {
        let job = call.job;
        // No job runs, so a `-save-temps` file on disk may be missing or out of date.
        for (id, path) in job.inputs().iter().zip(&mut call.inputs) {
            let is_saved = matches!(plan.artifact(*id), Artifact::Output(_));
            if let Some(copy) = staged.get(id).filter(|_| is_saved)
                && cache.digest_of(copy) != cache.digest_of(path)
            {
                unknown.insert(*id, format!("'{}' to be written", path.display()));
            }
        }
        let awaited = job.inputs().iter().find_map(|id| unknown.get(id)).cloned();
        let verdict = match (dispatch::resolve(&call), &awaited) {
            (Err(reason), _) => Err(format!("not cached: {reason}")),
            (_, Some(first)) => {
                Err(format!("waits for {first}, and hits if that result is an old one"))
            }
            (Ok(resolved), None) => offcc_worker::explain(&mut cache, &resolved).map_err(|why| {
                match offcc_shortcuts::explain(&mut cache, &resolved) {
                    Some(preamble) => format!("miss: {why}\n  {preamble}"),
                    None => format!("miss: {why}"),
                }
            }),
        };
        if verdict.is_err() {
            let first = awaited.unwrap_or(job.subject.to_string());
            unknown.extend(job.outputs().into_iter().map(|id| (id, first.clone())));
        }
        staged.extend(job.outputs().into_iter().zip(call.outputs));
        lines.push(format!("{}: {}", job.subject, verdict.err().as_deref().unwrap_or("hit")));
    })?;
    say(&lines.join("\n"))
}

pub(crate) fn unplanned() -> Result<()> {
    say("not cached: offcc does not plan this command, so the compiler runs it")
}

fn say(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

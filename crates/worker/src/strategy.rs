//! What a front end implements to do a job with less work than its command.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Output;
use std::time::{Duration, Instant};

use offcc_cache::{Cache, Observations, Run, Task};
use offcc_cluster::Cluster;
use offcc_exec::SlotLease;

use crate::ResolvedJob;
use crate::background::Background;

/// A strategy gives the outputs and diagnostics of the plain job, or asks for the plain job.
pub trait Strategy {
    /// Tries one way of doing the job. An error fails the job.
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next>;

    /// Sees the result before it is stored, however it was made, and may add to what is known of it.
    fn finish(&mut self, _context: &mut Context, _done: &mut Done) {}
}

/// Makes the strategy that the job names.
pub type ChooseStrategy = for<'a> fn(&mut Context<'a, '_>) -> Box<dyn Strategy + 'a>;

pub struct Context<'a, 'c> {
    pub job: &'a ResolvedJob,
    pub task: &'a Task,
    pub cache: &'c mut Cache,
    pub cluster: Option<&'a Cluster>,
    pub background: Option<&'a Background>,
    /// The strategy may say here what it did and why, for the trace.
    pub shortcuts: Option<String>,
    /// An input that is there once the job has given up its slot and got one again.
    pub(crate) late_input: Option<&'a Path>,
    pub(crate) lease: &'c mut SlotLease,
}

/// What the worker does after an attempt.
pub enum Next {
    Finish(Done),
    /// The strategy has another way to try.
    TryAgain,
    /// Run the job's command exactly as it is.
    RunPlainly,
}

/// A job that has ended, with its outputs in place if it succeeded.
pub struct Done {
    pub output: Output,
    pub observations: Observations,
    /// How long the work took, with the parts that were replayed.
    pub time: Duration,
    /// Whether `OFFCC_VERIFY` must compare it with the plain job's.
    pub took_shortcut: bool,
    /// The strategy has shown that the result is the same in any copy of the checkout.
    pub is_portable: bool,
}

impl From<Run> for Done {
    fn from(run: Run) -> Self {
        let Run { output, observations, time, .. } = run;
        Self { output, observations, time, took_shortcut: false, is_portable: false }
    }
}

/// Runs the job's command here.
pub struct LocalTool;

impl Strategy for LocalTool {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        let (task, command) = (context.task, context.job.tuned_command());
        let Some(input) = context.late_input.take() else {
            return Ok(Next::Finish(context.cache.observe(task, command)?.into()));
        };
        let lease = &mut *context.lease;
        let mut wait = || {
            let started = Instant::now();
            lease.release();
            lease.acquire();
            started.elapsed()
        };
        let mut waited = None;
        let run = context.cache.observe_with(task, command, &mut |path| {
            if path == input {
                waited.get_or_insert_with(&mut wait);
            }
            ControlFlow::Continue(())
        })?;
        let (Some(mut run), Some(waited)) = (run, waited) else {
            // The tool failed before that file, or cannot be held and has not run.
            wait();
            return Ok(Next::TryAgain);
        };
        run.time = run.time.saturating_sub(waited);
        Ok(Next::Finish(run.into()))
    }
}

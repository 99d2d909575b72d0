//! Lets the caller see jobs as they run and end, in the order in which that happens.

use std::time::{Duration, Instant};

use offcc_job::Job;

pub trait Watch: Send + Sync {
    /// Called a few times a second while jobs run, and with none when their plan is over.
    fn running(&self, _jobs: &[(&Job, Instant)]) {}
    fn ended(&self, _ended: &Ended<'_>) {}
}

pub struct Ended<'a> {
    pub job: &'a Job,
    pub started: Instant,
    pub outcome: Outcome,
    /// `None` if the dispatch did the job without a process.
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// It was killed while other jobs ran, and will run again.
    Retried,
    /// Another job failed, or a signal arrived.
    Stopped,
}

/// The resource usage of a process and of the descendants that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub processor_time: Duration,
    /// The resident bytes of the largest of them.
    pub peak_memory: u64,
}

impl Watch for Vec<Box<dyn Watch>> {
    fn running(&self, jobs: &[(&Job, Instant)]) {
        self.iter().for_each(|watch| watch.running(jobs));
    }

    fn ended(&self, ended: &Ended<'_>) {
        self.iter().for_each(|watch| watch.ended(ended));
    }
}

//! Decides from its last run whether work takes long enough to be worth remote execution.

use std::time::Duration;

use offcc_cache::{Cache, Digest};
use offcc_remote::Mode;

use crate::Cluster;

/// Work that could run remotely.
pub struct Workload {
    /// Stays the same when its sources are edited.
    pub name: Digest,
    /// It runs locally if it took less the last time.
    pub least_time: Duration,
    /// Whether it runs remotely when no earlier time is known.
    pub is_remote_at_first: bool,
}

impl Cluster {
    /// Whether jobs may run remotely at all.
    pub fn executes(&self) -> bool {
        self.config.mode == Mode::Execute
    }

    pub fn should_execute(&self, cache: &Cache, work: &Workload) -> bool {
        let takes_long = || {
            let last = cache.recall(note_name(cache, work)).map(Duration::from_millis);
            last.map_or(work.is_remote_at_first, |time| time >= work.least_time)
        };
        self.executes()
            && !self.is_local_only.get()
            && (self.config.force || takes_long())
            && self.is_up(cache)
    }

    /// Notes how long `work` took, locally or remotely.
    pub fn note_time(&self, cache: &Cache, work: &Workload, time: Duration) {
        cache.remember(note_name(cache, work), &(time.as_millis() as u64));
    }
}

fn note_name(cache: &Cache, work: &Workload) -> Digest {
    cache.local_name(Digest::of_value(&("time", work.name)))
}

//! Decides from its last run whether a piece of work repays the round trip.

use std::time::Duration;

use offcc_cache::{Cache, Digest};
use offcc_remote::Mode;

use crate::Cluster;

/// Work that could go out.
pub struct Work {
    /// Stays the same when its sources are edited.
    pub name: Digest,
    /// It stays here if it took less the last time.
    pub least_time: Duration,
    pub goes_if_new: bool,
}

impl Cluster {
    /// Whether jobs may go out at all.
    pub fn executes(&self) -> bool {
        self.settings.mode == Mode::Execute
    }

    pub fn wants(&self, cache: &Cache, work: &Work) -> bool {
        let repays = || {
            let last = cache.recall(note_name(cache, work)).map(Duration::from_millis);
            last.map_or(work.goes_if_new, |time| time >= work.least_time)
        };
        self.executes()
            && !self.stays.get()
            && (self.settings.force || repays())
            && self.is_up(cache)
    }

    /// Notes how long `work` took, here or there.
    pub fn note_time(&self, cache: &Cache, work: &Work, time: Duration) {
        cache.remember(note_name(cache, work), &(time.as_millis() as u64));
    }
}

fn note_name(cache: &Cache, work: &Work) -> Digest {
    cache.local_name(Digest::of_value(&("time", work.name)))
}

//! How long work took before, locally and remotely, and how slow the server has been lately.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cache::{Cache, Digest};

use crate::Cluster;
use crate::health::now;

/// A server that is too slow gets no work, and so is not measured again until this has passed.
const MEASUREMENTS_LAST: Duration = Duration::from_secs(30);
/// Added to both times of a comparison, so that the fixed cost of a short action counts for little.
const FIXED_COST: Duration = Duration::from_millis(200);

/// Work that could run remotely.
#[derive(Clone, Copy)]
pub struct Workload {
    /// Stays the same when its sources are edited.
    pub name: Digest,
    /// Names similar work, whose mean time stands in until this work has one of its own.
    pub kind: Option<Digest>,
    /// It runs locally if it is expected to take less.
    pub least_time: Duration,
    /// Whether it may run remotely when no time is known.
    pub is_remote_at_first: bool,
}

/// In seconds.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct Times {
    pub(crate) local: Option<f32>,
    /// From sending the work until its result was here.
    pub(crate) remote: Option<f32>,
    /// The tool's own time in the last run, wherever that was.
    pub(crate) last: Option<f32>,
}

impl Workload {
    /// Whether it takes long enough to gain from a server.
    pub fn is_long(&self, cache: &Cache) -> bool {
        let least = self.least_time.as_secs_f32();
        self.expected_time(cache).map_or(self.is_remote_at_first, |time| time >= least)
    }

    pub(crate) fn times(&self, cache: &Cache) -> Times {
        cache.recall(note_name(cache, "times", self.name)).unwrap_or_default()
    }

    pub(crate) fn expected_time(&self, cache: &Cache) -> Option<f32> {
        let of_kind = || cache.recall(note_name(cache, "mean time", self.kind?));
        self.times(cache).last.or_else(of_kind)
    }
}

impl Cluster {
    /// Notes the tool's `time` for `work`, which has just run locally or remotely.
    pub fn note_time(&self, cache: &Cache, work: &Workload, time: Duration) {
        let (mut times, seconds) = (work.times(cache), time.as_secs_f32());
        match self.round_trip.get() {
            None => {
                // An edit that changed the work this much has outdated the other measurement.
                let is_alike = |before: f32| (0.5..2.0).contains(&(seconds / before));
                times.remote = times.remote.filter(|_| times.local.is_none_or(is_alike));
                times.local = Some(seconds);
            }
            Some((name, total)) if name == work.name => {
                times.remote = total.map(|it| it.as_secs_f32())
            }
            // Only a part of it was remote.
            Some(_) => {}
        }
        times.last = Some(seconds);
        cache.remember(note_name(cache, "times", work.name), &times);
        if let Some(name) = work.kind.map(|kind| note_name(cache, "mean time", kind)) {
            let mean = cache.recall(name).map_or(seconds, |mean: f32| 0.75 * mean + 0.25 * seconds);
            cache.remember(name, &mean);
        }
    }

    /// Notes the times of one command that has just run both here and on a worker.
    pub fn compare_speeds(&self, cache: &Cache, local: Duration, remote: Duration) {
        let slowdown = (remote + FIXED_COST).div_duration_f32(local + FIXED_COST);
        self.remember_recent(cache, "slowdown", slowdown);
    }

    /// How many times longer a tool takes on a worker than here. It is never under 1, because only
    /// a work's own times can show that it is quicker there.
    pub(crate) fn slowdown(&self, cache: &Cache) -> f32 {
        self.recall_recent(cache, "slowdown").map_or(1.0, |slowdown: f32| slowdown.max(1.0))
    }

    /// Notes a measurement of the server.
    pub(crate) fn remember_recent(&self, cache: &Cache, name: &str, value: impl BorshSerialize) {
        cache.remember(self.note_name(Digest::of(name)), &(value, now()));
    }

    pub(crate) fn recall_recent<T: BorshDeserialize>(
        &self,
        cache: &Cache,
        name: &str,
    ) -> Option<T> {
        let (value, at): (T, u64) = cache.recall(self.note_name(Digest::of(name)))?;
        (now().abs_diff(at) < MEASUREMENTS_LAST.as_secs()).then_some(value)
    }
}

fn note_name(cache: &Cache, what: &str, of: Digest) -> Digest {
    cache.local_name(Digest::of_value(&(what, of)))
}

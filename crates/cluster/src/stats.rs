//! What ran where: for one job, and summed in the cache's folder.

use std::collections::BTreeMap;
use std::time::Duration;

use offcc_cache::{Cache, Counters};
use offcc_remote::Traffic;

const TRAFFIC: &str = "bytes";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Executed,
    Fetched,
    Published,
    /// The job ran locally because the server failed.
    FellBack,
    /// The job was cancelled on the server, because a local core had fallen idle.
    TakenBack,
}

/// What one job asked of the server.
#[derive(Debug, Default)]
pub struct RemoteStats {
    /// Each with the kind of task.
    pub events: Vec<(&'static str, Event)>,
    /// The run on a worker, if its result was used.
    pub run: Option<RemoteRun>,
    /// All the time that the server cost: waiting for it, and our own work to use it.
    pub time: Duration,
    pub traffic: Traffic,
    pub warning: Option<String>,
}

#[derive(Debug)]
pub struct RemoteRun {
    pub worker: String,
    /// The tool's own time there.
    pub run_time: Duration,
    /// From asking for the run until the answer.
    pub wait_time: Duration,
}

/// The sum over all jobs since the cache was made or cleaned.
pub struct Usage {
    /// For each kind of task, the counts of [`Event::ALL`].
    pub kinds: BTreeMap<String, [u64; Event::ALL.len()]>,
    pub traffic: Traffic,
}

impl Event {
    /// Those that the statistics show.
    pub const ALL: [Self; 4] = [Self::Executed, Self::Fetched, Self::Published, Self::FellBack];

    pub fn name(self) -> &'static str {
        match self {
            Self::Executed => "executed",
            Self::Fetched => "fetched",
            Self::Published => "published",
            Self::FellBack => "fell_back",
            Self::TakenBack => "taken_back",
        }
    }
}

impl RemoteStats {
    pub(crate) fn save(&self, cache: &Cache) {
        let Traffic { sent, received } = self.traffic;
        let events = self.events.iter().map(|(kind, event)| (*kind, event.name(), 1));
        let traffic = [(TRAFFIC, "sent", sent), (TRAFFIC, "received", received)];
        let mut added = Counters::new();
        for (subject, name, count) in events.chain(traffic) {
            *added.entry(subject.into()).or_default().entry(name.into()).or_default() += count;
        }
        cache.add_counters(added);
    }
}

impl Usage {
    pub fn of(cache: &Cache) -> Self {
        let mut counters = cache.stats().counters;
        let count = |counts: &BTreeMap<String, u64>, name| counts.get(name).copied().unwrap_or(0);
        let bytes = counters.remove(TRAFFIC).unwrap_or_default();
        let kinds = (counters.into_iter())
            .map(|(kind, counts)| (kind, Event::ALL.map(|event| count(&counts, event.name()))));
        let traffic = Traffic { sent: count(&bytes, "sent"), received: count(&bytes, "received") };
        Self { kinds: kinds.collect(), traffic }
    }
}

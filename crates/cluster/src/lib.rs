//! One job's use of a Remote Execution API server: fetching and publishing results, and running
//! tools on its workers.
//!
//! This crate knows nothing of GPUs or flags. No fault of the server is an error: the job gets no
//! result, and runs locally. `docs/remote.md` has the rules.

mod blobs;
mod execute;
mod health;
mod history;
mod placement;
mod shared;
mod stats;
mod tool;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use offcc_cache::{Cache, Digest, Task};
use offcc_exec::{Semaphore, SlotLease};
use offcc_remote::{Client, RemoteConfig};

pub use blobs::blob_of;
pub use execute::RemoteAction;
pub use history::Workload;
pub use placement::Turn;
pub use stats::{Event, RemoteRun, RemoteStats, Usage};
pub use tool::Tool;

use health::Health;

pub struct Cluster {
    config: RemoteConfig,
    client: Client,
    lease: RefCell<Option<SlotLease>>,
    health: Cell<Health>,
    /// For each shared name, the variants that the server had.
    variants: RefCell<HashMap<Digest, Vec<Vec<u8>>>>,
    to_publish: RefCell<Vec<Task>>,
    /// Whether the job has given up on remote execution.
    is_local_only: Cell<bool>,
    /// Held from the decision to take the job back until it has a slot.
    take_back_permit: RefCell<Option<Semaphore>>,
    was_taken_back: Cell<bool>,
    /// The name of the workload whose remote result was accepted, and all the time that it took.
    round_trip: Cell<Option<(Digest, Option<Duration>)>>,
    /// Why the server's result was not used. It is a warning if the job then succeeds locally.
    rejection: RefCell<Option<String>>,
    stats: RefCell<RemoteStats>,
}

impl Cluster {
    /// Connects to nothing yet.
    pub fn new(config: RemoteConfig, lease: Option<SlotLease>) -> Self {
        Self {
            client: Client::new(&config),
            config,
            lease: lease.into(),
            health: Cell::default(),
            variants: RefCell::default(),
            to_publish: RefCell::default(),
            is_local_only: Cell::new(false),
            take_back_permit: RefCell::default(),
            was_taken_back: Cell::default(),
            round_trip: Cell::default(),
            rejection: RefCell::default(),
            stats: RefCell::default(),
        }
    }

    /// Waits for a local slot, if the job has released its own, and rules out remote execution.
    pub fn fall_back_to_local(&self) {
        self.is_local_only.set(true);
        self.wait_for_slot();
        self.was_taken_back
            .set(self.take_back_permit.take().is_some() || self.was_taken_back.get());
    }

    /// Waits for a local slot, if the job has released its own. A part of it may still be sent.
    pub fn wait_for_slot(&self) {
        self.lease.borrow_mut().as_mut().map(SlotLease::acquire);
    }

    /// Says why the server's result is not used. That is not reported if the job fails locally too.
    pub fn reject_result(&self, reason: String) {
        self.rejection.replace(Some(reason));
    }

    /// Publishes what the job has [asked for](Self::publish_later), and adds to the cache's statistics.
    pub fn finish(
        self,
        cache: &mut Cache,
        job: &str,
        kind: &'static str,
        is_ok: bool,
    ) -> RemoteStats {
        if self.stats.borrow().events.contains(&(kind, Event::Fetched)) {
            // This tells the runner not to learn from the peak memory of a job that never ran.
            self.release_slot();
        }
        self.publish(cache);
        let mut stats = self.stats.into_inner();
        if let Some(reason) = self.rejection.into_inner().filter(|_| is_ok) {
            stats.warning.get_or_insert(format!("{job} ran here, because {reason}"));
        }
        stats.events.extend(self.was_taken_back.get().then_some((kind, Event::TakenBack)));
        let has_failed = stats.warning.is_some() || self.health.get() == Health::Down;
        if has_failed && stats.events.iter().all(|(_, event)| *event == Event::Published) {
            stats.events.push((kind, Event::FellBack));
        }
        stats.traffic = self.client.traffic();
        stats.save(cache);
        stats
    }

    fn release_slot(&self) {
        self.lease.borrow_mut().as_mut().map(SlotLease::release);
    }
}

//! One job's dealings with a Remote Execution API server: results that others have shared, and runs
//! on its workers.
//!
//! This crate knows nothing of GPUs or flags. No fault of the server is an error: the job is told
//! nothing came of it, and runs here. `docs/remote.md` has the rules.

mod account;
mod blobs;
mod errand;
mod health;
mod history;
mod shared;
mod tool;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use offcc_cache::{Cache, Digest, Task};
use offcc_exec::Leave;
use offcc_remote::{Client, RemoteConfig};

pub use account::{Account, Event, Trip, Usage};
pub use blobs::blob_of;
pub use errand::Errand;
pub use history::Work;
pub use tool::Tool;

use health::Health;

pub struct Cluster {
    settings: RemoteConfig,
    client: Client,
    leave: RefCell<Option<Leave>>,
    health: Cell<Health>,
    /// By parcel name, what the server had when we looked.
    variants: RefCell<HashMap<Digest, Vec<Vec<u8>>>>,
    to_publish: RefCell<Vec<Task>>,
    /// Whether the job has been out, or has found that it cannot go.
    stays: Cell<bool>,
    /// What to warn of if the job then succeeds here.
    doubt: RefCell<Option<String>>,
    account: RefCell<Account>,
}

impl Cluster {
    /// Connects to nothing yet.
    pub fn new(settings: RemoteConfig, leave: Option<Leave>) -> Self {
        Self {
            client: Client::new(&settings),
            settings,
            leave: leave.into(),
            health: Cell::default(),
            variants: RefCell::default(),
            to_publish: RefCell::default(),
            stays: Cell::new(false),
            doubt: RefCell::default(),
            account: RefCell::default(),
        }
    }

    /// Waits for a local slot, if the job has given its own up, and keeps the job here.
    pub fn stay(&self) {
        self.stays.set(true);
        self.leave.borrow_mut().as_mut().map(Leave::come_back);
    }

    /// Says why the server's result is not used. If the job fails here too, that goes unsaid.
    pub fn refuse(&self, reason: String) {
        self.doubt.replace(Some(reason));
    }

    /// Publishes what the job has [offered](Self::offer), and adds to the cache's statistics.
    pub fn finish(self, cache: &mut Cache, job: &str, kind: &'static str, is_ok: bool) -> Account {
        if self.account.borrow().events.contains(&(kind, Event::Fetched)) {
            // Or the runner would learn that the job needs next to no memory.
            self.give_up_slot();
        }
        self.publish(cache);
        let mut account = self.account.into_inner();
        if let Some(reason) = self.doubt.into_inner().filter(|_| is_ok) {
            account.warning.get_or_insert(format!("{job} ran here, because {reason}"));
        }
        let has_failed = account.warning.is_some() || self.health.get() == Health::Down;
        if has_failed && account.events.iter().all(|(_, event)| *event == Event::Published) {
            account.events.push((kind, Event::FellBack));
        }
        account.traffic = self.client.traffic();
        account.save(cache);
        account
    }

    fn give_up_slot(&self) {
        self.leave.borrow_mut().as_mut().map(Leave::go);
    }
}

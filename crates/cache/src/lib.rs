//! A cache of tools' outputs, keyed by their commands and by every path that they accessed.
//!
//! A result is stored with a manifest: the state of every path that its tool read, probed or did
//! not find. It is replayed only while all of those are unchanged. This crate knows nothing of GPUs
//! or flags. A damaged or unwritable cache causes misses, never errors. See `docs/cache.md`.

mod blob;
mod chain;
mod condition;
mod config;
mod counters;
mod digest;
mod entry;
mod evict;
mod file_system;
mod files;
mod folder_stamps;
mod key;
mod loader;
mod lock;
mod manifest;
mod migration;
mod miss;
mod observe;
mod placeholders;
mod shards;
mod share;
mod store;
mod task;

pub use condition::{Condition, Observations};
pub use config::CacheConfig;
pub use counters::{Counters, Counts, Stats};
pub use digest::Digest;
pub use entry::Entry;
pub use evict::Trimmed;
pub use lock::Lock;
pub use miss::Miss;
pub use observe::{Checkpoint, Paused, Progress, Run};
pub use share::SharedResult;
pub use task::{Rules, Task, environment_digest, variables_where};

use std::mem;
use std::path::Path;
use std::time::SystemTime;

use borsh::{BorshDeserialize, BorshSerialize};

use files::{Files, Refreshed};
use manifest::ValidManifests;
use store::{RecordKind, Store};

/// Starts the reason why a run is uncacheable if it raced with an edit.
pub const FILE_CHANGED: &str = "a file changed while it ran";

/// One process's view of the cache. What it counted is saved when it is dropped.
pub struct Cache {
    config: CacheConfig,
    store: Store,
    files: Files,
    valid_manifests: ValidManifests,
    /// Nothing in `files` was hashed before this.
    opened: SystemTime,
    counted: Stats,
}

impl Cache {
    /// Touches no file.
    pub fn new(config: CacheConfig) -> Self {
        let store = Store::new(&config);
        let opened = SystemTime::now();
        Self {
            config,
            store,
            files: Files::default(),
            valid_manifests: Vec::new(),
            opened,
            counted: Stats::default(),
        }
    }

    pub fn config(&self) -> &CacheConfig {
        &self.config
    }

    /// Keeps a small value, until it is replaced or evicted.
    pub fn remember(&self, name: Digest, note: &impl BorshSerialize) {
        let _ = self.store.write_record(name, RecordKind::Note, note);
    }

    pub fn recall<T: BorshDeserialize>(&self, name: Digest) -> Option<T> {
        self.store.read_record(name, RecordKind::Note)
    }

    /// The digest of the file at `path`, or of a folder's names, as this process first saw it.
    pub fn digest_of(&mut self, path: &Path) -> Option<Digest> {
        self.files.digest(path, &self.store)
    }

    /// Like [`Self::digest_of`], but notices changes since this process first saw the path.
    pub fn fresh_digest_of(&mut self, path: &Path) -> Option<Digest> {
        if self.files.refresh(path) != Refreshed::Same {
            self.valid_manifests.clear();
        }
        self.digest_of(path)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        let growth = self.store.take_growth();
        let is_saved = self.save_counts(growth);
        if growth > 0 {
            self.keep_within_limit(if is_saved { 0 } else { growth });
            self.migrate();
        }
        // The process ends next, and freeing each path would add 3% to a hit.
        mem::forget(mem::take(&mut self.files));
        mem::forget(mem::take(&mut self.valid_manifests));
    }
}

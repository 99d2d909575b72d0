//! The client, whose blocking methods wrap the crate's asynchronous code.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::pending;
use std::sync::OnceLock;

use tokio::runtime::{self, Runtime};

use crate::connection::Connection;
use crate::interrupt::SignalGuard;
use crate::{Action, Blob, Capabilities, Digest, Error, Outcome, Record, RemoteConfig, Result};
use crate::{Traffic, download, execute, record};

/// One connection to a server, opened on first use and again if it breaks. Threads may share it. It
/// starts a thread only to resolve a host name.
pub struct Client {
    config: RemoteConfig,
    started: OnceLock<Result<(Connection, Runtime)>>,
}

impl Client {
    /// Touches no file and no network.
    pub fn new(config: &RemoteConfig) -> Self {
        Self { config: config.clone(), started: OnceLock::new() }
    }

    /// Fails if the server is unreachable or incompatible. The other methods make this check too.
    pub fn capabilities(&self) -> Result<Capabilities> {
        self.block_on(async |connection| connection.capabilities().await.cloned())
    }

    /// Takes the result from the server's cache, or else sends what the server lacks and runs the
    /// action. A cached run that failed counts as a miss.
    pub fn execute(&self, action: &Action) -> Result<Outcome> {
        let has_started = &Cell::default();
        self.block_on(async |connection| {
            execute::run(connection, action, has_started, pending()).await
        })
    }

    /// Like [`execute`](Self::execute), but SIGINT, SIGTERM and SIGHUP first cancel the action,
    /// within 0.4 s, and then have their usual effect. Only one thread may call this at a time.
    pub fn execute_until_signal(&self, action: &Action) -> Result<Outcome> {
        self.execute_until(action, |_| false)
    }

    /// Like [`execute_until_signal`](Self::execute_until_signal), but also cancels the action when
    /// `is_unwanted` says so. That is asked 20 times a second, and told whether a worker has started it.
    pub fn execute_until(
        &self,
        action: &Action,
        mut is_unwanted: impl FnMut(bool) -> bool,
    ) -> Result<Outcome> {
        let (signals, has_started) = (SignalGuard::catch(), &Cell::default());
        let end = signals.received_or(|| is_unwanted(has_started.get()));
        self.block_on(async |connection| execute::run(connection, action, has_started, end).await)
    }

    /// The record last stored under `key`, without its contents.
    pub fn get(&self, key: &[u8]) -> Result<Option<Record>> {
        self.block_on(async |connection| record::get(connection, key).await)
    }

    /// Stores a record, replacing any under `key`. Each name must be a valid path for an
    /// [`Action`].
    pub fn put(&self, key: &[u8], blobs: &BTreeMap<String, Blob>) -> Result<()> {
        self.block_on(async |connection| record::put(connection, key, blobs).await)
    }

    /// The contents of `digests`, in order, or `None` if the server has lost one.
    pub fn download(&self, digests: &[Digest]) -> Result<Option<Vec<Vec<u8>>>> {
        self.block_on(async |connection| download::all(connection, digests).await)
    }

    pub fn traffic(&self) -> Traffic {
        match self.started.get() {
            Some(Ok((connection, _))) => connection.traffic(),
            _ => Traffic::default(),
        }
    }

    fn block_on<T>(&self, work: impl AsyncFnOnce(&Connection) -> Result<T>) -> Result<T> {
        let started = self.started.get_or_init(|| {
            let runtime = (runtime::Builder::new_current_thread().enable_all().build())
                .map_err(|error| Error::request(format!("unable to set up networking: {error}")))?;
            Ok((runtime.block_on(async { Connection::new(&self.config) })?, runtime))
        });
        let (connection, runtime) = started.as_ref().map_err(Error::clone)?;
        runtime.block_on(work(connection))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Dropping the runtime would wait for a DNS look-up that has already timed out.
        if let Some(Ok((_, runtime))) = self.started.take() {
            runtime.shutdown_background();
        }
    }
}

//! The blocking face of the crate.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::OnceLock;

use tokio::runtime::{self, Runtime};

use crate::connection::Connection;
use crate::interrupt::Interrupts;
use crate::{Action, Blob, Capabilities, Digest, Error, Outcome, Record, RemoteConfig, Result};
use crate::{download, execute, record};

/// One connection, which is made on first use and again if it breaks. Threads may share it. It
/// starts no thread but to look up a host's name.
pub struct Client {
    settings: RemoteConfig,
    started: OnceLock<Result<(Connection, Runtime)>>,
}

/// The bytes of the messages so far, without those of HTTP/2 and TLS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}

impl Client {
    /// Touches no file and no network.
    pub fn new(settings: &RemoteConfig) -> Self {
        Self { settings: settings.clone(), started: OnceLock::new() }
    }

    /// Fails if we cannot work with this server at all. The other methods check for themselves.
    pub fn capabilities(&self) -> Result<Capabilities> {
        self.block_on(async |connection| connection.capabilities().await.cloned())
    }

    /// Takes the result from the server's cache, or else sends what the server lacks and runs the
    /// action. A cached run that failed counts as a miss.
    pub fn execute(&self, action: &Action) -> Result<Outcome> {
        self.block_on(async |connection| execute::run(connection, action, pending()).await)
    }

    /// Like [`execute`](Self::execute), but SIGINT, SIGTERM and SIGHUP first cancel the action,
    /// within 0.4 s, and then have their usual effect. Only one thread may be in here at a time.
    pub fn execute_until_signal(&self, action: &Action) -> Result<Outcome> {
        let interrupts = Interrupts::catch();
        self.block_on(async |connection| {
            execute::run(connection, action, interrupts.arrival()).await
        })
    }

    /// The record last stored under `key`, without its contents.
    pub fn get(&self, key: &[u8]) -> Result<Option<Record>> {
        self.block_on(async |connection| record::get(connection, key).await)
    }

    /// Stores a record, in place of any under `key`. Names must be valid as an action's paths.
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
            Ok((runtime.block_on(async { Connection::new(&self.settings) })?, runtime))
        });
        let (connection, runtime) = started.as_ref().map_err(Error::clone)?;
        runtime.block_on(work(connection))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // A plain drop would wait for a name look-up that we gave up on.
        if let Some(Ok((_, runtime))) = self.started.take() {
            runtime.shutdown_background();
        }
    }
}

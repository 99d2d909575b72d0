//! Backs off from a server that has failed, in every process that shares the cache.

use std::time::{Duration, SystemTime};

use offcc_cache::{Cache, Digest};
use offcc_remote::ErrorKind;

use crate::Cluster;

const BACKOFF: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    #[default]
    PresumedUp,
    /// The backoff is over, and this process is the one to try the server.
    Retrying,
    Down,
}

/// Why the server gave no result.
pub(crate) struct Fault {
    pub(crate) message: String,
    /// Whether other requests would fail too.
    pub(crate) is_general: bool,
}

impl From<offcc_remote::Error> for Fault {
    fn from(error: offcc_remote::Error) -> Self {
        Self { message: error.to_string(), is_general: error.kind() == ErrorKind::Server }
    }
}

impl Cluster {
    pub(crate) fn is_up(&self, cache: &Cache) -> bool {
        if self.health.get() == Health::PresumedUp
            && let Some(Some(failed_at)) = cache.recall::<Option<u64>>(self.health_note())
        {
            if now().abs_diff(failed_at) < BACKOFF.as_secs() {
                self.health.set(Health::Down);
            } else {
                // The others keep backing off, so a server that is still down costs one timeout.
                cache.remember(self.health_note(), &Some(now()));
                self.health.set(Health::Retrying);
            }
        }
        self.health.get() != Health::Down
    }

    /// Lets builds use the server again at once.
    pub fn clear_backoff(&self, cache: &Cache) {
        cache.remember(self.health_note(), &None::<u64>);
        self.health.set(Health::PresumedUp);
    }

    /// Returns the value, or else notes a warning, and starts a backoff if the fault is general.
    pub(crate) fn record_result<T>(
        &self,
        cache: &Cache,
        result: Result<T, impl Into<Fault>>,
    ) -> Option<T> {
        let Fault { message, is_general } = match result {
            Ok(value) => {
                if self.health.get() == Health::Retrying {
                    self.clear_backoff(cache);
                }
                return Some(value);
            }
            Err(error) => error.into(),
        };
        let (server, seconds) = (&self.config.server, BACKOFF.as_secs());
        let warning = if is_general {
            cache.remember(self.health_note(), &Some(now()));
            self.health.set(Health::Down);
            format!("building without {server} for {seconds} s: {message}")
        } else {
            format!("a job did without {server}: {message}")
        };
        self.stats.borrow_mut().warning.get_or_insert(warning);
        None
    }

    /// Names a note about this server, as these settings reach it.
    pub(crate) fn note_name(&self, about: Digest) -> Digest {
        let config = &self.config;
        let mode = config.mode as u8;
        Digest::of_value(&(about, &config.server, &config.instance, &config.platform, mode))
    }

    fn health_note(&self) -> Digest {
        self.note_name(Digest::of("failed at"))
    }
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

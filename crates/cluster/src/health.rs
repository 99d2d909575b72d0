//! Leaves a server that has failed alone for a while, in every process that shares the cache.

use std::time::{Duration, SystemTime};

use offcc_cache::{Cache, Digest};
use offcc_remote::ErrorKind;

use crate::Cluster;

const REST: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    #[default]
    Presumed,
    /// The rest is over, and this process is the one to try.
    OnTrial,
    Down,
}

/// Why the server gave no result.
pub(crate) struct Fault {
    pub(crate) message: String,
    /// Whether other requests would fare no better.
    pub(crate) is_general: bool,
}

impl From<offcc_remote::Error> for Fault {
    fn from(error: offcc_remote::Error) -> Self {
        Self { message: error.to_string(), is_general: error.kind() == ErrorKind::Server }
    }
}

impl Cluster {
    pub(crate) fn is_up(&self, cache: &Cache) -> bool {
        if self.health.get() == Health::Presumed
            && let Some(Some(failed_at)) = cache.recall::<Option<u64>>(self.health_note())
        {
            if now().abs_diff(failed_at) < REST.as_secs() {
                self.health.set(Health::Down);
            } else {
                // The others rest on, so a server that is still dead costs one wait.
                cache.remember(self.health_note(), &Some(now()));
                self.health.set(Health::OnTrial);
            }
        }
        self.health.get() != Health::Down
    }

    /// Lets builds use the server again at once.
    pub fn end_rest(&self, cache: &Cache) {
        cache.remember(self.health_note(), &None::<u64>);
        self.health.set(Health::Presumed);
    }

    /// Notes what `result` shows of the server.
    pub(crate) fn judge<T>(&self, cache: &Cache, result: Result<T, impl Into<Fault>>) -> Option<T> {
        let Fault { message, is_general } = match result {
            Ok(value) => {
                if self.health.get() == Health::OnTrial {
                    self.end_rest(cache);
                }
                return Some(value);
            }
            Err(error) => error.into(),
        };
        let (server, rest) = (&self.settings.server, REST.as_secs());
        let warning = if is_general {
            cache.remember(self.health_note(), &Some(now()));
            self.health.set(Health::Down);
            format!("building without {server} for {rest} s: {message}")
        } else {
            format!("a job did without {server}: {message}")
        };
        self.account.borrow_mut().warning.get_or_insert(warning);
        None
    }

    /// Names a note about this server, as these settings reach it.
    pub(crate) fn note_name(&self, about: Digest) -> Digest {
        let settings = &self.settings;
        let mode = settings.mode as u8;
        Digest::of_value(&(about, &settings.server, &settings.instance, &settings.platform, mode))
    }

    fn health_note(&self) -> Digest {
        self.note_name(Digest::of("failed at"))
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

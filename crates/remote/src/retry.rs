//! Which failures are transient, and how long to wait before a retry.

use std::time::Duration;

use tonic::{Code, Status};

use crate::proto;

const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Backoff {
    retries: u32,
    time_left: Duration,
}

impl Backoff {
    /// Its pauses add up to `limit` at most.
    pub(crate) fn new(limit: Duration) -> Self {
        Self { retries: 0, time_left: limit }
    }

    /// Sleeps until the next attempt is due. Returns `failure` if it is permanent, or if the
    /// retries or the time are used up.
    pub(crate) async fn pause_after(&mut self, failure: Status) -> Result<(), Status> {
        let with_jitter = (FIRST_PAUSE * (1 << self.retries)).mul_f64(0.75 + fastrand::f64() / 2.0);
        let pause = requested_pause(&failure).unwrap_or_default().max(with_jitter);
        if !is_transient(&failure) || self.retries == RETRIES || pause > self.time_left {
            return Err(failure);
        }
        self.retries += 1;
        self.time_left -= pause;
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

/// The API says to retry `Unavailable`, and gRPC adds `Aborted`. A broken connection shows as
/// `Cancelled`, `Internal` or `Unknown`. This crate reports a corrupt reply as `DataLoss`.
pub(crate) fn is_transient(failure: &Status) -> bool {
    use Code::{Aborted, Cancelled, DataLoss, Internal, Unavailable, Unknown};
    matches!(failure.code(), Unavailable | Aborted | Cancelled | Internal | Unknown | DataLoss)
        || requested_pause(failure).is_some()
}

fn requested_pause(failure: &Status) -> Option<Duration> {
    proto::Status::detail::<proto::RetryInfo>(failure, "RetryInfo")?.retry_delay?.to_duration()
}

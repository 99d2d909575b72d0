//! Holds back termination signals for as long as it takes to cancel an action.

use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The signal that has arrived, or 0.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// Catches SIGINT, SIGTERM and SIGHUP. On drop, it restores the previous handlers and raises the
/// signal that it caught, if any.
pub(crate) struct SignalGuard {
    previous: Vec<(c_int, libc::sigaction)>,
}

impl SignalGuard {
    pub(crate) fn catch() -> Self {
        extern "C" fn record_signal(signal: c_int) {
            RECEIVED.store(signal, SeqCst);
        }
        // SAFETY: zeroes are a valid action, and the handler only stores a number.
        let replace = |signal| unsafe {
            let (mut previous, mut ours): (libc::sigaction, libc::sigaction) = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut previous);
            if previous.sa_sigaction != libc::SIG_IGN {
                ours.sa_sigaction = record_signal as extern "C" fn(c_int) as usize;
                ours.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &ours, ptr::null_mut());
            }
            (signal, previous)
        };
        Self { previous: [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].map(replace).into() }
    }

    /// Completes when a signal has arrived, or else `is_unwanted` says so.
    pub(crate) async fn received_or(&self, mut is_unwanted: impl FnMut() -> bool) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if RECEIVED.load(SeqCst) != 0 || is_unwanted() {
                return;
            }
        }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        // SAFETY: these are the actions that the process had before.
        unsafe {
            for (signal, action) in &self.previous {
                libc::sigaction(*signal, action, ptr::null_mut());
            }
            if let signal @ 1.. = RECEIVED.swap(0, SeqCst) {
                libc::raise(signal);
            }
        }
    }
}

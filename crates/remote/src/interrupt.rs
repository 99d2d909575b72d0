//! Holds back termination signals for as long as it takes to cancel an action.

use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The signal that has arrived, or 0.
static ARRIVED: AtomicI32 = AtomicI32::new(0);

/// On drop it puts the earlier handlers back, and raises the signal that arrived.
pub(crate) struct Interrupts {
    earlier: Vec<(c_int, libc::sigaction)>,
}

impl Interrupts {
    pub(crate) fn catch() -> Self {
        extern "C" fn note(signal: c_int) {
            ARRIVED.store(signal, SeqCst);
        }
        // SAFETY: zeroes are a valid action, and the handler only stores a number.
        let replace = |signal| unsafe {
            let (mut earlier, mut ours): (libc::sigaction, libc::sigaction) = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut earlier);
            if earlier.sa_sigaction != libc::SIG_IGN {
                ours.sa_sigaction = note as extern "C" fn(c_int) as usize;
                ours.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &ours, ptr::null_mut());
            }
            (signal, earlier)
        };
        Self { earlier: [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].map(replace).into() }
    }

    pub(crate) async fn arrival(&self) {
        while ARRIVED.load(SeqCst) == 0 {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // SAFETY: these are the actions that the process had before.
        unsafe {
            for (signal, action) in &self.earlier {
                libc::sigaction(*signal, action, ptr::null_mut());
            }
            if let signal @ 1.. = ARRIVED.swap(0, SeqCst) {
                libc::raise(signal);
            }
        }
    }
}

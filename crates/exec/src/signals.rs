//! Defers termination signals until clean-up is done, and waits for signals and descriptors.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;
use std::{fmt, io, mem, process, ptr, thread};

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use signal_hook::low_level::{emulate_default_handler, register, signal_name};

static DEFERRALS: AtomicUsize = AtomicUsize::new(0);
/// The termination signal that has arrived, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);
static PENDING_WAS_REPORTED: AtomicBool = AtomicBool::new(false);
static HANDLED: LazyLock<Vec<c_int>> = LazyLock::new(install_handlers);

/// The process got SIGINT, SIGTERM or SIGHUP.
#[derive(Clone, Copy, Debug)]
pub struct Interrupted {
    signal: c_int,
}

impl Interrupted {
    /// Dies of the signal, so that make or the shell stops too. Drop the `Runner` first.
    pub fn reraise(&self) -> ! {
        die_of(self.signal)
    }
}

/// Ends this process as `signal` would, whatever handler it has.
pub fn die_of(signal: c_int) -> ! {
    // SAFETY: the default action runs no code of ours.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // The first process of a container cannot kill itself.
    process::exit(128 + signal)
}

impl fmt::Display for Interrupted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "interrupted by {}", signal_name(self.signal).unwrap_or("a signal"))
    }
}

impl std::error::Error for Interrupted {}

/// While one exists, termination signals are only noted, for [`check`] to find.
pub(crate) struct Deferral(());

impl Deferral {
    pub(crate) fn begin() -> Self {
        DEFERRALS.fetch_add(1, SeqCst);
        LazyLock::force(&HANDLED);
        Self(())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        let was_last = DEFERRALS.fetch_sub(1, SeqCst) == 1;
        if was_last && !PENDING_WAS_REPORTED.load(SeqCst) {
            check().unwrap_or_else(|interrupted| interrupted.reraise());
        }
    }
}

pub(crate) fn check() -> Result<(), Interrupted> {
    match PENDING.load(SeqCst) {
        0 => Ok(()),
        signal => {
            PENDING_WAS_REPORTED.store(true, SeqCst);
            Err(Interrupted { signal })
        }
    }
}

pub(crate) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: this only reads the action, into a struct for which zeroes are valid.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn install_handlers() -> Vec<c_int> {
    let mut signals = vec![SIGINT, SIGTERM, SIGHUP];
    signals.retain(|&signal| !is_ignored(signal));
    // Always handle SIGCHLD. While it is ignored, the kernel discards children's exit statuses.
    signals.push(SIGCHLD);
    for &signal in &signals {
        let action = move || match signal {
            SIGCHLD => {}
            _ if DEFERRALS.load(SeqCst) > 0 => PENDING.store(signal, SeqCst),
            _ => drop(emulate_default_handler(signal)),
        };
        // SAFETY: the action uses only atomics and an async-signal-safe function.
        unsafe { register(signal, action) }.expect("these signals can be caught");
    }
    signals
}

/// Sleeps until a child exits, a termination signal arrives or a descriptor becomes readable.
/// It misses nothing that happens after it is made.
pub(crate) struct Waiter {
    signals: SignalDelivery<UnixStream, SignalOnly>,
}

impl Waiter {
    pub(crate) fn new() -> Result<Self> {
        unblock_child_signal();
        let signals = UnixStream::pair()
            .and_then(|(read, write)| SignalDelivery::with_pipe(read, write, SignalOnly, &*HANDLED))
            .context("unable to watch for signals")?;
        Ok(Self { signals })
    }

    pub(crate) fn wait<'a>(
        &mut self,
        descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut watched = vec![readable(self.signals.get_read().as_fd())];
        for descriptor in descriptors {
            watched.push(readable(descriptor));
        }
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut watched, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => self.signals.pending().for_each(drop),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// Does `work`, which may block for ever on a terminal or fifo, but gives up on a signal.
pub(crate) fn unless_interrupted(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let mut waiter = Waiter::new()?;
    let (sender, receiver) = mpsc::channel();
    let (done, closes_when_done) = io::pipe()?;
    thread::Builder::new().spawn(move || {
        let _ = sender.send(work());
        drop(closes_when_done);
    })?;
    loop {
        check()?;
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => waiter.wait([done.as_fd()], None)?,
            result => return result?,
        }
    }
}

/// A parent that blocks SIGCHLD passes its mask on, and a wait for a child would never end.
fn unblock_child_signal() {
    // SAFETY: the set is initialised before it is used.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, SIGCHLD);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

//! Starts a tool so that it is traced before its `execve`.
//!
//! `Command::spawn` returns only after that call, so another thread spawns. The child installs the
//! filter, sends its number through a socket, and waits there until this thread has attached.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::{panic, thread};

use libc::pid_t;

use super::requests;
use crate::observe::filter::Filter;

/// Sent in place of the child's number if another filter comes before ours.
const PREEMPTED: pid_t = 0;

pub(super) struct Launch {
    pub(super) tool: pid_t,
    spawner: Option<JoinHandle<io::Result<Child>>>,
    /// Why the tool could not be executed. It is known after [`Self::join`].
    pub(super) error: Option<io::Error>,
}

impl Launch {
    /// As [`Tracer::start`](super::Tracer::start).
    pub(super) fn new(command: &Arc<Mutex<Command>>, holds_closes: bool) -> io::Result<Self> {
        let filter = Filter::new(libc::SECCOMP_RET_TRACE, holds_closes)?;
        let (ours, theirs) = UnixStream::pair()?;
        let (command, our_end) = (Arc::clone(command), ours.as_raw_fd());
        let spawner = thread::Builder::new().spawn(move || {
            let mut command = command.lock().unwrap_or_else(PoisonError::into_inner);
            // The closure stays on the command, and must do nothing if that is started again.
            let socket = Arc::new(theirs);
            let this_time = Arc::downgrade(&socket);
            let prepare = move || match this_time.upgrade() {
                Some(socket) => wait_for_tracer(&filter, &socket, our_end),
                None => Ok(()),
            };
            // SAFETY: the closure makes only system calls, and neither allocates nor frees.
            unsafe { command.pre_exec(prepare) }.spawn()
        })?;
        match attach(&ours) {
            Some(Ok(tool)) => Ok(Self { tool, spawner: Some(spawner), error: None }),
            refusal => {
                let _ = ours.shutdown(Shutdown::Both);
                let spawned = spawner.join().unwrap_or_else(|it| panic::resume_unwind(it));
                // A container's filter may kill the child for a call that it forbids.
                let error = match spawned.and_then(|mut child| child.wait()) {
                    Ok(status) => io::Error::other(format!("the test of it ended with {status}")),
                    Err(error) if is_shortage(&error) => return Err(error),
                    Err(error) => error,
                };
                let cause = refusal.and_then(Result::err).unwrap_or(error);
                Err(io::Error::new(ErrorKind::Unsupported, cause))
            }
        }
    }

    /// Waits until the tool's `execve` has succeeded, or its process has ended.
    pub(super) fn join(&mut self) {
        if let Some(spawner) = self.spawner.take() {
            self.error = spawner.join().unwrap_or_else(|it| panic::resume_unwind(it)).err();
        }
    }
}

/// Returns the child's number. `None` if it ended without sending any.
fn attach(mut socket: &UnixStream) -> Option<io::Result<pid_t>> {
    let mut number = [0; size_of::<pid_t>()];
    socket.read_exact(&mut number).ok()?;
    let tool = pid_t::from_ne_bytes(number);
    if tool == PREEMPTED {
        return Some(Err(io::Error::other("another program intercepts the same calls")));
    }
    // The second call shows that this kernel's waits cover the tracee.
    let seized = requests::seize(tool).and_then(|()| requests::peek(tool, libc::WNOHANG));
    Some(seized.and_then(|_| socket.write_all(&[0])).map(|()| tool))
}

/// Runs in the child, between `fork` and `execve`.
fn wait_for_tracer(filter: &Filter, mut socket: &UnixStream, other_end: RawFd) -> io::Result<()> {
    // SAFETY: nothing in the child uses this copy. With it, the child could outwait its parent.
    unsafe { libc::close(other_end) };
    filter.install(0)?;
    let number = if filter.numbers().all(is_ours) { process::id() as pid_t } else { PREEMPTED };
    socket.write_all(&number.to_ne_bytes())?;
    socket.read_exact(&mut [0])
}

/// An outer filter that passes a call to its listener outranks ours, and the tool would then read
/// files unseen. With no tracer yet, a call that our filter gets fails with `ENOSYS`. One that an
/// outer filter denies can do no harm.
fn is_ours(call: libc::c_long) -> bool {
    // SAFETY: these are neither valid pointers nor a valid descriptor, so the call can only fail.
    let result = unsafe { libc::syscall(call, -1_isize, 0_usize, 0_usize, 0_usize, 0_usize) };
    let error = io::Error::last_os_error().raw_os_error();
    result == -1 && matches!(error, Some(libc::ENOSYS | libc::EPERM))
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE))
}

//! The socket between a runner and a worker process, which is the worker's standard input.
//!
//! The runner sends one request, after its length. The worker sends one reply, which lasts to the
//! end of the stream. In between, a worker that waits for another machine may release its slot, and
//! ask for one again.
//!
//! Both ends use `read` and `write`, because some sandboxes forbid the calls for networks.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;

/// The worker's messages are one byte each. The runner answers `ACQUIRE` with the same byte.
const RELEASE: u8 = b'L';
const RELEASE_FOR_GOOD: u8 = b'D';
const ACQUIRE: u8 = b'R';
const REPLY: u8 = b'Y';
/// A length and a first reply follow this one.
const WRITTEN: u8 = b'W';

/// The worker's end.
pub struct WorkerChannel(File);

impl WorkerChannel {
    /// For a process of [`Start::Worker`](crate::Start::Worker). Also returns the request. The
    /// worker's own children then have nothing to read, like those of any job.
    pub fn from_stdin() -> io::Result<(Self, Vec<u8>)> {
        let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        if !socket.metadata()?.file_type().is_socket() {
            return Err(io::Error::other("standard input is not a socket"));
        }
        rustix::stdio::dup2_stdin(empty_input()?)?;
        let mut length = [0; 8];
        socket.read_exact(&mut length)?;
        let mut request = Vec::new();
        (&socket).take(u64::from_le_bytes(length)).read_to_end(&mut request)?;
        Ok((Self(socket), request))
    }

    pub fn slot_lease(&self) -> io::Result<SlotLease> {
        Ok(SlotLease { runner: self.0.try_clone()?, is_released: false })
    }

    pub fn reply(mut self, reply: &[u8]) -> io::Result<()> {
        self.0.write_all(&[&[REPLY], reply].concat())
    }
}

/// The standard input of a job that reads nothing: a socket that is already at its end.
///
/// Opening `/dev/stdin` fails on a socket. With `/dev/null` in its place, a source that includes
/// `/dev/stdin` would silently compile without the user's text.
pub(crate) fn empty_input() -> io::Result<OwnedFd> {
    Ok(UnixStream::pair()?.0.into())
}

/// A worker's hold on its slot and its reserved memory. The worker may end without them.
pub struct SlotLease {
    runner: File,
    is_released: bool,
}

impl SlotLease {
    pub fn release(&mut self) {
        if !self.is_released {
            self.is_released = self.runner.write_all(&[RELEASE]).is_ok();
        }
    }

    /// Releases the slot after the job's work is done. The runner then records the job's peak
    /// memory, unless the slot was already released for remote execution.
    pub fn release_for_good(mut self) {
        if !self.is_released {
            let _ = self.runner.write_all(&[RELEASE_FOR_GOOD]);
        }
    }

    /// Says that the job has succeeded and its outputs are whole. It needs no slot any more, and jobs
    /// that read them may start while it stores its result. `reply` counts if no other follows.
    pub fn announce_outputs(&mut self, reply: &[u8]) {
        let length = (reply.len() as u64).to_le_bytes();
        let _ = self.runner.write_all(&[&[WRITTEN], &length[..], reply].concat());
    }

    /// Waits until the job has a slot again.
    pub fn acquire(&mut self) {
        if mem::take(&mut self.is_released) && self.runner.write_all(&[ACQUIRE]).is_ok() {
            let _ = self.runner.read_exact(&mut [0]);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SlotState {
    #[default]
    Held,
    /// The job waits for another machine.
    Released,
    /// The job waits for a slot.
    Requested,
    /// The job has done its work here, and needs no slot for the rest.
    Done,
}

/// The runner's end. The default is that of a plain job, which has no socket.
#[derive(Default)]
pub(crate) struct RunnerChannel {
    worker: Option<File>,
    pub(crate) slot: SlotState,
    /// The reply that came with the announcement of the outputs.
    pub(crate) first_reply: Option<Vec<u8>>,
    /// A message that has not come whole.
    unread: Vec<u8>,
    /// What has been read of the reply, once that has begun.
    pub(crate) reply: Option<Vec<u8>>,
}

impl RunnerChannel {
    /// Also returns the worker's standard input.
    pub(crate) fn open() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self { worker: Some(OwnedFd::from(ours).into()), ..Self::default() }, theirs.into()))
    }

    /// Call this after the worker has started, because a long request blocks until it is read.
    pub(crate) fn send(&mut self, request: &[u8]) -> io::Result<()> {
        let Some(worker) = &mut self.worker else { return Ok(()) };
        // A worker that has died already is reported by its exit status.
        let _ = worker.write_all(&[&(request.len() as u64).to_le_bytes(), request].concat());
        Ok(rustix::io::ioctl_fionbio(worker, true)?)
    }

    /// Becomes readable when there is something to [`receive`](Self::receive).
    pub(crate) fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.worker.as_ref().map(File::as_fd)
    }

    /// Reads what the worker has sent so far, without waiting.
    pub(crate) fn receive(&mut self) {
        let Some(worker) = &mut self.worker else { return };
        let mut bytes = mem::take(&mut self.unread);
        let result = worker.read_to_end(&mut bytes);
        if !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.worker = None;
        }
        let mut rest = &bytes[..];
        while self.reply.is_none()
            && let Some(message) = rest.split_off_first()
        {
            match *message {
                RELEASE => self.slot = SlotState::Released,
                RELEASE_FOR_GOOD => self.slot = SlotState::Done,
                WRITTEN => {
                    let reply = rest.split_first_chunk().and_then(|(length, after)| {
                        after.split_at_checked(u64::from_le_bytes(*length) as usize)
                    });
                    let Some((reply, after)) = reply else {
                        self.unread = [&[WRITTEN], rest].concat();
                        return;
                    };
                    (self.first_reply, rest) = (Some(reply.into()), after);
                    if self.slot == SlotState::Held {
                        self.slot = SlotState::Done;
                    }
                }
                ACQUIRE => self.slot = SlotState::Requested,
                _ => self.reply = Some(Vec::new()),
            }
        }
        if let Some(reply) = &mut self.reply {
            reply.extend(rest);
        }
    }

    pub(crate) fn grant_slot(&mut self) {
        self.slot = SlotState::Held;
        if let Some(worker) = &mut self.worker {
            let _ = worker.write_all(&[ACQUIRE]);
        }
    }
}

//! Lets a job that waits for another machine give up its slot and memory meanwhile.
//!
//! The job's standard input is a socket to its runner. It sends a byte when it leaves, and another
//! when it wants to come back, which the runner answers once there is room.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

const LEAVES: u8 = b'L';
const RETIRES: u8 = b'D';
const RETURNS: u8 = b'R';

/// The job's end. A job may end while it is away.
pub struct Leave {
    runner: UnixStream,
    is_away: bool,
}

impl Leave {
    /// For a job of [`Start::RunWithLeave`](crate::Start::RunWithLeave). Its own children then have
    /// nothing to read, as those of any job.
    pub fn from_stdin() -> io::Result<Self> {
        let runner = io::stdin().as_fd().try_clone_to_owned()?.into();
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        Ok(Self { runner, is_away: false })
    }

    pub fn go(&mut self) {
        self.is_away = self.is_away || self.runner.write_all(&[LEAVES]).is_ok();
    }

    /// Gives up the slot for good. Unless the job is away, it has done its work here, and so shows
    /// how much memory that takes.
    pub fn retire(mut self) {
        if !self.is_away {
            let _ = self.runner.write_all(&[RETIRES]);
        }
    }

    /// Waits until the job has a slot again.
    pub fn come_back(&mut self) {
        if std::mem::take(&mut self.is_away) && self.runner.write_all(&[RETURNS]).is_ok() {
            let _ = self.runner.read_exact(&mut [0]);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    #[default]
    Here,
    Away,
    /// It waits for a slot.
    Returning,
    /// It has done its work here, and needs no slot for the rest.
    Retired,
}

/// The runner's end. The default is that of a job that never leaves.
#[derive(Default)]
pub(crate) struct Door {
    job: Option<UnixStream>,
    pub(crate) whereabouts: Whereabouts,
}

impl Door {
    /// Also gives the job's standard input.
    pub(crate) fn open() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let door = Self { job: Some(ours), whereabouts: Whereabouts::Here };
        Ok((door, theirs.into()))
    }

    /// Becomes readable when there is something to [`listen`](Self::listen) to.
    pub(crate) fn notice(&self) -> Option<BorrowedFd<'_>> {
        self.job.as_ref().map(UnixStream::as_fd)
    }

    pub(crate) fn listen(&mut self) {
        let mut byte = [0];
        while let Some(job) = &mut self.job {
            match job.read_exact(&mut byte) {
                Ok(()) if byte == [LEAVES] => self.whereabouts = Whereabouts::Away,
                Ok(()) if byte == [RETIRES] => self.whereabouts = Whereabouts::Retired,
                Ok(()) => self.whereabouts = Whereabouts::Returning,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.job = None,
            }
        }
    }

    pub(crate) fn let_in(&mut self) {
        self.whereabouts = Whereabouts::Here;
        self.job.as_mut().map(|job| job.write_all(&[RETURNS]));
    }
}

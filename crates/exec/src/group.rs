//! The process group of all children, through which signals also reach their children.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, setpgid, waitpid};
use signal_hook::SigId;
use signal_hook::low_level::{emulate_default_handler, register, unregister};

use crate::signals;

/// A group that pauses when this process does, and dies when it is dropped or this process dies.
pub(crate) struct Group {
    leader: Pid,
    pause_handler: Option<SigId>,
    _lifeline: (PipeReader, PipeWriter),
}

impl Group {
    pub(crate) fn new() -> io::Result<Self> {
        let leader = fork_leader()?;
        Ok(Self { leader, _lifeline: lifeline(leader)?, pause_handler: forward_pauses(leader)? })
    }

    pub(crate) fn id(&self) -> Pid {
        self.leader
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.leader, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(handler) = self.pause_handler {
            unregister(handler);
        }
        self.signal(Signal::KILL);
        let _ = waitpid(Some(self.leader), WaitOptions::empty());
    }
}

/// The leader exits at once. Until it is reaped, children can join its group and no other process
/// can get its number.
fn fork_leader() -> io::Result<Pid> {
    // SAFETY: the child calls nothing but `_exit`.
    let leader = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => unsafe { libc::_exit(0) },
        pid => Pid::from_raw(pid).expect("a child's id is positive"),
    };
    setpgid(Some(leader), Some(leader))?;
    Ok(leader)
}

/// A pipe whose closing makes the kernel kill the group: when either end goes, the other end's
/// owner gets that end's I/O signal (see `fcntl(2)`). Unlike `PR_SET_PDEATHSIG`, this reaches
/// grandchildren, and needs no `fork` per job, whose cost would grow with the plan.
fn lifeline(group: Pid) -> io::Result<(PipeReader, PipeWriter)> {
    const F_SETSIG: c_int = 10;
    let (reader, writer) = io::pipe()?;
    for end in [reader.as_raw_fd(), writer.as_raw_fd()] {
        // SAFETY: the descriptor is open, and these commands take an integer. A kernel that
        // refuses them can still run the build.
        unsafe {
            libc::fcntl(end, libc::F_SETOWN, -group.as_raw_pid());
            libc::fcntl(end, F_SETSIG, libc::SIGKILL);
            libc::fcntl(end, libc::F_SETFL, libc::O_ASYNC);
        }
    }
    Ok((reader, writer))
}

/// The terminal sends Ctrl-Z only to our own group.
fn forward_pauses(group: Pid) -> io::Result<Option<SigId>> {
    if signals::is_ignored(libc::SIGTSTP) {
        return Ok(None);
    }
    let pause = move || {
        let _ = kill_process_group(group, Signal::TSTP);
        let _ = emulate_default_handler(libc::SIGTSTP);
        let _ = kill_process_group(group, Signal::CONT);
    };
    // SAFETY: the action only sends signals, which is async-signal-safe.
    unsafe { register(libc::SIGTSTP, pause) }.map(Some)
}

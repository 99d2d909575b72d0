//! Holds a tool's calls with seccomp's listener: see `seccomp_unotify(2)`.

use std::io::{self, PipeReader};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::{mem, panic, thread};

use libc::{pid_t, seccomp_data, seccomp_notif};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::thread::gettid;

use super::calls::{ARCHITECTURE, HeldCall};
use super::filter::Filter;

const SYNC_WAKE_UP: libc::c_ulong = 1;

pub(super) struct Listener {
    descriptor: OwnedFd,
    /// Our thread that starts the tool and waits for it. The filter holds its calls too.
    parent: JoinHandle<Option<io::Result<ExitStatus>>>,
    pub(super) parent_id: pid_t,
    /// Closes when the tool has ended.
    ended: PipeReader,
}

impl Listener {
    /// The tool has not started if this fails.
    pub(super) fn start(command: &Arc<Mutex<Command>>, holds_closes: bool) -> io::Result<Self> {
        let filter = Filter::new(libc::SECCOMP_RET_USER_NOTIF, holds_closes)?;
        let (ended, end_notice) = io::pipe()?;
        let (listener_sender, listener) = mpsc::channel();
        let (start_sender, start) = mpsc::channel();
        let command = Arc::clone(command);
        // A thread cannot remove a filter, so the tool is started by one of its own.
        let parent = thread::Builder::new().spawn(move || {
            let _ = listener_sender.send(install(&filter).map(|it| (it, gettid().as_raw_pid())));
            let end_notice = start.recv().ok()?;
            let status = command.lock().unwrap_or_else(PoisonError::into_inner).status();
            // This must come last: once the listener is gone, this thread can close nothing.
            drop(end_notice);
            Some(status)
        })?;
        let (descriptor, parent_id) = listener.recv().expect("the thread sends before it ends")?;
        // Linux 5.0 to 5.4 can hold a call but not let it go on. Others look for the call, in vain.
        if let Err(error) = resume(&descriptor, 0)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
        // SAFETY: the request takes an integer. A kernel before 6.6 refuses it, and is only slower.
        unsafe {
            libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        start_sender.send(end_notice).expect("the thread waits for this");
        Ok(Self { descriptor, parent, parent_id, ended })
    }

    /// `None` once the tool has ended.
    pub(super) fn next_call(&self) -> Option<HeldCall> {
        loop {
            let mut both = [
                PollFd::new(&self.descriptor, PollFlags::IN),
                PollFd::new(&self.ended, PollFlags::IN),
            ];
            let _ = poll(&mut both, None);
            if both[0].revents().contains(PollFlags::IN) {
                if let Some(call) = self.receive() {
                    return Some(call);
                }
            } else if !both[1].revents().is_empty() {
                return None;
            }
        }
    }

    /// `None` if the caller was interrupted meanwhile.
    fn receive(&self) -> Option<HeldCall> {
        // SAFETY: the kernel wants zeroes, which are valid, and fills the struct in.
        let notice = unsafe {
            let mut notice: seccomp_notif = mem::zeroed();
            let (listener, request) = (self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV);
            (libc::ioctl(listener, request, &raw mut notice) == 0).then_some(notice)?
        };
        let seccomp_data { nr, arch, args, .. } = notice.data;
        let number = (Some(arch) == ARCHITECTURE).then_some(nr.into());
        Some(HeldCall { id: notice.id, thread: notice.pid as pid_t, number, args })
    }

    pub(super) fn resume(&self, call: &HeldCall) {
        // It fails if the caller has gone.
        let _ = resume(&self.descriptor, call.id);
    }

    /// For a tool that has ended.
    pub(super) fn into_status(self) -> io::Result<ExitStatus> {
        // Otherwise a last call of the parent thread would wait for an answer forever.
        drop(self.descriptor);
        let status = self.parent.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        status.expect("the thread was told to start")
    }
}

fn install(filter: &Filter) -> io::Result<OwnedFd> {
    let descriptor = filter.install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
    // SAFETY: with this flag, the result is a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as _) })
}

fn resume(listener: &OwnedFd, id: u64) -> io::Result<()> {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let mut reply = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: the request takes a pointer to this struct.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut reply) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

//! A child process: its output, exit status and resource usage.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Child, Output};
use std::time::Duration;

use offcc_job::Job;
use rustix::process::Pid;

use crate::channel::RunnerChannel;
use crate::{Dispatch, Usage};

/// A child that has started. Dropping it kills the child if need be.
pub(crate) struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    pub(crate) channel: RunnerChannel,
    /// Known once the child has exited.
    pub(crate) usage: Usage,
}

impl Process {
    pub(crate) fn new(mut child: Child) -> io::Result<Self> {
        let stdout = Capture::new(child.stdout.take().expect("piped").into())?;
        let stderr = Capture::new(child.stderr.take().expect("piped").into())?;
        Ok(Self {
            child,
            stdout,
            stderr,
            channel: RunnerChannel::default(),
            usage: Usage::default(),
        })
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub(crate) fn open_pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let pipes = self.stdout.pipe.iter().chain(&self.stderr.pipe);
        pipes.map(File::as_fd).chain(self.channel.socket())
    }

    /// Reads what the child has printed so far, and hands it all over if the child has exited.
    /// It does not wait for the pipes to close, since a daemon may have inherited them.
    pub(crate) fn try_finish(&mut self) -> io::Result<Option<Output>> {
        let status = match usage_if_exited(self.id()) {
            Ok(None) => None,
            usage => {
                self.usage = usage.ok().flatten().unwrap_or(self.usage);
                self.child.try_wait()?
            }
        };
        self.stdout.read_available()?;
        self.stderr.read_available()?;
        self.channel.receive();
        Ok(status.map(|status| Output {
            status,
            stdout: mem::take(&mut self.stdout.bytes),
            stderr: mem::take(&mut self.stderr.bytes),
        }))
    }

    /// The output of `job`, given this process's own. A worker that has not replied has failed or
    /// was killed, and its own output says how.
    pub(crate) fn job_output(&self, job: &Job, own: Output, dispatch: &dyn Dispatch) -> Output {
        let reply = self.channel.reply.as_deref().filter(|_| own.status.success());
        let output = reply.and_then(|reply| dispatch.finish(job, reply));
        output.or_else(|| self.announced_output(job, dispatch)).unwrap_or(own)
    }

    /// The output of a worker that has only its result left to store.
    pub(crate) fn announced_output(&self, job: &Job, dispatch: &dyn Dispatch) -> Option<Output> {
        dispatch.finish(job, self.channel.first_reply.as_deref()?)
    }

    /// Grandchildren share the pipes, so those close when the last of them has ended.
    pub(crate) fn is_gone(&mut self) -> bool {
        !matches!(self.try_finish(), Ok(None)) && self.open_pipes().next().is_none()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Gets the usage without reaping the child, which only the raw `waitid` system call can do.
fn usage_if_exited(child: Pid) -> io::Result<Option<Usage>> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeroes are valid for both structs, and the call writes only to them.
    let (result, exited, usage) = unsafe {
        let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = mem::zeroed();
        let (kind, pid) = (libc::P_PID, child.as_raw_pid());
        let result =
            libc::syscall(libc::SYS_waitid, kind, pid, &raw mut info, options, &raw mut usage);
        (result, info.si_pid() != 0, usage)
    };
    if result == -1 {
        return Err(io::Error::last_os_error());
    }
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    let processor_time = time(usage.ru_utime) + time(usage.ru_stime);
    Ok(exited.then_some(Usage { processor_time, peak_memory: (usage.ru_maxrss as u64) << 10 }))
}

struct Capture {
    pipe: Option<File>,
    bytes: Vec<u8>,
}

impl Capture {
    fn new(pipe: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe: Some(pipe.into()), bytes: Vec::new() })
    }

    fn read_available(&mut self) -> io::Result<()> {
        // This exceeds a pipe's capacity, but stops a child that writes endlessly from blocking us.
        const MAX_READ: u64 = 2 << 20;
        let Some(pipe) = &self.pipe else { return Ok(()) };
        match pipe.take(MAX_READ).read_to_end(&mut self.bytes) {
            Ok(count) if (count as u64) < MAX_READ => self.pipe = None,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(())
    }
}

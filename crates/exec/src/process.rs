//! Starts children, collects what they print and stops them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use offcc_options::response_file_text;
use rustix::process::{Pid, Signal, getpgid, kill_process};

use crate::Usage;
use crate::folder::PrivateFolder;
use crate::group::Group;
use crate::signals::Waiter;

/// How long children get to end after each signal.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) enum Stdin<'a> {
    Nothing,
    File(&'a Path),
    Socket(&'a OwnedFd),
}

pub(crate) struct Launcher {
    /// Made for the first child, because making it forks.
    group: Mutex<Option<Group>>,
    environment: Vec<(&'static str, OsString)>,
}

impl Launcher {
    pub(crate) fn new(environment: Vec<(&'static str, OsString)>) -> Self {
        Self { group: Mutex::new(None), environment }
    }

    fn group(&self) -> io::Result<Pid> {
        let mut group = self.group.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match &*group {
            Some(group) => group.id(),
            None => group.insert(Group::new()?).id(),
        })
    }

    pub(crate) fn spawn(
        &self,
        mut command: Command,
        stdin: Stdin<'_>,
        folder: &PrivateFolder,
    ) -> io::Result<Process> {
        let spawn = |command: &mut Command| {
            command
                .envs(self.environment.iter().map(|(name, value)| (name, value)))
                .env("TMPDIR", folder.path())
                .process_group(self.group()?.as_raw_pid())
                .stdin(match stdin {
                    Stdin::Nothing => Stdio::null(),
                    Stdin::File(path) => File::open(path)?.into(),
                    Stdin::Socket(socket) => socket.try_clone()?.into(),
                })
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
        };
        Process::new(match spawn(&mut command) {
            Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => {
                spawn(&mut with_response_files(&command, folder)?)?
            }
            other => other?,
        })
    }

    /// Ends `processes` and all that they started, politely at first.
    pub(crate) fn stop(&self, mut processes: Vec<Process>, waiter: &mut Waiter) {
        // A paused process acts on SIGTERM only once it continues.
        for signals in [&[Signal::TERM, Signal::CONT][..], &[Signal::KILL]] {
            signals.iter().for_each(|&signal| self.signal(&mut processes, signal));
            let deadline = Instant::now() + GRACE;
            loop {
                processes.retain_mut(|process| !process.is_gone());
                let left = deadline.saturating_duration_since(Instant::now());
                let pipes = processes.iter().flat_map(Process::open_pipes);
                if processes.is_empty() || left.is_zero() || waiter.wait(pipes, Some(left)).is_err()
                {
                    break;
                }
            }
        }
    }

    /// Kills what ended jobs have left running.
    pub(crate) fn kill_strays(&self) {
        self.signal(&mut [], Signal::KILL);
    }

    fn signal(&self, processes: &mut [Process], signal: Signal) {
        let group = self.group.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(group) = &*group else { return };
        group.signal(signal);
        // Wrappers such as `timeout` move to a group of their own.
        for Process { child, .. } in processes {
            let pid = Pid::from_child(child);
            if matches!(child.try_wait(), Ok(None)) && getpgid(Some(pid)) != Ok(group.id()) {
                let _ = kill_process(pid, signal);
            }
        }
    }
}

fn with_response_files(long: &Command, folder: &PrivateFolder) -> io::Result<Command> {
    const LONGEST_SUBCOMMAND: usize = 100;
    let mut short = Command::new(long.get_program());
    for (name, value) in long.get_envs() {
        match value {
            Some(value) => short.env(name, value),
            None => short.env_remove(name),
        };
    }
    if let Some(working_folder) = long.get_current_dir() {
        short.current_dir(working_folder);
    }
    let mut args = long.get_args().peekable();
    // Programs look for a subcommand before they read response files.
    short.args(args.next_if(|first| first.len() <= LONGEST_SUBCOMMAND));
    // A response file cannot hold an empty argument.
    for chunk in args.collect::<Vec<_>>().chunk_by(|a, b| a.is_empty() == b.is_empty()) {
        if chunk[0].is_empty() {
            short.args(chunk);
        } else {
            let path = folder.fresh_path("args");
            fs::write(&path, response_file_text(chunk))?;
            short.arg(OsString::from_iter([OsStr::new("@"), path.as_os_str()]));
        }
    }
    Ok(short)
}

/// A child that has started. Dropping it kills the child if need be.
pub(crate) struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    /// Known once the child has exited.
    pub(crate) usage: Usage,
}

impl Process {
    fn new(mut child: Child) -> io::Result<Self> {
        let stdout = Capture::new(child.stdout.take().expect("piped").into())?;
        let stderr = Capture::new(child.stderr.take().expect("piped").into())?;
        Ok(Self { child, stdout, stderr, usage: Usage::default() })
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn open_pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.stdout.pipe.iter().chain(&self.stderr.pipe).map(File::as_fd)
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
        Ok(status.map(|status| Output {
            status,
            stdout: mem::take(&mut self.stdout.bytes),
            stderr: mem::take(&mut self.stderr.bytes),
        }))
    }

    /// Grandchildren share the pipes, so those close when the last of them has ended.
    fn is_gone(&mut self) -> bool {
        !matches!(self.try_finish(), Ok(None)) && self.open_pipes().next().is_none()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Leaves the child to be reaped. Only the raw system call offers both.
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
        // More than a pipe holds, yet an endless writer cannot keep us here.
        const MOST_AT_ONCE: u64 = 2 << 20;
        let Some(pipe) = &self.pipe else { return Ok(()) };
        match pipe.take(MOST_AT_ONCE).read_to_end(&mut self.bytes) {
            Ok(count) if (count as u64) < MOST_AT_ONCE => self.pipe = None,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(())
    }
}

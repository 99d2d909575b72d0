//! Supervises one run of a tool under a seccomp filter, and records each file system call.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;
use std::{panic, thread};

use libc::seccomp_notif;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::gettid;

use super::accesses::{AccessKind, Accesses};
use super::calls::{self, ARCHITECTURE, Use};
use super::listener::{Listener, read_path};
use super::{Checkpoint, Run};
use crate::Cache;

/// As in [`Cache::observe_with`].
pub(super) type Hook<'h> = &'h mut dyn FnMut(&Path) -> ControlFlow<()>;

pub(super) struct Supervisor<'t> {
    accesses: Accesses<'t>,
    listener: Listener,
    /// Our thread that starts the tool and waits for it. The filter holds its calls too.
    parent: JoinHandle<Option<io::Result<ExitStatus>>>,
    parent_id: Pid,
    /// Closes when the tool has ended.
    ended: PipeReader,
    stdout: File,
    stderr: File,
    started: Instant,
    /// Whether the tool runs with the sentinel `TZ`; see `clock.rs`.
    has_sentinel: bool,
    checkpoint_folder: Option<PathBuf>,
    /// The file that is open in that folder, and the thread that is writing it.
    checkpoint_file: Option<(PathBuf, u32)>,
    checkpoint: Option<Checkpoint>,
    is_stopped_by_hook: bool,
}

/// A system call that waits for our answer.
pub(super) struct HeldCall(seccomp_notif);

impl<'t> Supervisor<'t> {
    /// Fails with the reason why the tool cannot be watched. It has not started then.
    pub(super) fn start(
        command: &Arc<Mutex<Command>>,
        accesses: Accesses<'t>,
        checkpoint_folder: Option<&Path>,
        has_sentinel: bool,
    ) -> Result<Self, String> {
        let unable = |error: io::Error| format!("its calls cannot be watched: {error}");
        let (stdout, stderr) =
            capture(&mut command.lock().unwrap_or_else(PoisonError::into_inner)).map_err(unable)?;
        let (ended, end_notice) = io::pipe().map_err(unable)?;
        let (sender, receiver) = mpsc::channel();
        let (command, holds_closes) = (Arc::clone(command), checkpoint_folder.is_some());
        let started = Instant::now();
        let run = move || run_filtered(&command, holds_closes, &sender, end_notice);
        let parent = thread::Builder::new().spawn(run).map_err(unable)?;
        let installed = receiver.recv().expect("the thread sends before it ends");
        let (listener, parent_id) =
            installed.map_err(|error| format!("seccomp is not available: {error}"))?;
        Ok(Self {
            accesses,
            listener,
            parent,
            parent_id,
            ended,
            stdout,
            stderr,
            started,
            has_sentinel,
            checkpoint_folder: checkpoint_folder.map(Path::to_owned),
            checkpoint_file: None,
            checkpoint: None,
            is_stopped_by_hook: false,
        })
    }

    /// Records calls until the tool has ended, or has come to its checkpoint. In that case, which
    /// happens at most once, returns the file and the call that closes it.
    pub(super) fn listen(&mut self, hook: Hook) -> Option<(PathBuf, HeldCall)> {
        while let Some(call) = self.next_call() {
            if let Some(file) = self.record(&call.0, hook) {
                let conditions = self.accesses.start_stage();
                self.checkpoint = Some(Checkpoint { conditions, time: self.started.elapsed() });
                self.checkpoint_folder = None;
                return Some((file, call));
            }
            let is_tool = Pid::from_raw(call.0.pid as _) != Some(self.parent_id);
            if is_tool && (self.is_stopped_by_hook || self.reason_to_stop().is_some()) {
                self.kill_caller(&call);
            } else {
                self.resume(&call);
            }
        }
        None
    }

    /// `None` once the tool has ended.
    fn next_call(&self) -> Option<HeldCall> {
        loop {
            let mut both = [
                PollFd::new(&self.listener, PollFlags::IN),
                PollFd::new(&self.ended, PollFlags::IN),
            ];
            let _ = poll(&mut both, None);
            if both[0].revents().contains(PollFlags::IN) {
                if let Some(notice) = self.listener.receive() {
                    return Some(HeldCall(notice));
                }
            } else if !both[1].revents().is_empty() {
                return None;
            }
        }
    }

    /// The call must not be answered: it could still take effect, such as opening a pipe.
    pub(super) fn kill_caller(&self, call: &HeldCall) {
        let caller = Pid::from_raw(call.0.pid as _);
        if caller.is_none_or(|caller| kill_process(caller, Signal::KILL).is_err()) {
            self.resume(call);
        }
    }

    pub(super) fn resume(&self, call: &HeldCall) {
        self.listener.resume(&call.0);
    }

    pub(super) fn stderr_so_far(&self) -> Vec<u8> {
        contents(&self.stderr).unwrap_or_default()
    }

    /// Why a tool with the sentinel `TZ` must be killed and restarted with the user's. That happens
    /// when it asks for the time, and before any action that a second run might be unable to
    /// repeat, such as reading a pipe.
    pub(super) fn reason_to_stop(&self) -> Option<&str> {
        self.accesses.unobservable().filter(|_| self.has_sentinel)
    }

    /// For a tool that has ended. The error is the operating system's, as for a missing program.
    pub(super) fn into_run(self, cache: &Cache) -> io::Result<Run> {
        // Otherwise a last call of the parent thread would wait for an answer forever.
        drop(self.listener);
        let status = self.parent.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        let status = status.expect("the filter was installed")?;
        let time = self.started.elapsed();
        let (stdout, stderr) = (contents(&self.stdout)?, contents(&self.stderr)?);
        Ok(Run {
            output: Output { status, stdout, stderr },
            observations: self.accesses.into_observations(cache),
            time,
            checkpoint: self.checkpoint,
        })
    }

    /// Returns the checkpoint file if this call closes it.
    fn record(&mut self, notice: &seccomp_notif, hook: Hook) -> Option<PathBuf> {
        if Some(notice.data.arch) != ARCHITECTURE {
            self.accesses.note_unobservable("it is built for another processor");
            return None;
        }
        let Some(call) = calls::all().find(|call| call.number == notice.data.nr.into()) else {
            // The only other call that the filter holds is `close`.
            let closed = self.checkpoint_file.take_if(|(_, thread)| *thread == notice.pid);
            return closed.map(|(file, _)| file);
        };
        let path = path_in(notice, call);
        if let (Use::Open | Use::Probe, Some(path)) = (call.action, &path) {
            self.is_stopped_by_hook |= hook(path).is_break();
        }
        match (call.action, path) {
            (Use::Unknown(clause), _) => self.accesses.note_unobservable(clause),
            (_, None) => self.accesses.note_unobservable("its memory cannot be read"),
            (_, Some(path)) if path.as_os_str().is_empty() => {}
            (Use::Open, Some(path)) => self.open(path, notice.data.args[call.path + 1], notice.pid),
            (Use::Execute, Some(path)) => self.accesses.execute(path),
            (Use::Probe, Some(path)) => self.accesses.record(path, AccessKind::Probe),
            (Use::ReadLink, Some(path)) => self.accesses.record(path, AccessKind::Link),
            (Use::Write, Some(path)) => self.accesses.write(&path),
        }
        None
    }

    fn open(&mut self, path: PathBuf, flags: u64, thread: u32) {
        if flags as i32 & (libc::O_ACCMODE | libc::O_CREAT) == libc::O_RDONLY {
            return self.accesses.record(path, AccessKind::Read);
        }
        self.accesses.write(&path);
        if self.checkpoint_folder.as_ref().is_some_and(|folder| path.starts_with(folder)) {
            self.checkpoint_file = Some((path, thread));
        }
    }
}

/// Runs the tool from a thread of its own, because a thread cannot remove a seccomp filter. `None`
/// if the filter cannot be installed.
fn run_filtered(
    command: &Mutex<Command>,
    holds_closes: bool,
    sender: &mpsc::Sender<io::Result<(Listener, Pid)>>,
    end_notice: PipeWriter,
) -> Option<io::Result<ExitStatus>> {
    let installed = Listener::install(holds_closes).map(|listener| (listener, gettid()));
    let is_installed = installed.is_ok();
    let _ = sender.send(installed);
    let run = || command.lock().unwrap_or_else(PoisonError::into_inner).status();
    let status = is_installed.then(run);
    // This must come last: once the listener is gone, this thread can close nothing.
    drop(end_notice);
    status
}

/// Gives the command files in memory for its standard output and error.
fn capture(command: &mut Command) -> io::Result<(File, File)> {
    let create = || memfd_create("offcc", MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (create()?, create()?);
    command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    Ok((stdout, stderr))
}

fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

fn path_in(notice: &seccomp_notif, call: &calls::Call) -> Option<PathBuf> {
    let path = read_path(notice, notice.data.args[call.path])?;
    let folder =
        if call.has_folder { notice.data.args[call.path - 1] as i32 } else { libc::AT_FDCWD };
    if folder == libc::AT_FDCWD || path.is_absolute() {
        return Some(path);
    }
    Some(fs::read_link(format!("/proc/{}/fd/{folder}", notice.pid)).ok()?.join(path))
}

//! Supervises one run of a tool, and records each file system call.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use libc::pid_t;
use rustix::fs::{MemfdFlags, memfd_create};

use super::accesses::{AccessKind, Accesses};
use super::arguments::path_in;
use super::calls::{self, HeldCall, Use};
use super::interceptor::Interceptor;
use super::{Checkpoint, Run, warning};
use crate::Cache;

/// As in [`Cache::observe_with`].
pub(super) type Hook<'h> = &'h mut dyn FnMut(&Path) -> ControlFlow<()>;

pub(super) struct Supervisor<'t> {
    accesses: Accesses<'t>,
    pub(super) interceptor: Interceptor,
    stdout: File,
    stderr: File,
    started: Instant,
    /// Whether the tool runs with the sentinel `TZ`; see `clock.rs`.
    has_sentinel: bool,
    checkpoint_folder: Option<PathBuf>,
    /// The file that is open in that folder, and the thread that is writing it.
    checkpoint_file: Option<(PathBuf, pid_t)>,
    checkpoint: Option<Checkpoint>,
    is_stopped_by_hook: bool,
}

impl<'t> Supervisor<'t> {
    /// Fails with the reason why the tool cannot be watched. It has not started then.
    pub(super) fn start(
        command: &Arc<Mutex<Command>>,
        mut accesses: Accesses<'t>,
        checkpoint_folder: Option<&Path>,
        has_sentinel: bool,
    ) -> Result<Self, String> {
        let unable = |error: io::Error| format!("its calls cannot be watched: {error}");
        let mut settings = command.lock().unwrap_or_else(PoisonError::into_inner);
        let (stdout, stderr) = capture(&mut settings).map_err(unable)?;
        if settings.get_current_dir().is_some() {
            // The tracer attaches too late to see this.
            accesses.note_unobservable("it changes its working folder");
        }
        drop(settings);
        let started = Instant::now();
        Ok(Self {
            accesses,
            interceptor: Interceptor::start(command, checkpoint_folder.is_some())
                .map_err(unable)?,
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
        while let Some(call) = self.interceptor.next_call() {
            if let Some(file) = self.record(&call, hook) {
                let conditions = self.accesses.start_stage();
                self.checkpoint = Some(Checkpoint { conditions, time: self.started.elapsed() });
                self.checkpoint_folder = None;
                return Some((file, call));
            }
            let is_tool = self.interceptor.is_from_tool(&call);
            if is_tool && (self.is_stopped_by_hook || self.reason_to_stop().is_some()) {
                self.interceptor.kill_caller(&call);
            } else {
                self.interceptor.resume(&call);
            }
        }
        None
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
        let observer = Some(self.interceptor.description());
        let status = self.interceptor.into_status()?;
        let time = self.started.elapsed();
        let (stdout, stderr) = (contents(&self.stdout)?, contents(&self.stderr)?);
        Ok(Run {
            output: Output { status, stdout, stderr },
            observations: self.accesses.into_observations(cache),
            time,
            checkpoint: self.checkpoint,
            observer,
        })
    }

    /// Returns the checkpoint file if this call closes it.
    fn record(&mut self, held: &HeldCall, hook: Hook) -> Option<PathBuf> {
        let Some(number) = held.number else {
            self.accesses.note_unobservable("it is built for another processor");
            return None;
        };
        if number == libc::SYS_close {
            let closed = self.checkpoint_file.take_if(|(_, thread)| *thread == held.thread);
            return closed.map(|(file, _)| file);
        }
        let call = calls::all().find(|call| call.number == number)?;
        // Rust's library passes no path to find out whether the kernel has `statx`.
        if matches!(call.action, Use::Probe) && held.args[call.path] == 0 {
            return None;
        }
        let path = path_in(held, call);
        if let (Use::Open | Use::Probe, Ok(path)) = (call.action, &path) {
            self.is_stopped_by_hook |= hook(path).is_break();
        }
        match (call.action, path) {
            (Use::Unknown(clause), _) => self.accesses.note_unobservable(clause),
            (_, Err(error)) => {
                if error.kind() == ErrorKind::PermissionDenied {
                    warning::note_cause(format!("a tool's memory cannot be read: {error}"));
                }
                self.accesses.note_unobservable("its memory cannot be read");
            }
            (_, Ok(path)) if path.as_os_str().is_empty() => {}
            (Use::Open, Ok(path)) => self.open(path, held.args[call.path + 1], held.thread),
            (Use::Execute, Ok(path)) => self.accesses.execute(path),
            (Use::Probe, Ok(path)) => self.accesses.record(path, AccessKind::Probe),
            (Use::ReadLink, Ok(path)) => self.accesses.record(path, AccessKind::Link),
            (Use::Write, Ok(path)) => self.accesses.write(&path),
        }
        None
    }

    fn open(&mut self, path: PathBuf, flags: u64, thread: pid_t) {
        if flags as i32 & (libc::O_ACCMODE | libc::O_CREAT) == libc::O_RDONLY {
            return self.accesses.record(path, AccessKind::Read);
        }
        self.accesses.write(&path);
        if self.checkpoint_folder.as_ref().is_some_and(|folder| path.starts_with(folder)) {
            self.checkpoint_file = Some((path, thread));
        }
    }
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

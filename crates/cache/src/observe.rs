//! Runs a tool and watches every path that it reads, probes or writes.
//!
//! Compilers list the headers that they found, but not those that they looked for in vain, nor
//! their own libraries and data. The system calls show them all.

mod calls;
mod clock;
mod listener;
mod sightings;

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{panic, thread};

use libc::seccomp_notif;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::gettid;

use crate::store::Store;
use crate::{Cache, Evidence, Task};
use calls::{ARCHITECTURE, Use};
use listener::{Listener, read_path};
use sightings::{Look, Sightings};

pub struct Run {
    pub output: Output,
    pub evidence: Evidence,
    pub time: Duration,
    /// If the tool came to its checkpoint: how many conditions it had by then, and when that was.
    pub checkpoint: Option<(usize, Duration)>,
}

/// Holds a tool as soon as it has written a file in `folder`.
pub struct Checkpoint<'a> {
    pub folder: &'a Path,
    /// Gets the file and the standard error so far. If it returns false, the tool is killed.
    pub goes_on: &'a mut dyn FnMut(&mut Cache, &Path, &[u8]) -> bool,
}

impl Cache {
    /// What would be seen of the tool of `task` if it probed `paths` now.
    pub fn witness<'p>(&self, task: &Task, paths: impl Iterator<Item = &'p Path>) -> Evidence {
        let mut sightings = Sightings::new(task, &self.store, &self.settings.working_dir);
        paths.for_each(|path| sightings.look(path.into(), Look::Probe));
        sightings.into_evidence(&self.known_digests())
    }

    /// Runs `command`, which does the work of `task` or a part of it. Where its calls cannot be
    /// watched, it runs all the same, and the evidence has a flaw.
    pub fn observe(
        &mut self,
        task: &Task,
        mut command: Command,
        mut checkpoint: Option<Checkpoint<'_>>,
    ) -> io::Result<Run> {
        let mut first_flaw = None;
        if let Some(zone) = clock::zone_to_replace(task) {
            if task.rules.may_write_side_files {
                // A second run would add its lines to a log again.
                let flaw = "it may write side files, and TZ hides whether it uses the time";
                first_flaw = Some(flaw.into());
            } else {
                command.env("TZ", format!(":{}", clock::SENTINEL));
                match self.watch(task, &mut command, &mut checkpoint, true) {
                    Ok(run) => return run,
                    Err(flaw) => first_flaw = Some(flaw),
                }
                command.env("TZ", zone);
            }
        }
        let watched = self.watch(task, &mut command, &mut checkpoint, false);
        let mut run = watched.unwrap_or_else(|flaw| run_unwatched(command, flaw))?;
        run.evidence.flaw = first_flaw.or(run.evidence.flaw);
        Ok(run)
    }

    /// Runs `command` once, and records its calls. `has_sentinel` says that its `TZ` is ours, as
    /// `clock.rs` explains.
    ///
    /// The outer error means that the caller must run it anew, and says why: either it could not be
    /// watched and never started, or it had the sentinel and was killed. The inner error is the
    /// operating system's, as for a missing program.
    fn watch(
        &mut self,
        task: &Task,
        command: &mut Command,
        checkpoint: &mut Option<Checkpoint<'_>>,
        has_sentinel: bool,
    ) -> Result<io::Result<Run>, String> {
        let unable = |error: io::Error| format!("its calls cannot be watched: {error}");
        let (stdout, stderr) = capture(command).map_err(unable)?;
        let (store, working_dir) =
            (Store::new(&self.settings.folder), self.settings.working_dir.clone());
        let (started, holds_closes) = (Instant::now(), checkpoint.is_some());
        let sightings = Sightings::new(task, &store, &working_dir);
        let (draft, reached) = (None, None);
        let mut watch =
            Watch { sightings, checkpoint, stderr: &stderr, draft, reached, has_sentinel };

        let (ended, end_notice) = io::pipe().map_err(unable)?;
        let (sender, receiver) = mpsc::channel();
        let status = thread::scope(|scope| {
            let run = move || start(command, holds_closes, &sender, end_notice);
            let parent = thread::Builder::new().spawn_scoped(scope, run).map_err(unable)?;
            // The thread sends the listener, or ends with the reason why there is none.
            if let Ok((listener, parent)) = receiver.recv() {
                watch.listen(self, &listener, parent, &ended);
            }
            parent.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        })?;
        if let Some(flaw) = watch.reason_to_stop() {
            return Err(flaw.into());
        }

        let checkpoint = watch.reached.map(|(count, time)| (count, time - started));
        let (time, evidence) =
            (started.elapsed(), watch.sightings.into_evidence(&self.known_digests()));
        self.store.grow(store.take_growth());
        Ok(status.and_then(|status| {
            let output = Output { status, stdout: contents(&stdout)?, stderr: contents(&stderr)? };
            Ok(Run { output, evidence, time, checkpoint })
        }))
    }
}

/// Gives the command files in memory for its standard output and error.
fn capture(command: &mut Command) -> io::Result<(File, File)> {
    let create = || memfd_create("offcc", MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (create()?, create()?);
    command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    Ok((stdout, stderr))
}

/// Needs no thread and no file in memory.
fn run_unwatched(mut command: Command, flaw: String) -> io::Result<Run> {
    let started = Instant::now();
    command.stdin(Stdio::inherit()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let evidence = Evidence { conditions: Vec::new(), flaw: Some(flaw) };
    Ok(Run { output: command.output()?, evidence, time: started.elapsed(), checkpoint: None })
}

/// A filter stays with the thread that installs it, so the tool gets a thread to descend from.
fn start(
    command: &mut Command,
    holds_closes: bool,
    sender: &mpsc::Sender<(Listener, Pid)>,
    end_notice: PipeWriter,
) -> Result<io::Result<ExitStatus>, String> {
    let listener = Listener::install(holds_closes);
    let listener = listener.map_err(|error| format!("seccomp is not available: {error}"))?;
    let _ = sender.send((listener, gettid()));
    let status = command.status();
    // With the listener gone, this thread could close nothing.
    drop(end_notice);
    Ok(status)
}

fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

struct Watch<'a, 'c> {
    sightings: Sightings<'a>,
    checkpoint: &'a mut Option<Checkpoint<'c>>,
    stderr: &'a File,
    /// The file at the checkpoint, and the thread that is writing it.
    draft: Option<(PathBuf, u32)>,
    reached: Option<(usize, Instant)>,
    has_sentinel: bool,
}

impl Watch<'_, '_> {
    /// Attends to each call until the tool has `ended`. `parent` is our thread that starts it.
    fn listen(&mut self, cache: &mut Cache, listener: &Listener, parent: Pid, ended: &PipeReader) {
        loop {
            let mut both =
                [PollFd::new(listener, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
            let _ = poll(&mut both, None);
            if both[0].revents().contains(PollFlags::IN) {
                if let Some(notice) = listener.receive()
                    && self.attend(cache, &notice)
                {
                    let caller = Pid::from_raw(notice.pid as _).filter(|it| *it != parent);
                    let to_stop = caller.filter(|_| self.reason_to_stop().is_some());
                    if to_stop.is_none_or(|tool| kill_process(tool, Signal::KILL).is_err()) {
                        listener.resume(&notice);
                    }
                }
            } else if !both[1].revents().is_empty() {
                return;
            }
        }
    }

    /// A tool with the sentinel must not tell the time. Nor may it do what a second run could not
    /// do again, such as reading a pipe, or what cannot be followed.
    fn reason_to_stop(&self) -> Option<&str> {
        self.sightings.blind_spot().filter(|_| self.has_sentinel)
    }

    /// Returns whether the call goes on.
    fn attend(&mut self, cache: &mut Cache, notice: &seccomp_notif) -> bool {
        if Some(notice.data.arch) != ARCHITECTURE {
            self.sightings.spoil("it is built for another processor");
        } else if let Some(call) = calls::all().find(|call| call.number == notice.data.nr.into()) {
            match (call.action, path_in(notice, call)) {
                (Use::Unknown(clause), _) => self.sightings.spoil(clause),
                (_, None) => self.sightings.spoil("its memory cannot be read"),
                (_, Some(path)) if path.as_os_str().is_empty() => {}
                (Use::Open, Some(path)) => {
                    self.open(path, notice.data.args[call.path + 1], notice.pid)
                }
                (Use::Execute, Some(path)) => self.sightings.execute(path),
                (Use::Probe, Some(path)) => self.sightings.look(path, Look::Probe),
                (Use::ReadLink, Some(path)) => self.sightings.look(path, Look::Link),
                (Use::Write, Some(path)) => self.sightings.write(&path),
            }
        } else if let Some((file, _)) = self.draft.take_if(|(_, thread)| *thread == notice.pid)
            && let Some(checkpoint) = self.checkpoint.take()
        {
            self.reached = Some((self.sightings.start_stage(), Instant::now()));
            let printed = contents(self.stderr).unwrap_or_default();
            if !(checkpoint.goes_on)(cache, &file, &printed)
                && let Some(tool) = Pid::from_raw(notice.pid as _)
            {
                return kill_process(tool, Signal::KILL).is_err();
            }
        }
        true
    }

    fn open(&mut self, path: PathBuf, flags: u64, thread: u32) {
        if flags as i32 & (libc::O_ACCMODE | libc::O_CREAT) == libc::O_RDONLY {
            return self.sightings.look(path, Look::Read);
        }
        self.sightings.write(&path);
        if self.checkpoint.as_ref().is_some_and(|checkpoint| path.starts_with(checkpoint.folder)) {
            self.draft = Some((path, thread));
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CacheConfig;

    #[test]
    fn a_file_that_is_edited_during_the_run_spoils_it() {
        let root = tempfile::tempdir().unwrap();
        let [header, private, folder] = ["a.h", "private", "cache"].map(|it| root.path().join(it));
        fs::create_dir(&private).unwrap();
        let settings = CacheConfig::for_test(&folder, root.path());
        let task = Task { private: private.clone(), ..Task::default() };
        for (later, is_spoiled) in [(None, false), (Some("two"), true)] {
            fs::write(&header, "one").unwrap();
            let mut command = Command::new("cp");
            command.arg(&header).arg(private.join(format!("{is_spoiled}")));
            let mut goes_on = |_: &mut Cache, _: &Path, _: &[u8]| {
                later.inspect(|text| fs::write(&header, text).unwrap());
                true
            };
            let checkpoint = Checkpoint { folder: &private, goes_on: &mut goes_on };
            let run = Cache::new(settings.clone()).observe(&task, command, Some(checkpoint));
            let flaw = format!("'{}' changed while it ran", header.display());
            assert_eq!(run.unwrap().evidence.flaw, is_spoiled.then_some(flaw));
        }
    }
}

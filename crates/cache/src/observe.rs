//! Runs a tool and records every path that it reads, probes or writes.
//!
//! A depfile lists the headers that were found, but not failed lookups or the compiler's own
//! libraries and data. The system calls show all of these.

mod accesses;
mod arguments;
mod calls;
mod clock;
mod filter;
mod interceptor;
mod listener;
mod listings;
mod supervisor;
mod tracer;
mod warning;

use std::collections::HashSet;
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::{Cache, Observations, Task};
use accesses::{AccessKind, Accesses};
use calls::HeldCall;
use supervisor::{Hook, Supervisor};

pub struct Run {
    pub output: Output,
    pub observations: Observations,
    pub time: Duration,
    /// `None` if the tool was never [paused](Paused).
    pub checkpoint: Option<Checkpoint>,
    /// What held the tool's calls, in words. `None` if nothing could.
    pub observer: Option<String>,
}

/// How far a run had come when it was paused.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    /// How many of the run's conditions had been observed.
    pub conditions: usize,
    pub time: Duration,
}

pub enum Progress<'t> {
    Ended(Run),
    Paused(Box<Paused<'t>>),
}

/// A tool that is held in the system call that closes its checkpoint file.
#[must_use = "the tool waits until it is resumed or killed"]
pub struct Paused<'t> {
    /// The file that the tool has just written.
    pub file: PathBuf,
    /// Its standard error so far.
    pub stderr: Vec<u8>,
    tool: ObservedTool<'t>,
    supervisor: Supervisor<'t>,
    call: HeldCall,
}

impl Paused<'_> {
    /// Lets the tool run to its end.
    pub fn resume(self, cache: &mut Cache) -> io::Result<Run> {
        self.supervisor.interceptor.resume(&self.call);
        self.wait(cache)
    }

    /// Ends the tool. The run has what was observed up to here.
    pub fn kill(self, cache: &mut Cache) -> io::Result<Run> {
        self.supervisor.interceptor.kill_caller(&self.call);
        self.wait(cache)
    }

    fn wait(mut self, cache: &mut Cache) -> io::Result<Run> {
        match self.tool.finish(cache, self.supervisor, &mut go_on)? {
            Some(run) => Ok(run),
            None => self.tool.run_to_end(cache),
        }
    }
}

impl Cache {
    /// Runs `command`, which does the work of `task` or a part of it. Where its calls cannot be
    /// watched, it runs all the same, and its result is uncacheable.
    pub fn observe(&mut self, task: &Task, command: Command) -> io::Result<Run> {
        ObservedTool::new(task, command).run_to_end(self)
    }

    /// Like [`Self::observe`], but shows `hook` each path that the tool is about to open or probe. The
    /// tool waits for the hook, and is killed if that breaks. `None` if it cannot be watched, and has not run.
    pub fn observe_with(
        &mut self,
        task: &Task,
        command: Command,
        hook: &mut dyn FnMut(&Path) -> ControlFlow<()>,
    ) -> io::Result<Option<Run>> {
        Ok(ObservedTool::new(task, command).run_watched(self, hook)?.ok())
    }

    /// Like [`Self::observe`], but pauses the tool as soon as it has written a file in `folder`.
    pub fn observe_until_checkpoint<'t>(
        &mut self,
        task: &'t Task,
        command: Command,
        folder: &Path,
    ) -> io::Result<Progress<'t>> {
        let mut tool = ObservedTool::new(task, command);
        loop {
            let mut supervisor = match tool.start(self, Some(folder)) {
                Ok(supervisor) => supervisor,
                Err(reason) => return tool.run_unwatched(reason).map(Progress::Ended),
            };
            if let Some((file, call)) = supervisor.listen(&mut go_on) {
                let stderr = supervisor.stderr_so_far();
                return Ok(Progress::Paused(Box::new(Paused {
                    file,
                    stderr,
                    tool,
                    supervisor,
                    call,
                })));
            }
            if let Some(run) = tool.finish(self, supervisor, &mut go_on)? {
                return Ok(Progress::Ended(run));
            }
        }
    }

    /// What would be observed of the tool of `task` if it probed `paths` now.
    pub fn observe_probes<'p>(
        &self,
        task: &Task,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Observations {
        let mut accesses = Accesses::new(task, &self.config);
        for path in paths {
            accesses.record(path.into(), AccessKind::Probe);
        }
        accesses.into_observations(self)
    }

    /// The same if it asked for the real path of each of `paths`.
    pub fn observe_links<'p>(
        &self,
        task: &Task,
        paths: impl Iterator<Item = &'p Path>,
    ) -> Observations {
        /// The kernel's limit, which also ends a circle of links.
        const MOST_LINKS: u8 = 40;
        let (mut accesses, mut seen) = (Accesses::new(task, &self.config), HashSet::new());
        let mut paths = Vec::from_iter(paths.map(|path| (path.to_owned(), 0)));
        while let Some((path, depth)) = paths.pop() {
            for part in path.ancestors().take_while(|part| seen.insert(part.to_path_buf())) {
                accesses.record(part.into(), AccessKind::Link);
                if let Some(target) = fs::read_link(part).ok().filter(|_| depth < MOST_LINKS) {
                    paths.push((part.with_file_name(target), depth + 1));
                }
            }
        }
        accesses.into_observations(self)
    }
}

fn go_on(_: &Path) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// A command that may have to start twice, as `clock.rs` explains.
struct ObservedTool<'t> {
    task: &'t Task,
    /// Shared with the thread that starts it.
    command: Arc<Mutex<Command>>,
    /// The user's `TZ`, while the command has the sentinel in its place.
    user_zone: Option<OsString>,
    uncacheable: Option<String>,
}

impl<'t> ObservedTool<'t> {
    fn new(task: &'t Task, mut command: Command) -> Self {
        let (mut user_zone, mut uncacheable) = (clock::zone_to_replace(task), None);
        if user_zone.is_some() && task.rules.may_write_side_files {
            // A second run would add its lines to a log again.
            let reason = "it may write side files, and TZ hides whether it uses the time";
            (user_zone, uncacheable) = (None, Some(reason.into()));
        }
        if user_zone.is_some() {
            command.env("TZ", format!(":{}", clock::SENTINEL));
        }
        Self { task, command: Arc::new(Mutex::new(command)), user_zone, uncacheable }
    }

    fn run_to_end(&mut self, cache: &mut Cache) -> io::Result<Run> {
        self.run_watched(cache, &mut go_on)?.or_else(|reason| self.run_unwatched(reason))
    }

    /// The inner error is that of [`Self::start`].
    fn run_watched(&mut self, cache: &mut Cache, hook: Hook) -> io::Result<Result<Run, String>> {
        loop {
            let supervisor = match self.start(cache, None) {
                Ok(supervisor) => supervisor,
                Err(reason) => return Ok(Err(reason)),
            };
            if let Some(run) = self.finish(cache, supervisor, hook)? {
                return Ok(Ok(run));
            }
        }
    }

    /// Fails with the reason why the tool cannot be watched. It has not started then.
    fn start(&self, cache: &Cache, checkpoint: Option<&Path>) -> Result<Supervisor<'t>, String> {
        let accesses = Accesses::new(self.task, &cache.config);
        Supervisor::start(&self.command, accesses, checkpoint, self.user_zone.is_some())
    }

    /// `None` if the tool had the sentinel and was killed, so that it must start again.
    fn finish(
        &mut self,
        cache: &mut Cache,
        mut supervisor: Supervisor,
        hook: Hook,
    ) -> io::Result<Option<Run>> {
        supervisor.listen(hook);
        let reason_to_restart = supervisor.reason_to_stop().map(String::from);
        let mut run = supervisor.into_run(cache)?;
        if let Some(reason) = reason_to_restart {
            self.restore_zone(reason);
            return Ok(None);
        }
        run.observations.uncacheable = self.uncacheable.take().or(run.observations.uncacheable);
        Ok(Some(run))
    }

    /// Runs the tool without the filter. This works even where threads or `memfd_create` fail.
    fn run_unwatched(&mut self, reason: String) -> io::Result<Run> {
        self.restore_zone(reason);
        let started = Instant::now();
        let output = (self.command().stdin(Stdio::inherit()))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .output()?;
        let observations =
            Observations { conditions: Vec::new(), uncacheable: self.uncacheable.take() };
        Ok(Run { output, observations, time: started.elapsed(), checkpoint: None, observer: None })
    }

    /// Marks the run as uncacheable for `reason`, and gives the command the user's `TZ` back.
    fn restore_zone(&mut self, reason: String) {
        self.uncacheable.get_or_insert(reason);
        if let Some(zone) = self.user_zone.take() {
            self.command().env("TZ", zone);
        }
    }

    fn command(&self) -> MutexGuard<'_, Command> {
        self.command.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::CacheConfig;

    fn copy(from: &Path, to: &Path) -> Command {
        let mut command = Command::new("cp");
        command.args([from, to]);
        command
    }

    #[test]
    fn a_file_that_is_edited_during_the_run_makes_it_uncacheable() {
        let root = tempfile::tempdir().unwrap();
        let [header, private, folder] = ["a.h", "private", "cache"].map(|it| root.path().join(it));
        fs::create_dir(&private).unwrap();
        let task = Task::new("test", &private, Vec::new());
        for is_edited in [false, true] {
            fs::write(&header, "one").unwrap();
            let mut cache = Cache::new(CacheConfig::for_test(&folder, root.path()));
            let command = copy(&header, &private.join(format!("{is_edited}")));
            let progress = cache.observe_until_checkpoint(&task, command, &private).unwrap();
            let Progress::Paused(paused) = progress else { panic!("it wrote no file") };
            if is_edited {
                fs::write(&header, "two").unwrap();
            }
            let reason = format!("a file changed while it ran: '{}'", header.display());
            let run = paused.resume(&mut cache).unwrap();
            assert_eq!(run.observations.uncacheable, is_edited.then_some(reason));
        }
    }

    #[test]
    fn listings_stand_for_very_many_absent_names() {
        // The toolchain's folder has not changed lately, as a new one would have.
        let settled = Path::new(env!("CARGO")).parent().unwrap();
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::new(CacheConfig::for_test(&root.path().join("cache"), root.path()));
        let task = Task::new("test", &root.path().join("private"), Vec::new());
        let mut paths = Vec::from_iter((0..60_000).map(|n| settled.join(format!("{n}.h"))));
        paths.extend([env!("CARGO").into(), "/absent/a.h".into(), "/absent/b.h".into()]);
        let observed = cache.observe_probes(&task, paths.iter().map(PathBuf::as_path));
        let last = Vec::from_iter(observed.conditions[50_001..].iter().map(|it| it.path()));
        assert_eq!(last, [settled, &paths[60_000], &paths[60_001], &paths[60_002]]);
        assert!(matches!(observed.conditions[50_001].state, crate::condition::State::Listing(..)));
    }

    #[test]
    fn reading_a_private_file_that_is_no_input_makes_it_uncacheable() {
        let root = tempfile::tempdir().unwrap();
        let private = root.path().join("private");
        fs::create_dir(&private).unwrap();
        let file = private.join("other.o");
        fs::write(&file, "from another job").unwrap();
        let mut cache = Cache::new(CacheConfig::for_test(&root.path().join("cache"), root.path()));
        let mut task = Task::new("test", &private, Vec::new());
        let mut reason = |task: &Task| {
            let run = cache.observe(task, copy(&file, &private.join("copy"))).unwrap();
            fs::remove_file(private.join("copy")).unwrap();
            run.observations.uncacheable
        };
        assert_eq!(
            reason(&task).unwrap(),
            "it reads a temporary that is not one of its inputs: 'other.o'"
        );
        task.inputs.push(file.clone());
        assert_eq!(reason(&task), None);
    }
}

//! Runs a plan's jobs in parallel, within the available job slots and memory.
//!
//! This crate knows nothing of GPUs or flags, and never prints. However a run ends, it leaves no
//! child, temporary, partial output or borrowed slot. `docs/scheduling.md` has the rules.

mod channel;
mod destination;
mod dispatch;
mod error;
mod fifo;
mod files;
mod folder;
mod group;
mod launcher;
mod memory;
mod pool;
mod process;
mod ready_queue;
mod schedule;
mod semaphore;
mod signals;
mod slots;
mod watch;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use offcc_job::{Job, Plan, Subject};

pub use channel::{SlotLease, WorkerChannel};
pub use dispatch::{Call, Dispatch, Start};
pub use error::JobFailed;
pub use folder::PrivateFolder;
pub use memory::use_spare_memory;
pub use pool::Load;
pub use semaphore::Semaphore;
pub use signals::{Interrupted, die_of};
pub use watch::{Ended, Outcome, Usage, Watch};

use files::Files;
use launcher::{Launcher, Stdin};
use pool::Pool;
use process::Process;
use schedule::Schedule;
use signals::{Deferral, Waiter};
use slots::Slots;

/// Signal handling, the private folder and the slots of one process.
///
/// While it lives, SIGINT, SIGTERM and SIGHUP make its methods return [`Interrupted`]. Dropping it
/// removes the folder, and then raises such a signal if no method has reported it.
pub struct Runner {
    // Fields drop in order: kill the children, remove the folder, then raise a deferred signal.
    launcher: Launcher,
    slots: Mutex<Slots>,
    dispatch: Box<dyn Dispatch>,
    watches: Vec<Box<dyn Watch>>,
    folder: PrivateFolder,
    _deferral: Deferral,
}

/// A job that has finished.
pub struct Report<'a> {
    /// The position in [`Plan::jobs`].
    pub job: usize,
    pub subject: &'a Subject,
    /// The program and its arguments, also those that went through a response file.
    pub command: &'a [OsString],
    /// What the job printed, followed by its `Stdout` artifacts.
    pub stdout: &'a [u8],
    pub stderr: &'a [u8],
    pub succeeded: bool,
}

impl Runner {
    /// At most `max_jobs` jobs run at once, or `OFFCC_JOBS` if that is smaller.
    pub fn new(max_jobs: Option<NonZeroUsize>) -> Result<Self> {
        let deferral = Deferral::begin();
        let folder = PrivateFolder::create()?;
        let slots = Slots::new(max_jobs, folder.path())?;
        let launcher = Launcher::new(slots.environment_for_children());
        let dispatch = Box::new(dispatch::RunDirectly);
        let (slots, watches) = (Mutex::new(slots), Vec::new());
        Ok(Self { launcher, slots, dispatch, watches, folder, _deferral: deferral })
    }

    pub fn set_dispatch(&mut self, dispatch: Box<dyn Dispatch>) {
        self.dispatch = dispatch;
    }

    pub fn add_watch(&mut self, watch: Box<dyn Watch>) {
        self.watches.push(watch);
    }

    /// The absolute path of the private folder. Names that start with a dot are the runner's.
    pub fn temp_dir(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a query with no standard input. Its exit status is for the caller to judge.
    pub fn capture(&self, command: Command) -> Result<Output> {
        self.run_to_end(command, Stdin::Nothing).map(|(output, _)| output)
    }

    fn run_to_end(&self, command: Command, stdin: Stdin) -> Result<(Output, Process)> {
        let program = Path::new(command.get_program()).to_owned();
        let mut waiter = Waiter::new()?;
        signals::check()?;
        let mut process = (self.launcher.spawn(command, stdin, &self.folder))
            .with_context(|| format!("unable to execute '{}'", program.display()))?;
        loop {
            waiter.wait(process.open_pipes(), None)?;
            if let Err(interrupted) = signals::check() {
                self.launcher.stop(vec![process], &mut waiter);
                return Err(interrupted.into());
            }
            if let Some(output) = process.try_finish()? {
                return Ok((output, process));
            }
        }
    }

    /// Like [`Self::capture`], for a job with no artifacts. The dispatch may replay it.
    pub fn ask(&self, job: &Job) -> Result<Output> {
        let args =
            job.command.args.iter().map(|arg| arg.resolve(&|_, _| unreachable!("no artifacts")));
        let (inputs, outputs, private_folder) = (Vec::new(), Vec::new(), self.temp_dir());
        let call = Call { job, args: args.collect(), inputs, outputs, private_folder };
        let started = Instant::now();
        let run = |command, stdin: Stdin| {
            let _turn = self.wait_to_query()?;
            let (own, process) = self.run_to_end(command, stdin)?;
            anyhow::Ok((process.job_output(job, own, &*self.dispatch), Some(process.usage)))
        };
        let (output, usage) = match self.dispatch.start(call) {
            Start::Run(command) => run(command, Stdin::Nothing)?,
            Start::Worker { command, request } => run(command, Stdin::Request(&request))?,
            Start::Done(output) => (output, None),
        };
        let outcome = if output.status.success() { Outcome::Succeeded } else { Outcome::Failed };
        self.watches.ended(&Ended { job, started, outcome, usage });
        Ok(output)
    }

    fn wait_to_query(&self) -> Result<Option<Pool>> {
        let mut waiter = Waiter::new()?;
        self.slots.lock().unwrap_or_else(PoisonError::into_inner).wait_to_query(|wakeup, pause| {
            signals::check()?;
            Ok(waiter.wait(wakeup, Some(pause))?)
        })
    }

    /// Shows `visit` each job of `plan` as it would start. Runs none, and publishes no output.
    pub fn dry_run(&self, plan: &Plan, visit: &mut dyn FnMut(Call<'_>)) -> Result<()> {
        let files = Files::new(plan, &self.folder)?;
        for job in plan.jobs() {
            files.prepare(job)?;
            visit(files.call(job));
        }
        Ok(())
    }

    /// Runs the jobs of `plan`, and reports each finished one in plan order.
    ///
    /// The first job to fail stops the others, which are not reported, and gives [`JobFailed`].
    /// [`Plan::fails_in_order`] makes that the first in plan order.
    pub fn run(&self, plan: &Plan, report: &mut dyn FnMut(Report<'_>)) -> Result<()> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        Schedule::new(plan, self, &mut slots)?.run(report)
    }
}

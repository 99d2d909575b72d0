//! Lets the caller choose how a job is done: by its own command, by a worker, or from a cache.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use offcc_job::Job;

/// A job that is about to start, with its real paths.
pub struct Call<'a> {
    pub job: &'a Job,
    pub args: Vec<OsString>,
    pub inputs: Vec<PathBuf>,
    /// Where the job writes, which for most outputs is not where they end up.
    pub outputs: Vec<PathBuf>,
    pub private_folder: &'a Path,
}

pub enum Start {
    Run(Command),
    /// The process reads `request` from its [`WorkerChannel`](crate::WorkerChannel), and replies.
    Worker {
        command: Command,
        request: Vec<u8>,
    },
    /// The outputs are written already.
    Done(Output),
}

pub trait Dispatch: Send + Sync {
    fn start(&self, call: Call<'_>) -> Start;

    /// Like [`Self::start`], but the job's [late input](Job::late_input) is not written yet. A worker
    /// that releases its slot gets one again only when it is. `None` if the job must wait.
    fn start_early(&self, _call: Call<'_>) -> Option<Start> {
        None
    }

    /// The job's output, given the `reply` of its worker. `None` if the reply is not whole.
    fn finish(&self, _job: &Job, _reply: &[u8]) -> Option<Output> {
        None
    }

    /// Completes every job of a plan at once, or returns `None`. Intermediate files need not be
    /// written. A call is `None` if the job's inputs are not available yet.
    fn finish_all(
        &self,
        _calls: &mut dyn Iterator<Item = Option<Call<'_>>>,
    ) -> Option<Vec<Output>> {
        None
    }
}

/// The default dispatch, which runs each job's own command.
pub(crate) struct RunDirectly;

impl Dispatch for RunDirectly {
    fn start(&self, call: Call<'_>) -> Start {
        Start::Run(call.command())
    }
}

impl Call<'_> {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.job.command.program);
        command.args(&self.args).envs(self.job.command.variables.iter().cloned());
        for name in self.job.command.unset_variables {
            command.env_remove(name);
        }
        command
    }
}

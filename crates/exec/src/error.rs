//! The error for a job that did not succeed.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fmt, io};

use offcc_job::Job;
use signal_hook::low_level::signal_name;

/// A job could not be started, exited with an error or was killed by someone else.
#[derive(Debug)]
pub struct JobFailed {
    /// The position in [`offcc_job::Plan::jobs`].
    pub job: usize,
    /// `None` unless its program exited by itself.
    pub exit_code: Option<i32>,
    message: String,
}

impl JobFailed {
    pub(crate) fn to_start(index: usize, job: &Job, cause: &io::Error) -> Self {
        let (program, label) = (job.command.program.display(), &job.subject);
        let message = format!("unable to execute '{program}' ({label}): {cause}");
        Self { job: index, exit_code: None, message }
    }

    pub(crate) fn with_status(index: usize, job: &Job, status: ExitStatus) -> Self {
        let ending = match status.signal().map(|signal| (signal, signal_name(signal))) {
            Some((libc::SIGKILL, _)) => "was killed by SIGKILL (out of memory?)".to_owned(),
            Some((_, Some(name))) => format!("was killed by {name}"),
            Some((number, None)) => format!("was killed by signal {number}"),
            None => format!("failed with exit code {}", status.code().unwrap_or_default()),
        };
        Self { job: index, exit_code: status.code(), message: format!("{} {ending}", job.subject) }
    }
}

impl fmt::Display for JobFailed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for JobFailed {}

//! What the user sees: our own messages, and the output of jobs.

use std::io::{self, IsTerminal, Write};
use std::{env, fmt};

use anyhow::{Context, Result};
use offcc_exec::Report;

/// A failure whose message is already on the screen.
#[derive(Debug)]
pub(crate) struct Reported;

impl fmt::Display for Reported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the errors above")
    }
}

impl std::error::Error for Reported {}

/// Prints a line in Clang's style: `offcc: error: ...`.
pub(crate) fn say(severity: &str, message: impl fmt::Display) {
    to_stderr(format!("offcc: {severity}: {message}\n").as_bytes());
}

/// There is nowhere to report that standard error is closed, and the build can do without it.
pub(crate) fn to_stderr(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}

/// Whether Clang would colour its diagnostics if it wrote them where we do.
pub(crate) fn wants_colour() -> bool {
    let is_set = |name, test: fn(&str) -> bool| env::var(name).is_ok_and(|value| test(&value));
    io::stderr().is_terminal()
        && is_set("TERM", |term| term != "dumb")
        && !is_set("NO_COLOR", |value| !value.is_empty())
}

/// Whether the error only says that our output's reader has gone, as in `offcc -E a.cu | head`.
pub(crate) fn reader_left(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// Passes on what jobs printed, one whole job at a time.
pub(crate) struct Relay {
    verbose: bool,
    failure: Option<io::Error>,
}

impl Relay {
    pub(crate) fn new(verbose: bool) -> Self {
        Self { verbose, failure: None }
    }

    pub(crate) fn show(&mut self, report: &Report<'_>) {
        if self.verbose {
            to_stderr(&offcc_job::verbose_line(report.command));
        }
        to_stderr(report.stderr);
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout.write_all(report.stdout).and_then(|()| stdout.flush()) {
            self.failure.get_or_insert(error);
        }
    }

    /// Output that was lost fails the run.
    pub(crate) fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err).context("cannot write to standard output")
    }
}

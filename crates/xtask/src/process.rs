//! Runs commands, and turns a failure into an error that names the command.

use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(crate) trait Run {
    /// Runs the command with its output on the terminal.
    fn run(&mut self) -> Result<()>;

    /// Runs the command silently and returns its standard output.
    fn read(&mut self) -> Result<String>;

    /// The program and its arguments, for a message.
    fn describe(&self) -> String;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", self.describe()))?;
        ensure!(status.success(), "`{}` failed ({status})", self.describe());
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot run `{}`", self.describe()))?;
        // Ninja passes its commands' errors on as standard output.
        let cause = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
        let (status, cause) = (output.status, String::from_utf8_lossy(cause));
        ensure!(status.success(), "`{}` failed ({status})\n{}", self.describe(), cause.trim_end());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn describe(&self) -> String {
        const MOST_WORDS: usize = 40;
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let shown: Vec<_> = words.take(MOST_WORDS).map(|word| word.to_string_lossy()).collect();
        shown.join(" ") + if self.get_args().len() >= MOST_WORDS { " ..." } else { "" }
    }
}

//! Runs Clang on synthetic sources that start with a prefix, and collects what those runs read.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use offcc_cache::{Cache, Observations, Task};
use offcc_cc1::Args;

use super::prefix::Prefix;
use crate::pass::{Pass, words};

pub(super) struct Compiler<'a> {
    pub(super) cache: &'a mut Cache,
    pub(super) pass: &'a Pass<'a>,
    pub(super) task: &'a Task,
    /// The pass's options, without those that differ from source to source.
    pub(super) options: &'a Args<'a>,
    pub(super) prefix: &'a Prefix,
    pub(super) scratch: &'a Path,
    /// What all runs so far have read.
    pub(super) observations: Observations,
    /// How long the latest run took.
    pub(super) last_time: Duration,
}

impl Compiler<'_> {
    /// Writes a source of the prefix and then `body`, and returns the command that compiles it.
    pub(super) fn command(&self, options: &Args, more: &[&OsStr], body: &[u8]) -> Result<Command> {
        let (name, real) = (self.source_path(), self.scratch.join("preamble.h"));
        fs::write(&real, [&self.prefix.text, body].concat())?;
        // Quoted includes take their spelling from the main file's folder, so `-remap-file` makes
        // the source appear in the prefix's.
        let remapping = [name.as_os_str(), real.as_os_str()].join(";".as_ref());
        let action = [more, &words!["-remap-file", &remapping]].concat();
        Ok(self.pass.command_for(&action, options, &name))
    }

    /// Fails if the compile fails, or if its result cannot be cached.
    pub(super) fn run(&mut self, command: Command) -> Result<Output> {
        let run = self.cache.observe(self.task, command)?;
        self.observations.add(&run.observations);
        self.last_time = run.time;
        if let Some(reason) = self.observations.uncacheable.take() {
            bail!(reason);
        }
        ensure!(run.output.status.success(), "its headers do not compile alone");
        Ok(run.output)
    }

    pub(super) fn source_path(&self) -> PathBuf {
        OsStr::from_bytes(&self.prefix.source_name()).into()
    }
}

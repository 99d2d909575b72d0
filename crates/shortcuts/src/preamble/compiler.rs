//! Runs Clang on synthetic sources that start with a prefix, and collects what those runs read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;
use std::{fmt, fs, io, mem};

use anyhow::{Result, bail, ensure};
use offcc_cache::{Cache, FILE_CHANGED, Observations, Task};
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
    /// The [`cpu_time`] of the latest run.
    pub(super) last_time: Duration,
}

impl Compiler<'_> {
    /// Writes a source of the prefix and then `body`, and returns the command that compiles it.
    pub(super) fn command(&self, options: &Args, more: &[&OsStr], body: &[u8]) -> Result<Command> {
        self.command_for_text(options, more, &[&self.prefix.closed_text(), body].concat())
    }

    /// The same for a source that is only `text`.
    pub(super) fn command_for_text(
        &self,
        options: &Args,
        more: &[&OsStr],
        text: &[u8],
    ) -> Result<Command> {
        let (name, real) = (self.source_path(), self.scratch.join("preamble.h"));
        fs::write(&real, text)?;
        // Quoted includes take their spelling from the main file's folder, so `-remap-file` makes
        // the source appear in the prefix's.
        let remapping = [name.as_os_str(), real.as_os_str()].join(";".as_ref());
        let action = [more, &words!["-remap-file", &remapping]].concat();
        Ok(self.pass.command_for(&action, options, &name))
    }

    /// Fails if the compile fails, or if its result cannot be cached.
    pub(super) fn run(&mut self, command: Command) -> Result<Output> {
        let started = cpu_time();
        let run = self.cache.observe(self.task, command)?;
        self.observations.add(&run.observations);
        self.last_time = cpu_time() - started;
        if let Some(reason) = self.observations.uncacheable.take() {
            ensure!(!reason.starts_with(FILE_CHANGED), HeadersChanged);
            bail!(reason);
        }
        if run.output.status.signal() == Some(libc::SIGKILL) {
            return Err(io::Error::other("the compiler was killed").into());
        }
        ensure!(run.output.status.success(), "its headers do not compile alone");
        Ok(run.output)
    }

    pub(super) fn source_path(&self) -> PathBuf {
        OsStr::from_bytes(&self.prefix.source_name()).into()
    }
}

/// A header was edited while a preamble was built from it.
#[derive(Debug)]
pub(super) struct HeadersChanged;

impl fmt::Display for HeadersChanged {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(FILE_CHANGED)
    }
}

/// What this process and its finished children have used. At idle priority, elapsed time would
/// say nothing of the cost.
pub(super) fn cpu_time() -> Duration {
    let times = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].into_iter().flat_map(|who| {
        // SAFETY: `rusage` holds only integers, and the call writes nothing else.
        let usage = unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
    });
    times.map(|it| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000)).sum()
}

//! A program that runs in the background for as long as it is needed.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use crate::process::Run;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// It ends on drop, or when this process does.
pub(super) struct Service {
    process: Child,
    log: PathBuf,
}

impl Service {
    /// Returns once `is_ready` holds.
    pub(super) fn start(
        command: &mut Command,
        log: PathBuf,
        is_ready: impl Fn() -> bool,
    ) -> Result<Self> {
        let file = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        // SAFETY: this is one system call.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::INT))?)) };
        let name = command.describe();
        let process = command.spawn().with_context(|| format!("cannot run `{name}`"))?;
        let mut service = Self { process, log };
        let deadline = Instant::now() + Duration::from_secs(120);
        while !is_ready() {
            if !service.is_running() || Instant::now() > deadline {
                bail!("`{name}` did not start:\n{}", fs::read_to_string(&service.log)?);
            }
            sleep(POLL_INTERVAL);
        }
        Ok(service)
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if self.is_running() {
            // Not SIGTERM, after which PostgreSQL waits for its clients.
            let _ = kill_process(Pid::from_child(&self.process), Signal::INT);
        }
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.is_running() && Instant::now() < deadline {
            sleep(POLL_INTERVAL);
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

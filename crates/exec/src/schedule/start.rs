//! Starts jobs while there are slots and memory for them.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use offcc_job::{Access, Artifact};

use super::{Finished, Running, Schedule};
use crate::launcher::Stdin;
use crate::{JobFailed, Start, signals};

/// How long a retry waits for other offcc processes, which may be paused, to free memory.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

/// A job that has a command, and no process yet.
pub(super) struct Prepared {
    index: usize,
    command: Command,
    /// `None` unless the command is a worker.
    request: Option<Vec<u8>>,
}

/// A job that was killed while others ran, probably for lack of memory. It runs again alone.
pub(super) struct Retry {
    pub(super) index: usize,
    pub(super) peak_memory: u64,
    pub(super) waiting_since: Option<Instant>,
}

impl Schedule<'_> {
    pub(super) fn has_unstarted(&self) -> bool {
        self.queue.has_ready() || self.waiting_for_memory.is_some() || !self.retries.is_empty()
    }

    pub(super) fn start_ready(&mut self) -> Result<()> {
        if self.update_leases() {
            while self.has_unstarted() && self.start_next()? {}
        }
        let held = self.slots_held();
        self.slots.release_beyond(held);
        self.slots.set_idle(held == 0 && !self.running.is_empty());
        Ok(())
    }

    /// Whether a job was started, or done by the dispatch.
    fn start_next(&mut self) -> Result<bool> {
        signals::check()?;
        if !self.retries.is_empty() || self.running.values().any(|job| job.is_retry) {
            self.slots.cancel_request();
            return if self.running.is_empty() { self.retry() } else { Ok(false) };
        }
        let held = self.slots_held();
        let sockets = self.running.values().filter_map(|job| job.process.channel.socket()).count();
        if !self.slots.has_descriptors_for(self.running.len() + 1 + sockets.div_ceil(2))
            || !self.slots.reserve(held + 1)
        {
            return Ok(false);
        }
        let prepared = match self.waiting_for_memory.take() {
            Some(prepared) => Some(prepared),
            None => {
                let index = self.queue.take_ready().expect("a job is ready");
                self.prepare(index)?
            }
        };
        let Some(prepared) = prepared else { return Ok(true) };
        let bytes = self.memory.estimate(&self.plan.jobs()[prepared.index]);
        if held > 0 && !self.memory.try_reserve(bytes) {
            self.waiting_for_memory = Some(prepared);
            return Ok(false);
        }
        self.spawn(prepared, bytes, false)?;
        Ok(true)
    }

    fn retry(&mut self) -> Result<bool> {
        let retry = &mut self.retries[0];
        let index = retry.index;
        let bytes = self.memory.estimate(&self.plan.jobs()[index]).max(retry.peak_memory * 2);
        let waited = retry.waiting_since.get_or_insert_with(Instant::now).elapsed();
        if !self.memory.try_reserve(bytes)
            && self.memory.others_have_jobs()
            && waited < RETRY_TIMEOUT
        {
            return Ok(false);
        }
        self.retries.pop_front();
        // Kill the first attempt's surviving children, which could still write the same files.
        self.launcher.kill_strays();
        if let Some(prepared) = self.prepare(index)? {
            self.spawn(prepared, bytes, true)?;
        }
        Ok(true)
    }

    /// Lets the dispatch complete the whole plan at once. That is impossible if a job reads
    /// standard input, or a file that another job writes outside the private folder.
    pub(super) fn offer_whole_plan(&mut self) {
        let is_available = |id| {
            use Artifact::{Generated, Input, Temporary};
            matches!(self.plan.artifact(id), Input(_) | Temporary { .. } | Generated { .. })
        };
        let mut calls = self.plan.jobs().iter().map(|job| {
            let is_ready =
                job.inputs().into_iter().all(is_available) && self.files.prepare(job).is_ok();
            is_ready.then(|| self.files.call(job))
        });
        let outputs = self.dispatch.finish_all(&mut calls);
        self.done_at_once = outputs.into_iter().flatten().enumerate().collect();
    }

    /// `None` if the dispatch has done the job, or it must wait for its late input.
    fn prepare(&mut self, index: usize) -> Result<Option<Prepared>> {
        let (job, started) = (&self.plan.jobs()[index], Instant::now());
        if let Some(output) = self.done_at_once.remove(&index) {
            return self.finish(index, output, started, None).map(|()| None);
        }
        self.files.prepare(job)?;
        let call = self.files.call(job);
        let start = match self.queue.lacks_late_input(index) {
            true => self.dispatch.start_early(call),
            false => Some(self.dispatch.start(call)),
        };
        let Some(start) = start else {
            self.queue.wait_for_late_input(index);
            return Ok(None);
        };
        match start {
            Start::Run(command) => Ok(Some(Prepared { index, command, request: None })),
            Start::Worker { command, request } => {
                Ok(Some(Prepared { index, command, request: Some(request) }))
            }
            Start::Done(output) => self.finish(index, output, started, None).map(|()| None),
        }
    }

    fn spawn(&mut self, prepared: Prepared, bytes: u64, is_retry: bool) -> Result<()> {
        let Prepared { index, command, request } = prepared;
        let (job, started) = (&self.plan.jobs()[index], Instant::now());
        let file = job.command.stdin.map(|id| self.files.path(id, Access::Read));
        let stdin = file.as_deref().map(Stdin::File).or(request.as_deref().map(Stdin::Request));
        match self.launcher.spawn(command, stdin.unwrap_or(Stdin::Nothing), self.folder) {
            Ok(process) => {
                self.memory.track(index, job, process.id(), bytes);
                self.running.insert(index, Running { process, started, is_retry });
                Ok(())
            }
            Err(cause) => {
                self.unreported.insert(index, Finished::default());
                Err(JobFailed::to_start(index, job, &cause).into())
            }
        }
    }
}

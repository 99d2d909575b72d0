//! Starts jobs while there are slots and memory for them.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use offcc_job::{Access, Artifact};

use super::{Finished, Running, Schedule};
use crate::launcher::Stdin;
use crate::pool::ALL_MEMORY;
use crate::{JobFailed, Start, signals};

/// A job that has a command, and no process yet.
pub(super) struct Prepared {
    command: Command,
    /// `None` unless the command is a worker.
    request: Option<Vec<u8>>,
    is_early: bool,
}

impl Schedule<'_> {
    pub(super) fn has_unstarted(&self) -> bool {
        self.queue.ready_count() > 0 || !self.retries.is_empty()
    }

    pub(super) fn start_ready(&mut self) -> Result<()> {
        if self.update_leases() {
            while self.has_unstarted() && self.start_next()? {}
            if !self.has_unstarted() {
                self.slots.leave_queue();
            }
        }
        self.slots.hold(self.share());
        Ok(())
    }

    /// Whether a job was started, or done by the dispatch.
    fn start_next(&mut self) -> Result<bool> {
        signals::check()?;
        let is_retry = !self.retries.is_empty();
        // A job that waits for its late input may be waiting for the retry.
        let must_wait = |(&index, job): (&usize, &Running)| {
            job.is_retry || is_retry && !self.queue.lacks_late_input(index)
        };
        let sockets = self.running.values().filter_map(|job| job.process.channel.socket()).count();
        if self.running.iter().any(must_wait)
            || !self.slots.has_descriptors_for(self.running.len() + 1 + sockets.div_ceil(2))
        {
            self.slots.leave_queue();
            return Ok(false);
        }
        let index =
            self.retries.pop_front().or_else(|| self.queue.take_ready()).expect("one is ready");
        let was_killed = is_retry || self.gave_way.contains_key(&index);
        if was_killed && self.queue.lacks_late_input(index) {
            self.queue.wait_for_late_input(index);
            return Ok(true);
        }
        if is_retry && self.running.is_empty() {
            // Kill the first attempt's surviving children, which could still write the same files.
            self.launcher.kill_strays();
        }
        // The cache is asked first, so that a hit needs neither a slot nor memory.
        let prepared = self.prepared.remove(&index);
        let Some(prepared) = prepared.map_or_else(|| self.prepare(index), |it| Ok(Some(it)))?
        else {
            return Ok(true);
        };
        let bytes = match self.memory.estimate(&self.plan.jobs()[index]) {
            1.. if is_retry => ALL_MEMORY,
            estimate => estimate.max(self.gave_way.get(&index).copied().unwrap_or(0)),
        };
        if self.admit(bytes) {
            return self.spawn(index, prepared, bytes, is_retry).map(|()| true);
        }
        // No other job is tried, or small ones could starve this one.
        self.prepared.insert(index, prepared);
        if is_retry {
            self.retries.push_front(index)
        } else {
            self.queue.push_if_ready(index)
        }
        Ok(false)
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
        let is_early = self.queue.lacks_late_input(index);
        let start = match is_early {
            true => self.dispatch.start_early(call),
            false => Some(self.dispatch.start(call)),
        };
        let Some(start) = start else {
            self.queue.wait_for_late_input(index);
            return Ok(None);
        };
        match start {
            Start::Run(command) => Ok(Some(Prepared { command, request: None, is_early })),
            Start::Worker { command, request } => {
                Ok(Some(Prepared { command, request: Some(request), is_early }))
            }
            Start::Done(output) => self.finish(index, output, started, None).map(|()| None),
        }
    }

    fn spawn(
        &mut self,
        index: usize,
        prepared: Prepared,
        bytes: u64,
        is_retry: bool,
    ) -> Result<()> {
        let Prepared { command, request, is_early } = prepared;
        let (job, started) = (&self.plan.jobs()[index], Instant::now());
        let file = job.command.stdin.map(|id| self.files.path(id, Access::Read));
        let stdin = file.as_deref().map(Stdin::File).or(request.as_deref().map(Stdin::Request));
        match self.launcher.spawn(command, stdin.unwrap_or(Stdin::Nothing), self.folder) {
            Ok(process) => {
                self.memory.track(index, job, process.id(), bytes);
                self.running.insert(
                    index,
                    Running { process, started, is_retry, is_early, must_give_way: false },
                );
                Ok(())
            }
            Err(cause) => {
                self.unreported.insert(index, Finished::default());
                Err(JobFailed::to_start(index, job, &cause).into())
            }
        }
    }
}

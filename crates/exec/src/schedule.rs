//! The loop that owns the state of every job of one plan.

mod leases;
mod start;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};

use anyhow::Result;
use offcc_job::{Artifact, Plan};

use crate::channel::SlotState;
use crate::files::Files;
use crate::folder::PrivateFolder;
use crate::launcher::Launcher;
use crate::memory::{Memory, Pressure};
use crate::pool::Share;
use crate::process::Process;
use crate::ready_queue::ReadyQueue;
use crate::signals::{self, Waiter};
use crate::slots::Slots;
use crate::{Dispatch, Ended, JobFailed, Outcome, Report, Runner, Usage, Watch};
use start::Prepared;

/// How often memory is measured and [`Watch::running`] is called.
const TICK: Duration = Duration::from_millis(200);
const TICK_UNDER_PRESSURE: Duration = Duration::from_millis(40);

pub(crate) struct Schedule<'a> {
    plan: &'a Plan,
    dispatch: &'a dyn Dispatch,
    watch: &'a dyn Watch,
    launcher: &'a Launcher,
    folder: &'a PrivateFolder,
    slots: &'a mut Slots,
    memory: Memory<'a>,
    waiter: Waiter,
    next_tick: Instant,
    files: Files<'a>,
    queue: ReadyQueue,
    /// Ready jobs that the cache does not have.
    prepared: BTreeMap<usize, Prepared>,
    /// Jobs that were killed while others ran, probably for lack of memory. Each runs again alone.
    retries: VecDeque<usize>,
    /// Jobs that this run has killed to free memory, with the least to reserve for them next time.
    gave_way: BTreeMap<usize, u64>,
    done_at_once: BTreeMap<usize, Output>,
    running: BTreeMap<usize, Running>,
    unreported: BTreeMap<usize, Finished>,
    /// Jobs that have succeeded, and whose outputs wait until no earlier job can fail.
    unpublished: BTreeMap<usize, (Output, Instant, Option<Usage>)>,
    next_to_report: usize,
    /// The earliest failure so far, in a plan that fails in order.
    failure: Option<JobFailed>,
}

struct Running {
    process: Process,
    started: Instant,
    is_retry: bool,
    /// It started before its late input was written.
    is_early: bool,
    must_give_way: bool,
}

#[derive(Default)]
struct Finished {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    succeeded: bool,
}

type Reporter<'r> = &'r mut dyn FnMut(Report<'_>);

impl<'a> Schedule<'a> {
    pub(crate) fn new(plan: &'a Plan, runner: &'a Runner, slots: &'a mut Slots) -> Result<Self> {
        let files = Files::new(plan, &runner.folder)?;
        Ok(Self {
            plan,
            dispatch: &*runner.dispatch,
            watch: &runner.watches,
            launcher: &runner.launcher,
            folder: &runner.folder,
            slots,
            memory: Memory::new(),
            waiter: Waiter::new()?,
            next_tick: Instant::now() + TICK,
            queue: ReadyQueue::new(plan, &files),
            files,
            prepared: BTreeMap::new(),
            gave_way: BTreeMap::new(),
            retries: VecDeque::new(),
            done_at_once: BTreeMap::new(),
            running: BTreeMap::new(),
            unreported: BTreeMap::new(),
            unpublished: BTreeMap::new(),
            next_to_report: 0,
            failure: None,
        })
    }

    pub(crate) fn run(mut self, report: Reporter) -> Result<()> {
        self.offer_whole_plan();
        let result = self.run_until_error(report);
        self.watch.running(&[]);
        let Err(error) = result else { return Ok(()) };
        self.finish_announced();
        self.stop();
        while let Some((index, finished)) = self.unreported.pop_first() {
            signals::check()?;
            // Only the first error is returned.
            let _ = self.report(index, finished, report);
        }
        // If a signal such as Ctrl-C also killed the job, report the signal and not the job.
        signals::check()?;
        Err(error)
    }

    fn run_until_error(&mut self, report: Reporter) -> Result<()> {
        loop {
            signals::check()?;
            self.collect_finished()?;
            self.start_ready()?;
            if let Some((output, started, usage)) = self.unpublished.remove(&self.next_to_report) {
                self.finish(self.next_to_report, output, started, usage)?;
            } else if self.unreported.contains_key(&self.next_to_report) {
                // Reporting can be slow, so check the jobs again before sleeping.
                self.report_in_order(report)?;
            } else if self.running.is_empty() && !self.has_unstarted() {
                return Ok(());
            } else {
                self.sleep()?;
            }
        }
    }

    fn sleep(&mut self) -> Result<()> {
        let now = Instant::now();
        if now >= self.next_tick {
            let pressure = self.memory.monitor(self.slots.machine_pool());
            self.next_tick =
                now + if pressure == Pressure::High { TICK_UNDER_PRESSURE } else { TICK };
            if let Pressure::Killed(index) = pressure {
                self.running.entry(index).and_modify(|job| job.must_give_way = true);
            }
            let jobs =
                self.running.iter().map(|(&index, it)| (&self.plan.jobs()[index], it.started));
            self.watch.running(&Vec::from_iter(jobs));
        }
        let pause = self.slots.pause().filter(|_| self.running.is_empty());
        let pipes = self.running.values().flat_map(|job| job.process.open_pipes());
        Ok(self
            .waiter
            .wait(pipes.chain(self.slots.wakeup_fds()), pause.or(Some(self.next_tick - now)))?)
    }

    /// Deals with every job that has exited, and returns the earliest one's error.
    fn collect_finished(&mut self) -> Result<()> {
        let ran_in_parallel = self.running.len() > 1;
        let mut exited = Vec::new();
        for (&index, job) in &mut self.running {
            if let Some(output) = job.process.try_finish()? {
                exited.push((index, output));
            }
        }
        let mut first_error = Ok(());
        for (index, output) in exited {
            let Running { process, started, is_retry, must_give_way, .. } =
                self.running.remove(&index).expect("it ran");
            let job = &self.plan.jobs()[index];
            let output = process.job_output(job, output, self.dispatch);
            let finished_locally =
                output.status.success() && process.channel.slot != SlotState::Released;
            let peak_memory =
                self.memory.release(index, process.usage.peak_memory, finished_locally);
            let usage = Some(Usage { peak_memory, ..process.usage });
            let others_have_jobs =
                || self.slots.machine_pool().is_some_and(|pool| pool.held_by_others().jobs > 0);
            if was_killed(output.status)
                && (must_give_way || !is_retry && (ran_in_parallel || others_have_jobs()))
            {
                self.files.reset(job);
                if must_give_way {
                    self.gave_way.insert(index, peak_memory * 2);
                    self.queue.push_if_ready(index);
                } else {
                    self.retries.push_back(index);
                }
                self.watch.ended(&Ended { job, started, outcome: Outcome::Retried, usage });
            } else {
                first_error = first_error.and(self.finish(index, output, started, usage));
            }
        }
        first_error
    }

    fn finish(
        &mut self,
        index: usize,
        output: Output,
        started: Instant,
        usage: Option<Usage>,
    ) -> Result<()> {
        let job = &self.plan.jobs()[index];
        let is_users = |&id| matches!(self.plan.artifact(id), Artifact::Output(_));
        let must_wait = self.plan.fails_in_order && index != self.next_to_report;
        if must_wait && output.status.success() && job.outputs().iter().any(is_users) {
            self.unpublished.insert(index, (output, started, usage));
            return Ok(());
        }
        let failure = || JobFailed::with_status(index, job, output.status);
        let result =
            if output.status.success() { self.files.publish(job) } else { Err(failure().into()) };
        match result {
            Ok(()) => self.queue.mark_done(index),
            Err(_) => self.files.discard(job),
        }
        let outcome = if result.is_ok() { Outcome::Succeeded } else { Outcome::Failed };
        self.watch.ended(&Ended { job, started, outcome, usage });
        let (stdout, stderr) = (output.stdout, output.stderr);
        self.unreported.insert(index, Finished { stdout, stderr, succeeded: result.is_ok() });
        if !self.plan.fails_in_order || output.status.success() {
            return result;
        }
        self.queue.cancel_from(index);
        if self.failure.as_ref().is_none_or(|other| index < other.job) {
            self.failure = Some(failure());
        }
        Ok(())
    }

    fn report_in_order(&mut self, report: Reporter) -> Result<()> {
        while let Some(finished) = self.unreported.remove(&self.next_to_report) {
            self.report(self.next_to_report, finished, report)?;
            if let Some(failure) = self.failure.take_if(|it| it.job == self.next_to_report) {
                self.unreported.clear();
                return Err(failure.into());
            }
            self.next_to_report += 1;
        }
        Ok(())
    }

    fn report(&mut self, index: usize, mut finished: Finished, report: Reporter) -> Result<()> {
        let job = &self.plan.jobs()[index];
        let mut delivery = Ok(());
        if finished.succeeded {
            delivery = self.files.deliver_streams(job, &mut finished.stdout);
        }
        report(Report {
            job: index,
            subject: &job.subject,
            command: &self.files.command(job),
            stdout: &finished.stdout,
            stderr: &finished.stderr,
            succeeded: finished.succeeded && delivery.is_ok(),
        });
        delivery
    }

    /// A job that was only storing its result has succeeded, and keeps its outputs and diagnostics.
    /// In a plan that fails in order it comes after the failure, and does not count.
    fn finish_announced(&mut self) {
        let is_announced = |job: &Running| job.process.channel.first_reply.is_some();
        let announced =
            self.running.iter().filter(|(_, job)| is_announced(job) && !self.plan.fails_in_order);
        for index in Vec::from_iter(announced.map(|(&index, _)| index)) {
            let Running { process, started, .. } = self.running.remove(&index).expect("it ran");
            let output = process.announced_output(&self.plan.jobs()[index], self.dispatch);
            // The worker must end before its files go, or it would store a result without them.
            drop(process);
            // Only the first error is returned.
            let _ =
                output.map(|output| self.finish(index, output, started, Some(Usage::default())));
        }
    }

    fn stop(&mut self) {
        // Return the slots first: make may kill this process before its children have ended.
        self.slots.leave_queue();
        self.slots.hold(Share::default());
        let running = mem::take(&mut self.running).into_iter();
        let (stopped, processes): (Vec<_>, _) =
            running.map(|(index, it)| ((&self.plan.jobs()[index], it.started), it.process)).unzip();
        self.launcher.stop(processes, &mut self.waiter);
        let unpublished = mem::take(&mut self.unpublished).into_iter();
        let unpublished = unpublished.map(|(index, it)| (&self.plan.jobs()[index], it.1));
        for (job, started) in stopped.into_iter().chain(unpublished) {
            self.files.discard(job);
            let usage = Some(Usage::default());
            self.watch.ended(&Ended { job, started, outcome: Outcome::Stopped, usage });
        }
    }
}

/// Whether the job got SIGKILL, as from the OOM killer. A wrapper script reports that as code 137.
fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL)
}

impl Drop for Schedule<'_> {
    /// Jobs are still running only if the caller's report panicked.
    fn drop(&mut self) {
        if !self.running.is_empty() {
            self.stop();
        }
    }
}

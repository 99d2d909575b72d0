//! The loop that owns the state of every job of one plan.

mod leases;
mod start;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};

use anyhow::Result;
use offcc_job::Plan;

use crate::channel::SlotState;
use crate::files::Files;
use crate::folder::PrivateFolder;
use crate::launcher::Launcher;
use crate::memory::Memory;
use crate::process::Process;
use crate::ready_queue::ReadyQueue;
use crate::signals::{self, Waiter};
use crate::slots::Slots;
use crate::{Dispatch, Ended, JobFailed, Outcome, Report, Runner, Usage, Watch};
use start::{Prepared, Retry};

/// How often memory is looked at, and the watches are called.
const TICK: Duration = Duration::from_millis(200);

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
    /// Later jobs wait behind it, or small ones would keep a large one out.
    short_of_memory: Option<Prepared>,
    retries: VecDeque<Retry>,
    done_at_once: BTreeMap<usize, Output>,
    running: BTreeMap<usize, Running>,
    unreported: BTreeMap<usize, Finished>,
    next_to_report: usize,
}

struct Running {
    process: Process,
    started: Instant,
    is_retry: bool,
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
            short_of_memory: None,
            retries: VecDeque::new(),
            done_at_once: BTreeMap::new(),
            running: BTreeMap::new(),
            unreported: BTreeMap::new(),
            next_to_report: 0,
        })
    }

    pub(crate) fn run(mut self, report: Reporter) -> Result<()> {
        self.offer_whole_plan();
        let result = self.run_until_error(report);
        self.watch.running(&[]);
        let Err(error) = result else { return Ok(()) };
        self.stop();
        while let Some((index, finished)) = self.unreported.pop_first() {
            signals::check()?;
            // The first error is the one to tell.
            let _ = self.report(index, finished, report);
        }
        // A job that died of the same signal as we did has not failed.
        signals::check()?;
        Err(error)
    }

    fn run_until_error(&mut self, report: Reporter) -> Result<()> {
        loop {
            signals::check()?;
            self.collect_finished()?;
            self.start_ready()?;
            if self.unreported.contains_key(&self.next_to_report) {
                // A report can take long, so look again before sleeping.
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
            self.next_tick = now + TICK;
            self.memory.review();
            let jobs =
                self.running.iter().map(|(&index, it)| (&self.plan.jobs()[index], it.started));
            self.watch.running(&Vec::from_iter(jobs));
        }
        let wants_slot = self.has_unstarted() || self.first_slot_request().is_some();
        let vacancy = self.slots.vacancy_notice().filter(|_| wants_slot);
        let pipes = self.running.values().flat_map(|job| job.process.open_pipes());
        Ok(self.waiter.wait(pipes.chain(vacancy), Some(self.next_tick - now))?)
    }

    /// Deals with every job that has exited, and returns the earliest one's error.
    fn collect_finished(&mut self) -> Result<()> {
        let had_company = self.running.len() > 1;
        let mut exited = Vec::new();
        for (&index, job) in &mut self.running {
            exited.extend(job.process.try_finish()?.map(|output| (index, output)));
        }
        let mut first_error = Ok(());
        for (index, output) in exited {
            let Running { process, started, is_retry } =
                self.running.remove(&index).expect("it ran");
            let job = &self.plan.jobs()[index];
            let output = process.job_output(job, output, self.dispatch);
            let did_all = output.status.success() && process.channel.slot != SlotState::Released;
            let peak_memory = self.memory.release(index, process.usage.peak_memory, did_all);
            let usage = Some(Usage { peak_memory, ..process.usage });
            if was_killed(output.status)
                && !is_retry
                && (had_company || self.memory.others_have_jobs())
            {
                self.files.reset(job);
                self.retries.push_back(Retry { index, peak_memory, waiting_since: None });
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
        let result = if output.status.success() {
            self.files.publish(job)
        } else {
            Err(JobFailed::with_status(index, job, output.status).into())
        };
        match result {
            Ok(()) => self.queue.mark_done(index),
            Err(_) => self.files.discard(job),
        }
        let outcome = if result.is_ok() { Outcome::Succeeded } else { Outcome::Failed };
        self.watch.ended(&Ended { job, started, outcome, usage });
        let (stdout, stderr) = (output.stdout, output.stderr);
        self.unreported.insert(index, Finished { stdout, stderr, succeeded: result.is_ok() });
        result
    }

    fn report_in_order(&mut self, report: Reporter) -> Result<()> {
        while let Some(finished) = self.unreported.remove(&self.next_to_report) {
            self.report(self.next_to_report, finished, report)?;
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

    fn stop(&mut self) {
        // First, because whoever is stopping us may not wait as long as we do.
        self.slots.release_beyond(0);
        let running = mem::take(&mut self.running).into_iter();
        let (stopped, processes): (Vec<_>, _) =
            running.map(|(index, it)| ((&self.plan.jobs()[index], it.started), it.process)).unzip();
        self.launcher.stop(processes, &mut self.waiter);
        for (job, started) in stopped {
            self.files.discard(job);
            let usage = Some(Usage::default());
            self.watch.ended(&Ended { job, started, outcome: Outcome::Stopped, usage });
        }
    }
}

/// As the kernel does when memory runs out. A wrapper script tells of it by its exit code.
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

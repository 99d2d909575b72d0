//! The loop that owns the state of every job of one plan.

use std::collections::BTreeMap;
use std::mem;
use std::process::Output;

use anyhow::Result;
use offcc_job::{Access, Plan};

use crate::files::Files;
use crate::folder::PrivateFolder;
use crate::order::Order;
use crate::process::{Launcher, Process};
use crate::signals::{self, Waiter};
use crate::slots::Slots;
use crate::{Dispatch, JobFailed, Report, Start};

pub(crate) struct Schedule<'a> {
    plan: &'a Plan,
    dispatch: &'a dyn Dispatch,
    launcher: &'a Launcher,
    folder: &'a PrivateFolder,
    slots: &'a mut Slots,
    waiter: Waiter,
    files: Files<'a>,
    order: Order,
    running: BTreeMap<usize, Process>,
    unreported: BTreeMap<usize, Finished>,
    next_to_report: usize,
}

#[derive(Default)]
struct Finished {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    succeeded: bool,
}

type Reporter<'r> = &'r mut dyn FnMut(Report<'_>);

impl<'a> Schedule<'a> {
    pub(crate) fn new(
        plan: &'a Plan,
        dispatch: &'a dyn Dispatch,
        launcher: &'a Launcher,
        folder: &'a PrivateFolder,
        slots: &'a mut Slots,
    ) -> Result<Self> {
        let files = Files::new(plan, folder)?;
        Ok(Self {
            plan,
            dispatch,
            launcher,
            folder,
            slots,
            waiter: Waiter::new()?,
            order: Order::new(plan, &files),
            files,
            running: BTreeMap::new(),
            unreported: BTreeMap::new(),
            next_to_report: 0,
        })
    }

    pub(crate) fn run(mut self, report: Reporter) -> Result<()> {
        let Err(error) = self.run_until_error(report) else { return Ok(()) };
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
            } else if self.running.is_empty() {
                return Ok(());
            } else {
                self.sleep()?;
            }
        }
    }

    fn start_ready(&mut self) -> Result<()> {
        while self.order.has_ready() && self.slots.reserve(self.running.len() + 1) {
            signals::check()?;
            let index = self.order.take_ready().expect("a job is ready");
            self.start(index)?;
        }
        self.slots.release_beyond(self.running.len());
        Ok(())
    }

    fn start(&mut self, index: usize) -> Result<()> {
        let job = &self.plan.jobs()[index];
        self.files.prepare(job)?;
        let command = match self.dispatch.start(self.files.call(job)) {
            Start::Run(command) => command,
            Start::Done(output) => return self.finish(index, output),
        };
        let stdin = job.stdin.map(|id| self.files.path(id, Access::Read));
        match self.launcher.spawn(command, stdin.as_deref(), self.folder) {
            Ok(process) => self.running.insert(index, process),
            Err(cause) => {
                self.unreported.insert(index, Finished::default());
                return Err(JobFailed::to_start(index, job, &cause).into());
            }
        };
        Ok(())
    }

    fn sleep(&mut self) -> Result<()> {
        let vacancy = self.slots.vacancy_notice().filter(|_| self.order.has_ready());
        let pipes = self.running.values().flat_map(Process::open_pipes);
        let descriptors = pipes.chain(vacancy.map(|notice| notice.descriptor));
        Ok(self.waiter.wait(descriptors, vacancy.and_then(|notice| notice.look_again_after))?)
    }

    /// Deals with every job that has exited, and returns the earliest one's error.
    fn collect_finished(&mut self) -> Result<()> {
        let mut exited = Vec::new();
        for (&index, process) in &mut self.running {
            exited.extend(process.try_finish()?.map(|output| (index, output)));
        }
        let mut first_error = Ok(());
        for (index, output) in exited {
            self.running.remove(&index);
            first_error = first_error.and(self.finish(index, output));
        }
        first_error
    }

    fn finish(&mut self, index: usize, output: Output) -> Result<()> {
        let job = &self.plan.jobs()[index];
        let result = if output.status.success() {
            self.files.publish(job)
        } else {
            Err(JobFailed::with_status(index, job, output.status).into())
        };
        match result {
            Ok(()) => self.order.mark_done(index),
            Err(_) => self.files.discard(job),
        }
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
            label: &job.label,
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
        let (indices, processes): (Vec<_>, _) = mem::take(&mut self.running).into_iter().unzip();
        self.launcher.stop(processes, &mut self.waiter);
        indices.into_iter().for_each(|index| self.files.discard(&self.plan.jobs()[index]));
    }
}

impl Drop for Schedule<'_> {
    /// Jobs are still running only if the caller's report panicked.
    fn drop(&mut self) {
        if !self.running.is_empty() {
            self.stop();
        }
    }
}

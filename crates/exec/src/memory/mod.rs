//! Decides whether there is enough memory to start another job. It opens no file until a job needs
//! a process, so cache hits cost nothing here.

mod available;
mod history;
mod reservations;
mod tree;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use offcc_job::Job;
use rustix::process::Pid;

use available::MemoryLimits;
use history::History;
use offcc_locks::{ensure_private, runtime_folders};
use reservations::{Reservation, Reservations};

const MIB: u64 = 1 << 20;
/// About how much compilers can allocate between two calls of [`Memory::monitor`].
const LOW_MEMORY: u64 = 256 * MIB;

pub(crate) struct Memory<'a> {
    limits: LazyCell<MemoryLimits>,
    shared: LazyCell<Shared>,
    /// By position in the plan.
    running: BTreeMap<usize, TrackedJob<'a>>,
}

struct Shared {
    history: History,
    reservations: Option<Reservations>,
}

struct TrackedJob<'a> {
    job: &'a Job,
    pid: Pid,
    expected: u64,
    resident: u64,
    largest: u64,
    outgrew_estimate: bool,
}

impl<'a> Memory<'a> {
    pub(crate) fn new() -> Self {
        let shared = LazyCell::<Shared>::new(|| {
            let folder = runtime_folders().find(|folder| ensure_private(folder).is_ok());
            let folder = folder.as_deref();
            Shared {
                history: History::open(folder),
                reservations: folder.and_then(Reservations::join),
            }
        });
        Self { limits: LazyCell::new(MemoryLimits::new), shared, running: BTreeMap::new() }
    }

    /// The job's expected peak. It is 0 for a job with no `memory_guess`, such as a nested offcc,
    /// which reserves memory for its own jobs.
    pub(crate) fn estimate(&self, job: &Job) -> u64 {
        let Some(guess) = job.policy.memory_guess else { return 0 };
        let is_alike = |it: &&TrackedJob| {
            it.job.subject.role == job.subject.role && it.job.subject.source == job.subject.source
        };
        let underestimated =
            self.running.values().filter(|it| it.outgrew_estimate).filter(is_alike);
        let known = self.shared.history.recall(job).map_or(guess, with_margin);
        underestimated.map(|it| it.expected).fold(known, u64::max)
    }

    /// Reserves `bytes` for a new job, if they will be free when all running jobs peak.
    pub(crate) fn try_reserve(&mut self, bytes: u64) -> bool {
        if bytes == 0 {
            return true;
        }
        self.measure();
        // Publish before reading the others, so that two runs cannot both reserve the same bytes.
        let own = self.publish(Some(bytes));
        let wanted = own.bytes.saturating_add(self.others().bytes);
        let fits = self.limits.available().is_none_or(|available| wanted <= available);
        if !fits {
            self.publish(None);
        }
        fits
    }

    pub(crate) fn others_have_jobs(&self) -> bool {
        self.others().jobs > 0
    }

    pub(crate) fn track(&mut self, index: usize, job: &'a Job, pid: Pid, expected: u64) {
        if job.policy.memory_guess.is_some() {
            let tracked =
                TrackedJob { job, pid, expected, resident: 0, largest: 0, outgrew_estimate: false };
            self.running.insert(index, tracked);
            self.publish(None);
        }
    }

    /// Returns the job's peak, which is at least what the kernel has `reported`.
    pub(crate) fn release(&mut self, index: usize, reported: u64, succeeded: bool) -> u64 {
        let Some(tracked) = self.running.remove(&index) else { return reported };
        let peak = reported.max(tracked.largest);
        // The peak of an unfinished job is only a lower bound, so it may only raise the estimate.
        if succeeded || tracked.outgrew_estimate || peak > tracked.expected {
            self.shared.history.remember(tracked.job, peak);
        }
        self.publish(None);
        peak
    }

    /// Updates this run's reservation. If an estimate was too low and memory is about to run out,
    /// kills the smallest job, which is then retried. The kernel would kill the largest job, or
    /// every process in a container.
    pub(crate) fn monitor(&mut self) {
        if self.running.is_empty() {
            return;
        }
        self.measure();
        self.publish(None);
        if self.running.len() > 1
            && self.running.values().any(|it| it.outgrew_estimate)
            && self.limits.available().is_some_and(|available| available < LOW_MEMORY)
            && let Some(smallest) = self.running.values().min_by_key(|it| it.resident)
        {
            tree::kill(smallest.pid);
        }
    }

    fn measure(&mut self) {
        for tracked in self.running.values_mut() {
            tracked.resident = tree::resident_bytes(tracked.pid);
            tracked.largest = tracked.largest.max(tracked.resident);
            tracked.outgrew_estimate |= tracked.resident > tracked.expected;
            if tracked.outgrew_estimate {
                tracked.expected = tracked.largest + tracked.largest / 2;
            }
        }
    }

    /// Publishes the memory that running jobs have yet to allocate, plus a `new` job's estimate.
    fn publish(&self, new: Option<u64>) -> Reservation {
        let outstanding = self.running.values().map(|it| it.expected.saturating_sub(it.resident));
        let outstanding = outstanding.chain(new);
        let reservation =
            Reservation { jobs: outstanding.clone().count() as u64, bytes: outstanding.sum() };
        if let Some(reservations) = &self.shared.reservations {
            reservations.publish(reservation);
        }
        reservation
    }

    fn others(&self) -> Reservation {
        self.shared.reservations.as_ref().map(Reservations::others).unwrap_or_default()
    }
}

fn with_margin(peak: u64) -> u64 {
    peak + peak / 8
}

fn open_shared(path: &Path) -> Option<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).ok()
}

//! How much memory this run's jobs take, and are expected to. It opens no file until a job needs a
//! process, so cache hits cost nothing here.

mod history;
mod spare;
mod tree;

use std::cell::LazyCell;
use std::collections::BTreeMap;

use offcc_job::Job;
use rustix::process::Pid;

use crate::pool::{MACHINE, Pool, Share};
use history::History;
pub use spare::use_spare_memory;

const MIB: u64 = 1 << 20;
/// About how much a few compilers can allocate between two calls of [`Memory::monitor`].
const LOW_MEMORY: u64 = 256 * MIB;

pub(crate) struct Memory<'a> {
    history: LazyCell<History>,
    /// By position in the plan.
    running: BTreeMap<usize, TrackedJob<'a>>,
}

struct TrackedJob<'a> {
    job: &'a Job,
    pid: Pid,
    expected: u64,
    resident: u64,
    largest: u64,
    outgrew_estimate: bool,
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// It waits for another job. So it keeps its memory, but cannot be the one job that always runs.
    Held,
    #[default]
    Running,
    /// Its process lives on, but its tool has ended.
    Done,
}

/// What [`Memory::monitor`] has found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pressure {
    Low,
    /// Memory could run out before the next look.
    High,
    /// The job at this position was killed, and must run again.
    Killed(usize),
}

impl<'a> Memory<'a> {
    pub(crate) fn new() -> Self {
        Self { history: LazyCell::new(History::open), running: BTreeMap::new() }
    }

    /// The job's expected peak. It is 0 for a job with no `memory_guess`, such as a nested offcc,
    /// which reserves memory for its own jobs.
    pub(crate) fn estimate(&self, job: &Job) -> u64 {
        let Some(guess) = job.policy.memory_guess else { return 0 };
        let is_alike = |it: &&TrackedJob| {
            it.job.subject.role == job.subject.role && it.job.subject.source == job.subject.source
        };
        let underestimated = self.active().filter(|it| it.outgrew_estimate).filter(is_alike);
        let known = self.history.estimate(&job.subject, job.cost, guess);
        underestimated.map(|it| it.expected).fold(known, u64::max)
    }

    /// The running jobs, and the memory that they had yet to allocate when last measured.
    pub(crate) fn share(&self) -> Share {
        let outstanding = self.active().map(|it| it.expected.saturating_sub(it.resident));
        let jobs = self.active().filter(|it| it.phase == Phase::Running).count() as u64;
        Share { jobs, bytes: outstanding.fold(0, u64::saturating_add), ..Share::default() }
    }

    pub(crate) fn track(&mut self, index: usize, job: &'a Job, pid: Pid, expected: u64) {
        if expected > 0 {
            let (resident, largest, outgrew_estimate, phase) = Default::default();
            let tracked =
                TrackedJob { job, pid, expected, resident, largest, outgrew_estimate, phase };
            self.running.insert(index, tracked);
        }
    }

    pub(crate) fn set_phase(&mut self, index: usize, phase: Phase) {
        self.running.entry(index).and_modify(|tracked| tracked.phase = phase);
    }

    /// Returns the job's peak, which is at least what the kernel has `reported`.
    pub(crate) fn release(&mut self, index: usize, reported: u64, succeeded: bool) -> u64 {
        let Some(TrackedJob { job, largest, .. }) = self.running.remove(&index) else {
            return reported;
        };
        let peak = reported.max(largest);
        self.history.remember(job, peak, succeeded);
        peak
    }

    /// If estimates were too low and memory is about to run out, the youngest commands each kill their
    /// smallest job. The kernel would kill the largest job, or every process in a container.
    pub(crate) fn monitor(&mut self, pool: Option<&Pool>) -> Pressure {
        self.measure();
        let Some((&index, smallest)) =
            (self.running.iter().filter(|(_, it)| it.phase != Phase::Done))
                .min_by_key(|(_, it)| (it.phase, it.resident))
        else {
            return Pressure::Low;
        };
        let own = Share { jobs: self.active().count() as u64, ..self.share() };
        let all = own.plus(pool.map(Pool::held_by_others).unwrap_or_default());
        let (available, low) = (MACHINE.memory.available(), LOW_MEMORY.max(all.jobs * 64 * MIB));
        if all.jobs < 2 || available >= 2 * low {
            return Pressure::Low;
        }
        // A quarter of the jobs go at once, since many grow faster than one frees memory.
        let is_chosen = || {
            smallest.phase == Phase::Held
                || pool.map_or(0, Pool::younger_jobs) < (all.jobs / 4).max(1)
        };
        if available >= low.min(all.bytes / 2) || !is_chosen() {
            return Pressure::High;
        }
        tree::kill(smallest.pid);
        Pressure::Killed(index)
    }

    pub(crate) fn measure(&mut self) {
        for tracked in self.running.values_mut().filter(|it| it.phase != Phase::Done) {
            tracked.resident = tree::resident_bytes(tracked.pid);
            let has_grown = tracked.resident > tracked.largest;
            tracked.largest = tracked.largest.max(tracked.resident);
            tracked.outgrew_estimate |= tracked.resident > tracked.expected;
            if tracked.outgrew_estimate && has_grown {
                tracked.expected = tracked.largest + tracked.largest / 2;
                // Other commands learn of it now, before they start more of its kind.
                self.history.remember(tracked.job, tracked.largest, false);
            }
        }
    }

    fn active(&self) -> impl Iterator<Item = &TrackedJob<'a>> {
        self.running.values().filter(|it| it.phase != Phase::Done)
    }
}

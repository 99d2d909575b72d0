//! Whether there is memory for another job. It opens nothing until a job needs a process.

mod available;
mod history;
mod ledger;
mod tree;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use offcc_job::Job;
use rustix::process::Pid;

use crate::folder::{ensure_private, runtime_folders};
use available::Gauge;
use history::History;
use ledger::{Claim, Ledger};

const MIB: u64 = 1 << 20;
/// About what compilers can take between two looks.
const NEARLY_NONE: u64 = 256 * MIB;

pub(crate) struct Memory<'a> {
    gauge: LazyCell<Gauge>,
    shared: LazyCell<Shared>,
    /// By position in the plan.
    tenants: BTreeMap<usize, Tenant<'a>>,
}

struct Shared {
    history: History,
    ledger: Option<Ledger>,
}

struct Tenant<'a> {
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
            Shared { history: History::open(folder), ledger: folder.and_then(Ledger::join) }
        });
        Self { gauge: LazyCell::new(Gauge::new), shared, tenants: BTreeMap::new() }
    }

    /// A job without a guess counts for nothing: the costly ones are offcc, which counts its own.
    pub(crate) fn estimate(&self, job: &Job) -> u64 {
        let Some(guess) = job.policy.memory_guess else { return 0 };
        let is_alike = |it: &&Tenant| {
            it.job.subject.role == job.subject.role && it.job.subject.source == job.subject.source
        };
        let surprises = self.tenants.values().filter(|it| it.outgrew_estimate).filter(is_alike);
        let known = self.shared.history.recall(job).map_or(guess, with_margin);
        surprises.map(|it| it.expected).fold(known, u64::max)
    }

    /// Claims `bytes` for a new job, if they are left when all running jobs have taken theirs.
    pub(crate) fn claim(&mut self, bytes: u64) -> bool {
        if bytes == 0 {
            return true;
        }
        self.measure();
        // The claim comes before the look, so two runs cannot both count on the same bytes.
        let own = self.post(Some(bytes));
        let wanted = own.bytes.saturating_add(self.others().bytes);
        let fits = self.gauge.available().is_none_or(|available| wanted <= available);
        if !fits {
            self.post(None);
        }
        fits
    }

    pub(crate) fn others_have_jobs(&self) -> bool {
        self.others().jobs > 0
    }

    pub(crate) fn admit(&mut self, index: usize, job: &'a Job, pid: Pid, expected: u64) {
        if job.policy.memory_guess.is_some() {
            let tenant =
                Tenant { job, pid, expected, resident: 0, largest: 0, outgrew_estimate: false };
            self.tenants.insert(index, tenant);
            self.post(None);
        }
    }

    /// Returns the job's peak, which is at least what the kernel has `reported`.
    pub(crate) fn release(&mut self, index: usize, reported: u64, succeeded: bool) -> u64 {
        let Some(tenant) = self.tenants.remove(&index) else { return reported };
        let peak = reported.max(tenant.largest);
        // A job that ended early shows only the least that it needs.
        if succeeded || tenant.outgrew_estimate || peak > tenant.expected {
            self.shared.history.remember(tenant.job, peak);
        }
        self.post(None);
        peak
    }

    /// Brings our claim up to date. If an estimate was too low and memory is about to run out,
    /// kills the smallest job: the kernel would kill the largest, or all in a container.
    pub(crate) fn review(&mut self) {
        if self.tenants.is_empty() {
            return;
        }
        self.measure();
        self.post(None);
        if self.tenants.len() > 1
            && self.tenants.values().any(|it| it.outgrew_estimate)
            && self.gauge.available().is_some_and(|available| available < NEARLY_NONE)
            && let Some(smallest) = self.tenants.values().min_by_key(|it| it.resident)
        {
            tree::kill(smallest.pid);
        }
    }

    fn measure(&mut self) {
        for tenant in self.tenants.values_mut() {
            tenant.resident = tree::resident_bytes(tenant.pid);
            tenant.largest = tenant.largest.max(tenant.resident);
            tenant.outgrew_estimate |= tenant.resident > tenant.expected;
            if tenant.outgrew_estimate {
                tenant.expected = tenant.largest + tenant.largest / 2;
            }
        }
    }

    fn post(&self, new: Option<u64>) -> Claim {
        let owed = self.tenants.values().map(|it| it.expected.saturating_sub(it.resident));
        let owed = owed.chain(new);
        let claim = Claim { jobs: owed.clone().count() as u64, bytes: owed.sum() };
        self.shared.ledger.as_ref().inspect(|ledger| ledger.post(claim));
        claim
    }

    fn others(&self) -> Claim {
        self.shared.ledger.as_ref().map(Ledger::others).unwrap_or_default()
    }
}

fn with_margin(peak: u64) -> u64 {
    peak + peak / 8
}

fn open_shared(path: &Path) -> Option<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path).ok()
}

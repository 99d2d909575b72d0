//! How many jobs may run now. A run always owns one slot, and borrows the others.

mod jobserver;
mod pool;

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};

use jobserver::Jobserver;
use offcc_locks::runtime_folders;
use pool::Pool;

const CAP_VARIABLE: &str = "OFFCC_JOBS";
/// Tells a nested offcc that its parent holds its first slot. The value is the folder of the pool
/// that enforces their shared `OFFCC_JOBS` limit, or is empty.
const PARENT_VARIABLE: &str = "OFFCC_INTERNAL_PARENT";

/// A source of slots beyond the run's own: a jobserver or a pool. Dropping it returns them.
trait SlotSource: Send {
    /// Tries to hold `count` slots in all, without blocking.
    fn borrow_up_to(&mut self, count: usize) -> bool;
    fn return_beyond(&mut self, count: usize);
    /// Lends the run's own slot to others, if it can, or takes it back.
    fn set_idle(&mut self, _is_idle: bool) {}
    /// Becomes readable when there may be a slot again.
    fn wakeup_fd(&self) -> BorrowedFd<'_>;
}

pub(crate) struct Slots {
    /// An extra job needs a slot from each. With none, jobs run one at a time.
    sources: Vec<Box<dyn SlotSource>>,
    refused_by: Option<usize>,
    descriptors_suffice_for: usize,
    cap: Option<(NonZeroUsize, PathBuf)>,
}

impl Slots {
    pub(crate) fn new(max_jobs: Option<NonZeroUsize>, private_folder: &Path) -> Result<Self> {
        let parent = env::var_os(PARENT_VARIABLE);
        let parent_cap_folder = parent.as_ref().filter(|folder| !folder.is_empty());
        let cap = max_jobs.into_iter().chain(cap_from_environment()?).min().map(|cap| {
            (cap, parent_cap_folder.map_or_else(|| private_folder.join(".cap"), PathBuf::from))
        });
        let mut sources: Vec<Box<dyn SlotSource>> = Vec::new();
        sources.extend(machine_source(parent.is_some()));
        if let Some((cap, folder)) = &cap {
            match Pool::join(folder, cap.get(), parent_cap_folder.is_some()) {
                Ok(pool) if !sources.is_empty() => sources.insert(0, Box::new(pool)),
                _ => sources.clear(),
            }
        }
        Ok(Self {
            sources,
            refused_by: None,
            descriptors_suffice_for: jobs_within_descriptor_limit(),
            cap,
        })
    }

    pub(crate) fn environment_for_children(&self) -> Vec<(&'static str, OsString)> {
        match &self.cap {
            Some((cap, folder)) => {
                vec![(CAP_VARIABLE, cap.to_string().into()), (PARENT_VARIABLE, folder.into())]
            }
            None => vec![(PARENT_VARIABLE, OsString::new())],
        }
    }

    pub(crate) fn has_descriptors_for(&mut self, jobs: usize) -> bool {
        self.refused_by = None;
        jobs <= self.descriptors_suffice_for.max(1)
    }

    /// Says whether all of the run's jobs have released their slots.
    pub(crate) fn set_idle(&mut self, is_idle: bool) {
        self.sources.iter_mut().for_each(|source| source.set_idle(is_idle));
    }

    /// Tries to hold slots for `jobs` jobs in all.
    pub(crate) fn reserve(&mut self, jobs: usize) -> bool {
        self.refused_by = None;
        if jobs <= 1 {
            return true;
        }
        self.set_idle(false);
        self.refused_by = self.sources.iter_mut().position(|source| !source.borrow_up_to(jobs - 1));
        self.refused_by.is_none() && !self.sources.is_empty()
    }

    /// Withdraws the latest request, so that [`Self::wakeup_fd`] returns `None`.
    pub(crate) fn cancel_request(&mut self) {
        self.refused_by = None;
    }

    pub(crate) fn release_beyond(&mut self, jobs: usize) {
        self.sources.iter_mut().for_each(|source| source.return_beyond(jobs.saturating_sub(1)));
    }

    /// Becomes readable when the source that refused the latest request may have a slot again.
    pub(crate) fn wakeup_fd(&self) -> Option<BorrowedFd<'_>> {
        self.refused_by.map(|index| self.sources[index].wakeup_fd())
    }
}

fn cap_from_environment() -> Result<Option<NonZeroUsize>> {
    let Some(value) = env::var_os(CAP_VARIABLE).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let value = value.to_string_lossy();
    let invalid = || format!("invalid value '{value}' in {CAP_VARIABLE}; expected 1 or more");
    value.parse().ok().with_context(invalid).map(Some)
}

/// A running job takes two descriptors.
fn jobs_within_descriptor_limit() -> usize {
    const FOR_OTHER_USES: u64 = 64;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(limit.saturating_sub(FOR_OTHER_USES) / 2).unwrap_or(usize::MAX)
}

fn machine_source(parent_holds_first: bool) -> Option<Box<dyn SlotSource>> {
    if let Some(jobserver) = Jobserver::from_environment() {
        return Some(Box::new(jobserver));
    }
    let processors = available_parallelism().map_or(1, NonZeroUsize::get);
    let pool = runtime_folders()
        .find_map(|folder| Pool::join(&folder, processors, parent_holds_first).ok());
    Some(Box::new(pool?))
}

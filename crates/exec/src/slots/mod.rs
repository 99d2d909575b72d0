//! Whether another job may start now: by the command's cap, a jobserver and the machine's pool.

mod jobserver;

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};

use crate::pool::{Limits, MACHINE, Pool, Share, now, pool_named};
use jobserver::Jobserver;

const CAP_VARIABLE: &str = "OFFCC_JOBS";
/// Tells a nested offcc that its parent holds its first slot. The value names the pool that enforces
/// their shared `OFFCC_JOBS` limit, or is empty.
const PARENT_VARIABLE: &str = "OFFCC_INTERNAL_PARENT";

pub(crate) struct Slots {
    started: u64,
    /// 1 in a nested run.
    held_by_parent: u64,
    /// With the name of its pool.
    cap: Option<(u64, OsString)>,
    jobserver: Option<Jobserver>,
    lacks_token: bool,
    /// Joined for the first job that needs a process, so that cache hits never wait.
    pools: Option<Pools>,
    descriptors_suffice_for: usize,
}

struct Pools {
    cap: Option<Pool>,
    machine: Option<Pool>,
}

impl Slots {
    pub(crate) fn new(max_jobs: Option<NonZeroUsize>, private_folder: &Path) -> Result<Self> {
        let parent = env::var_os(PARENT_VARIABLE);
        let cap = max_jobs.into_iter().chain(cap_from_environment()?).min();
        let name = parent.clone().filter(|it| !it.is_empty()).unwrap_or(private_folder.into());
        Ok(Self {
            started: now(),
            held_by_parent: parent.is_some().into(),
            cap: cap.map(|cap| (cap.get() as u64, name)),
            jobserver: Jobserver::from_environment(),
            lacks_token: false,
            pools: None,
            descriptors_suffice_for: jobs_within_descriptor_limit(),
        })
    }

    pub(crate) fn environment_for_children(&self) -> Vec<(&'static str, OsString)> {
        match &self.cap {
            Some((cap, name)) => {
                vec![(CAP_VARIABLE, cap.to_string().into()), (PARENT_VARIABLE, name.clone())]
            }
            None => vec![(PARENT_VARIABLE, OsString::new())],
        }
    }

    pub(crate) fn has_descriptors_for(&self, jobs: usize) -> bool {
        jobs <= self.descriptors_suffice_for.max(1)
    }

    /// Tries to hold `wanted`, which is one job more than the run has. Call [`Self::hold`] next.
    pub(crate) fn try_take(&mut self, wanted: Share, needs_memory: bool) -> bool {
        let (of_cap, of_machine) = self.shares(wanted);
        let started = self.started;
        let pools = self.pools.get_or_insert_with(|| Pools {
            cap: self.cap.as_ref().and_then(|(_, name)| Pool::join(pool_named(name), started)),
            machine: Pool::join(MACHINE.pool, started),
        });
        let is_within_cap = self.cap.as_ref().is_none_or(|&(cap, _)| {
            let limits = Limits { slots: Some(cap), bytes: None };
            let take = |pool: &mut Pool| of_cap.slots == 0 || pool.try_take(of_cap, limits);
            wanted.slots <= cap && pools.cap.as_mut().is_none_or(take)
        });
        let tokens = wanted.slots as usize - 1;
        self.lacks_token =
            is_within_cap && self.jobserver.as_mut().is_some_and(|it| !it.borrow_up_to(tokens));
        if !is_within_cap || self.lacks_token {
            pools.machine.iter_mut().for_each(Pool::leave_queue);
            return false;
        }
        let available = || MACHINE.memory.available();
        let limits = Limits {
            slots: (of_machine.slots > 0).then_some(MACHINE.cores),
            bytes: needs_memory.then_some(&available),
        };
        match &mut pools.machine {
            Some(pool) => pool.try_take(of_machine, limits),
            None => tokens == 0 || self.jobserver.is_some() && wanted.bytes <= available(),
        }
    }

    /// The run has no job to start.
    pub(crate) fn leave_queue(&mut self) {
        self.lacks_token = false;
        if let Some(Pools { cap, machine }) = &mut self.pools {
            cap.iter_mut().chain(machine).for_each(Pool::leave_queue);
        }
    }

    /// Returns all but `share`. Call it again within [`Self::pause`].
    pub(crate) fn hold(&mut self, share: Share) {
        let (of_cap, of_machine) = self.shares(share);
        if let Some(jobserver) = &mut self.jobserver {
            jobserver.return_beyond(share.slots.saturating_sub(1) as usize);
        }
        if let Some(Pools { cap, machine }) = &mut self.pools {
            cap.iter_mut().for_each(|pool| pool.hold(of_cap));
            machine.iter_mut().for_each(|pool| pool.hold(of_machine));
        }
    }

    /// What counts in the cap's pool and in the machine's. A jobserver's slots are not the machine's.
    fn shares(&self, share: Share) -> (Share, Share) {
        let [slots, demand] =
            [share.slots, share.demand].map(|it| it.saturating_sub(self.held_by_parent));
        let of_machine =
            Share { slots: if self.jobserver.is_some() { 0 } else { slots }, demand, ..share };
        (Share { slots, ..Share::default() }, of_machine)
    }

    pub(crate) fn machine_pool(&self) -> Option<&Pool> {
        self.pools.as_ref()?.machine.as_ref()
    }

    /// One becomes readable when the latest request may succeed.
    pub(crate) fn wakeup_fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let jobserver =
            self.jobserver.iter().filter(|_| self.lacks_token).map(Jobserver::wakeup_fd);
        let pools = self.pools.iter().flat_map(|pools| pools.cap.iter().chain(&pools.machine));
        jobserver.chain(pools.filter_map(Pool::wakeup_fd))
    }

    /// How long a run with no job may sleep.
    pub(crate) fn pause(&self) -> Option<Duration> {
        self.machine_pool().map(Pool::pause)
    }

    /// Waits for a turn to ask the compiler a question. Those are brief and come before the cache's
    /// hits, so they have a pool of their own, which only keeps hundreds from running at once.
    pub(crate) fn wait_to_query(
        &self,
        mut sleep: impl FnMut(Option<BorrowedFd<'_>>, Duration) -> Result<()>,
    ) -> Result<Option<Pool>> {
        let Some(mut pool) = Pool::join(pool_named((MACHINE.pool, "queries")), self.started) else {
            return Ok(None);
        };
        let one = Share { slots: 1, ..Share::default() };
        while !pool.try_take(one, Limits { slots: Some(2 * MACHINE.cores), bytes: None }) {
            pool.hold(Share::default());
            sleep(pool.wakeup_fd(), pool.pause())?;
        }
        pool.hold(one);
        Ok(Some(pool))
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

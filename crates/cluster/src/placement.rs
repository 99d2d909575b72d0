//! Chooses between this machine and the cluster, so that a small or slow cluster costs no time.
//!
//! Work is sent only while other jobs want its core, and few jobs wait in the server's queue at
//! once. When a core falls idle, it takes back work that it would finish sooner.

use std::time::{Duration, Instant};

use offcc_cache::Cache;
use offcc_exec::{Load, Semaphore};
use offcc_remote::Mode;

use crate::history::Times;
use crate::{Cluster, Workload};

pub(crate) const JOB_PERMITS: &str = "remote-jobs";
/// How many jobs may be on their way to a worker. If the server is prompt, a core can prepare many
/// in that time, and must not be given a long job of its own for want of a permit.
const QUEUED_PER_CORE: usize = 2;
const QUEUED_PER_CORE_IF_PROMPT: usize = 16;
/// A prompt server has started a job this long after it was sent.
const PROMPT: Duration = Duration::from_secs(2);
/// A core is also idle for a moment between two commands of a build.
const LEAST_IDLE_TIME: Duration = Duration::from_millis(100);
/// Work is quicker remotely if it takes less than this share of its local time, which varies.
const CLEARLY_QUICKER: f32 = 0.8;

/// The right to send one workload.
pub struct Turn {
    pub(crate) work: Workload,
    pub(crate) started: Instant,
    /// One of `OFFCC_REMOTE_JOBS`.
    pub(crate) job_permit: Option<Semaphore>,
    /// Held until a worker has started the work.
    queue_permit: Option<Semaphore>,
    is_late: bool,
    idle_since: Option<Instant>,
}

/// What is expected of some work, in seconds.
#[derive(Clone, Copy)]
struct Forecast {
    local: f32,
    remote: f32,
    /// Whether it rests on this very work's earlier runs.
    is_measured: bool,
}

impl Turn {
    /// Leaves the local work so far out of the remote time.
    pub fn restart_clock(&mut self) {
        self.started = Instant::now();
    }
}

impl Cluster {
    /// Whether jobs may run remotely at all.
    pub fn executes(&self) -> bool {
        self.config.mode == Mode::Execute
    }

    /// Whether all work is sent, whatever its time and this machine's load.
    pub fn is_forced(&self) -> bool {
        self.config.force
    }

    /// `None` if `work` is to run locally. This never waits.
    pub fn turn(&self, cache: &Cache, work: Workload) -> Option<Turn> {
        if !self.executes() || self.is_local_only.get() {
            return None;
        }
        let (mut job_permit, mut queue_permit) = (None, None);
        if !self.config.force {
            let load = work.is_long(cache).then(Load::now)?;
            if !self.forecast(cache, &work).favours_sending(&load) {
                return None;
            }
            let take = |name, count| Semaphore::take(name, count, Duration::ZERO);
            let is_prompt = self.recall_recent(cache, "prompt").unwrap_or(false);
            let per_core = if is_prompt { QUEUED_PER_CORE_IF_PROMPT } else { QUEUED_PER_CORE };
            queue_permit = Some(take("remote-queue", per_core * load.cores)?);
            job_permit = Some(take(JOB_PERMITS, self.config.jobs)?);
        }
        let started = Instant::now();
        self.is_up(cache).then_some(Turn {
            work,
            started,
            job_permit,
            queue_permit,
            is_late: false,
            idle_since: None,
        })
    }

    /// Gives up the place in the queue once the work `has_started`, and notes whether that was prompt.
    pub(crate) fn follow_queue(&self, cache: &Cache, turn: &mut Turn, has_started: bool) {
        let is_late = turn.started.elapsed() > PROMPT;
        if turn.queue_permit.is_some() && (has_started || is_late && !turn.is_late) {
            self.remember_recent(cache, "prompt", !is_late);
        }
        turn.is_late = is_late;
        turn.queue_permit.take_if(|_| has_started);
    }

    /// Whether to give up on the server and run here. `running` is how long a worker has had the work.
    pub(crate) fn takes_back(
        &self,
        cache: &Cache,
        turn: &mut Turn,
        running: Option<Duration>,
    ) -> bool {
        let has_idle_core = || {
            let load = Load::now();
            load.jobs < load.cores
        };
        if self.config.force || !has_idle_core() {
            turn.idle_since = None;
            return false;
        }
        let waited = turn.started.elapsed().as_secs_f32();
        if turn.idle_since.get_or_insert_with(Instant::now).elapsed() < LEAST_IDLE_TIME
            || !self
                .forecast(cache, &turn.work)
                .favours_taking_back(waited, running.map(|it| it.as_secs_f32()))
        {
            return false;
        }
        // This job counts in the load only once it has asked for a slot. Until then no other may
        // claim the same core.
        let permit = Semaphore::take("remote-take-back", 1, Duration::ZERO);
        self.take_back_permit.replace(permit.filter(|_| has_idle_core()));
        self.take_back_permit.borrow().is_some()
    }

    fn forecast(&self, cache: &Cache, work: &Workload) -> Forecast {
        let Times { local, remote, last } = work.times(cache);
        let expected = work.expected_time(cache).unwrap_or(work.least_time.as_secs_f32());
        let (local, slowdown) = (local.unwrap_or(expected), self.slowdown(cache));
        // The work's own remote time may be from a build in which the server was less busy.
        let remote = match remote {
            Some(remote) if slowdown < 2.0 => remote,
            _ => remote.unwrap_or(0.0).max(local * slowdown),
        };
        Forecast { local, remote, is_measured: last.is_some() }
    }
}

impl Forecast {
    fn is_quicker_remotely(self) -> bool {
        self.remote < CLEARLY_QUICKER * self.local
    }

    /// The jobs that are here now take `jobs / cores` rounds, and the result must be back by then.
    fn favours_sending(self, load: &Load) -> bool {
        let rounds = load.jobs as f32 / load.cores as f32;
        self.is_quicker_remotely() || rounds > 1.0 && self.remote <= self.local * rounds
    }

    fn favours_taking_back(self, waited: f32, running: Option<f32>) -> bool {
        match running {
            None => !self.is_quicker_remotely() || waited + self.remote > self.local,
            // Work with no time of its own may simply be the build's longest, and nearly done.
            Some(time) => {
                self.remote - time > 1.5 * self.local
                    || self.is_measured && time > 2.0 * self.remote.max(self.local)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remotely(remote: f32) -> Forecast {
        Forecast { local: 10.0, remote, is_measured: true }
    }

    #[test]
    fn work_goes_if_its_core_is_wanted_and_it_would_be_back_in_time() {
        let goes = |remote, jobs| remotely(remote).favours_sending(&Load { jobs, cores: 4 });
        assert!(!goes(10.0, 4) && goes(10.0, 5));
        assert!(!goes(30.0, 11) && goes(30.0, 12));
        assert!(goes(5.0, 1) && !goes(9.0, 1));
    }

    #[test]
    fn an_idle_core_takes_back_work_that_is_queued_slow_or_overdue() {
        assert!(remotely(10.0).favours_taking_back(0.0, None));
        assert!(!remotely(5.0).favours_taking_back(4.0, None));
        assert!(remotely(5.0).favours_taking_back(6.0, None));
        let after = |forecast: Forecast, time| forecast.favours_taking_back(time, Some(time));
        assert!(after(remotely(40.0), 1.0) && !after(remotely(40.0), 35.0));
        assert!(!after(remotely(11.0), 0.0) && after(remotely(11.0), 23.0));
        assert!(!after(Forecast { is_measured: false, ..remotely(11.0) }, 23.0));
    }
}

//! Builds preambles in a background process, so that no compile waits for one.
//!
//! The process runs at idle priority. During a build of several sources it would then get no time,
//! although the build's remaining sources would gain most. So in that case it runs at normal
//! priority, for as long as some compile is parsing headers for want of a preamble.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use offcc_cache::{Cache, Digest, Lock};
use offcc_job::Strategy;
use offcc_worker::ResolvedJob;
use offcc_worker::background::{self, Background, Priority};

use crate::pass::Pass;
use crate::preamble::Finder;
use crate::workspace::Workspace;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After this many polls in a row find no such compile, the build has ended.
const QUIET_POLLS: usize = 5;

/// Names the lock that each such compile shares.
fn demand_lock() -> Digest {
    Digest::of("a compile wants a preamble")
}

/// A pass that could use a preamble which is yet to be built.
pub(crate) struct Demand<'a> {
    background: &'a Background,
    priority: Priority,
    _lock: Option<Lock>,
}

impl<'a> Demand<'a> {
    /// For a build of several sources, this starts the preamble at once.
    pub(crate) fn announce(
        cache: &Cache,
        finder: &Finder,
        background: &'a Background,
        priority: Priority,
    ) -> Self {
        let demand = Self { background, priority, _lock: cache.lock_shared(demand_lock()) };
        if priority == Priority::Normal {
            demand.start(cache, finder);
        }
        demand
    }

    /// For one source it starts only now, so that the compile has had the machine to itself.
    pub(crate) fn after_success(self, cache: &Cache, finder: &Finder) {
        if self.priority == Priority::Idle {
            self.start(cache, finder);
        }
    }

    fn start(&self, cache: &Cache, finder: &Finder) {
        if !cache.is_locked(finder.lock_name(cache, self.priority)) {
            // Without the process, later compiles are only slower.
            let _ = self.background.start(finder.job(), self.priority);
        }
    }
}

/// The work of the background process. The private folder of `job` is that process's own.
/// `wait_for_turn` limits how many such processes work at once.
pub fn build_preamble<Permit: Send + 'static>(
    cache: &mut Cache,
    job: &ResolvedJob,
    priority: Priority,
    wait_for_turn: impl FnOnce() -> Option<Permit>,
) -> Option<()> {
    let Strategy::ClangPass { tags, preambles } = &job.strategy else { return None };
    let pass = Pass::of(job, tags).ok()?;
    let workspace = Workspace::new(&pass, &job.task()).ok()?;
    let finder = workspace.finder(&pass, *preambles).ok()?;
    // A process at idle priority may be getting no time, so it does not keep the other kind out.
    let idle_lock = cache.try_lock(finder.lock_name(cache, Priority::Idle));
    let _idle_permit = if priority == Priority::Normal {
        let lock = cache.try_lock(finder.lock_name(cache, Priority::Normal))?;
        let own_cache = Cache::new(cache.config().clone());
        // The channel holds the permit, which is thus given up with the normal priority.
        let (sender, receiver) = mpsc::channel();
        let watch = move || yield_when_build_ends(&own_cache, (lock, receiver));
        thread::Builder::new().spawn(watch).ok()?;
        let _ = sender.send(wait_for_turn()?);
        None
    } else {
        idle_lock.as_ref()?;
        Some(wait_for_turn()?)
    };
    finder.build_longest_worthwhile(cache, workspace.scratch.path(), priority);
    Some(())
}

fn yield_when_build_ends<Held>(cache: &Cache, _held_at_normal_priority: Held) {
    let mut quiet_polls = 0;
    while quiet_polls < QUIET_POLLS {
        thread::sleep(POLL_INTERVAL);
        quiet_polls = if cache.is_locked(demand_lock()) { 0 } else { quiet_polls + 1 };
    }
    background::lower_priority();
}

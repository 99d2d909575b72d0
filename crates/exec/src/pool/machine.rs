//! The part of the machine that this process may use, and how busy it is.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::{env, fs};

use rustix::thread::sched_getaffinity;

use super::available::MemoryLimits;
use super::table::{Table, now};

pub(crate) static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::new);

pub(crate) struct Machine {
    /// Processes share a pool if they share their cores and their limit on memory. So two of a batch
    /// system's allocations on one node have a pool each.
    pub(crate) pool: u64,
    pub(crate) cores: u64,
    pub(crate) memory: MemoryLimits,
}

impl Machine {
    fn new() -> Self {
        let (cores, memory) = (available_parallelism().map_or(1, usize::from), MemoryLimits::new());
        let boot = fs::read("/proc/sys/kernel/random/boot_id").ok();
        let (processors, allocation) = (sched_getaffinity(None).ok(), env::var_os("SLURM_JOB_ID"));
        let pool = pool_named((boot, allocation, processors, cores, memory.limiting_cgroup()));
        Self { pool, cores: cores as u64, memory }
    }
}

pub(crate) fn pool_named(name: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}

/// How much work the user's commands have for this machine's cores.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The jobs that hold a slot or are ready for one.
    pub jobs: usize,
    pub cores: usize,
}

impl Load {
    pub fn now() -> Self {
        let (records, now) = (Table::open().map(|table| table.read()).unwrap_or_default(), now());
        let current = records.iter().filter(|it| it.pool == MACHINE.pool && it.expires >= now);
        let jobs = current.fold(0, |sum: u64, record| sum.saturating_add(record.share.demand));
        Self { jobs: jobs as usize, cores: MACHINE.cores as usize }
    }
}

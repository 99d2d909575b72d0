//! The file in which each of the user's runs says what it holds and what it waits for.
//!
//! Record N is written only by the process that has locked byte N, so no run ever waits to write.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::off_t;
use offcc_locks::{self as locks, ALL_BYTES, ensure_private, runtime_folders};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Resource, getrlimit};

use crate::fifo::open_fifo;

const FIELDS: usize = 11;
const RECORD_SIZE: usize = FIELDS * 8;

/// What a run holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) slots: u64,
    /// The jobs that hold a slot or are ready for one.
    pub(crate) demand: u64,
    /// The running jobs that have reserved memory.
    pub(crate) jobs: u64,
    /// What they have yet to allocate.
    pub(crate) bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    /// Tells the pools in the file apart.
    pub(super) pool: u64,
    pub(super) pid: u64,
    /// When the run began. Older runs go first.
    pub(super) started: u64,
    /// The record counts until then, so a run that is stuck or frozen blocks nobody.
    pub(super) expires: u64,
    pub(super) share: Share,
    pub(super) is_waiting: bool,
    pub(super) needs_slot: bool,
    pub(super) lacks_memory: bool,
}

pub(super) struct Table {
    folder: PathBuf,
    file: File,
}

impl Table {
    pub(super) fn open() -> Option<Self> {
        runtime_folders().find_map(|folder| {
            ensure_private(&folder).ok()?;
            Self::open_in(folder)
        })
    }

    pub(super) fn open_in(folder: PathBuf) -> Option<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(folder.join("pool")).ok()?;
        // This fails where the file system has no locks.
        locks::held_by_others(&file, 0..1).ok()?;
        Some(Self { folder, file })
    }

    /// Locks a record that no live process has.
    pub(super) fn claim_record(&self) -> Option<off_t> {
        let (records, now) = (self.read(), now());
        let looks_free = |&at: &off_t| records.get(at as usize).is_none_or(|it| it.expires < now);
        let number = locks::lock_first_free_byte(&self.file, ALL_BYTES.filter(looks_free)).ok()?;
        // A write beyond `ulimit -f` would kill this process.
        let limit = getrlimit(Resource::Fsize).current;
        limit.is_none_or(|limit| offset(number + 1) <= limit).then_some(number)
    }

    pub(super) fn read(&self) -> Vec<Record> {
        let length = self.file.metadata().map_or(0, |file| file.len().min(offset(ALL_BYTES.end)));
        let mut bytes = vec![0; length as usize];
        let _ = self.file.read_exact_at(&mut bytes, 0);
        bytes.as_chunks().0.iter().map(Record::decode).collect()
    }

    pub(super) fn write(&self, number: off_t, record: &Record) {
        let fields = record.fields().map(u64::to_le_bytes);
        let _ = self.file.write_all_at(fields.as_flattened(), offset(number));
    }

    /// Whether the record's process is neither dead nor stopped. That is known sooner than its expiry.
    pub(super) fn is_running(&self, number: off_t, record: &Record) -> bool {
        let is_stopped = || {
            let stat = fs::read(format!("/proc/{}/stat", record.pid)).unwrap_or_default();
            stat.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" T"))
        };
        locks::held_by_others(&self.file, number..number + 1).is_ok_and(|held| !held.is_empty())
            && !is_stopped()
    }

    /// A fifo that becomes readable when another run [wakes](Self::wake) this record's.
    pub(super) fn open_wakeups(&self, number: off_t) -> Option<File> {
        let _ = mkfifoat(CWD, self.fifo(number), Mode::RUSR | Mode::WUSR);
        open_fifo(&self.fifo(number))
    }

    pub(super) fn wake(&self, number: off_t) {
        // If the fifo is full, it is already readable.
        let _ = open_fifo(&self.fifo(number)).map(|mut fifo| fifo.write(b"."));
    }

    fn fifo(&self, number: off_t) -> PathBuf {
        self.folder.join(format!("wake-{number}"))
    }
}

impl Record {
    fn fields(&self) -> [u64; FIELDS] {
        let Self { pool, pid, started, expires, .. } = *self;
        let Share { slots, demand, jobs, bytes } = self.share;
        let [waits, slot, memory] =
            [self.is_waiting, self.needs_slot, self.lacks_memory].map(u64::from);
        [pool, pid, started, expires, slots, demand, jobs, bytes, waits, slot, memory]
    }

    fn decode(bytes: &[u8; RECORD_SIZE]) -> Self {
        let fields: [_; FIELDS] =
            std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]));
        let [pool, pid, started, expires, slots, demand, jobs, bytes, flags @ ..] = fields;
        let [is_waiting, needs_slot, lacks_memory] = flags.map(|flag| flag != 0);
        let share = Share { slots, demand, jobs, bytes };
        Self { pool, pid, started, expires, share, is_waiting, needs_slot, lacks_memory }
    }
}

impl Share {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            slots: self.slots.saturating_add(other.slots),
            demand: self.demand.saturating_add(other.demand),
            jobs: self.jobs.saturating_add(other.jobs),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

/// In nanoseconds, on a clock that all processes share and nobody sets.
pub(crate) fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn offset(number: off_t) -> u64 {
    number as u64 * RECORD_SIZE as u64
}

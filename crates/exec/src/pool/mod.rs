//! Slots and memory that the user's runs share, and the queue in which they wait for them.
//!
//! There is no server and no lock to wait for. A run writes down what it wants, then reads the
//! others' records, and steps back if the sum does not fit. One that frees something wakes only the
//! first in the queue, so a waiting run costs nothing, however many there are.

mod available;
mod machine;
mod table;

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;
use std::{mem, process};

use libc::off_t;

pub(crate) use available::{ALL_MEMORY, field};
pub use machine::Load;
pub(crate) use machine::{MACHINE, pool_named};
use table::{Record, Table};
pub(crate) use table::{Share, now};

/// A killed run wakes nobody, so waiting runs also look by themselves: the first in the queue this
/// often, and the others less often with each place.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How late a run may be in renewing its record.
const GRACE: Duration = Duration::from_secs(5);

/// What all runs together may hold. `None` is no limit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limits<'a> {
    pub(crate) slots: Option<u64>,
    /// Gives the memory that is available now.
    pub(crate) bytes: Option<&'a dyn Fn() -> u64>,
}

/// One run's place in a pool. Dropping it frees what the run holds.
pub(crate) struct Pool {
    table: Table,
    number: off_t,
    own: Record,
    wakeups: Option<File>,
    /// How many runs were ahead in the queue.
    place: u32,
    /// Whether another run may be able to go on now.
    must_wake: bool,
}

type Others = Vec<(off_t, Record)>;

impl Pool {
    /// `None` if there is no folder for it.
    pub(crate) fn join(pool: u64, started: u64) -> Option<Self> {
        Self::join_in(Table::open()?, pool, started)
    }

    fn join_in(table: Table, pool: u64, started: u64) -> Option<Self> {
        let own = Record { pool, pid: process::id().into(), started, ..Record::default() };
        let number = table.claim_record()?;
        Some(Self { table, number, own, wakeups: None, place: 0, must_wake: false })
    }

    /// Holds `wanted` in place of its share, if it is this run's turn and that is within `limits`.
    /// Otherwise the run is now in the queue. Call [`Self::hold`] before sleeping.
    pub(crate) fn try_take(&mut self, wanted: Share, limits: Limits) -> bool {
        if self.wakeups.is_none() {
            self.wakeups = self.table.open_wakeups(self.number);
        }
        let _ = self.wakeups.as_mut().map(|fifo| fifo.read_to_end(&mut Vec::new()));
        (self.own.is_waiting, self.own.needs_slot) = (true, limits.slots.is_some());
        self.own.share.demand = wanted.demand;
        self.publish();
        let (waiting, mut others) = (self.own, self.others());
        let ahead = others.iter().filter(|(at, other)| self.is_behind(*at, other));
        let is_first = !ahead.clone().any(|(at, other)| self.table.is_running(*at, other));
        self.place = if is_first { 0 } else { ahead.count() as u32 };
        self.own.lacks_memory = false;
        if !is_first || !self.fits(wanted, limits, &mut others) {
            return false;
        }
        // Another run may have done the same meanwhile. Then at least one of the two sees the other.
        self.own = Record { share: wanted, is_waiting: false, ..self.own };
        self.publish();
        self.must_wake = true;
        let fits = self.fits(wanted, limits, &mut self.others());
        if !fits {
            self.own = Record { lacks_memory: self.own.lacks_memory, ..waiting };
            self.publish();
        }
        fits
    }

    /// A run that needs no slot passes those that wait only for one.
    fn is_behind(&self, number: off_t, other: &Record) -> bool {
        other.is_waiting
            && (other.started, number) < (self.own.started, self.number)
            && (self.own.needs_slot || !other.needs_slot || other.lacks_memory)
    }

    fn fits(&mut self, wanted: Share, limits: Limits, others: &mut Others) -> bool {
        let check = |others: &Others| {
            let all = wanted.plus(sum(others));
            let has_slot = limits.slots.is_none_or(|slots| all.slots <= slots);
            // One job always runs, or none ever would.
            let lacks_memory =
                || all.jobs > 1 && limits.bytes.is_some_and(|free| all.bytes > free());
            (has_slot, has_slot && lacks_memory())
        };
        let mut verdict = check(others);
        if verdict != (true, false) {
            others.retain(|(at, it)| {
                it.share.slots + it.share.jobs + it.share.bytes.min(1) > 0
                    && self.table.is_running(*at, it)
            });
            verdict = check(others);
        }
        self.own.lacks_memory = verdict.1;
        verdict == (true, false)
    }

    pub(crate) fn leave_queue(&mut self) {
        self.must_wake |= mem::take(&mut self.own.is_waiting);
        (self.own.lacks_memory, self.place) = (false, 0);
    }

    /// Says what the run holds now. Call it again within [`Self::pause`].
    pub(crate) fn hold(&mut self, share: Share) {
        let before = mem::replace(&mut self.own.share, share);
        self.publish();
        if mem::take(&mut self.must_wake) || share.slots < before.slots || share.jobs < before.jobs
        {
            self.wake_first();
        }
    }

    fn wake_first(&self) {
        let mut queue = self.others();
        queue.retain(|(_, other)| other.is_waiting);
        queue.sort_unstable_by_key(|(number, other)| (other.started, *number));
        for needs_slot in [true, false] {
            let mut alike = queue.iter().filter(|(_, other)| other.needs_slot == needs_slot);
            if let Some((number, first)) = alike.find(|(at, it)| self.table.is_running(*at, it))
                && !(self.own.is_waiting
                    && self.own.needs_slot == needs_slot
                    && self.own.started < first.started)
            {
                self.table.wake(*number);
            }
        }
    }

    /// While the run is in the queue, this becomes readable when it may be its turn.
    pub(crate) fn wakeup_fd(&self) -> Option<BorrowedFd<'_>> {
        self.wakeups.as_ref().filter(|_| self.own.is_waiting).map(File::as_fd)
    }

    /// How long the run may sleep.
    pub(crate) fn pause(&self) -> Duration {
        (SHORTEST_PAUSE * self.place.saturating_mul(4).max(1)).min(LONGEST_PAUSE)
    }

    pub(crate) fn held_by_others(&self) -> Share {
        sum(&self.others())
    }

    /// The jobs of the runs that began after this one.
    pub(crate) fn younger_jobs(&self) -> u64 {
        let mut others = self.others();
        others.retain(|(at, it)| {
            it.share.jobs > 0 && it.started > self.own.started && self.table.is_running(*at, it)
        });
        sum(&others).jobs
    }

    pub(crate) fn another_lacks_memory(&self) -> bool {
        self.others().iter().any(|(_, other)| other.lacks_memory)
    }

    fn publish(&mut self) {
        self.own.expires = now() + (self.pause() + GRACE).as_nanos() as u64;
        self.table.write(self.number, &self.own);
    }

    fn others(&self) -> Others {
        let (records, now) = ((0..).zip(self.table.read()), now());
        let counts = |record: &Record| record.pool == self.own.pool && record.expires >= now;
        records.filter(|(number, record)| *number != self.number && counts(record)).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.table.write(self.number, &Record::default());
        if mem::take(&mut self.own.is_waiting)
            || self.must_wake
            || self.own.share != Share::default()
        {
            self.wake_first();
        }
    }
}

fn sum(records: &Others) -> Share {
    records.iter().fold(Share::default(), |sum, (_, record)| sum.plus(record.share))
}

#[cfg(test)]
mod tests;

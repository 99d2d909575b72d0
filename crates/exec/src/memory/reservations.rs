//! A shared file in which each of the user's runs reserves the memory that its jobs still need.
//!
//! Record N counts only while byte N is locked, so a killed run's reservation lapses.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use libc::off_t;
use offcc_locks::{self as locks, ALL_BYTES};

#[derive(Clone, Copy, Default)]
pub(super) struct Reservation {
    pub(super) jobs: u64,
    pub(super) bytes: u64,
}

pub(super) struct Reservations {
    file: File,
    own: off_t,
}

impl Reservations {
    pub(super) fn join(folder: &Path) -> Option<Self> {
        let file = super::open_shared(&folder.join("claims"))?;
        let reservations = Self { own: locks::lock_first_free_byte(&file, ALL_BYTES).ok()?, file };
        reservations.publish(Reservation::default());
        Some(reservations)
    }

    pub(super) fn publish(&self, reservation: Reservation) {
        let record = [reservation.jobs, reservation.bytes].map(u64::to_le_bytes);
        let _ = self.file.write_all_at(record.as_flattened(), offset(self.own));
    }

    pub(super) fn others(&self) -> Reservation {
        let mut sum = Reservation::default();
        for number in locks::held_by_others(&self.file, ALL_BYTES).unwrap_or_default() {
            let mut record = [[0; 8]; 2];
            let _ = self.file.read_exact_at(record.as_flattened_mut(), offset(number));
            let [jobs, bytes] = record.map(u64::from_le_bytes);
            sum.jobs = sum.jobs.saturating_add(jobs);
            sum.bytes = sum.bytes.saturating_add(bytes);
        }
        sum
    }
}

fn offset(number: off_t) -> u64 {
    number as u64 * 16
}

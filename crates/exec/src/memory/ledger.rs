//! Where each of the user's runs says how much its jobs have yet to take.
//!
//! A run's record counts only while it holds the lock of that number, so a killed run owes nothing.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use libc::off_t;
use offcc_locks::{self as locks, ALL_BYTES};

#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    pub(super) jobs: u64,
    pub(super) bytes: u64,
}

pub(super) struct Ledger {
    file: File,
    own: off_t,
}

impl Ledger {
    pub(super) fn join(folder: &Path) -> Option<Self> {
        let file = super::open_shared(&folder.join("claims"))?;
        let ledger = Self { own: locks::lock_first_free_byte(&file, ALL_BYTES).ok()?, file };
        ledger.post(Claim::default());
        Some(ledger)
    }

    pub(super) fn post(&self, claim: Claim) {
        let record = [claim.jobs, claim.bytes].map(u64::to_le_bytes);
        let _ = self.file.write_all_at(record.as_flattened(), offset(self.own));
    }

    pub(super) fn others(&self) -> Claim {
        let mut sum = Claim::default();
        for number in locks::held_by_others(&self.file, ALL_BYTES).unwrap_or_default() {
            let mut record = [[0; 8]; 2];
            let _ = self.file.read_exact_at(record.as_flattened_mut(), offset(number));
            let [jobs, bytes] = record.map(u64::from_le_bytes);
            (sum.jobs, sum.bytes) =
                (sum.jobs.saturating_add(jobs), sum.bytes.saturating_add(bytes));
        }
        sum
    }
}

fn offset(number: off_t) -> u64 {
    number as u64 * 16
}

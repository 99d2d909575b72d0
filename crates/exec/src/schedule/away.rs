//! Counts jobs out when they leave, and in again when there is room.

use super::Schedule;
use crate::leave::Whereabouts;

impl Schedule<'_> {
    /// How many running jobs hold a slot.
    pub(super) fn present(&self) -> usize {
        self.running.values().filter(|job| job.door.whereabouts == Whereabouts::Here).count()
    }

    pub(super) fn first_returning(&self) -> Option<usize> {
        let mut jobs = self.running.iter();
        jobs.find(|(_, job)| job.door.whereabouts == Whereabouts::Returning).map(|(&at, _)| at)
    }

    /// Returns whether no job is left waiting to come back.
    pub(super) fn attend_doors(&mut self) -> bool {
        for (&index, job) in &mut self.running {
            job.door.listen();
            if matches!(job.door.whereabouts, Whereabouts::Away | Whereabouts::Returning) {
                self.memory.release(index, 0, false);
            }
        }
        while let Some(index) = self.first_returning() {
            let (job, present) = (&self.plan.jobs()[index], self.present());
            let bytes = self.memory.estimate(job);
            if !self.slots.reserve(present + 1) || present > 0 && !self.memory.claim(bytes) {
                return false;
            }
            let running = self.running.get_mut(&index).expect("it runs");
            self.memory.admit(index, job, running.process.id(), bytes);
            running.door.let_in();
        }
        true
    }
}

//! Releases a job's slot and memory while it waits for a server or a late input, and grants them again on request.

use super::Schedule;
use crate::channel::SlotState;

impl Schedule<'_> {
    /// How many running jobs hold a slot.
    pub(super) fn slots_held(&self) -> usize {
        self.running.values().filter(|job| job.process.channel.slot == SlotState::Held).count()
    }

    pub(super) fn first_slot_request(&self) -> Option<usize> {
        let mut jobs = self.running.iter();
        let request = jobs.find(|&(&index, job)| {
            job.process.channel.slot == SlotState::Requested && !self.queue.lacks_late_input(index)
        });
        request.map(|(&index, _)| index)
    }

    /// Returns whether no running job is left waiting for a slot.
    pub(super) fn update_leases(&mut self) -> bool {
        for (&index, job) in &self.running {
            if matches!(job.process.channel.slot, SlotState::Released | SlotState::Requested) {
                self.memory.release(index, 0, false);
            }
        }
        while let Some(index) = self.first_slot_request() {
            let (job, held) = (&self.plan.jobs()[index], self.slots_held());
            let bytes = self.memory.estimate(job);
            if !self.slots.reserve(held + 1) || held > 0 && !self.memory.try_reserve(bytes) {
                return false;
            }
            let process = &mut self.running.get_mut(&index).expect("it runs").process;
            self.memory.track(index, job, process.id(), bytes);
            process.channel.grant_slot();
        }
        true
    }
}

//! What the run holds of slots and memory. A worker gives its own up while it waits for a server or a
//! late input, and when its outputs are written.

use offcc_job::Artifact;

use super::Schedule;
use crate::channel::SlotState;
use crate::memory::Phase;
use crate::pool::Share;

impl Schedule<'_> {
    pub(super) fn share(&self) -> Share {
        let held = self.running.values().filter(|it| it.process.channel.slot == SlotState::Held);
        let slots = held.count() as u64;
        let ready = self.queue.ready_count() + self.retries.len() + self.slot_requests().count();
        Share { slots, demand: slots + ready as u64, ..self.memory.share() }
    }

    /// Tries to get a slot, and `bytes` of memory, for one more job.
    pub(super) fn admit(&mut self, bytes: u64) -> bool {
        self.memory.measure();
        let job = Share { slots: 1, demand: 1, jobs: (bytes > 0).into(), bytes };
        self.slots.try_take(self.share().plus(job), bytes > 0)
    }

    fn slot_requests(&self) -> impl Iterator<Item = usize> {
        let requests = self.running.iter().filter(|&(&index, job)| {
            job.process.channel.slot == SlotState::Requested && !self.queue.lacks_late_input(index)
        });
        requests.map(|(&index, _)| index)
    }

    /// Returns whether no running job is left waiting for a slot.
    pub(super) fn update_leases(&mut self) -> bool {
        for (&index, running) in &self.running {
            match running.process.channel.slot {
                SlotState::Held => {}
                SlotState::Done => self.memory.set_phase(index, Phase::Done),
                _ if running.is_early => self.memory.set_phase(index, Phase::Held),
                SlotState::Released | SlotState::Requested => {
                    self.memory.release(index, 0, false);
                }
            }
            // Its temporaries stay until it has stored them. Other outputs are published only then.
            let job = &self.plan.jobs()[index];
            let is_temporary = |id| matches!(self.plan.artifact(id), Artifact::Temporary { .. });
            if running.process.channel.first_reply.is_some()
                && !job.policy.may_write_side_files
                && job.outputs().into_iter().all(is_temporary)
            {
                self.queue.mark_done(index);
            }
        }
        loop {
            let Some(index) = self.slot_requests().next() else { return true };
            let job = &self.plan.jobs()[index];
            // A job that was held has kept its reservation, and asks only whether that still fits.
            let is_early = self.running[&index].is_early;
            let bytes = if is_early { 1 } else { self.memory.estimate(job) };
            if !self.admit(bytes) {
                return false;
            }
            let process = &mut self.running.get_mut(&index).expect("it runs").process;
            match is_early {
                true => self.memory.set_phase(index, Phase::Running),
                false => self.memory.track(index, job, process.id(), bytes),
            }
            process.channel.grant_slot();
        }
    }
}

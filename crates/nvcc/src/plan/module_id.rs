//! Lets `cicc` run beside `cudafe++`.
//!
//! `cicc` waits only for the [module ID](crate::module_id). It can make one in the same way as
//! `cudafe++`, and a later job checks that they agree.

use bstr::ByteSlice;
use offcc_job::{Access, Arg, ArtifactId, Job, NvccStep, Strategy};

use super::{Fallback, Order, Planner};
use crate::helper::Helper;
use crate::steps::{MAKES_MODULE_ID, MODULE_ID, Step, Tool, temporary_name};

impl<'a> Planner<'a> {
    /// A source with no external definition gets a random ID. That is found out at once, and not
    /// after `cicc` has done all its work.
    pub(super) fn add_cudafe(&mut self, step: &'a Step<'a>, job: Job) {
        self.push(job);
        if let Some(path) = self.guessed_id(step) {
            let verdict = self.plan.add_temporary("stable");
            let args = vec![Arg::Writes(verdict), Arg::Reads(self.files[path])];
            let job = self.helper_job(Helper::CheckModuleId, "checking the module ID", step, args);
            self.push_check(job.with_cost(1000), self.cicc_waits());
        }
    }

    /// One source may be compiled into two objects of a program, and their random IDs must differ.
    pub(super) fn key_random_id_on_outputs(&self, step: &Step<'a>, job: &mut Job) {
        let Some(cache) = job.policy.cache.as_mut().filter(|_| step.has(MAKES_MODULE_ID)) else {
            return;
        };
        let outputs = self.steps.all.iter().flat_map(|step| step.paths(Access::Write));
        let outputs = outputs.filter(|path| temporary_name(path).is_none()).map(ByteSlice::as_bstr);
        let owner = format!("for {:?}", Vec::from_iter(outputs));
        if self.guessed_id(step).is_some() {
            job.strategy = Strategy::Nvcc(NvccStep::Cudafe { owner: Some(owner) });
        } else {
            cache.key_extras.push(owner);
            cache.depends_on_folder = true;
        }
    }

    pub(super) fn start_beside_cudafe(&mut self, step: &'a Step<'a>, job: &mut Job) {
        let Some(path) = self.guessed_id(step) else { return };
        let own = self.add_copy(step, path);
        job.command.replace(&Arg::Reads(self.files[path]), &Arg::Writes(own));
        job.command.args.push(Arg::text(MAKES_MODULE_ID));
    }

    /// All device code passes through `fatbinary`, so that waits for the returned file.
    pub(super) fn check_module_ids(&mut self, fatbinary: &Step) -> Option<ArtifactId> {
        let is_cudafe = |step: &&Step| step.tool == Tool::Cudafe && step.source == fatbinary.source;
        let path = self.guessed_id(self.steps.all.iter().find(is_cudafe)?)?;
        self.check_copies(path, "comparing the module IDs", fatbinary, self.cicc_waits())
    }

    /// The module ID that `step` writes or reads, if it is `cudafe++`'s and `cicc` need not wait.
    fn guessed_id(&self, step: &Step<'a>) -> Option<&'a [u8]> {
        let path = step.value(MODULE_ID).filter(|_| !self.order.cicc_waits_for_cudafe)?;
        let is_packaged = |it: &Step| it.tool == Tool::Fatbinary && it.source == step.source;
        (self.steps.producer(path)?.tool == Tool::Cudafe && self.steps.all.iter().any(is_packaged))
            .then_some(path)
    }

    fn cicc_waits(&self) -> Fallback {
        Fallback::Replan(Order { cicc_waits_for_cudafe: true, ..self.order })
    }
}

//! Lets `cicc` run beside `cudafe++`.
//!
//! `cicc` waits only for the module ID, which `cudafe++` makes of the source's path and its first
//! external definition. Few edits change that, so `cicc` gets the last one, and a job checks it.
//! A first build has no last one. `cicc` then starts without it, and is held when it opens the file.
//! `cicc` could make an ID itself, but where it needs one before that definition, it is random.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use offcc_job::{Arg, Artifact, ArtifactId};

use super::{Fallback, Order, Planner};
use crate::helper::Helper;
use crate::steps::{MAKES_MODULE_ID, MODULE_ID, Step, Tool, file_name, is_random_module_id};

impl<'a> Planner<'a> {
    /// With a guess or without, `cicc` and the check get the same files, and so have the same keys.
    pub(super) fn guess_module_id(&mut self, cudafe: &Step<'a>) {
        let is_packaged = |it: &Step| it.tool == Tool::Fatbinary && it.source == cudafe.source;
        let (Some(path), Some(source)) = (cudafe.value(MODULE_ID), cudafe.source) else { return };
        if self.order.is_plain
            || !cudafe.has(MAKES_MODULE_ID)
            || self.steps.readers(path).next().is_none()
            || !self.steps.all.iter().any(is_packaged)
        {
            return;
        }
        let made = Arg::Reads(self.files[path]);
        let name = OsString::from_vec([file_name(path), b".given"].concat());
        let guess = (self.context.last_module_id)(source).filter(|_| self.order.guesses_module_ids);
        let given = match guess.filter(|id| !is_random_module_id(id)) {
            Some(contents) => self.plan.add_artifact(Artifact::Generated { name, contents }),
            None => {
                let given = self.plan.add_artifact(Artifact::Temporary { name });
                let args = vec![Arg::Writes(given), made.clone()];
                let job = self.helper_job(Helper::Compare, "passing the module ID", cudafe, args);
                self.push(job.with_cost(1000));
                given
            }
        };
        self.files.insert(path, given);

        let checked = self.add_named_after(path, ".checked");
        let args = vec![Arg::Writes(checked), made, Arg::Reads(given)];
        let check = self.helper_job(Helper::CheckModuleId, "checking the module ID", cudafe, args);
        self.module_id_jobs.insert(self.plan.jobs().len(), source.into());
        self.checked_ids.insert(source, checked);
        // It goes before `cicc`, so that with one slot a wrong guess wastes nothing.
        let waiting = Order { guesses_module_ids: false, ..self.order };
        self.push_check(check.with_cost(1000), Fallback::Replan(waiting));
    }

    /// A job that starts early is not looked up, so only a source's first build may do that.
    pub(super) fn late_module_id(&self, cicc: &Step) -> Option<ArtifactId> {
        let source = cicc.source.filter(|source| self.checked_ids.contains_key(source))?;
        let is_first_build = (self.context.last_module_id)(source).is_none();
        self.files.get(cicc.value(MODULE_ID)?).copied().filter(|_| is_first_build)
    }

    /// All device code passes through `fatbinary`, so that waits for this file.
    pub(super) fn checked_module_id(&self, fatbinary: &Step) -> Option<ArtifactId> {
        self.checked_ids.get(fatbinary.source?).copied()
    }
}

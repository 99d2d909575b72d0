//! Gives each pass a depfile of its own, and merges them into the one that the user asked for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use offcc_job::{Arg, ArtifactId, Role, Subject};
use offcc_toolchain::ToolCommand;

use super::Planner;
use crate::actions::Operation;
use crate::steps::Step;

/// For each depfile that the user asked for, the passes' depfiles, each with "is a device pass".
pub(super) type Depfiles = BTreeMap<PathBuf, Vec<(bool, ArtifactId)>>;

impl Planner<'_> {
    /// The pass's own depfile, if the user asked for one.
    pub(super) fn add_depfile(&mut self, step: &Step, command: &ToolCommand) -> Option<ArtifactId> {
        let path = self.depfile_path(step, command)?;
        let own = self.plan.add_temporary("pass.d");
        self.depfiles.entry(path).or_default().push((step.bound.is_device(), own));
        Some(own)
    }

    /// The user's depfile for this pass. `clang -###` names none for HIP's device passes, so the
    /// path is then derived from the flags.
    fn depfile_path(&self, step: &Step, command: &ToolCommand) -> Option<PathBuf> {
        let invocation = self.offloading.invocation;
        let (named, output) = (invocation.dependency_file.clone(), invocation.output.as_deref());
        if step.starts_with != Operation::Preprocess {
            None
        } else if invocation.only_dependencies() {
            named.or_else(|| Some(output.unwrap_or(Path::new("-")).into()))
        } else if invocation.writes_dependencies && command.pass.depfile.is_none() {
            let source = Path::new(&invocation.inputs[self.steps.action_of(step).source].name);
            named
                .or_else(|| Some(output.or(source.file_name().map(Path::new))?.with_extension("d")))
        } else {
            command.pass.depfile.clone()
        }
    }

    pub(super) fn merge_depfiles(&mut self) {
        for (path, mut parts) in std::mem::take(&mut self.depfiles) {
            // With the host's list first, the file starts as Clang's does.
            parts.sort();
            // A preamble changes the order in which a compile meets its headers.
            let mut args = Vec::new();
            if !self.offloading.invocation.only_dependencies() {
                args.push(Arg::text("--sort"));
            }
            args.extend([Arg::text("-o"), Arg::Writes(self.add_output(&path))]);
            args.extend(parts.into_iter().map(|(_, part)| Arg::Reads(part)));
            let step = format!("writing the dependencies to {}", path.display());
            let subject = Subject::new(Role::Packaging, step);
            self.plan.add_job(self.own_job(subject, "merge-depfiles", args));
        }
    }
}

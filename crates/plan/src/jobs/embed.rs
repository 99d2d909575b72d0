//! Lets a host pass run in parallel with the device passes. It embeds a placeholder, which `offcc
//! embed` later replaces with the device code.

use std::ffi::OsString;
use std::path::Path;

use offcc_cc1::Meaning;
use offcc_job::{Arg, Artifact, ArtifactId, Job, Policy, Role, Strategy};
use offcc_options::FileType;
use offcc_toolchain::ToolCommand;

use super::{HostOrder, Planner};
use crate::steps::Step;

/// Stands in for the device code. It only has to be unlike anything else in an object.
const PLACEHOLDER: &[u8] = b"offcc: the device code goes here (8c1f6a7e52d94b03)";

impl Planner<'_> {
    /// A host pass that writes an object only copies the device code's bytes, so it need not wait.
    pub(super) fn takes_placeholder(&self, step: &Step, command: &ToolCommand) -> bool {
        self.order != HostOrder::Plain
            && !step.bound.is_device()
            && self.steps.action_of(step).output == FileType::Object
            && !command.pass.tags.iter().any(|tag| tag.has(Meaning::ChangesEmbeddedCode))
    }

    /// Adds jobs that do the work of `plain`, which reads `image` and writes `object`.
    pub(super) fn add_beside_devices(&mut self, step: &Step, plain: Job, image: Arg, object: Arg) {
        let placeholder = Arg::Reads(self.plan.add_generated("placeholder", PLACEHOLDER.to_vec()));
        let unfinished = self.plan.add_temporary("host.o");
        let mut early = plain.clone();
        early.command.replace(&image, &placeholder);
        early.command.replace(&object, &Arg::Writes(unfinished));

        // When verifying, only the plain job writes the real files, so no wrong one can appear.
        let (mut embedded, mut copies) = (object.clone(), Vec::new());
        let verifies = self.order == HostOrder::Verified;
        if verifies {
            for real in plain.outputs() {
                let copy = self.add_copy(real);
                early.command.replace(&Arg::Writes(real), &Arg::Writes(copy));
                if Arg::Writes(real) == object {
                    embedded = Arg::Writes(copy);
                }
                copies.push((real, copy));
            }
        }
        self.add_job(step, early);
        let args = [
            Arg::prefixed("--placeholder=", placeholder),
            Arg::prefixed("--image=", image),
            Arg::text("-o"),
            embedded,
            Arg::Reads(unfinished),
        ];
        let subject = self.subject(Role::Packaging, "embedding device code", step);
        self.plan.add_job(self.own_job(subject, "embed", args));
        if verifies {
            self.add_verification(step, plain, copies);
        }
    }

    /// Adds a temporary to write in place of `file`. It keeps the extension, which is part of the
    /// cache key, so that `OFFCC_VERIFY` checks the entries that ordinary runs use.
    fn add_copy(&mut self, file: ArtifactId) -> ArtifactId {
        let extension = match self.plan.artifact(file) {
            Artifact::Output(path) => path.extension(),
            Artifact::Temporary { name } => Path::new(name).extension(),
            _ => None,
        };
        let name = Path::new("unverified").with_extension(extension.unwrap_or_default());
        self.plan.add_temporary(name)
    }

    /// Runs the plain host pass and compares its outputs with `copies`. No other job differs from
    /// the plain plan, so equal files here mean equal final outputs.
    fn add_verification(&mut self, step: &Step, plain: Job, copies: Vec<(ArtifactId, ArtifactId)>) {
        let mut args = Vec::new();
        for (real, copy) in copies {
            if is_named_by(&plain, Meaning::MeasuresRun, real) {
                continue;
            }
            let is_depfile = is_named_by(&plain, Meaning::Depfile, real);
            args.push(Arg::text(if is_depfile { "--depfile" } else { "--file" }));
            args.extend([Arg::Text(self.name_of(real)), Arg::Reads(copy), Arg::Writes(real)]);
        }
        args.extend([Arg::text("--"), Arg::text(plain.command.program)]);
        args.extend(plain.command.args);
        let subject = self.subject(Role::Verification, "verification", step);
        let policy = Policy { memory_guess: plain.policy.memory_guess, ..Policy::default() };
        let job = Job { policy, ..Job::new(subject, self.own_command("verify-outputs", args)) };
        self.add_job(step, job.with_cost(plain.cost));
    }

    /// What a message calls a file that a pass writes.
    fn name_of(&self, id: ArtifactId) -> OsString {
        let mut depfiles = self.depfiles.iter();
        let depfile = depfiles.find(|(_, parts)| parts.iter().any(|part| part.file == id));
        match (depfile, self.plan.artifact(id)) {
            (Some((path, _)), _) | (None, Artifact::Output(path)) => path.into(),
            (None, Artifact::Temporary { name }) => name.clone(),
            _ => "standard output".into(),
        }
    }
}

/// Whether a flag with this `meaning` names the `output` of `pass`.
fn is_named_by(pass: &Job, meaning: Meaning, output: ArtifactId) -> bool {
    let Strategy::ClangPass { tags, .. } = &pass.strategy else { return false };
    let mut args = pass.command.args.iter().zip(tags);
    args.any(|(arg, tag)| tag.has(meaning) && arg.writes(output))
}

//! Lets a host pass run beside the devices, by turning the plain plan's job into two or three.

use std::ffi::OsString;
use std::path::Path;

use offcc_job::{Arg, Artifact, ArtifactId, Job, Role};
use offcc_options::FileType;
use offcc_toolchain::{ToolCommand, Word};

use super::{HostOrder, Planner};
use crate::steps::Step;

/// Stands in for the device code. It only has to be unlike anything else in an object.
const PLACEHOLDER: &[u8] = b"offcc: the device code goes here (8c1f6a7e52d94b03)";

/// Settings with which the compiler pads the embedded image or copies it elsewhere.
const PLACEHOLDER_SPOILERS: [&str; 4] =
    ["-fsanitize=", "-ffat-lto-objects", "-fembed-bitcode", "-emit-pch"];

/// Flags whose files measure one run, so that no two are alike.
const MEASUREMENTS: [&str; 2] = ["-ftime-trace=", "-stats-file="];

impl Planner<'_> {
    /// A host pass that writes an object only copies the device code's bytes, so it need not wait.
    pub(super) fn takes_placeholder(&self, step: &Step, settings: &ToolCommand) -> bool {
        let spoils = |word: &Word| {
            let starts_with = |start: &&str| matches!(word, Word::Text(text) if text.as_encoded_bytes().starts_with(start.as_bytes()));
            PLACEHOLDER_SPOILERS.iter().any(starts_with)
        };
        self.order != HostOrder::Plain
            && !step.place.is_device()
            && self.steps.action_of(step).output == FileType::Object
            && !settings.words.iter().any(spoils)
    }

    /// Adds jobs that do the work of `plain`, which reads `image` and writes `object`.
    pub(super) fn add_beside_devices(&mut self, step: &Step, plain: Job, image: Arg, object: Arg) {
        let placeholder = Arg::Reads(self.plan.add_generated("placeholder", PLACEHOLDER.to_vec()));
        let unfinished = self.plan.add_temporary("host.o");
        let mut early = plain.clone();
        early.replace(&image, &placeholder);
        early.replace(&object, &Arg::Writes(unfinished));

        // When verifying, only the plain job writes the real files, so no wrong one can appear.
        let (mut embedded, mut copies) = (object.clone(), Vec::new());
        let verifies = self.order == HostOrder::Verified;
        for real in plain.outputs().into_iter().filter(|_| verifies) {
            let copy = self.add_copy(real);
            early.replace(&Arg::Writes(real), &Arg::Writes(copy));
            if Arg::Writes(real) == object {
                embedded = Arg::Writes(copy);
            }
            copies.push((real, copy));
        }
        self.add_job(step, early);
        let args = [
            Arg::prefixed("--placeholder=", placeholder),
            Arg::prefixed("--image=", image),
            Arg::text("-o"),
            embedded,
            Arg::Reads(unfinished),
        ];
        self.plan.add_job(self.own_job(self.label("embedding device code", step), "embed", args));
        if verifies {
            self.add_verification(step, plain, copies);
        }
    }

    /// It has the file's extension, so that the cache sees the job of a run that does not verify.
    fn add_copy(&mut self, file: ArtifactId) -> ArtifactId {
        let extension = match self.plan.artifact(file) {
            Artifact::Output(path) => path.extension(),
            Artifact::Temporary { name } => Path::new(name).extension(),
            _ => None,
        };
        let name = Path::new("unverified").with_extension(extension.unwrap_or_default());
        self.plan.add_temporary(name)
    }

    /// Every other job is the plain plan's own, so equal files here mean equal final outputs.
    fn add_verification(&mut self, step: &Step, plain: Job, copies: Vec<(ArtifactId, ArtifactId)>) {
        let mut args = Vec::new();
        for (real, copy) in copies {
            let is_named_by = |flag| plain.args.contains(&Arg::prefixed(flag, Arg::Writes(real)));
            if !MEASUREMENTS.iter().any(is_named_by) {
                args.extend([Arg::Text(self.name_of(real)), Arg::Reads(copy), Arg::Writes(real)]);
            }
        }
        args.extend([Arg::text("--"), Arg::text(plain.program)]);
        args.extend(plain.args);
        let job = self.own_job(self.label("verification", step), "verify-outputs", args);
        self.add_job(step, job.with_role(Role::Verification).with_cost(plain.cost));
    }

    /// What a message calls a file that a pass writes.
    fn name_of(&self, id: ArtifactId) -> OsString {
        let mut depfiles = self.depfiles.iter();
        let depfile = depfiles.find(|(_, parts)| parts.iter().any(|&(_, part)| part == id));
        match (depfile, self.plan.artifact(id)) {
            (Some((path, _)), _) | (None, Artifact::Output(path)) => path.into(),
            (None, Artifact::Temporary { name }) => name.clone(),
            _ => "standard output".into(),
        }
    }
}

//! Jobs for `clang -cc1`.

use offcc_job::{Arg, ArtifactId, Job, Role};
use offcc_options::FileType;
use offcc_toolchain::{Settings, Word};

use super::{Order, Planner, cuid};
use crate::actions::Operation;
use crate::steps::{File, Step};

/// Stands in for the device code. It only has to be unlike anything else in an object.
const PLACEHOLDER: &[u8] = b"offcc: the device code goes here (8c1f6a7e52d94b03)";

/// Settings with which the compiler pads the embedded image or copies it elsewhere.
const PLACEHOLDER_SPOILERS: [&str; 4] =
    ["-fsanitize=", "-ffat-lto-objects", "-fembed-bitcode", "-emit-pch"];

impl Planner<'_> {
    pub(super) fn add_compile(&mut self, position: usize, settings: &Settings) {
        let step = &self.steps.all[position];
        let action = self.steps.action_of(step);
        let mut args: Vec<_> =
            settings.words.iter().map(|word| self.setting(settings, word)).collect();
        args.extend(self.depfile_args(step, settings));
        if let Some(given) = &settings.pass.cuid {
            let cuid = cuid::of(self.offloading.invocation, action.source, given, self.site);
            args.push(Arg::prefixed("-cuid=", Arg::Text(cuid)));
        }

        let writes_code =
            action.operation != Operation::Preprocess && action.output != FileType::Nothing;
        let attached = step.attached.first().copied().filter(|_| writes_code);
        let placeholder = attached.and_then(|_| self.placeholder(step, settings));
        if let Some(file) = attached {
            let contents = placeholder.map_or_else(|| self.read(file), Arg::Reads);
            args.extend(self.attach_args(step, file, contents));
        }

        let unfinished = placeholder.map(|_| self.plan.add_temporary("host.o"));
        if !matches!(action.output, FileType::Nothing | FileType::Dependencies) {
            let output = unfinished.map_or_else(|| self.write(position, 0), Arg::Writes);
            args.extend([Arg::text("-o"), output]);
        }
        let input = step.inputs[0];
        args.extend([
            Arg::text("-x"),
            Arg::text(self.steps.file_type(input).name()),
            self.read(input),
        ]);

        let name =
            if action.operation == Operation::Preprocess { "preprocessing" } else { "the compile" };
        let role = if step.place.is_device() { Role::DevicePass } else { Role::HostPass };
        let job = Job::new(self.label(name, step), &settings.program, args).with_role(role);
        self.add_job(step, job.with_cost(self.compile_cost(step)));
        if let (Some(placeholder), Some(unfinished), Some(image)) =
            (placeholder, unfinished, attached)
        {
            self.add_embed(position, placeholder, unfinished, image);
        }
    }

    fn attach_args(&self, step: &Step, file: File, contents: Arg) -> Vec<Arg> {
        if step.place.is_device() {
            vec![Arg::text("-fopenmp-host-ir-file-path"), contents]
        } else if self.steps.file_type(file) == FileType::Image {
            vec![Arg::prefixed("-fembed-offload-object=", contents)]
        } else {
            vec![Arg::text("-fcuda-include-gpubinary"), contents]
        }
    }

    /// A host pass that writes an object only copies the device code's bytes, so it need not wait.
    fn placeholder(&mut self, step: &Step, settings: &Settings) -> Option<ArtifactId> {
        let spoils = |word: &Word| {
            let starts_with = |start: &&str| matches!(word, Word::Text(text) if text.as_encoded_bytes().starts_with(start.as_bytes()));
            PLACEHOLDER_SPOILERS.iter().any(starts_with)
        };
        let applies = self.order == Order::HostBesideDevice
            && !step.place.is_device()
            && self.steps.action_of(step).output == FileType::Object
            && !settings.words.iter().any(spoils);
        applies.then(|| self.plan.add_generated("placeholder", PLACEHOLDER.to_vec()))
    }

    fn add_embed(
        &mut self,
        position: usize,
        placeholder: ArtifactId,
        object: ArtifactId,
        image: File,
    ) {
        let args = [
            Arg::prefixed("--placeholder=", Arg::Reads(placeholder)),
            Arg::prefixed("--image=", self.read(image)),
            Arg::text("-o"),
            self.write(position, 0),
            Arg::Reads(object),
        ];
        let label = self.label("embedding device code", &self.steps.all[position]);
        self.plan.add_job(self.own_job(label, "embed", args));
    }

    /// Headers dominate small files, and the file's own code large ones.
    fn compile_cost(&self, step: &Step) -> u64 {
        let size = self.site.input_sizes[self.steps.action_of(step).source];
        let parse = 900 + size / 50;
        if self.steps.file_type(step.inputs[0]) == FileType::Bitcode {
            parse / 4
        } else if step.place.is_device() {
            parse + parse / 8
        } else {
            parse
        }
    }
}

//! Jobs for `clang -cc1`.

use offcc_job::{Arg, Job, Role};
use offcc_options::FileType;
use offcc_toolchain::ToolCommand;

use super::{Planner, cuid};
use crate::actions::Operation;
use crate::steps::{File, Step};

impl Planner<'_> {
    pub(super) fn add_compile(&mut self, position: usize, settings: &ToolCommand) {
        let step = &self.steps.all[position];
        let action = self.steps.action_of(step);
        let mut args: Vec<_> =
            settings.words.iter().map(|word| self.setting(settings, word)).collect();
        args.extend(self.depfile_args(step, settings));
        if let Some(given) = &settings.pass.cuid {
            let cuid = cuid::of(self.offloading.invocation, action.source, given, self.context);
            args.push(Arg::prefixed("-cuid=", Arg::Text(cuid)));
        }

        let writes_code =
            action.operation != Operation::Preprocess && action.output != FileType::Nothing;
        let attached = step.attached.first().copied().filter(|_| writes_code);
        let contents = attached.map(|file| self.read(file));
        if let Some((file, contents)) = attached.zip(contents.clone()) {
            args.extend(self.attach_args(step, file, contents));
        }

        let has_output = !matches!(action.output, FileType::Nothing | FileType::Dependencies);
        let output = has_output.then(|| self.write(position, 0));
        args.extend(output.iter().flat_map(|output| [Arg::text("-o"), output.clone()]));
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
        let job = job.with_cost(self.compile_cost(step));
        match contents.zip(output).filter(|_| self.takes_placeholder(step, settings)) {
            Some((image, object)) => self.add_beside_devices(step, job, image, object),
            None => self.add_job(step, job),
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

    /// Headers dominate small files, and the file's own code large ones.
    fn compile_cost(&self, step: &Step) -> u64 {
        let size = self.context.input_sizes[self.steps.action_of(step).source];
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

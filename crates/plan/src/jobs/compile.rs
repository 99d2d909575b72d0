//! Jobs for `clang -cc1`.

use offcc_cc1::Tag;
use offcc_job::{Arg, Command, Role};
use offcc_options::FileType;
use offcc_toolchain::{ToolCommand, jobs};

use super::{Planner, cuid};
use crate::actions::Operation;
use crate::steps::{File, Step};

/// The arguments of a pass, each with its tag.
struct TaggedArgs {
    args: Vec<Arg>,
    tags: Vec<Tag>,
}

impl TaggedArgs {
    fn push_separate(&mut self, flag: &str, value: Arg) {
        self.args.extend([Arg::text(flag), value]);
        self.tags.extend(offcc_cc1::parse([flag, ""]));
    }

    fn push_joined(&mut self, flag: &str, value: Arg) {
        self.args.push(Arg::prefixed(flag, value));
        self.tags.extend(offcc_cc1::parse([flag]));
    }

    fn push_input(&mut self, input: Arg) {
        self.args.push(input);
        self.tags.push(Tag::default());
    }
}

impl Planner<'_> {
    pub(super) fn add_compile(&mut self, position: usize, tool_command: &ToolCommand) {
        let step = &self.steps.all[position];
        let action = self.steps.action_of(step);
        let args =
            (0..tool_command.words.len()).map(|word| self.fixed_arg(tool_command, word)).collect();
        let mut line = TaggedArgs { args, tags: tool_command.pass.tags.clone() };
        if let Some(depfile) = self.add_depfile(step, tool_command) {
            line.push_separate("-dependency-file", Arg::Writes(depfile));
        }
        if let Some(given) = &tool_command.pass.cuid {
            let cuid = cuid::of(self.offloading.invocation, action.source, given, self.context);
            line.push_joined("-cuid=", Arg::Text(cuid));
        }

        let writes_code =
            action.operation != Operation::Preprocess && action.output != FileType::Nothing;
        let attached = step.attached.first().filter(|_| writes_code);
        let attached = attached.map(|&file| self.attach(&mut line, step, file));

        let has_output = !matches!(action.output, FileType::Nothing | FileType::Dependencies);
        let output = has_output.then(|| self.write(position, 0));
        if let Some(output) = &output {
            line.push_separate("-o", output.clone());
        }
        let input = step.inputs[0];
        line.push_separate("-x", Arg::text(self.steps.file_type(input).name()));
        line.push_input(self.read(input));

        let role = if step.bound.is_device() { Role::DevicePass } else { Role::HostPass };
        let subject = self.subject(role, self.pass_name(step), step);
        let command = Command::new(&tool_command.program, line.args);
        let job = jobs::compiler(subject, command, line.tags, self.context.preambles);
        let job = job.with_cost(self.compile_cost(step));
        match attached.zip(output).filter(|_| self.takes_placeholder(step, tool_command)) {
            Some((image, object)) => self.add_beside_devices(step, job, image, object),
            None => self.add_job(step, job),
        }
    }

    /// OpenMP and `-save-temps` run several passes for one target, and each needs its own name.
    fn pass_name(&self, step: &Step) -> &'static str {
        let reads_earlier_result = matches!(step.inputs[0], File::Made { .. });
        if self.steps.action_of(step).operation == Operation::Preprocess {
            "preprocessing"
        } else if reads_earlier_result && step.starts_with == Operation::Backend {
            "code generation"
        } else {
            "the compile"
        }
    }

    /// Gives the pass the other side's code, and returns the argument that names that file.
    fn attach(&mut self, line: &mut TaggedArgs, step: &Step, file: File) -> Arg {
        let contents = self.read(file);
        if step.bound.is_device() {
            line.push_separate("-fopenmp-host-ir-file-path", contents.clone());
        } else if self.steps.file_type(file) == FileType::Image {
            line.push_joined("-fembed-offload-object=", contents.clone());
        } else {
            line.push_separate("-fcuda-include-gpubinary", contents.clone());
        }
        contents
    }

    /// Estimates the time: a fixed cost for the headers, plus a cost that grows with the source.
    fn compile_cost(&self, step: &Step) -> u64 {
        let size = self.context.input_sizes[self.steps.action_of(step).source];
        let parse = 900 + size / 50;
        if self.steps.file_type(step.inputs[0]) == FileType::Bitcode {
            parse / 4
        } else if step.bound.is_device() {
            parse + parse / 8
        } else {
            parse
        }
    }
}

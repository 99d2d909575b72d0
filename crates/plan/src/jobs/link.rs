//! The job for the host link. `offcc link-wrapper` runs it, after any device link that it needs.

use std::collections::HashMap;
use std::path::PathBuf;

use offcc_job::{Arg, Artifact, Job, Role, Subject};
use offcc_options::FileType;
use offcc_toolchain::{Tool, ToolCommand, Word, jobs};

use super::Planner;
use crate::actions::Operation;
use crate::steps::{File, Name};
use crate::{Steps, Unplanned};

impl Planner<'_> {
    pub(super) fn add_host_link(
        &mut self,
        position: usize,
        command: &ToolCommand,
    ) -> Result<(), Unplanned> {
        let step = &self.steps.all[position];
        let Name::Final(path) = &step.outputs[0] else { unreachable!("a link is a root") };
        let device_code = device_code_by_source(self.steps);
        let mut args: Vec<_> = self
            .offloading
            .named_archs
            .iter()
            .map(|arch| Arg::text(format!("--require-arch={arch}")))
            .collect();
        if command.tool == Tool::HostLinker || self.offloading.invocation.static_library {
            args.push(Arg::text(format!("--host-triple={}", self.offloading.host_triple)));
        }
        if self.offloading.invocation.static_library {
            args.extend(["--linker-path=ar", "rcsD"].map(Arg::text));
            args.push(Arg::Writes(self.add_output(path)));
            let inputs = &self.offloading.invocation.inputs;
            let is_file =
                |file: &&File| !matches!(file, File::Input(source) if !inputs[*source].is_file);
            let members = step.inputs.iter().filter(is_file);
            args.extend(members.filter_map(|&file| self.linker_input(file, &device_code)));
        } else {
            if command.tool == Tool::HostLinker {
                // Build tools learn the implicit libraries from the linker's own line.
                if self.offloading.invocation.verbose {
                    args.push(Arg::text("--wrapper-verbose"));
                }
                args.push(Arg::prefixed("--linker-path=", Arg::text(&command.program)));
            }
            args.extend(self.linker_args(position, command, path.clone(), &device_code)?);
        }
        let subject = Subject::new(Role::Link, "the link").of(path.display());
        let job = self.link_wrapper_job(subject, args);
        self.plan.add_job(job.with_cost(300));
        Ok(())
    }

    pub(super) fn link_wrapper_job(&self, subject: Subject, args: Vec<Arg>) -> Job {
        let clang = Arg::prefixed("--clang-path=", Arg::text(&self.context.clang));
        let flags = self.offloading.invocation.flags().into_iter();
        let flags = flags.map(|flag| Arg::prefixed("--driver-arg=", Arg::Text(flag)));
        let args = [clang].into_iter().chain(flags).chain(args);
        jobs::link_wrapper(subject, self.own_command("link-wrapper", args))
    }

    fn linker_args(
        &mut self,
        position: usize,
        command: &ToolCommand,
        output: PathBuf,
        device_code: &DeviceCode,
    ) -> Result<Vec<Arg>, Unplanned> {
        // Only jobs' outputs have placeholders. The user's files stay among the linker's flags.
        let made =
            self.steps.all[position].inputs.iter().filter(|file| matches!(file, File::Made { .. }));
        let inputs: Vec<_> = made.map(|&file| self.linker_input(file, device_code)).collect();
        let mut wanted = inputs.iter().map(Option::is_some);
        let mut command = command.clone();
        command
            .words
            .retain(|word| !matches!(word, Word::Input(..)) || wanted.next().unwrap_or(true));
        let output = Arg::Writes(self.plan.add_artifact(Artifact::OutputInPlace(output)));
        self.substitute_files(&command, inputs.into_iter().flatten().collect(), vec![output])
    }

    /// The argument for one of Clang's linker inputs. `offcc link-wrapper` does HIP's device link,
    /// so that link's output is dropped, and each host object is bundled with its device code.
    fn linker_input(&mut self, file: File, device_code: &DeviceCode) -> Option<Arg> {
        let File::Made { step, .. } = file else { return Some(self.read(file)) };
        let step = &self.steps.all[step];
        let action = self.steps.action_of(step);
        if step.bound.is_device() && action.operation == Operation::Link {
            return None;
        }
        if action.operation == Operation::Unbundle && action.output == FileType::Object {
            return Some(self.read(File::Input(action.source)));
        }
        let Some(devices) = device_code.get(&action.source) else { return Some(self.read(file)) };
        let mut targets = format!("-targets=host-{}", self.offloading.host_triple);
        let mut args = vec![Arg::text("-type=o"), Arg::prefixed("-input=", self.read(file))];
        for (target, device) in devices {
            targets.push_str(&format!(",{target}"));
            args.push(Arg::prefixed("-input=", self.read(*device)));
        }
        let source = PathBuf::from(&self.offloading.invocation.inputs[action.source].name);
        let object =
            self.add_temporary(&source.file_stem().unwrap_or_default().to_string_lossy(), "o");
        args.extend([Arg::text(targets), Arg::prefixed("-output=", Arg::Writes(object))]);
        let subject = Subject::new(Role::Packaging, "bundling").of(source.display());
        self.plan.add_job(self.own_job(subject, "bundler", args));
        Some(Arg::Reads(object))
    }
}

pub(super) fn device_code_by_source(steps: &Steps<'_>) -> DeviceCode {
    let mut code = DeviceCode::new();
    let links = steps.all.iter().filter(|step| step.tool == Tool::DeviceLinker);
    for link in links.filter(|link| steps.actions.before_host_link.contains(&link.action)) {
        let target = &link.bound.target;
        let id = format!("hip-{}--{}", target.triple, target.arch.as_deref().unwrap_or_default());
        for &file in &link.inputs {
            if let File::Made { step, .. } = file {
                let source = steps.action_of(&steps.all[step]).source;
                code.entry(source).or_default().push((id.clone(), file));
            }
        }
    }
    code
}

/// For each source, its inputs to HIP's device link, each with its bundle entry ID.
type DeviceCode = HashMap<usize, Vec<(String, File)>>;

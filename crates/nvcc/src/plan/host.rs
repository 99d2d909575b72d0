//! The host compile: beside `ptxas`, and with the file names of `nvcc --keep` in its debug information.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use offcc_job::{Access, Arg, Artifact, ArtifactId, Job, NvccStep, Policy, Role, Strategy};

use super::{Fallback, Order, Planner};
use crate::Unplanned;
use crate::helper::Helper;
use crate::steps::{FATBIN_SOURCE, Step, Tool, file_name};

impl<'a> Planner<'a> {
    pub(super) fn add_host_compile(
        &mut self,
        step: &'a Step<'a>,
        mut job: Job,
    ) -> Result<(), Unplanned> {
        let reads_temporaries = step.paths(Access::Read).next().is_some();
        if step.host_flags.has_debug_info {
            // The debug information also has the fatbin's size, so the host must wait for it.
            if reads_temporaries && !self.invocation.keeps_files {
                self.hide_private_folder(step, &mut job);
            }
        } else if let &[_, fatbin_source] = &step.implicit_inputs[..]
            && self.order.host_beside_devices
            && !step.host_flags.shows_system_warnings
        {
            return self.add_beside_devices(step, job, fatbin_source);
        }
        self.push(job);
        Ok(())
    }

    /// Compiles the host with an empty fatbin, and then puts the real one into the object.
    fn add_beside_devices(
        &mut self,
        step: &'a Step<'a>,
        mut job: Job,
        fatbin_source: &'a [u8],
    ) -> Result<(), Unplanned> {
        let fallback = Fallback::Replan(Order { host_beside_devices: false, ..self.order });
        let real = self.files[fatbin_source];
        let placeholder = self.take_name(real, ".real");
        let empty = self.empty_fatbin(fatbin_source, placeholder)?;
        self.push_check(empty, fallback.clone());

        let (plain, output) = (job.clone(), job.outputs()[0]);
        let host_object = self.add_named_after(fatbin_source, ".host");
        job.command.replace(&Arg::Writes(output), &Arg::Writes(host_object));
        job.command.implicit_inputs[1] = placeholder;
        job.strategy = Strategy::Nvcc(NvccStep::HostCompile { is_clang: self.is_clang(step) });
        self.push(job);

        let object = if self.context.verifies { self.plan.add_temporary("ours.o") } else { output };
        let mut args = vec![Arg::Writes(object)];
        args.extend([host_object, placeholder, real].map(Arg::Reads));
        let embed = self.helper_job(Helper::Embed, "embedding the fatbin", step, args);
        self.push_check(embed, fallback);
        if self.context.verifies {
            self.add_verification(step, plain, object);
        }
        Ok(())
    }

    /// The `fatbinary` that writes `path`, with no images. So the placeholder is in its own format.
    fn empty_fatbin(&mut self, path: &[u8], output: ArtifactId) -> Result<Job, Unplanned> {
        let is_fatbinary = |step: &&Step| step.value(FATBIN_SOURCE) == Some(path);
        let step = self.steps.producer(path).filter(is_fatbinary);
        let step = step.ok_or_else(|| Unplanned::naming("this file's maker", file_name(path)))?;
        let position = self.plan.producer(self.files[path]).expect("it is planned");
        let mut job = self.plan.jobs()[position].clone();
        let is_file = |at: &usize| step.files.iter().any(|file| file.position == *at);
        let flags = (0..step.args.len()).filter(|at| !is_file(at));
        job.command.args = flags.map(|at| job.command.args[at].clone()).collect();
        job.command.args.push(Arg::prefixed(FATBIN_SOURCE, Arg::Writes(output)));
        job.command.implicit_inputs.clear();
        job.subject.step = "the empty fatbin".into();
        job.policy.cache.iter_mut().for_each(|cache| cache.key_extras.clear());
        Ok(job)
    }

    /// Runs `plain`, whose output it takes over, and fails unless that is the same as `ours`.
    fn add_verification(&mut self, step: &Step, plain: Job, ours: ArtifactId) {
        let name = OsStr::from_bytes(file_name(step.implicit_inputs[1]));
        let mut args = vec![Arg::Reads(ours), Arg::text(name)];
        args.extend(plain.command.implicit_inputs.into_iter().map(Arg::Reads));
        args.extend([Arg::text(plain.command.program)].into_iter().chain(plain.command.args));
        let mut job = self.helper_job(Helper::VerifyObject, "verifying the object", step, args);
        job.subject.role = Role::Verification;
        job.command.variables = plain.command.variables;
        job.policy = Policy { memory_guess: plain.policy.memory_guess, ..Policy::default() };
        self.push(job);
    }

    /// Makes the compiler record each temporary by the path that it has in the working folder.
    fn hide_private_folder(&mut self, step: &Step, job: &mut Job) {
        let map = |old, new: &[u8]| {
            let new = OsString::from_iter(["=".as_ref(), OsStr::from_bytes(new)]);
            Arg::Joined(vec![Arg::text("-fdebug-prefix-map="), old, Arg::Text(new)])
        };
        let folder = self.plan.add_artifact(Artifact::Temporary { name: OsString::new() });
        // A device link's files are found through `-I.`, and Clang looks for all as if they were.
        let is_gcc_compile = !step.implicit_inputs.is_empty() && !self.is_clang(step);
        job.command.args.push(map(Arg::Mentions(folder), if is_gcc_compile { b"" } else { b"./" }));
        let (&[stub, _], Some(main)) = (&step.implicit_inputs[..], step.paths(Access::Read).next())
        else {
            return;
        };
        job.command.args.push(map(Arg::Mentions(self.files[main]), file_name(main)));

        // The stub's line markers must not have the folder, or it would be listed twice.
        let raw = self.files[stub];
        let marked = self.take_name(raw, ".raw");
        let helper = if is_gcc_compile { Helper::MarkGccStub } else { Helper::MarkClangStub };
        let args = vec![Arg::Writes(marked), Arg::Reads(raw)];
        let mut marking = self.helper_job(helper, "naming the stub", step, args);
        let name = String::from_utf8_lossy(file_name(stub));
        marking.policy.cache.iter_mut().for_each(|cache| cache.key_extras.push(name.to_string()));
        self.push(marking);
        job.command.implicit_inputs[0] = marked;
    }

    /// nvcc has asked the compiler, and tells `cudafe++`.
    fn is_clang(&self, step: &Step) -> bool {
        let mut producers = step.paths(Access::Read).filter_map(|path| self.steps.producer(path));
        producers.any(|producer| producer.tool == Tool::Cudafe && producer.has("--clang"))
    }
}

//! The plain job for one of nvcc's steps.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use offcc_job::{Access, Command, Job, NvccStep, Role, Strategy, Subject, Target};

use super::Planner;
use crate::steps::{STUB, Step, Tool, file_name};
use crate::{Unplanned, policy};

impl<'a> Planner<'a> {
    /// The job that runs `step` as it is listed.
    pub(super) fn job(&mut self, step: &'a Step<'a>) -> Result<Job, Unplanned> {
        let missing = || Unplanned::naming("a program that is missing", step.program);
        let program = self.find_program(step.program).ok_or_else(missing)?;
        let mut command = Command::new(program, self.args(step));
        command.implicit_inputs =
            step.implicit_inputs.iter().map(|path| self.files[path]).collect();
        command.variables.clone_from(&self.listing.variables);
        let mut policy = policy::of_step(step);
        if let Some(cache) = &mut policy.cache {
            if step.tool == Tool::Cicc {
                let stub = step.files.iter().find(|file| Some(file.path) == step.value(STUB));
                let position = stub.map(|file| file.position);
                cache.self_naming_arg = position.filter(|&at| !command.args[at].has_mention());
            }
            if step.tool == Tool::HostCompiler {
                // GCC looks for it on `PATH`, which as a whole differs from user to user.
                cache.key_extras.push(format!("assembler {:?}", self.find_program(b"as")));
            }
            if matches!(step.tool, Tool::HostCompiler | Tool::Fatbinary | Tool::Nvlink) {
                // Their outputs may hold these names where a search does not find them.
                let names = step.paths(Access::Read).map(|path| file_name(path).as_bstr());
                cache.key_extras.extend(names.map(|name| format!("{name:?}")));
            }
        }
        let (subject, strategy, cost) = self.describe(step);
        Ok(Job { policy, strategy, cost, ..Job::new(subject, command) })
    }

    /// The costs put `cudafe++` first, so that a wrong module ID is known before `cicc` starts.
    fn describe(&self, step: &Step) -> (Subject, Strategy, u64) {
        let device = |flag| Some(Target::Device(step.value(flag)?.to_str_lossy().into()));
        let (host, nvcc) = (Some(Target::Host), Strategy::Nvcc);
        let (role, name, target, strategy, cost) = match step.tool {
            Tool::Preprocessor => {
                let target = self.preprocessor_target(step);
                (Role::Preprocessor, "preprocessing", target, nvcc(self.preprocessing(step)), 10)
            }
            Tool::Cudafe => (Role::HostPass, "cudafe++", host, nvcc(NvccStep::Cudafe), 1000),
            Tool::Cicc => (Role::DevicePass, "cicc", device("-arch"), nvcc(NvccStep::Cicc), 500),
            Tool::Ptxas => (Role::Ptxas, "ptxas", device("-arch="), Strategy::Ptxas, 300),
            Tool::Fatbinary => (Role::Packaging, "fatbinary", None, Strategy::Tool, 1),
            Tool::Nvlink => (Role::DeviceLink, "nvlink", device("--arch="), Strategy::Tool, 100),
            Tool::HostCompiler if step.paths(Access::Read).next().is_none() => {
                (Role::HostPass, "the compile", host, nvcc(NvccStep::ReadSources), 400)
            }
            Tool::HostCompiler => (Role::HostPass, "the compile", host, Strategy::Tool, 400),
            Tool::HostLinker => (Role::Link, "the link", None, Strategy::Tool, 100),
            Tool::DependencyFilter => (Role::Packaging, "the depfile", None, Strategy::Tool, 1),
        };
        let source = step.source.map(|source| source.to_str_lossy().into());
        (Subject { role, step: name.into(), target, source }, strategy, cost)
    }

    /// nvcc has asked the host compiler what it is, and tells its own front ends.
    fn preprocessing(&self, step: &Step) -> NvccStep {
        let is_for_gcc = |it: &Step| it.value("--gnu_version=").is_some() && !it.has("--clang");
        let is_gcc = step.value("-o").is_some_and(|file| self.steps.readers(file).any(is_for_gcc));
        if is_gcc { NvccStep::PreprocessWithGcc } else { NvccStep::ReadSources }
    }

    fn preprocessor_target(&self, step: &Step) -> Option<Target> {
        let Some(number) = step.value("-D__CUDA_ARCH__=") else { return Some(Target::Host) };
        let cicc = self.steps.readers(step.value("-o")?).find_map(|reader| reader.value("-arch"));
        Some(Target::Device(cicc.unwrap_or(number).to_str_lossy().into()))
    }

    fn find_program(&mut self, name: &'a [u8]) -> Option<PathBuf> {
        let path =
            self.listing.variable("PATH").map(OsStr::to_owned).or_else(|| env::var_os("PATH"));
        let find = || which::which_in(OsStr::from_bytes(name), path, ".").ok();
        self.programs.entry(name).or_insert_with(find).clone()
    }
}

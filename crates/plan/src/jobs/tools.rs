//! Jobs for the tools other than the compiler and the host linker.

use offcc_job::{Arg, Command, Role, ptxas_threads_flag};
use offcc_options::FileType;
use offcc_toolchain::{Tool, ToolCommand, jobs};

use super::Planner;
use crate::Unplanned;
use crate::actions::Operation;
use crate::offloading::OffloadDriver;
use crate::steps::{File, Step};

impl Planner<'_> {
    pub(super) fn add_tool(
        &mut self,
        position: usize,
        command: &ToolCommand,
        inputs: Vec<Arg>,
    ) -> Result<(), Unplanned> {
        let step = &self.steps.all[position];
        let outputs = (0..step.outputs.len()).map(|output| self.write(position, output)).collect();
        let mut args = self.substitute_files(command, inputs, outputs)?;
        if command.tool == Tool::Ptxas {
            args.extend(ptxas_threads_flag(&args, self.context.ptxas_threads));
        }
        let (role, name, cost) = describe(step);
        let subject = self.subject(role, name, step);
        let job = match step.tool {
            Tool::Bundler => self.own_job(subject, "bundler", args),
            Tool::Packager => {
                let old = self.offloading.release.old_offload_kinds;
                let version = old.then(|| Arg::text("--llvm-version=19"));
                self.own_job(subject, "packager", args.into_iter().chain(version))
            }
            Tool::LinkWrapper => self.link_wrapper_job(subject, args),
            _ => jobs::tool(subject, Command::new(&command.program, args)),
        };
        self.add_job(step, job.with_cost(cost));
        Ok(())
    }

    /// Always uses `--image3`, because CUDA 13's `fatbinary` rejects Clang 19's `--image`.
    pub(super) fn add_fatbinary(
        &mut self,
        position: usize,
        command: &ToolCommand,
    ) -> Result<(), Unplanned> {
        let mut images = Vec::new();
        for &file in &self.steps.all[position].inputs {
            let File::Made { step, .. } = file else { continue };
            let arch = self.steps.all[step].bound.target.arch.as_deref().unwrap_or_default();
            let is_ptx = self.steps.file_type(file) == FileType::Assembly;
            if !is_ptx || self.includes_ptx(arch) {
                let (kind, number) =
                    (if is_ptx { "ptx" } else { "elf" }, arch.trim_start_matches("sm_"));
                let prefix = format!("--image3=kind={kind},sm={number},file=");
                images.push(Arg::prefixed(prefix, self.read(file)));
            }
        }
        self.add_tool(position, command, images)
    }

    fn includes_ptx(&self, arch: &str) -> bool {
        let mut changes = self.offloading.invocation.ptx_changes.iter();
        let last = changes.rfind(|(name, _)| name == "all" || name == arch);
        last.map_or(self.offloading.driver == OffloadDriver::Old, |&(_, included)| included)
    }
}

/// The job's role, its name in messages, and its cost.
fn describe(step: &Step) -> (Role, &'static str, u64) {
    let unbundles = step.starts_with == Operation::Unbundle;
    match step.tool {
        Tool::Ptxas => (Role::Ptxas, "ptxas", 300),
        Tool::Fatbinary => (Role::Packaging, "fatbinary", 5),
        Tool::DeviceLinker => (Role::DeviceLink, "the device link", 30),
        Tool::LinkWrapper => (Role::Link, "the device link", 300),
        Tool::Bundler if unbundles => (Role::Packaging, "unbundling", 1),
        Tool::Bundler => (Role::Packaging, "bundling", 1),
        Tool::Packager => (Role::Packaging, "packaging", 1),
        _ => (Role::Assembler, "the assembler", 30),
    }
}

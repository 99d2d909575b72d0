//! Jobs for the tools other than the compiler and the host linker.

use offcc_job::{Arg, Job, Role};
use offcc_options::FileType;
use offcc_toolchain::{Tool, ToolCommand};

use super::Planner;
use crate::Unplanned;
use crate::actions::Operation;
use crate::offloading::Scheme;
use crate::steps::{File, Step};

impl Planner<'_> {
    pub(super) fn add_tool(
        &mut self,
        position: usize,
        settings: &ToolCommand,
        inputs: Vec<Arg>,
    ) -> Result<(), Unplanned> {
        let step = &self.steps.all[position];
        let outputs = (0..step.outputs.len()).map(|output| self.write(position, output)).collect();
        let args = self.fill(settings, inputs, outputs)?;
        let (name, cost) = tool_name_and_cost(step);
        let label = self.label(name, step);
        let job = match step.tool {
            Tool::Bundler => self.own_job(label, "bundler", args),
            Tool::Packager => {
                let old = self.offloading.dialect.old_offload_kinds;
                let version = old.then(|| Arg::text("--llvm-version=19"));
                self.own_job(label, "packager", args.into_iter().chain(version))
            }
            Tool::LinkWrapper => self.link_wrapper_job(label, args),
            tool => Job::new(label, &settings.program, args).with_role(role_of(tool)),
        };
        self.add_job(step, job.with_cost(cost));
        Ok(())
    }

    /// CUDA 13's `fatbinary` refuses the `--image` that Clang 19 gives it, so the images are ours.
    pub(super) fn add_fatbinary(
        &mut self,
        position: usize,
        settings: &ToolCommand,
    ) -> Result<(), Unplanned> {
        let mut images = Vec::new();
        for &file in &self.steps.all[position].inputs {
            let File::Made { step, .. } = file else { continue };
            let arch = self.steps.all[step].place.target.arch.as_deref().unwrap_or_default();
            let is_ptx = self.steps.file_type(file) == FileType::Assembly;
            if !is_ptx || self.includes_ptx(arch) {
                let (kind, number) =
                    (if is_ptx { "ptx" } else { "elf" }, arch.trim_start_matches("sm_"));
                let prefix = format!("--image3=kind={kind},sm={number},file=");
                images.push(Arg::prefixed(prefix, self.read(file)));
            }
        }
        self.add_tool(position, settings, images)
    }

    fn includes_ptx(&self, arch: &str) -> bool {
        let mut changes = self.offloading.invocation.ptx_changes.iter();
        let last = changes.rfind(|(name, _)| name == "all" || name == arch);
        last.map_or(self.offloading.scheme == Scheme::Bundle, |&(_, included)| included)
    }
}

fn tool_name_and_cost(step: &Step) -> (&'static str, u64) {
    match step.tool {
        Tool::Ptxas => ("ptxas", 300),
        Tool::Fatbinary => ("fatbinary", 5),
        Tool::DeviceLinker => ("the device link", 30),
        Tool::LinkWrapper => ("the device link", 300),
        Tool::Bundler if step.starts_with == Operation::Unbundle => ("unbundling", 1),
        Tool::Bundler => ("bundling", 1),
        Tool::Packager => ("packaging", 1),
        _ => ("the assembler", 30),
    }
}

fn role_of(tool: Tool) -> Role {
    match tool {
        Tool::Ptxas => Role::Ptxas,
        Tool::DeviceLinker => Role::DeviceLink,
        Tool::Fatbinary => Role::Packaging,
        _ => Role::Assembler,
    }
}

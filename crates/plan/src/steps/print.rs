//! The steps as `-ccc-print-bindings` shows them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use offcc_toolchain::Tool;

use super::{File, Name, Step, Steps};
use crate::actions::Operation;

impl Steps<'_> {
    /// Temporaries are shown in `temp_dir`, with a number where Clang has random digits.
    pub fn bindings_text(&self, temp_dir: &Path) -> Vec<u8> {
        let list = |files: &mut dyn Iterator<Item = File>| {
            files.map(|file| self.file_text(file, temp_dir)).collect::<Vec<_>>().join(&b", "[..])
        };
        let mut text = Vec::new();
        for (position, step) in self.all.iter().enumerate() {
            let triple = &step.bound.target.triple;
            text.extend(
                format!("# \"{triple}\" - \"{}\", inputs: [", self.tool_name(step)).bytes(),
            );
            text.extend(list(&mut step.inputs.iter().chain(&step.attached).copied()));
            let mut outputs =
                (0..step.outputs.len()).map(|output| File::Made { step: position, output });
            let (before, after) = match step.starts_with {
                Operation::Unbundle => ("], outputs: [", "] \n"),
                _ => ("], output: ", "\n"),
            };
            text.extend([before.as_bytes(), &list(&mut outputs), after.as_bytes()].concat());
        }
        text
    }

    fn file_text(&self, file: File, temp_dir: &Path) -> Vec<u8> {
        let path = match file {
            File::Input(source) => match &self.actions.offloading.invocation.inputs[source] {
                input if input.is_file => input.name.clone(),
                _ => return b"(input arg)".to_vec(),
            },
            File::Made { step, output } => match &self.all[step].outputs[output] {
                Name::Nothing => return b"(nothing)".to_vec(),
                Name::Saved(path) | Name::Final(path) => path.into(),
                Name::Temporary { stem, suffix } => {
                    let mut name = stem.clone();
                    name.push(format!("-{step:06x}.{suffix}"));
                    temp_dir.join(name).into()
                }
            },
        };
        [b"\"", path.as_bytes(), b"\""].concat()
    }

    fn tool_name(&self, step: &Step) -> &'static str {
        match (step.tool, step.starts_with) {
            (Tool::Compiler, _) => "clang",
            (Tool::IntegratedAssembler, _) => "clang::as",
            (Tool::Assembler, _) => "GNU::Assembler",
            (Tool::Ptxas, _) => "NVPTX::Assembler",
            (Tool::Fatbinary, _) => "NVPTX::Linker",
            (Tool::DeviceLinker, _) | (Tool::Bundler, Operation::Link) => "AMDGCN::Linker",
            (Tool::Bundler, _) => "offload bundler",
            (Tool::Packager, _) => "Offload::Packager",
            (Tool::LinkWrapper, _) => "Offload::Linker",
            (Tool::HostLinker, Operation::Archive) => "GNU::StaticLibTool",
            (Tool::HostLinker, _) => "GNU::Linker",
        }
    }
}

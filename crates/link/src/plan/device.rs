//! The link of one image for an AMD GPU or a CPU.

use std::ffi::OsString;

use anyhow::{Context, Result};
use offcc_job::{Arg, ArtifactId, Command};
use offcc_options::strip_prefix;
use offcc_toolchain::jobs;

use super::Planner;
use super::group::{cost, link_subject, target_suffix};
use super::lto::plugin_option;
use super::tools::{Line, LtoTools};
use crate::scan::{DeviceFile, Format, Kind, Object};
use crate::select::Group;
use crate::target::{Family, Target};

impl<'o, 'a> Planner<'o, 'a> {
    /// Plans the group at position `at`, and returns its image.
    pub(super) fn link_group(&mut self, at: usize) -> Result<ArtifactId> {
        let (group, lines) = (&self.link.selection.groups[at], &self.link.link_tools.lines[at]);
        // `offcc packager` derives the image kind from the extension.
        let extension = match group.kinds.contains(&Kind::OpenMp) {
            true if self.embeds_bitcode(group) => ".img.bc",
            true => ".img.o",
            false => ".img",
        };
        let image = self.intermediate(&format!("{}{extension}", target_suffix(group)));
        if let Some(tools) = &self.link.nvidia[at] {
            self.link_nvptx(group, tools, image)?;
            return Ok(image);
        }
        let inputs = self.linker_inputs(group)?;
        let (program, mut args) = if group.is_from_old_driver() {
            hip_link(lines, inputs, image)
        } else {
            lines
                .last()
                .map(|line| (&line[0], self.replace_placeholders(&line[1..], &inputs, image)))
        }
        .with_context(|| format!("Clang plans no device link for {}", group.target))?;
        if group.target.family() == Family::Amdgcn {
            args.extend(self.extra_lld_args(group));
        }
        let job = jobs::tool(link_subject(group), Command::new(program, args));
        self.plan.add_job(job.with_cost(cost(group)));
        Ok(image)
    }

    fn linker_inputs(&mut self, group: &Group<'o, 'a>) -> Result<Vec<Arg>> {
        let link_tools = self.link.link_tools;
        let is_bitcode = |device_file: &DeviceFile| device_file.format == Format::Bitcode;
        let compiles_first = link_tools.is_clang_19
            && group.target.family() == Family::Amdgcn
            && !group.is_from_old_driver()
            && !self.embeds_bitcode(group)
            && group.device_files.iter().any(|(_, device_file)| is_bitcode(device_file));
        let lto = link_tools.lto.as_ref().ok().filter(|_| compiles_first);
        let mut inputs = lto.map_or(Ok(Vec::new()), |tools| self.lto_as_clang_19(group, tools))?;
        for (object, device_file) in
            group.device_files.iter().filter(|(_, it)| lto.is_none() || !is_bitcode(it))
        {
            inputs.push(Arg::Reads(self.extract_device_file(object, device_file, "o")?));
        }
        let libraries = link_tools.flags.bitcode_libraries(&group.target).filter(|_| lto.is_none());
        Ok(inputs.into_iter().chain(libraries.map(Arg::text)).collect())
    }

    /// Compiles the group's bitcode before the link, as Clang 19's linker wrapper does, and returns
    /// the inputs for lld. `LLVMgold.so` can stop at an object file only with `thinlto-index-only`.
    /// In that mode it lists ThinLTO modules without compiling them, so lld gets the list too.
    fn lto_as_clang_19(&mut self, group: &Group<'o, 'a>, tools: &LtoTools) -> Result<Vec<Arg>> {
        let flags = &self.link.link_tools.flags;
        let [object, thin_modules] =
            [".o", ".thin"].map(|it| self.intermediate(&format!("{}{it}", target_suffix(group))));
        let mut args = Vec::from(["-function-sections=0", "-data-sections=0"].map(plugin_option));
        args.extend(flags.llvm.iter().map(plugin_option));
        args.push(Arg::prefixed("-plugin-opt=obj-path=", Arg::Writes(object)));
        args.push(Arg::prefixed("-plugin-opt=thinlto-index-only=", Arg::Writes(thin_modules)));
        args.extend([Arg::text("-o"), Arg::text(&self.link.link_tools.placeholders.output)]);
        args.extend(flags.bitcode_libraries(&group.target).map(Arg::text));
        self.optimize_together(group, &group.device_files, tools, args)?;
        Ok(vec![Arg::Reads(object), Arg::prefixed("@", Arg::Reads(thin_modules))])
    }

    pub(super) fn embeds_bitcode(&self, group: &Group) -> bool {
        self.link.link_tools.flags.embed_bitcode && group.target.family() != Family::Cpu
    }

    pub(super) fn extract_device_file(
        &mut self,
        object: &Object,
        device_file: &DeviceFile<'a>,
        extension: &str,
    ) -> Result<ArtifactId> {
        let Target { triple, id } = &device_file.target;
        let id = if device_file.target.is_generic() { "generic".into() } else { id.to_string() };
        let suffix = format!("-{triple}-{id}.{extension}");
        let path = self.files.after_object(object, &suffix);
        let damaged = || format!("cannot read the device code in '{}'", object.name);
        Ok(self.extract(path, device_file.bytes().with_context(damaged)?, Some(object)))
    }

    /// Clang's `args` with real files in place of the placeholders.
    fn replace_placeholders(
        &self,
        args: &[OsString],
        inputs: &[Arg],
        image: ArtifactId,
    ) -> Vec<Arg> {
        let placeholders = &self.link.link_tools.placeholders;
        let replace_placeholders = |arg: &OsString| match arg {
            _ if *arg == placeholders.object => inputs.to_vec(),
            _ if *arg == placeholders.output => vec![Arg::Writes(image)],
            _ => vec![Arg::text(arg)],
        };
        args.iter().flat_map(replace_placeholders).collect()
    }

    fn extra_lld_args(&self, group: &Group) -> Vec<Arg> {
        let link_tools = self.link.link_tools;
        let mut args = Vec::new();
        if link_tools.is_clang_19 && !group.is_from_old_driver() {
            args.extend(group.target.features().map(|it| format!("-plugin-opt=-mattr={it}")));
        }
        let runs_lto = group.is_from_old_driver() || !link_tools.is_clang_19;
        args.extend((link_tools.flags.save_temps && runs_lto).then(|| "-save-temps".into()));
        args.extend(self.embeds_bitcode(group).then(|| "--lto-emit-llvm".into()));
        args.into_iter().map(Arg::text).collect()
    }
}

/// The program and arguments of Clang's lld command for bundled HIP code, with our inputs and
/// output. Clang's command ends with the output, the inputs and one flag.
fn hip_link(lines: &[Line], inputs: Vec<Arg>, image: ArtifactId) -> Option<(&OsString, Vec<Arg>)> {
    let line = lines.iter().find(|line| line.iter().any(|word| word == "elf64_amdgpu"))?;
    let output = line.iter().rposition(|word| word == "-o")?;
    let mut args: Vec<_> = line[1..=output].iter().map(Arg::text).collect();
    args.push(Arg::Writes(image));
    args.extend(inputs);
    let flags = line[output..].iter().skip(1).filter(|word| strip_prefix(word, "-").is_some());
    args.extend(flags.map(Arg::text));
    Some((&line[0], args))
}

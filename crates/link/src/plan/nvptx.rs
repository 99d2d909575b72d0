//! The link of one image for an NVIDIA GPU: bitcode through LTO, PTX through ptxas, then nvlink.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use offcc_job::{Arg, ArtifactId, Command, Role, Subject};
use offcc_options::{joined, strip_prefix};
use offcc_toolchain::jobs;

use super::Planner;
use super::group::{cost, link_subject, target_suffix};
use super::lto::plugin_option;
use super::tools::{Line, Placeholders};
use crate::scan::Format;
use crate::select::{DeviceFiles, Group};

/// Clang's command for `clang-nvlink-wrapper`, taken apart.
#[derive(Default)]
pub(crate) struct NvlinkLine {
    pub(crate) cuda_path: Option<PathBuf>,
    /// The arguments that `clang-nvlink-wrapper` would pass to nvlink, which records them in the
    /// image.
    pub(crate) args: Vec<OsString>,
    /// Device objects and archives, and the folders to look in, as linker arguments.
    pub(crate) libraries: Vec<OsString>,
    /// Each a value for `-plugin-opt=`.
    lto: Vec<OsString>,
    undefined: Vec<OsString>,
}

/// The programs and libraries that an [`NvlinkLine`] leads to.
pub(crate) struct NvidiaTools<'o, 'a> {
    pub(crate) line: NvlinkLine,
    pub(crate) ptxas: &'o Line,
    pub(crate) nvlink: PathBuf,
    /// The group's device files, followed by those that it needs from `line.libraries`.
    pub(crate) device_files: DeviceFiles<'o, 'a>,
}

impl NvlinkLine {
    /// `made_by_ptxas` is the cubin that Clang would assemble from the placeholder. Like the
    /// placeholder object, it is left out.
    pub(crate) fn parse(
        words: &[OsString],
        placeholders: &Placeholders,
        made_by_ptxas: &OsStr,
    ) -> Self {
        let mut line = Self::default();
        let mut words = words.iter().skip(1);
        while let Some(word) = words.next() {
            let option = strip_prefix(word, "--").or_else(|| strip_prefix(word, "-"));
            match option.map(OsStr::as_bytes) {
                None if *word == placeholders.object || word == made_by_ptxas => {}
                None if std::path::Path::new(word).extension().is_some() => {
                    line.libraries.push(word.clone())
                }
                Some(b"o" | b"plugin") => drop(words.next()),
                Some(b"mllvm") => line.lto.extend(words.next().cloned()),
                Some(b"u" | b"undefined") => line.undefined.extend(words.next().cloned()),
                Some(b"whole-archive" | b"no-whole-archive") => line.libraries.push(word.clone()),
                Some(b"save-temps") => {}
                Some(b"L" | b"l") => line.add(&OsString::from_iter(
                    [word].into_iter().chain(words.next()).map(OsString::as_os_str),
                )),
                _ => line.add(word),
            }
        }
        line
    }

    fn add(&mut self, word: &OsStr) {
        let after = |prefixes: &[&str]| prefixes.iter().find_map(|it| strip_prefix(word, it));
        if let Some(path) = after(&["--cuda-path="]) {
            self.cuda_path = Some(path.into());
        } else if let Some(option) = after(&["--plugin-opt=", "-plugin-opt=", "-mllvm="]) {
            if let Some(processor) = strip_prefix(option, "mcpu=") {
                self.args.extend(["--arch".into(), processor.into()]);
            }
            self.lto.push(option.into());
        } else if let Some(folder) = after(&["-L"]) {
            self.args.extend(["-L".into(), folder.into()]);
            self.libraries.push(word.into());
        } else if after(&["-l"]).is_some() && word != "-lto" {
            self.libraries.push(word.into());
        } else if after(&["--ptxas-path=", "--pxtas-path=", "--lto-"]).is_none() {
            // `--pxtas-path=` is a typo in Clang's driver.
            self.args.push(word.into());
        }
    }

    /// The `-O` flag that `clang-nvlink-wrapper` gives ptxas for the PTX that LTO makes.
    fn ptxas_level(&self) -> OsString {
        let named = self.lto.iter().rfind(|option| matches!(option.as_bytes(), [b'O', _]));
        match named {
            _ if self.args.iter().any(|arg| arg == "-g") => "-O0".into(),
            Some(level) => joined("-", level),
            None => "-O3".into(),
        }
    }
}

impl<'o, 'a> Planner<'o, 'a> {
    pub(super) fn link_nvptx(
        &mut self,
        group: &Group,
        tools: &NvidiaTools<'o, 'a>,
        image: ArtifactId,
    ) -> Result<()> {
        let has_bitcode =
            tools.device_files.iter().any(|(_, device_file)| device_file.format == Format::Bitcode);
        if self.embeds_bitcode(group) {
            ensure!(has_bitcode, "the inputs have no bitcode to embed for {}", group.target);
            return self.optimize_nvptx(group, tools, "emit-llvm", image);
        }
        let mut cubins = Vec::new();
        if has_bitcode {
            let ptx = self.intermediate(&format!("{}.s", target_suffix(group)));
            self.optimize_nvptx(group, tools, "emit-asm", ptx)?;
            cubins.push(self.assemble(group, tools, ptx));
        }
        for &(object, device_file) in &tools.device_files {
            match device_file.format {
                Format::Bitcode => {}
                Format::Elf => {
                    cubins.push(self.extract_device_file(object, device_file, "cubin")?)
                }
                Format::Assembly => {
                    let ptx = self.extract_device_file(object, device_file, "s")?;
                    cubins.push(self.assemble(group, tools, ptx));
                }
            }
        }
        let mut args = vec![Arg::text("-o"), Arg::Writes(image)];
        args.extend(tools.line.args.iter().map(Arg::text));
        args.extend(cubins.into_iter().map(Arg::Reads));
        let job = jobs::tool(link_subject(group), Command::new(&tools.nvlink, args));
        self.plan.add_job(job.with_cost(cost(group) / 100));
        Ok(())
    }

    fn optimize_nvptx(
        &mut self,
        group: &Group,
        tools: &NvidiaTools<'o, 'a>,
        emit: &str,
        output: ArtifactId,
    ) -> Result<()> {
        let lto = self.link.link_tools.lto.as_ref();
        let lto = lto.map_err(|missing| anyhow!("linking NVPTX bitcode needs {missing}"))?;
        let mut args = vec![plugin_option(emit), Arg::text("-o"), Arg::Writes(output)];
        args.extend(tools.line.lto.iter().map(plugin_option));
        args.extend(tools.line.undefined.iter().map(|it| Arg::text(joined("--undefined=", it))));
        args.extend(self.link.link_tools.flags.bitcode_libraries(&group.target).map(Arg::text));
        self.optimize_together(group, &tools.device_files, lto, args)
    }

    fn assemble(&mut self, group: &Group, tools: &NvidiaTools, ptx: ArtifactId) -> ArtifactId {
        let cubin = self.intermediate(&format!("{}.cubin", target_suffix(group)));
        let link_tools = self.link.link_tools;
        // After Clang 19, `clang-nvlink-wrapper` runs ptxas itself, with its own `-O` flag and no
        // debug flags.
        let is_overridden = |word: &OsString| {
            let debug = ["-g", "-lineinfo", "--dont-merge-basicblocks", "--return-at-end"];
            let chooses = word.as_bytes().starts_with(b"-O") || debug.iter().any(|it| word == it);
            chooses && !link_tools.is_clang_19
        };
        let mut args =
            Vec::from_iter((!link_tools.is_clang_19).then(|| Arg::text(tools.line.ptxas_level())));
        args.extend(tools.ptxas.windows(2).filter(|pair| !is_overridden(&pair[1])).map(|pair| {
            match &pair[1] {
                _ if pair[0] == "--output-file" => Arg::Writes(cubin),
                word if *word == link_tools.placeholders.assembly => Arg::Reads(ptx),
                word => Arg::text(word),
            }
        }));
        let subject = Subject::new(Role::Ptxas, "ptxas").for_device(&group.target);
        let job = jobs::tool(subject, Command::new(&tools.ptxas[0], args));
        self.plan.add_job(job.with_cost(cost(group)));
        cubin
    }
}

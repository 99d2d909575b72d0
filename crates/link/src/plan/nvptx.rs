//! The link of one image for an NVIDIA GPU: bitcode through LTO, PTX through ptxas, then nvlink.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use offcc_job::{Arg, ArtifactId, Job};

use super::Planner;
use super::device::{cost, link_label, target_suffix};
use crate::ask::{Line, Placeholders};
use crate::request::{joined, strip_prefix};
use crate::scan::{Format, Object, Piece};
use crate::select::Group;

/// Clang's command for `clang-nvlink-wrapper`, taken apart.
#[derive(Default)]
pub(crate) struct NvlinkLine {
    pub cuda_path: Option<PathBuf>,
    /// What the wrapper would hand on to nvlink, which records it in the image.
    pub args: Vec<OsString>,
    /// Device objects and archives, and the folders to look in, as linker arguments.
    pub libraries: Vec<OsString>,
    /// Each a value for `-plugin-opt=`.
    lto: Vec<OsString>,
    undefined: Vec<OsString>,
}

/// The programs and libraries that an [`NvlinkLine`] leads to.
pub(crate) struct NvidiaTools<'o, 'a> {
    pub line: NvlinkLine,
    pub ptxas: &'o Line,
    pub nvlink: PathBuf,
    /// GNU ld and LLVM's plug-in for it, if there is bitcode. lld refuses NVPTX bitcode.
    pub lto: Option<(PathBuf, PathBuf)>,
    /// The group's own, and then what it needs from `line.libraries`.
    pub pieces: Vec<(&'o Object<'a>, &'o Piece<'a>)>,
}

impl NvlinkLine {
    /// `made_by_ptxas` stands in the line for the assembly placeholder.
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
        } else if after(&["--ptxas-path=", "--lto-"]).is_none() {
            self.args.push(word.into());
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
        if self.embeds_bitcode(group) {
            return self.optimize_together(group, tools, "emit-llvm", image);
        }
        let mut cubins = Vec::new();
        if tools.lto.is_some() {
            let ptx = self.intermediate(&format!("{}.s", target_suffix(group)));
            self.optimize_together(group, tools, "emit-asm", ptx)?;
            cubins.push(self.assemble(group, tools, ptx));
        }
        for &(object, piece) in &tools.pieces {
            match piece.format {
                Format::Bitcode => {}
                Format::Elf => cubins.push(self.extract_piece(object, piece, "cubin")),
                Format::Assembly => {
                    let ptx = self.extract_piece(object, piece, "s");
                    cubins.push(self.assemble(group, tools, ptx));
                }
            }
        }
        let mut args = vec![Arg::text("-o"), Arg::Writes(image)];
        args.extend(tools.line.args.iter().map(Arg::text));
        args.extend(cubins.into_iter().map(Arg::Reads));
        self.plan
            .add_job(Job::new(link_label(group), &tools.nvlink, args).with_cost(cost(group) / 100));
        Ok(())
    }

    /// Runs LTO on the bitcode. The plug-in writes `output` and ends the linker early.
    fn optimize_together(
        &mut self,
        group: &Group,
        tools: &NvidiaTools<'o, 'a>,
        emit: &str,
        output: ArtifactId,
    ) -> Result<()> {
        let no_bitcode = || format!("the inputs have no bitcode to embed for {}", group.target);
        let (linker, plugin) = tools.lto.as_ref().with_context(no_bitcode)?;
        let mut args = vec![Arg::text("-shared"), Arg::text("-plugin"), Arg::text(plugin)];
        let mut options = vec![emit.into(), format!("mcpu={}", group.target.id).into()];
        options.extend(self.lto_defaults(tools));
        options.extend(tools.line.lto.iter().cloned());
        args.extend(options.iter().map(|option| Arg::text(joined("-plugin-opt=", option))));
        let (bitcode, others): (Vec<_>, Vec<_>) =
            tools.pieces.iter().partition(|(_, piece)| piece.format == Format::Bitcode);
        let defined =
            bitcode.iter().flat_map(|(_, piece)| piece.symbols()).filter(|it| it.is_offered());
        let defined: BTreeSet<_> = defined.map(|symbol| symbol.name).collect();
        // The linker cannot read cubins, so it is told what they share with the bitcode.
        let shared = others.iter().flat_map(|(_, piece)| piece.symbols()).map(|symbol| symbol.name);
        let shared: BTreeSet<_> = shared.filter(|name| defined.contains(name)).collect();
        let kept = shared
            .into_iter()
            .map(OsStr::from_bytes)
            .chain(tools.line.undefined.iter().map(OsString::as_os_str));
        args.extend(kept.map(|name| Arg::text(joined("--undefined=", name))));
        args.extend([Arg::text("-o"), Arg::Writes(output)]);
        for (object, piece) in bitcode {
            args.push(Arg::Reads(self.extract_piece(object, piece, "bc")));
        }
        self.plan.add_job(
            Job::new(format!("LTO for {}", group.target), linker, args).with_cost(cost(group)),
        );
        Ok(())
    }

    /// What Clang's wrappers set themselves, where the plug-in's defaults differ.
    fn lto_defaults(&self, tools: &NvidiaTools) -> Vec<OsString> {
        let settings = self.link.settings;
        if !settings.is_clang_19 {
            return Vec::new();
        }
        let features =
            tools.pieces.iter().map(|(_, piece)| piece.features).filter(|it| !it.is_empty());
        let features: BTreeSet<_> = features.collect();
        let level = settings.flags.opt_level.iter().map(OsString::from);
        level.chain(features.into_iter().map(|it| joined("-mattr=", it))).collect()
    }

    fn assemble(&mut self, group: &Group, tools: &NvidiaTools, ptx: ArtifactId) -> ArtifactId {
        let cubin = self.intermediate(&format!("{}.cubin", target_suffix(group)));
        let settings = self.link.settings;
        let mut args = Vec::new();
        for pair in tools.ptxas.windows(2) {
            args.push(match &pair[1] {
                _ if pair[0] == "--output-file" => Arg::Writes(cubin),
                word if *word == settings.placeholders.assembly => Arg::Reads(ptx),
                word if word.as_bytes().starts_with(b"-O") && !settings.is_clang_19 => {
                    Arg::text(tools.line.ptxas_level())
                }
                word if word == "-lineinfo" && !settings.is_clang_19 => continue,
                word => Arg::text(word),
            });
        }
        let label = format!("ptxas for {}", group.target);
        self.plan.add_job(Job::new(label, &tools.ptxas[0], args).with_cost(cost(group)));
        cubin
    }
}

impl NvlinkLine {
    /// `clang-nvlink-wrapper` has a rule of its own for the PTX that LTO makes.
    fn ptxas_level(&self) -> OsString {
        let named = self.lto.iter().rfind(|option| matches!(option.as_bytes(), [b'O', _]));
        match named {
            _ if self.args.iter().any(|arg| arg == "-g") => "-O0".into(),
            Some(level) => joined("-", level),
            None => "-O3".into(),
        }
    }
}

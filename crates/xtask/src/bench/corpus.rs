//! The sources of the cache's scenarios, the flags they are compiled with, and edits to them.
//!
//! The light files are made from the templates in `examples/corpus`. As in real projects, no two
//! share their first line: each includes its own header, and that includes the common one.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::BenchOptions;
use crate::lab::Lab;
use crate::language::{Language, nvcc_targets};
use crate::workspace::example;

const OPERATIONS: [(&str, &str); 10] = [
    ("silu", "x / (1 + expf(-x * scale))"),
    ("clamp", "fminf(fmaxf(x, -scale), scale)"),
    ("gelu", "0.5f * x * (1 + tanhf(scale * (x + 0.044715f * x * x * x)))"),
    ("softplus", "logf(1 + expf(x * scale)) / scale"),
    ("leaky_relu", "x > 0 ? x : x * scale"),
    ("rotate", "x * cosf(scale) - sinf(x * scale)"),
    ("quantise", "floorf(x * scale + 0.5f) / scale"),
    ("softsign", "x * scale / (1 + fabsf(x))"),
    ("normalise", "x / sqrtf(x * x + scale)"),
    ("elu", "x > 0 ? x : scale * (expf(x) - 1)"),
];

/// What some files include after their own header.
const EXTRA_INCLUDES: [&str; 4] = ["", "#include <cfloat>", "", "#include <limits>"];

/// A language and its flags.
#[derive(Clone, Copy)]
pub(super) struct Build {
    pub(super) language: Language,
    pub(super) debug: bool,
    pub(super) archs: &'static [&'static str],
}

impl Build {
    /// CUDA without and with debug information, HIP and OpenMP, less what the user left out.
    pub(super) fn all(settings: &BenchOptions, archs: usize) -> Vec<Self> {
        use Language::{Cuda, Hip, OpenMp};
        [(Cuda, false), (Cuda, true), (Hip, false), (OpenMp, false)]
            .into_iter()
            .filter(|(language, _)| settings.includes(language.name()))
            .filter(|(_, debug)| !debug || settings.includes("debug"))
            .map(|(language, debug)| Self { language, debug, archs: language.archs(archs) })
            .collect()
    }

    pub(super) fn level(self) -> &'static str {
        if self.debug { "-O2 -g" } else { "-O2" }
    }

    /// Each file gets an ID of its own, as it does by default, but the same from every driver.
    pub(super) fn clang_flags(self, source: &Source) -> Vec<String> {
        let mut flags = self.language.target_flags(self.archs);
        flags.extend(self.level().split(' ').map(String::from));
        flags.extend((self.language != Language::OpenMp).then(|| format!("-cuid={}", source.stem)));
        flags
    }

    /// When it optimises, Clang's `-g` gives CUDA's device code line numbers only.
    pub(super) fn nvcc_flags(self) -> Vec<String> {
        let level: &[&str] = if self.debug { &["-O2", "-g", "-lineinfo"] } else { &["-O2"] };
        nvcc_targets(self.archs).into_iter().chain(level.iter().map(|&flag| flag.into())).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edit {
    Kernel,
    Host,
}

pub(super) struct Source {
    pub(super) stem: String,
    /// Relative to the lab, where every compiler runs: debug information names that folder.
    pub(super) path: String,
}

impl Source {
    /// Adds a statement, and so makes a file that no cache has seen.
    pub(super) fn edit(&self, lab: &Lab, edit: Edit) -> Result<()> {
        let text = fs::read_to_string(lab.path(&self.path))?;
        let text =
            edited(&text, edit).with_context(|| format!("{}: nowhere to edit", self.path))?;
        Ok(fs::write(lab.path(&self.path), text)?)
    }
}

fn edited(text: &str, edit: Edit) -> Option<String> {
    let number = text.lines().count();
    let (before, statement) = match edit {
        Edit::Kernel => ("// The result.", format!("value += {number}.5f;")),
        Edit::Host => ("std::printf(", format!("std::puts(\"step {number}\");")),
    };
    let (head, tail) = text.split_at(text[..text.find(before)?].rfind('\n')? + 1);
    Some(format!("{head}  {statement}\n{tail}"))
}

/// Writes `count` light files and their headers into a new folder of the lab.
pub(super) fn light_files(lab: &Lab, language: Language, count: usize) -> Result<Vec<Source>> {
    let (template, extension, common) = match language {
        Language::Cuda => ("operation.cu.in", "cu", "common.cuh"),
        Language::Hip => ("operation.cu.in", "hip", "common.cuh"),
        Language::OpenMp => ("operation.cpp.in", "cpp", "common.h"),
    };
    let read = |name: &str| fs::read_to_string(example("corpus").join(name));
    let folder = lab.folder()?;
    for header in [common, "tensor.h"] {
        fs::write(folder.join(header), read(header)?)?;
    }
    let write = |index: usize| {
        let (operation, formula) = OPERATIONS[index % OPERATIONS.len()];
        let name = format!("{operation}_{index}");
        let (header, file) = (format!("{name}.h"), folder.join(format!("{name}.{extension}")));
        let fill = |text: String| {
            text.replace("@NAME@", &name)
                .replace("@COMMON@", common)
                .replace("@HEADER@", &header)
                .replace("@INCLUDE@", EXTRA_INCLUDES[index % EXTRA_INCLUDES.len()])
                .replace("@FORMULA@", &format!("({formula}) + {index}"))
        };
        fs::write(folder.join(&header), fill(read("operation.h.in")?))?;
        fs::write(&file, fill(read(template)?))?;
        source(lab, &file)
    };
    (0..count).map(write).collect()
}

/// Copies a file of `examples/` into a new folder of the lab, where it can be edited.
pub(super) fn copy(lab: &Lab, name: &str) -> Result<Source> {
    let original = example(name);
    let file = lab.folder()?.join(original.file_name().context("no file name")?);
    fs::copy(original, &file)?;
    source(lab, &file)
}

fn source(lab: &Lab, file: &Path) -> Result<Source> {
    let stem = file.file_stem().context("no file name")?.display().to_string();
    Ok(Source { stem, path: lab.relative(file)? })
}

#[test]
fn every_edit_adds_a_statement_that_the_file_did_not_have() {
    for (name, edit) in [
        ("corpus/operation.cu.in", Edit::Kernel),
        ("corpus/operation.cpp.in", Edit::Kernel),
        ("corpus/totals.cu", Edit::Host),
        ("matmul.cu", Edit::Host),
    ] {
        let mut text = fs::read_to_string(example(name)).unwrap();
        for _ in 0..3 {
            let next = edited(&text, edit).unwrap();
            let added = next.lines().filter(|line| !text.lines().any(|old| old == *line));
            assert_eq!(added.count(), 1, "{name}");
            text = next;
        }
    }
}

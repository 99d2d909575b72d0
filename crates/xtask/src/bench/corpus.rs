//! The sources of the cache's scenarios, the flags they are compiled with, and edits to them.
//!
//! The light files are made from the templates in `examples/corpus`. As in real projects, no two
//! share their first line: each includes its own header, and that includes the common one. They
//! raise warnings, include headers after `#if`, and some include an umbrella of all the headers.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::BenchOptions;
use crate::harness::Harness;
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
const EXTRA_INCLUDES: [&str; 4] =
    ["", "#ifndef FLT_MAX\n#include <cfloat>\n#endif", "#include \"all.h\"", "#include <limits>"];

/// A language and its flags.
#[derive(Clone, Copy)]
pub(super) struct Build {
    pub(super) language: Language,
    pub(super) debug: bool,
    pub(super) archs: &'static [&'static str],
}

impl Build {
    /// CUDA with and without `-g`, HIP and OpenMP, except what `--without` names.
    pub(super) fn all(options: &BenchOptions, archs: usize) -> Vec<Self> {
        use Language::{Cuda, Hip, OpenMp};
        [(Cuda, false), (Cuda, true), (Hip, false), (OpenMp, false)]
            .into_iter()
            .filter(|(language, _)| options.includes(language.name()))
            .filter(|(_, debug)| !debug || options.includes("debug"))
            .map(|(language, debug)| Self { language, debug, archs: language.archs(archs) })
            .collect()
    }

    pub(super) fn level(self) -> &'static str {
        if self.debug { "-O2 -g" } else { "-O2" }
    }

    /// Passes `-cuid=`, so that offcc and Clang give a file the same compilation unit ID.
    pub(super) fn clang_flags(self, source: &Source) -> Vec<String> {
        let mut flags = self.language.target_flags(self.archs);
        flags.extend(self.level().split(' ').chain(["-Wall", "-Wextra"]).map(String::from));
        if self.language != Language::OpenMp {
            flags.push(format!("-cuid={}", source.stem));
        }
        flags
    }

    /// With `-O2`, Clang's `-g` gives CUDA's device code only line tables, which is nvcc's
    /// `-lineinfo`.
    pub(super) fn nvcc_flags(self) -> Vec<String> {
        let level: &[&str] = if self.debug { &["-O2", "-g", "-lineinfo"] } else { &["-O2"] };
        let flags = level.iter().chain(&["-Xcompiler=-Wall,-Wextra"]).map(|&flag| flag.into());
        nvcc_targets(self.archs).into_iter().chain(flags).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edit {
    Kernel,
    Host,
}

pub(super) struct Source {
    pub(super) stem: String,
    /// Relative to the harness's folder. Every compiler runs there, because debug information
    /// records the working folder.
    pub(super) path: String,
}

impl Source {
    /// Adds a statement, and so makes a file that no cache has seen.
    pub(super) fn edit(&self, harness: &Harness, edit: Edit) -> Result<()> {
        let text = fs::read_to_string(harness.path(&self.path))?;
        let text =
            edited(&text, edit).with_context(|| format!("{}: nowhere to edit", self.path))?;
        Ok(fs::write(harness.path(&self.path), text)?)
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

/// Writes `count` light files and their headers into a new folder of the harness.
pub(super) fn light_files(
    harness: &Harness,
    language: Language,
    count: usize,
) -> Result<Vec<Source>> {
    let (template, extension, common) = match language {
        Language::Cuda => ("operation.cu.in", "cu", "common.cuh"),
        Language::Hip => ("operation.cu.in", "hip", "common.cuh"),
        Language::OpenMp => ("operation.cpp.in", "cpp", "common.h"),
    };
    let read = |name: &str| fs::read_to_string(example("corpus").join(name));
    let folder = harness.folder()?;
    for header in [common, "tensor.h"] {
        fs::write(folder.join(header), read(header)?)?;
    }
    let name_of = |index: usize| format!("{}_{index}", OPERATIONS[index % OPERATIONS.len()].0);
    let includes = (0..count).map(|index| format!("#include \"{}.h\"\n", name_of(index)));
    fs::write(folder.join("all.h"), format!("#pragma once\n{}", String::from_iter(includes)))?;
    let write = |index: usize| {
        let (name, formula) = (name_of(index), OPERATIONS[index % OPERATIONS.len()].1);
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
        source(harness, &file)
    };
    (0..count).map(write).collect()
}

/// Copies a file of `examples/` into a new folder of the harness, where it can be edited.
pub(super) fn copy(harness: &Harness, name: &str) -> Result<Source> {
    let original = example(name);
    let file = harness.folder()?.join(original.file_name().context("no file name")?);
    fs::copy(original, &file)?;
    source(harness, &file)
}

fn source(harness: &Harness, file: &Path) -> Result<Source> {
    let stem = file.file_stem().context("no file name")?.display().to_string();
    Ok(Source { stem, path: harness.relative(file)? })
}

#[test]
fn every_edit_adds_a_statement_that_the_file_did_not_have() {
    for (name, edit) in [
        ("corpus/operation.cu.in", Edit::Kernel),
        ("corpus/operation.cpp.in", Edit::Kernel),
        ("corpus/totals.cu", Edit::Kernel),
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

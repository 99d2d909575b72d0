//! `cargo xtask gpu-check`: builds self-checking CUDA programs into a folder that needs only
//! NVIDIA's driver. Its entry point is `bin/gpu-check-run.rs`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::harness::{self, Harness};
use crate::language::{Language, cuda_runtime};
use crate::process::Run;
use crate::setup;
use crate::workspace::{self, example};

const ARCHS: &[&str] = &["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"];

/// The driver compiles this PTX for any GPU that has no code of its own.
const WITH_PTX: &[&str] = &["--cuda-include-ptx=sm_75"];
const RDC: &[&str] = &["-fgpu-rdc"];

struct Program {
    name: &'static str,
    source: &'static str,
    flags: &'static [&'static str],
    uses_archive: bool,
}

const PROGRAMS: &[Program] = &[
    Program::new("plain", "gpu-check/plain.cu", WITH_PTX),
    Program::new("variables", "gpu-check/variables.cu", WITH_PTX),
    Program::new("variables-rdc", "gpu-check/variables.cu", RDC),
    Program::new("managed", "gpu-check/managed.cu", WITH_PTX),
    Program::new("thrust", "scan.cu", WITH_PTX),
    Program::new("rdc-archive", "gpu-check/rdc-archive.cu", RDC).with_archive(),
    Program::new("archive-only", "gpu-check/archive-only.cpp", &[]).with_archive(),
];

/// A second run of `plain`, in which the driver ignores the cubins.
const PTX_CHECK: &str = "plain CUDA_FORCE_PTX_JIT=1";

pub(crate) fn build(offcc: Option<PathBuf>, then_run: bool) -> Result<()> {
    setup::ensure([&setup::CUDA])?;
    let harness = Harness::new(&workspace::offcc(offcc)?);
    let runner = workspace::build("xtask", "gpu-check-run", "dev")?;
    let folder = workspace::target_dir()?.join("gpu-check");
    harness::clear(&folder)?;

    build_archive(&harness)?;
    for program in PROGRAMS {
        program
            .build(&harness, &folder)
            .with_context(|| format!("cannot build {}", program.name))?;
    }
    compile(&harness, "gpu-check/find-gpu.cpp", &[], "find-gpu.o")?;
    link(&harness, &["find-gpu.o"], &folder.join("find-gpu"))?;

    let checks = PROGRAMS.iter().map(|program| program.name).chain([PTX_CHECK]);
    fs::write(folder.join("checks"), checks.collect::<Vec<_>>().join("\n") + "\n")?;
    // Last, so that a folder with an entry point is complete.
    fs::copy(runner, folder.join("run"))?;
    println!("Copy {} to a machine with an NVIDIA GPU, and start `run` in it.", folder.display());
    if then_run { Command::new(folder.join("run")).run() } else { Ok(()) }
}

impl Program {
    const fn new(name: &'static str, source: &'static str, flags: &'static [&str]) -> Self {
        Self { name, source, flags, uses_archive: false }
    }

    const fn with_archive(self) -> Self {
        Self { uses_archive: true, ..self }
    }

    fn build(&self, harness: &Harness, folder: &Path) -> Result<()> {
        eprintln!("==> Building {}", self.name);
        let (object, program) = (format!("{}.o", self.name), folder.join(self.name));
        compile(harness, self.source, self.flags, &object)?;
        let mut inputs = vec![object.as_str()];
        inputs.extend(self.uses_archive.then_some("libcubes.a"));
        link(harness, &inputs, &program)?;
        Language::Cuda.device_code(harness, &program, ARCHS).map(drop)
    }
}

fn build_archive(harness: &Harness) -> Result<()> {
    eprintln!("==> Building an archive of relocatable device code");
    compile(harness, "gpu-check/library-cube.cu", RDC, "cube.o")?;
    compile(harness, "gpu-check/library-sum.cu", RDC, "sum.o")?;
    harness.command("ar").args(["rcs", "libcubes.a", "cube.o", "sum.o"]).run()
}

fn compile(harness: &Harness, source: &str, flags: &[&str], object: &str) -> Result<()> {
    let mut offcc = harness.offcc_clang();
    if source.ends_with(".cu") {
        offcc.args(Language::Cuda.flags(ARCHS));
    } else {
        offcc.arg("-isystem").arg(offcc_testkit::cuda_13().join("include"));
    }
    offcc.args(flags).arg("-c").arg(example(source)).args(["-o", object]).run()
}

/// Links without `--offload-link`: offcc has to notice the device code by itself.
fn link(harness: &Harness, inputs: &[&str], program: &Path) -> Result<()> {
    let mut offcc = harness.offcc_clang();
    offcc.args(offcc_testkit::Llvm::V22.cuda_flags()).args(inputs).args(cuda_runtime());
    // `--gc-sections` drops the parts of libstdc++ that would need a newer glibc.
    offcc.args(["-static-libstdc++", "-Wl,--gc-sections", "-o"]).arg(program).run()
}

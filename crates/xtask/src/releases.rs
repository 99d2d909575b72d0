//! `cargo xtask releases`: compares offcc's CUDA and HIP objects with those of Clang 19 to 23.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offcc_testkit::{Finished, Llvm, Sandbox, install_dir};

use crate::setup;
use crate::workspace::{self, example};

/// Clang 19 to 21 cannot use the `fatbinary` in NVIDIA's wheels, so they get conda-forge's CUDA 12.
/// That also tests conda's folder layout.
const CUDA_12: &str = "cuda-version=12.9 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev \
    cuda-cudart-static cuda-cccl libcurand-dev";
const MODES: [&str; 5] = [
    "",
    "-fgpu-rdc",
    "--offload-device-only",
    "--no-offload-new-driver",
    "--offload-new-driver -fgpu-rdc",
];

pub(crate) fn run(offcc: Option<PathBuf>) -> Result<()> {
    setup::ensure([&setup::TESTS])?;
    let conda_cuda = install_dir().join("cuda-12-conda");
    install(&conda_cuda, CUDA_12)?;
    for llvm in Llvm::OTHERS {
        // conda-forge has neither lld nor the offload tools of Clang 23.
        let tools = if llvm == Llvm::V23 { "" } else { "clang-tools=N lld=N llvm-tools=N" };
        let packages = format!("clangxx=N {tools}").replace('N', &(llvm as u32).to_string());
        install(&llvm.prefix(), &packages)?;
    }
    let offcc = workspace::debug_offcc(offcc)?;
    let mut failures = 0;
    let all = || vec![Llvm::V19, Llvm::V20, Llvm::V21, Llvm::V22, Llvm::V23];
    for llvm in Llvm::named().unwrap_or_else(all) {
        for mode in MODES {
            for case in [Case::cuda(llvm, mode, &conda_cuda), Case::hip(llvm, mode)] {
                let result = case.compare(&offcc);
                let verdict = if result.is_ok() { "same" } else { "FAILED" };
                println!("{verdict:7}Clang {} {} {}", llvm as u32, case.source, case.mode);
                if let Err(error) = result {
                    eprintln!("{error:#}");
                    failures += 1;
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} comparisons failed");
    Ok(())
}

/// A conda prefix cannot be renamed, so a file written last tells that it is complete.
fn install(prefix: &Path, packages: &str) -> Result<()> {
    let mark = prefix.join("offcc-packages");
    if fs::read(&mark).is_ok_and(|installed| installed == packages.as_bytes()) {
        return Ok(());
    }
    eprintln!("==> About to install into {}, from conda-forge: {packages}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    setup::conda::create(prefix, packages.split_whitespace())?;
    Ok(fs::write(mark, packages)?)
}

struct Case {
    llvm: Llvm,
    source: &'static str,
    mode: String,
    flags: Vec<String>,
    /// Flags that Clang needs for paths that offcc finds by itself.
    clang_flags: Vec<String>,
}

impl Case {
    fn cuda(llvm: Llvm, mode: &str, conda: &Path) -> Self {
        let mut flags = vec!["-Wno-unknown-cuda-version".into(), "--offload-arch=sm_80".into()];
        if mode != "--offload-device-only" {
            flags.push("--offload-arch=sm_75".into());
        }
        let mut clang_flags = Vec::new();
        if llvm >= Llvm::V22 {
            flags.push(format!("--cuda-path={}", llvm.cuda().display()));
        } else {
            let conda = conda.display();
            flags.push(format!("--cuda-path={conda}"));
            clang_flags =
                vec![format!("--cuda-path={conda}/targets/x86_64-linux"), format!("-B{conda}/bin")];
        }
        Self { llvm, source: "saxpy.cu", mode: mode.into(), flags, clang_flags }
    }

    fn hip(llvm: Llvm, mode: &str) -> Self {
        const BITCODE: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
        let mut flags = format!(
            "--offload-arch=gfx90a:xnack- --offload-arch=gfx90a:xnack+ --rocm-path=/usr -w \
             -mcode-object-version=5 -D__AMDGCN_WAVEFRONT_SIZE=64 \
             -Xarch_device -Wp,-mlink-builtin-bitcode,{BITCODE}/hip.bc"
        );
        if llvm == Llvm::V23 {
            // Debian's headers call these, which Clang 23 no longer declares.
            for name in ["floor", "rint", "ceil", "trunc"] {
                flags.push_str(&format!(" -D__ocml_{name}_f64=__builtin_{name}"));
            }
        }
        // lld 22 cannot read what Clang 23 makes for LTO.
        let without_lto = llvm == Llvm::V23 && mode.is_empty();
        Self {
            llvm,
            source: "histogram.hip",
            mode: if without_lto { "-fno-offload-lto" } else { mode }.into(),
            flags: flags.split_whitespace().map(str::to_owned).collect(),
            clang_flags: vec![format!("--rocm-device-lib-path={BITCODE}")],
        }
    }

    fn compare(&self, offcc: &Path) -> Result<()> {
        let sandbox = Sandbox::default();
        let clang = self.llvm.tool("clang++");
        let build = |command: &mut Command,
                     own_flags: &[String],
                     run: fn(&mut Command) -> Option<Finished>| {
            // Clang 23 uses Clang 22's tools where it has none. `CLANG_NO_DEFAULT_CONFIG` turns off
            // conda's sysroot.
            let path = format!("{}/bin:/usr/bin", Llvm::V22.prefix().display());
            command.env("PATH", path).env("CLANG_NO_DEFAULT_CONFIG", "1");
            command.args(["-O2", "-cuid=1", "-c", "-o", "out"]).arg(example(self.source));
            command.args(self.mode.split_whitespace()).args(&self.flags).args(own_flags);
            let finished = run(command).context("it left the command to Clang")?;
            let stderr = finished.stderr();
            let mut errors = stderr.lines().filter(|line| line.contains("error:"));
            ensure!(finished.output.status.success(), "{}", errors.next().unwrap_or(&stderr));
            let object = sandbox.read("out");
            fs::remove_file(sandbox.path("out"))?;
            Ok(object)
        };
        let theirs =
            build(&mut sandbox.command(&clang), &self.clang_flags, |it| Some(Finished::of(it)))
                .context("Clang")?;
        let ours = build(sandbox.command(offcc).arg(&clang), &[], Finished::unless_handed_over)
            .context("offcc")?;
        ensure!(ours == theirs, "the objects differ");
        Ok(())
    }
}

//! For each offloading language: Clang 22's flags, and how to get the device code out again.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use offcc_testkit::{Llvm, cuda_13};

use crate::harness::Harness;
use crate::process::Run;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Cuda,
    Hip,
    OpenMp,
}

/// Debian's HIP headers need `hip.bc` for `__syncthreads`, and Clang 22 no longer links it.
/// `-Xarch_device` cannot carry `-Xclang`, but `-Wp` reaches the front end too.
const LINK_HIP_BITCODE: [&str; 2] =
    ["-Xarch_device", "-Wp,-mlink-builtin-bitcode,/usr/lib/x86_64-linux-gnu/amdgcn/bitcode/hip.bc"];

/// Offloads OpenMP to the host's CPU, and lets the program find its runtime.
pub(crate) const OPENMP_ON_CPU: [&str; 3] =
    ["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", "-Wl,-rpath,/usr/lib/llvm-22/lib"];

impl Language {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::OpenMp => "OpenMP",
        }
    }

    /// Up to four architectures that the installed toolchains support.
    pub(crate) fn archs(self, count: usize) -> &'static [&'static str] {
        let archs = match self {
            Self::Cuda | Self::OpenMp => &["sm_80", "sm_86", "sm_90", "sm_75"],
            Self::Hip => &["gfx906", "gfx908", "gfx90a", "gfx900"],
        };
        &archs[..count]
    }

    /// The flags that any file needs for `archs`.
    pub(crate) fn target_flags(self, archs: &[&str]) -> Vec<String> {
        let mut flags = match self {
            Self::Cuda => Llvm::V22.cuda_flags(),
            Self::Hip => Llvm::V22.hip_flags(),
            // Debian's Clang 22 comes without OpenMP's GPU runtime, which only a link needs.
            Self::OpenMp => vec!["-fopenmp".into(), "-nogpulib".into()],
        };
        flags.push(format!("--offload-arch={}", archs.join(",")));
        flags
    }

    /// Flags for optimised compiles and links of the examples.
    pub(crate) fn flags(self, archs: &[&str]) -> Vec<String> {
        let mut flags = self.target_flags(archs);
        if self == Self::Hip {
            flags.extend(LINK_HIP_BITCODE.map(String::from));
        }
        flags.push("-O3".into());
        flags
    }

    /// As [`Self::flags`], with the compilation unit's ID fixed so that two drivers' device code
    /// can be compared. By default it is a hash of the command line. OpenMP has none.
    pub(crate) fn comparable_flags(self, archs: &[&str]) -> Vec<String> {
        let mut flags = self.flags(archs);
        flags.extend((self != Self::OpenMp).then(|| "-cuid=example".into()));
        flags
    }

    /// The device code in `file` for each of `archs`, as NVIDIA's or LLVM's tools extract it.
    /// Fails if an architecture has none.
    pub(crate) fn device_code(
        self,
        harness: &Harness,
        file: &Path,
        archs: &[&str],
    ) -> Result<Vec<Vec<u8>>> {
        // The tools write into the current folder, or beside their input.
        let folder = harness.folder()?;
        fs::copy(file, folder.join("input"))?;
        let (mut tool, flags) = match self {
            Self::Cuda => (harness.cuda("cuobjdump"), &["-xelf", "all"][..]),
            Self::Hip => (harness.llvm("llvm-objdump"), &["--offloading"][..]),
            Self::OpenMp => (harness.llvm("llvm-offload-binary"), &["--image=kind=openmp"][..]),
        };
        tool.args(flags).arg("input").current_dir(&folder).read()?;

        let mut images = fs::read_dir(&folder)?.collect::<Result<Vec<_>, _>>()?;
        images.sort_by_key(|image| image.file_name());
        let code_for = |arch: &&str| {
            let mut code = Vec::new();
            for image in images.iter().filter(|i| i.file_name().to_string_lossy().contains(arch)) {
                code.extend(fs::read(image.path())?);
            }
            ensure!(!code.is_empty(), "{} has no device code for {arch}", file.display());
            Ok(code)
        };
        archs.iter().map(code_for).collect()
    }

    /// Fails unless both files hold the same device code, byte for byte, for each of `archs`.
    pub(crate) fn compare(
        self,
        harness: &Harness,
        files: [&Path; 2],
        archs: &[&str],
    ) -> Result<()> {
        let [ours, clangs] = files.map(|file| self.device_code(harness, file, archs));
        for ((ours, clangs), arch) in ours?.iter().zip(&clangs?).zip(archs) {
            ensure!(ours == clangs, "the device code for {arch} differs from Clang's");
        }
        Ok(())
    }
}

/// Asks nvcc for one cubin per architecture and no PTX, which is what Clang 22 makes.
pub(crate) fn nvcc_targets(archs: &[&str]) -> Vec<String> {
    let target =
        |arch: &&str| format!("-gencode=arch={},code={arch}", arch.replace("sm", "compute"));
    archs.iter().map(target).collect()
}

/// Link flags for CUDA's runtime. The wheel has no `libcudart.so`, so it is linked statically.
pub(crate) fn cuda_runtime() -> Vec<String> {
    let folder = format!("-L{}", cuda_13().join("lib").display());
    [&folder, "-lcudart_static", "-ldl", "-lrt", "-lpthread"].map(String::from).into()
}

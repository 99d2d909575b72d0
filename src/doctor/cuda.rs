//! The doctor's section on CUDA.

use std::env;

use anyhow::Result;
use offcc_toolchain::{Cuda, Origin, cuda_12_wheels};

use super::findings::{Findings, Kind};
use super::toolchain::{KnownError, TestBuild, Toolchain};

pub(super) const DEFAULT_ARCH: &str = "sm_80";
const SOURCE: &str = "__global__ void root(float* x) { *x = sqrtf(*x); __syncthreads(); }\n";
const WHEELS: &str =
    "pip install nvidia-cuda-nvcc nvidia-cuda-runtime nvidia-cuda-cccl nvidia-curand";
const CUDA_12: &str = "install CUDA 12 (conda: cuda-toolkit=12) and pass --cuda-path";

pub(super) fn check(toolchain: &Toolchain, findings: &mut Findings) -> Result<()> {
    let Some(cuda) = Cuda::find(&toolchain.sdk) else {
        findings.add(Kind::Missing, "no CUDA toolkit");
        for (name, folder) in Cuda::VARIABLES.iter().filter_map(|it| Some((it, env::var_os(it)?))) {
            let parts = "bin/ptxas, include/cuda.h or nvvm/libdevice";
            findings.add(
                Kind::Note,
                format_args!("{name} is '{}', which lacks {parts}", folder.display()),
            );
        }
        if let Some(wheels) = cuda_12_wheels() {
            let wheels = wheels.display();
            findings
                .add(Kind::Note, format_args!("CUDA 12's wheels in {wheels} have no fatbinary"));
        }
        // The wheels that make a whole toolkit are CUDA 13's.
        let install = if toolchain.release >= 22 { WHEELS } else { "install CUDA 12" };
        findings.add(Kind::Fix, format_args!("{install}; or name one with CUDA_HOME"));
        return Ok(());
    };
    if !findings.check_folder(&cuda.root, cuda.origin) {
        return Ok(());
    }
    let version = cuda.version();
    let name = version.map_or("CUDA".into(), |(major, minor)| format!("CUDA {major}.{minor}"));
    findings.add(Kind::Found, format_args!("{name} in {} ({})", cuda.root.display(), cuda.origin));
    note_others(&cuda, toolchain, findings);

    let release = toolchain.release;
    let known_errors = vec![
        KnownError::new(
            "'texture_fetch_functions.h' file not found",
            format!("Clang {release} cannot compile the headers of {name}"),
            format!("use Clang 22 or newer, or {CUDA_12}"),
        ),
        KnownError::new(
            "'curand_mtgp32_kernel.h' file not found",
            "Clang's CUDA headers need cuRAND's",
            "install them (pip: nvidia-curand; conda: libcurand-dev)",
        ),
        KnownError::new(
            "cannot find libdevice",
            "that folder has no nvvm/libdevice",
            "name the toolkit's top folder, or install the part (pip: nvidia-nvvm; conda: cuda-nvvm)",
        ),
        KnownError::new(
            "cannot find the program",
            "the toolkit lacks ptxas or fatbinary",
            "install them (pip: nvidia-cuda-nvcc; conda: cuda-nvcc-tools)",
        ),
        KnownError::new(
            "is not defined for option 'gpu-name'",
            format!("{name} does not support one of these architectures"),
            "name others with --offload-arch; those before sm_75 need CUDA 12",
        ),
    ];
    let test = TestBuild::compile("test.cu", SOURCE, &toolchain.archs("sm_", DEFAULT_ARCH));
    let Some(messages) = toolchain.run_test(&test, known_errors, findings)? else { return Ok(()) };
    if messages.contains("-Wunknown-cuda-version") {
        let advice = "-Wno-unknown-cuda-version silences its warning";
        findings.add(Kind::Note, format_args!("{name} is newer than Clang {release}; {advice}"));
    }
    if version >= Some((13, 0)) {
        findings
            .add(Kind::Note, "always pass --offload-arch: CUDA 13 dropped Clang's default, sm_52");
    }
    if !cuda.tools.join("nvlink").exists() && which::which("nvlink").is_err() {
        findings.add(Kind::Missing, "no nvlink, which -fgpu-rdc and OpenMP need");
        findings.add(Kind::Fix, "install it (pip: nvidia-cuda-nvcc; conda: cuda-nvcc-tools)");
    }
    Ok(())
}

/// Toolkits that the user may expect to be in use.
fn note_others(chosen: &Cuda, toolchain: &Toolchain, findings: &mut Findings) {
    let mut seen = vec![chosen.root.canonicalize().ok()];
    for other in Cuda::others(&toolchain.sdk) {
        let real = other.root.canonicalize().ok();
        if !seen.contains(&real) && !matches!(chosen.origin, Origin::Flag(_)) {
            let (root, origin) = (other.root.display(), other.origin);
            let advice = "to use it, pass --cuda-path";
            findings.add(Kind::Note, format_args!("another is in {root} ({origin}); {advice}"));
            seen.push(real);
        }
    }
}

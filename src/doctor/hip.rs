//! The doctor's section on HIP.

use std::fs;

use anyhow::Result;
use offcc_toolchain::{DeviceLibraries, Hip};

use super::findings::{Findings, Kind};
use super::toolchain::{KnownError, TestBuild, Toolchain};

pub(super) const DEFAULT_ARCH: &str = "gfx90a";
const SOURCE: &str = "#include <hip/hip_runtime.h>
__global__ void root(float* x) { *x = sqrtf(*x); __syncthreads(); }\n";
/// What `__syncthreads` calls in ROCm 5's headers.
const FENCE: &str = "__atomic_work_item_fence";
const NEWER_LIBRARIES: &str = "install newer ones (conda: rocm-device-libs)";

pub(super) fn check(toolchain: &Toolchain, findings: &mut Findings) -> Result<()> {
    let hip = Hip::find(&toolchain.sdk, &toolchain.clang);
    if let Some(hip) = &hip {
        if !findings.check_folder(&hip.root, hip.origin) {
            return Ok(());
        }
        let version = hip.version().map(|[major, minor, _]| format!(" {major}.{minor}"));
        let (version, root) = (version.unwrap_or_default(), hip.root.display());
        findings.add(Kind::Found, format_args!("HIP{version} in {root} ({})", hip.origin));
    } else {
        findings.add(Kind::Missing, "no HIP headers");
        findings.add(Kind::Fix, "install ROCm (Debian: libamdhip64-dev), or set ROCM_PATH");
    }
    let Some(libraries) = DeviceLibraries::find(&toolchain.sdk, &toolchain.clang) else {
        findings
            .add(if hip.is_some() { Kind::Problem } else { Kind::Missing }, "no device libraries");
        findings.add(Kind::Fix, "install rocm-device-libs, or pass --rocm-device-lib-path");
        return Ok(());
    };
    if !findings.check_folder(&libraries.dir, libraries.origin) {
        return Ok(());
    }
    let (dir, origin) = (libraries.dir.display(), libraries.origin);
    findings.add(Kind::Found, format_args!("device libraries in {dir} ({origin})"));
    if hip.is_none() {
        return Ok(());
    }

    let archs = toolchain.archs("gfx", DEFAULT_ARCH);
    let mut known_errors = library_errors(toolchain, &libraries);
    known_errors.extend(header_errors(toolchain, &libraries, &archs));
    toolchain.run_test(&TestBuild::compile("test.hip", SOURCE, &archs), known_errors, findings)?;
    Ok(())
}

/// For HIP headers that are missing, or too old for this Clang.
fn header_errors(
    toolchain: &Toolchain,
    libraries: &DeviceLibraries,
    archs: &[String],
) -> [KnownError; 4] {
    let too_old = |pattern, what: &str| {
        let release = toolchain.release;
        let cause = format!("these HIP headers need {what}, which Clang {release} dropped");
        KnownError::new(pattern, cause, "install a newer ROCm")
    };

    let mut wavefront = too_old("'__AMDGCN_WAVEFRONT_SIZE", "a macro");
    // gfx10 and later, whose names have four digits, default to 32 lanes.
    let is_wide = |arch: &String| !arch.starts_with("gfx1");
    let lanes = if archs.iter().any(is_wide) { 64 } else { 32 };
    if archs.iter().all(|arch| is_wide(arch) == (lanes == 64)) {
        wavefront = wavefront.or_pass(&[&format!("-D__AMDGCN_WAVEFRONT_SIZE={lanes}")]);
    }

    let mut fence = too_old(FENCE, "an old hip.bc");
    let bitcode = fs::read(libraries.dir.join("hip.bc")).unwrap_or_default();
    if String::from_utf8_lossy(&bitcode).contains(FENCE) {
        let link = format!("-Wp,-mlink-builtin-bitcode,{}/hip.bc", libraries.dir.display());
        fence = fence.or_pass(&["-Xarch_device", &link]);
    }

    let missing = KnownError::new(
        "'hip/hip_runtime.h' file not found",
        "that folder has no include/hip",
        "name ROCm's top folder, or install its headers (Debian: libamdhip64-dev)",
    );
    [wavefront, fence, too_old("identifier '__ocml_", "math declarations"), missing]
}

/// For device libraries that do not go with this Clang.
pub(super) fn library_errors(
    toolchain: &Toolchain,
    libraries: &DeviceLibraries,
) -> Vec<KnownError> {
    let release = toolchain.release;
    let cause = "the device libraries are too old for the code object version";
    let abi = KnownError::new("device library for ABI version", cause, NEWER_LIBRARIES);
    vec![
        match libraries.code_object_versions().first() {
            Some(newest) => abi.or_pass(&[&format!("-mcode-object-version={newest}")]),
            None => abi,
        },
        KnownError::new(
            "device library for gfx",
            "the device libraries are too old for one of these architectures",
            NEWER_LIBRARIES,
        ),
        KnownError::new(
            "(Producer: 'LLVM",
            format!("the device libraries were made by a newer LLVM than {release}"),
            "use ROCm's own Clang, through OFFCC_CLANG",
        ),
    ]
}

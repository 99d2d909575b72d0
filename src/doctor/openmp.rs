//! The doctor's section on OpenMP. Its tests link, since only a link needs a GPU's runtime.

use anyhow::Result;
use offcc_toolchain::{Cuda, DeviceLibraries};

use super::findings::Findings;
use super::toolchain::{KnownError, TestBuild, Toolchain};
use super::{cuda, hip};

const SOURCE: &str = "#include <omp.h>
int main() {
  int on_host = 1;
#pragma omp target teams map(on_host)
  on_host = omp_is_initial_device();
  return on_host;
}\n";

pub(super) fn check(toolchain: &Toolchain, findings: &mut Findings) -> Result<()> {
    let release = toolchain.release;
    let test = |device: &str, flags: Vec<String>| TestBuild {
        description: format!("compiles and links for {device}"),
        file: "test.cpp",
        source: SOURCE,
        flags: [vec!["-fopenmp".into()], flags].concat(),
    };
    let missing = |pattern, what: &str, fix: &str| KnownError::new(pattern, what, fix).optional();

    let offload = if release >= 20 { format!(" liboffload-{release}-dev") } else { String::new() };
    let install = format!("install it (Debian: libomp-{release}-dev{offload})");
    let patterns = ["'omp.h' file not found", "find -lomp", "find library -lomp"];
    let known_errors = patterns.map(|it| missing(it, "no OpenMP runtime that offloads", &install));
    let cpu = test("the CPU", vec![format!("-fopenmp-targets={}", toolchain.host_triple)]);
    if toolchain.run_test(&cpu, known_errors.into(), findings)?.is_none() {
        return Ok(());
    }

    let nvidia =
        Cuda::find(&toolchain.sdk).map(|_| ("NVIDIA", "sm_", cuda::DEFAULT_ARCH, Vec::new()));
    let amd = DeviceLibraries::find(&toolchain.sdk, &toolchain.clang).map(|libraries| {
        // The HIP section has already reported these as problems.
        let known_errors =
            hip::library_errors(toolchain, &libraries).into_iter().map(KnownError::optional);
        ("AMD", "gfx", hip::DEFAULT_ARCH, known_errors.collect())
    });
    for (vendor, start, default, mut known_errors) in nvidia.into_iter().chain(amd) {
        let what = format!("this Clang has no OpenMP runtime for {vendor} GPUs");
        let fix = "install a Clang that has (Debian 12: clang-19 libomp-19-dev)";
        known_errors
            .extend(["no library 'libomptarget-", "-lompdevice"].map(|it| missing(it, &what, fix)));
        let archs = toolchain.archs(start, default);
        let flags = archs.iter().map(|arch| format!("--offload-arch={arch}")).collect();
        toolchain.run_test(&test(&archs.join(", "), flags), known_errors, findings)?;
    }
    Ok(())
}

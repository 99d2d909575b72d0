//! The doctor's section on OpenMP. Its tests link, since that is where a GPU's runtime is missed.

use anyhow::Result;
use offcc_toolchain::{Cuda, DeviceLibraries};

use super::findings::Findings;
use super::patient::{Patient, Remedy, Trial};
use super::{cuda, hip};

const SOURCE: &str = "#include <omp.h>
int main() {
  int on_host = 1;
#pragma omp target teams map(on_host)
  on_host = omp_is_initial_device();
  return on_host;
}\n";

pub(super) fn examine(patient: &Patient, findings: &mut Findings) -> Result<()> {
    let release = patient.release;
    let trial = |device: &str, flags: Vec<String>| Trial {
        claim: format!("compiles and links for {device}"),
        file: "test.cpp",
        source: SOURCE,
        flags: [vec!["-fopenmp".into()], flags].concat(),
    };
    let missing = |symptom, what: &str, fix: &str| Remedy::new(symptom, what, fix).optional();

    let offload = if release >= 20 { format!(" liboffload-{release}-dev") } else { String::new() };
    let install = format!("install it (Debian: libomp-{release}-dev{offload})");
    let symptoms = ["'omp.h' file not found", "find -lomp", "find library -lomp"];
    let remedies = symptoms.map(|it| missing(it, "no OpenMP runtime that offloads", &install));
    let cpu = trial("the CPU", vec![format!("-fopenmp-targets={}", patient.host_triple)]);
    if patient.try_out(&cpu, remedies.into(), findings)?.is_none() {
        return Ok(());
    }

    let nvidia =
        Cuda::find(&patient.sdk).map(|_| ("NVIDIA", "sm_", cuda::DEFAULT_ARCH, Vec::new()));
    let amd = DeviceLibraries::find(&patient.sdk, &patient.clang).map(|libraries| {
        // The section on HIP has counted these already.
        let remedies = hip::library_remedies(patient, &libraries).into_iter().map(Remedy::optional);
        ("AMD", "gfx", hip::DEFAULT_ARCH, remedies.collect())
    });
    for (vendor, start, default, mut remedies) in nvidia.into_iter().chain(amd) {
        let what = format!("this Clang has no OpenMP runtime for {vendor} GPUs");
        let fix = "install a Clang that has (Debian 12: clang-19 libomp-19-dev)";
        remedies
            .extend(["no library 'libomptarget-", "-lompdevice"].map(|it| missing(it, &what, fix)));
        let archs = patient.archs(start, default);
        let flags = archs.iter().map(|arch| format!("--offload-arch={arch}")).collect();
        patient.try_out(&trial(&archs.join(", "), flags), remedies, findings)?;
    }
    Ok(())
}

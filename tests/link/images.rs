//! Linked images equal Clang's byte for byte, and other tools can read them.

use std::os::unix::fs::symlink;

use offcc_testkit::{Llvm, cuda_13, openmp_19, program};

use crate::project::{CALLER, HELPER, NEW_DRIVER, OFFCC, OLD_DRIVER, ON_CPU, Project};

fn assert_like_clang(project: &Project, extension: &str, flags: &str, link_flags: &str) {
    project.compile(&format!("main.{extension}"), flags, CALLER);
    project.compile(&format!("helper.{extension}"), flags, HELPER);
    project.assert_links_like_clang(&format!("{flags} {link_flags} main.o helper.o"));
}

#[test]
fn cuda_images_are_clangs() {
    for project in Llvm::ALL.map(Project::new) {
        for flags in ["--offload-arch=sm_80,sm_90 -O2", "--offload-arch=sm_80 -g"] {
            let flags = format!("{NEW_DRIVER} {flags}");
            assert_like_clang(&project, "cu", &flags, "--offload-link -lcudart");
        }
    }
}

#[test]
fn cuda_images_from_bitcode_are_clangs() {
    for project in Llvm::of_tier().into_iter().map(Project::new) {
        let flags = format!("{NEW_DRIVER} --offload-arch=sm_80 -foffload-lto -O2");
        assert_like_clang(&project, "cu", &flags, "--offload-link -lcudart");
        // A cubin that calls into bitcode.
        project.compile("main.cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"), CALLER);
        project.offcc("main.o helper.o -lcudart").ok();
        project.assert_defines("a.out", &["_Z6kernelPi", "_Z6helperi"], &[]);
    }
}

#[test]
fn hip_images_are_clangs() {
    for project in Llvm::of_tier().into_iter().map(Project::new) {
        for (driver, link) in
            [(OLD_DRIVER, "--hip-link"), (NEW_DRIVER, "--offload-link -lamdhip64")]
        {
            let flags = format!("{driver} --offload-arch=gfx908,gfx90a:xnack+ -O3");
            assert_like_clang(&project, "hip", &flags, link);
        }
    }
}

#[test]
fn the_per_file_hip_link_gives_clangs_object() {
    let project = Project::new(Llvm::V22);
    std::fs::create_dir(project.path("bin")).unwrap();
    symlink(OFFCC, project.path("bin/clang-linker-wrapper")).unwrap();
    let flags = "--offload-new-driver --offload-arch=gfx908,gfx90a -O2 -cuid=a";
    project.compile("a.hip", flags, &format!("{HELPER} {CALLER}"));
    let theirs = project.read("a.o");
    project.compile("a.hip", &format!("{flags} -Bbin"), &format!("{HELPER} {CALLER}"));
    assert!(project.read("a.o") == theirs);
    let plan = project.clang(&format!("{flags} -Bbin -nogpuinc -nogpulib -c a.hip -###")).ok();
    assert!(plan.stderr().contains("\"bin/clang-linker-wrapper\""), "{}", plan.stderr());
}

#[test]
#[ignore = "long tier"]
fn openmp_images_are_clangs() {
    let source = "int main() { int x = 0;\n#pragma omp target map(x)\nx = 1; }";
    let runtime = openmp_19().display().to_string();
    let on_gpus = format!(
        "-fopenmp --offload-arch=sm_80,gfx90a -O2 {} --libomptarget-nvptx-bc-path={runtime} \
         --libomptarget-amdgpu-bc-path={runtime}",
        Llvm::V19.hip_flags().join(" ")
    );
    for (llvm, flags) in [(Llvm::V19, ON_CPU), (Llvm::V22, ON_CPU), (Llvm::V19, &on_gpus)] {
        let project = Project::new(llvm);
        project.compile("main.cpp", flags, source);
        project.assert_links_like_clang(&format!("{flags} main.o"));
        // The runtime's device code is found with no flag too.
        project.offcc("main.o").ok();
        assert_eq!(project.architectures("a.out"), project.architectures("ours"));
        let listing = project.run(Llvm::V22.tool("llvm-objdump"), ["--offloading", "ours"]).ok();
        let expected = if flags == ON_CPU { &["x86_64"][..] } else { &["sm_80", "gfx90a"] };
        assert!(expected.iter().all(|it| listing.stdout().contains(it)), "{}", listing.stdout());
    }
}

#[test]
fn vendor_tools_find_every_architecture() {
    let project = Project::new(Llvm::V22);
    let source = format!("{HELPER} {CALLER}");
    project.compile("a.cu", &format!("{NEW_DRIVER} --offload-arch=sm_80,sm_90a"), &source);
    project.offcc("a.o -lcudart -o cuda").ok();
    let listing = project.run(cuda_13().join("bin/cuobjdump"), ["-lelf", "cuda"]).ok().stdout();
    assert!(listing.contains("sm_80.cubin") && listing.contains("sm_90a.cubin"), "{listing}");

    project.compile("b.hip", &format!("{OLD_DRIVER} --offload-arch=gfx908,gfx90a"), &source);
    project.offcc("b.o --offload-compress -o hip").ok();
    assert_eq!(project.output_of("hip")[0], "hip binary 48495046 1 424f4343");
    let listing =
        project.run(Llvm::V22.tool("llvm-objdump"), ["--offloading", "hip"]).ok().stdout();
    assert!(listing.contains("--gfx908") && listing.contains("--gfx90a"), "{listing}");
}

#[test]
fn links_are_reproducible_and_run_none_of_llvms_helpers() {
    for project in Llvm::of_tier().into_iter().map(Project::new) {
        let lto = format!("{NEW_DRIVER} --offload-arch=sm_80 -foffload-lto");
        project.compile("cuda.cu", &lto, "__global__ void a() {} int main() {}");
        project.compile(
            "hip.hip",
            &format!("{OLD_DRIVER} --offload-arch=gfx90a"),
            "__global__ void b() {}",
        );
        project.compile("omp.cpp", ON_CPU, "void c() {\n#pragma omp target\n{} }");
        let line = "cuda.o hip.o omp.o -lcudart";
        project.offcc(line).ok();
        let first = project.read("a.out");
        let strace = program("strace");
        let strace = strace.to_str().unwrap();
        let trace = [strace, "-E", "OFFCC_CACHE=off", "-f", "-e", "trace=execve", "-o", "trace"];
        project.offcc_under(&trace, line).ok();
        assert!(project.read("a.out") == first);
        let trace = project.read_text("trace");
        let programs: Vec<_> =
            trace.split("execve(\"").filter_map(|it| it.split('"').next()).collect();
        assert!(programs.iter().any(|it| it.ends_with("/nvlink")), "{programs:?}");
        for helper in ["offload-", "-wrapper", "objcopy", "llvm-mc", "llvm-link", "llvm-ar"] {
            assert_eq!(programs.iter().find(|it| it.contains(helper)), None);
        }
    }
}

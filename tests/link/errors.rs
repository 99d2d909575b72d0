//! Failures name their cause and leave nothing behind.

use offcc_testkit::Llvm;

use crate::project::{CALLER, HELPER, NEW_DRIVER, OFFCC, OLD_DRIVER, ON_CPU, Project};

#[test]
fn an_undefined_device_symbol_is_demangled_and_has_its_architecture() {
    let openmp =
        "int helper(int); int main() { int x = 1;\n#pragma omp target map(x)\nx = helper(x); }";
    for project in Llvm::of_tier().into_iter().map(Project::new) {
        for (name, flags, arch, source) in [
            ("a.cu", format!("{NEW_DRIVER} --offload-arch=sm_80"), "sm_80", CALLER),
            ("a.hip", format!("{OLD_DRIVER} --offload-arch=gfx90a"), "gfx90a", CALLER),
            ("a.hip", format!("{NEW_DRIVER} --offload-arch=gfx90a"), "gfx90a", CALLER),
            ("a.cpp", ON_CPU.into(), "x86_64-pc-linux-gnu", openmp),
        ] {
            project.compile(name, &flags, source);
            let message =
                format!("undefined device symbol 'helper(int)' for {arch}, used by 'a.o'");
            project.offcc("a.o -lcudart").fails_with(&message);
            assert!(!project.path("a.out").exists());
        }
    }
}

#[test]
fn the_device_linkers_messages_name_the_users_files() {
    let project = Project::new(Llvm::V22);
    for (extension, arch) in [("cu", "sm_80"), ("hip", "gfx90a")] {
        for name in ["one", "two"] {
            let flags = format!("{NEW_DRIVER} --offload-arch={arch}");
            project.compile(
                &format!("{name}.{extension}"),
                &flags,
                "__device__ int twice() { return 1; }",
            );
        }
        let stderr = project
            .offcc("one.o two.o")
            .fails_with(&format!("device link for {arch} failed"))
            .stderr();
        assert!(stderr.contains("one.o") && stderr.contains("two.o"), "{stderr}");
        assert!(!stderr.contains(project.tmp().to_str().unwrap()), "{stderr}");
    }
}

#[test]
fn a_managed_variable_that_cannot_be_registered_is_refused() {
    let project = Project::new(Llvm::V19);
    let source = "static __managed__ int hidden; int main() { return hidden; }";
    project.compile("a.hip", &format!("{NEW_DRIVER} --offload-arch=gfx90a"), source);
    project
        .offcc("a.o")
        .fails_with("cannot register the static managed variable 'hidden' in 'a.o'");
}

#[test]
fn a_missing_nvlink_is_named() {
    let project = Project::new(Llvm::V19);
    project.compile("a.cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"), HELPER);
    for tool in ["nvlink", "ptxas"] {
        std::fs::remove_file(project.path("sdk/cuda/bin").join(tool)).unwrap();
    }
    project.offcc("a.o").fails_with("cannot find 'nvlink'");
}

#[test]
fn the_wrapper_refuses_bad_command_lines() {
    let project = Project::new(Llvm::V22);
    let wrapper = |line: &str| project.run(OFFCC, format!("link-wrapper {line}").split(' '));
    wrapper("a.o").fails_with("no host linker");
    wrapper("--linker-path=/no/ld a.o").fails_with("unable to execute '/no/ld'");
    wrapper("--emit-fatbin-only sdk/recorder.o -o a").fails_with("the inputs have no device code");
    assert!(wrapper("--version").ok().stdout().starts_with("offcc "));
    assert!(wrapper("--help").ok().stdout().contains("--require-arch"));
}

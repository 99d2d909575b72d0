//! OpenMP programs that offload to the host's CPU and compute the right values.

use offcc_testkit::Llvm;

use crate::project::{NEW_DRIVER, OLD_DRIVER, ON_CPU, Project};

/// Prints 42 only if the region ran on a device: the host's `base` is another variable.
const MAIN: &str = "
    extern \"C\" int printf(const char *, ...);
    #pragma omp declare target
    int base = 40;
    int add_two(int);
    #pragma omp end declare target
    int from_library();
    int main() {
      int x = 0;
      base = -1;
      #pragma omp target map(from: x)
      x = add_two(base);
      printf(\"%d %d\\n\", x, from_library());
    }";
const ADD_TWO: &str = "
    #pragma omp declare target
    int add_two(int x) { return x + 2; }
    #pragma omp end declare target";
const LIBRARY: &str = "
    #pragma omp declare target
    int seven = 7;
    #pragma omp end declare target
    int from_library() {
      int x = 0;
      seven = -1;
      #pragma omp target map(from: x)
      x = seven;
      return x;
    }";

fn compiled(llvm: Llvm, flags: &str) -> Project {
    let project = Project::new(llvm);
    for (name, source) in [("main.cpp", MAIN), ("add.cpp", ADD_TWO), ("library.cpp", LIBRARY)] {
        project.compile(name, &format!("{ON_CPU} {flags}"), source);
    }
    project
}

#[track_caller]
fn assert_computes(project: &Project, line: &str) {
    project.offcc(line).ok();
    assert_eq!(project.output_of("a.out"), ["42 7"], "{:?}: {line}", project.llvm);
}

#[test]
fn programs_run_from_objects_archives_and_shared_libraries() {
    for project in Llvm::of_tier().into_iter().map(|llvm| compiled(llvm, "")) {
        assert_computes(&project, &format!("{ON_CPU} main.o add.o library.o"));
        project.ar("rc libboth.a add.o library.o");
        assert_computes(&project, "main.o -L. -lboth");
        project.offcc("-shared library.o -o libshared.so").ok();
        assert_computes(&project, "main.o add.o -L. -lshared");
    }
}

#[test]
fn sources_are_compiled_and_linked_in_one_command() {
    let project = compiled(Llvm::V22, "");
    assert_computes(&project, &format!("{ON_CPU} main.cpp add.o library.cpp"));
}

#[test]
#[ignore = "long tier"]
fn objects_of_both_releases_run_together() {
    for (first, second) in [(Llvm::V19, Llvm::V22), (Llvm::V22, Llvm::V19)] {
        let mut project = compiled(first, "");
        project.llvm = second;
        project.compile("library.cpp", ON_CPU, LIBRARY);
        assert_computes(&project, "main.o add.o library.o");
    }
}

#[test]
fn link_time_optimization_works_on_either_side() {
    for llvm in Llvm::of_tier() {
        let project = compiled(llvm, "-O1 -flto");
        project.run(Llvm::V22.tool("llvm-ar"), ["rc", "libboth.a", "add.o", "library.o"]).ok();
        assert_computes(&project, "-flto -fuse-ld=lld main.o libboth.a");
    }
    assert_computes(&compiled(Llvm::V22, "-O1 -foffload-lto"), "main.o add.o library.o");
}

#[test]
fn every_linker_keeps_the_entries() {
    for project in Llvm::of_tier()
        .into_iter()
        .map(|llvm| compiled(llvm, "-ffunction-sections -fdata-sections"))
    {
        for linker in ["bfd", "bfd -Wl,-z,start-stop-gc", "gold", "lld"] {
            let line = format!("main.o add.o library.o -Wl,--gc-sections -fuse-ld={linker}");
            assert_computes(&project, &line);
        }
    }
}

#[test]
#[ignore = "long tier"]
fn relocatable_links_are_finished_and_can_be_combined() {
    for project in Llvm::ALL.map(|llvm| compiled(llvm, "")) {
        for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
            project.offcc(&format!("{linker} -r library.o -o one.o")).ok();
            assert_computes(&project, &format!("{linker} main.o add.o one.o -Wl,--gc-sections"));
            assert_eq!(project.images("a.out").len(), 2);
            // Nothing is left for a wrapper to do.
            project.offcc(&format!("{linker} -r main.o add.o -o two.o")).ok();
            project
                .clang(&format!("{linker} one.o two.o -Wl,--gc-sections -lomp -lomptarget"))
                .ok();
            assert_eq!(project.output_of("a.out"), ["42 7"]);
        }
    }
}

#[test]
fn device_code_may_call_a_plain_library() {
    let project = compiled(Llvm::V22, "");
    project.compile("add.cpp", "", ADD_TWO);
    project.ar("rc libmixed.a library.o add.o");
    assert_computes(&project, "main.o -Wl,--whole-archive libmixed.a -Wl,--no-whole-archive");
}

#[test]
fn cuda_and_hip_mix_with_openmp() {
    for project in Llvm::of_tier().into_iter().map(|llvm| compiled(llvm, "")) {
        project.compile(
            "a.cu",
            &format!("{NEW_DRIVER} --offload-arch=sm_80"),
            "__global__ void a() {}",
        );
        project.compile(
            "b.hip",
            &format!("{OLD_DRIVER} --offload-arch=gfx90a"),
            "__global__ void b() {}",
        );
        project.offcc("a.o b.o main.o add.o library.o -lcudart").ok();
        let output = project.output_of("a.out");
        let kernels: Vec<_> = output.iter().filter(|line| line.contains("kernel")).collect();
        assert_eq!(kernels, ["cuda kernel _Z1av _Z1av -1", "hip kernel _Z1bv _Z1bv -1"]);
        assert!(output.contains(&"42 7".into()), "{output:?}");
    }
}

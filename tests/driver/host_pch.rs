//! A precompiled header for the host, in a command that has device passes too.

use offcc_testkit::Llvm;

use crate::project::Project;

#[test]
fn every_pass_reads_the_header_in_its_place() {
    let header = "#if defined(__AMDGPU__) || defined(__NVPTX__)\n#define FACTOR 3\n#else\n\
                  #define FACTOR 5\n#endif\n";
    let as_cmake = "-Xclang -include-pch -Xclang f.h.pch";
    for llvm in Llvm::of_tier() {
        let project = Project::new(llvm);
        project.write("f.h", header);
        project.write_gpu("a.hip", "__global__ void k(int* x) { *x *= FACTOR; }\n");
        project.write("a.c", "void f(int x) {\n#pragma omp target map(x)\nx *= FACTOR;\n}\n");
        let included = "-Xclang -include -Xclang f.h";
        for (source, text, precompiled) in [
            ("--offload-arch=gfx90a a.hip", included, as_cmake),
            ("--offload-arch=sm_80 -x cuda a.hip", "-include f.h", ""),
            ("-fopenmp --offload-arch=gfx90a a.c", included, as_cmake),
        ] {
            let flags = format!("-cuid=1 -c {text} {source}");
            project.clang(&format!("{flags} -o theirs.o")).ok();
            project.clang("-x c++-header f.h -o f.h.pch").ok();
            project.clang(&format!("{precompiled} {flags}")).fails_with("f.h.pch");
            project.planned(&format!("{precompiled} {flags} -o ours.o")).ok();
            assert!(project.read("ours.o") == project.read("theirs.o"), "{llvm:?}: {source}");
            std::fs::remove_file(project.path("f.h.pch")).unwrap();
        }
    }
}

#[test]
fn one_that_only_one_side_gets_is_kept() {
    let project = Project::new(Llvm::V22);
    project.write("f.h", "");
    let flags = "-Xclang -include-pch -Xclang f.h.pch -include f.h --offload-arch=gfx90a";
    let plan = project.offcc(&format!("{flags} --offload-device-only -c a.hip -###")).ok().stderr();
    assert!(plan.contains(r#""-include-pch" "f.h.pch""#), "{plan}");
}

#[test]
fn a_folder_in_which_each_pass_finds_its_own_is_kept() {
    let project = Project::new(Llvm::V22);
    project.write("f.h.gch/for-one-pass", "");
    let flags = "-Xclang -include-pch -Xclang f.h.gch -Xclang -include -Xclang f.h";
    let plan = project.offcc(&format!("{flags} --offload-arch=gfx90a -c a.hip -###")).ok().stderr();
    assert_eq!(plan.matches(r#""-include-pch" "f.h.gch""#).count(), 2, "{plan}");
}

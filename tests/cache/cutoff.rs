//! Back ends, `ptxas` and device links run only for code that is new.

use std::fs;

use offcc_testkit::{Llvm, program};

use crate::project::{CUDA, HIP, HOST, OFFCC, OPENMP, Project};

#[test]
fn only_new_device_code_is_compiled() {
    let project = Project::new();
    for (flags, second, tool) in [(CUDA, "sm_86", "ptxas"), (HIP, "gfx908", "device link")] {
        let runs = |before: &str, factor: u8, more: &str| {
            let kernel = "__global__ void k(float *p) { asm volatile(\"\"); *p = *p *";
            project.source("a.cu", &format!("{before}\n{kernel} {factor} + p[1]; }}"));
            let counters = project.check(&format!("{flags} -MD {more} a.cu"));
            [counters.runs("device back end"), counters.runs(tool)]
        };
        assert_eq!(runs("", 3, ""), [1, 1]);
        assert_eq!(runs("// A comment.", 3, ""), [0, 0]);
        assert_eq!(runs("int host() { return 1; }", 3, ""), [0, 0]);
        assert_eq!(runs("", 5, ""), [1, 1]);
        assert_eq!(runs("", 5, &format!("--offload-arch={second}")), [1, 1]);
        let subset = format!("--offload-arch={second} --no-offload-arch=sm_80,gfx90a");
        let subset = subset.replace(if flags == CUDA { ",gfx90a" } else { "sm_80," }, "");
        assert_eq!(runs("", 5, &format!("{subset} --offload-jobs=1")), [0, 0]);
        project.source("a.cu", "__global__ void k() {}");
        project.build(&format!("{flags} a.cu"));
        assert_eq!(
            project.build(&format!("{flags} --offload-compress a.cu")).hits("device pass"),
            1
        );
    }
}

#[test]
fn warnings_survive_the_cut_off() {
    let project = Project::new();
    let late = "[[gnu::warning(\"late\")]] void f(); void g() { f(); }";
    for (flags, text) in
        [("", "#warning early"), ("-fno-caret-diagnostics", &format!("#warning early\n{late}"))]
    {
        for comment in ["", "// A comment.\n"] {
            project.write("a.cu", format!("{comment}{text}"));
            project.check(&format!("{HOST} {flags} a.cu"));
        }
    }
}

#[test]
fn a_warning_that_has_moved_needs_no_second_front_end() {
    let project = Project::new();
    let line = format!("{HOST} -MD a.cu");
    project.write("a.cu", "#warning one\nint a;");
    project.check(&line);

    project.write("a.cu", format!("{}#warning one\nint a;", "\n".repeat(100_000)));
    let mut strace = project.start(program("strace"));
    strace.args(["-f", "-s", "99", "-o", "calls", "-e", "trace=execve", OFFCC]);
    let (counters, ours) = project.run_and_count(strace.args(project.words(&line)));
    assert_eq!(project.take(ours).difference(&project.take(project.clang(&line))), None);
    assert_eq!(counters.hits("host back end"), 1);
    let calls = fs::read_to_string(project.folder.join("calls")).unwrap();
    assert_eq!(calls.lines().filter(|call| call.contains("\"-cc1\"")).count(), 1, "{calls}");

    project.write("a.cu", "#warning one\n#warning one\nint a;");
    project.check(&line);
}

#[test]
fn a_back_ends_warning_follows_its_pragma() {
    let project = Project::new();
    let late = "[[gnu::warning(\"late\")]] void f(); void g() { f(); }";
    let pragma = |level| format!("#pragma clang diagnostic {level} \"-Wattribute-warning\"");
    for (flags, first, second) in [
        ("", pragma("ignored"), String::new()),
        ("-Wno-attribute-warning", String::new(), pragma("warning")),
    ] {
        for start in [first, second] {
            project.write("a.cu", format!("{start}\n{late}"));
            project.check(&format!("{HOST} {flags} a.cu"));
        }
        assert!(project.clang(&format!("{HOST} {flags} a.cu")).stderr().contains("late"));
    }
}

#[test]
fn the_order_of_uses_counts() {
    for llvm in Llvm::ALL {
        let project = Project::with(llvm);
        let start = "#define D __attribute__((device, noinline))
            __device__ int v; D void g(int *p) { *p += v; }
            D void a(int *); D void b(int *); D void k(int *p) { a(p); b(p); }";
        let a = "D void a(int *p) { g(p); v += p[1]; g(p + 3); }";
        let b = "D void b(int *p) { g(p + 1); v *= p[2]; }";
        for mode in ["-fgpu-rdc --no-gpu-bundle-output -c", "-S"] {
            for (first, second) in [(a, b), (b, a)] {
                project.source("a.hip", &format!("{start}\n{first}\n{second}"));
                let line = format!("--offload-arch=gfx90a --cuda-device-only -O2 {mode} a.hip");
                assert_eq!(project.check(&line).hits("device back end"), 0);
            }
        }
    }
}

#[test]
fn an_assembler_finds_its_files_in_the_folders_for_headers() {
    let project = Project::new();
    project.write("one/data", ".byte 1\n");
    project.write("two/data", ".byte 2\n");
    // An assembler's macro can put a directive together.
    let by_macro = r#".macro m d\n.inc\\d \"data\"\n.endm\nm bin"#;
    for text in [r#".INCBIN \"data\""#, r#".Include \"data\""#, by_macro] {
        project.write("a.cu", format!("asm(\"{text}\");"));
        for folder in ["one", "two"] {
            project.check(&format!("{HOST} -I{folder} a.cu"));
        }
    }
}

#[test]
fn a_host_edit_relinks_no_device_code_and_objects_of_one_source_link_together() {
    let mut project = Project::new();
    project.flags.retain(|flag| !flag.starts_with("-cuid"));
    for (n, links) in [(1, 1), (2, 0)] {
        let kernel = "static __global__ void k() {} [[gnu::used]] static int f() { k<<<1, 1>>>();";
        project.source("a.cu", &format!("{kernel} return {n}; }}"));
        for object in ["a.o", "b.o"] {
            project.build(&format!("{HIP} -fgpu-rdc -fPIC a.cu -o {object}"));
        }
        let counters =
            project.build("-fgpu-rdc --hip-link -no-hip-rt --offload-arch=gfx90a -shared a.o b.o");
        assert_eq!(counters.runs("device link"), links, "{:?}", counters.ran());
    }
}

#[test]
fn openmp_kernels_are_named_after_the_inode_of_a_copy() {
    let project = Project::new();
    for _ in 0..2 {
        let copy = project.write("copy", "void f(int &x) {\n#pragma omp target map(x)\nx++; }");
        std::fs::rename(copy, project.path("a.cpp")).unwrap();
        assert_eq!(project.check(&format!("{OPENMP} a.cpp")).runs("device pass"), 1);
    }
}

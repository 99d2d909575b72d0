//! What each kind of edit builds again.

use offcc_testkit::{Finished, nvcc_12, nvcc_13, program};

use crate::project::{OFFCC, Project, SOURCE, TWO_ARCHS, Work};

const COMPILE: &str = "-c a.cu -o out.o -O2 -MD";

#[test]
fn an_unchanged_build_starts_no_process() {
    let project = Project::new(nvcc_13());
    project.check(COMPILE);
    let mut strace = project.start(program("strace"));
    strace.args(["-f", "-e", "trace=process", "-o", "calls", OFFCC]);
    Finished::of(strace.args(project.offcc(COMPILE).get_args())).ok();
    let calls = project.read_text("calls");
    assert!(calls.matches("execve(").count() == 1 && !calls.contains("fork("), "{calls}");
    assert!(project.explain(COMPILE).lines().all(|line| line.ends_with(": hit")));

    project.edit("a.cu", "= 1", "= 2");
    let explanation = project.explain(COMPILE);
    assert!(explanation.contains("preprocessing for the host of a.cu: miss: "), "{explanation}");
    assert!(explanation.contains("cicc for compute_75 of a.cu: waits for"), "{explanation}");
}

#[test]
fn a_kernel_edit_reuses_the_hosts_object_even_if_lines_move() {
    let project = Project::new(nvcc_12());
    project.check(COMPILE);
    project.edit("a.cu", "*x = 1;", "\n\n*x = 1;\nx[1] = 2;\n");
    assert_eq!(project.check(COMPILE).hits("host back end"), 1);
    project.edit("a.cu", "<<<1, 2", "<<<1, 3");
    assert_eq!(project.check(COMPILE).hits("host back end"), 0);
}

#[test]
fn a_host_edit_skips_ptxas() {
    let project = Project::new(nvcc_13());
    project.build(&mut project.offcc(COMPILE));
    project.edit("a.cu", "<<<1, 2", "<<<1, 3");
    assert_eq!(project.check(COMPILE).hits("ptxas"), 1);
}

#[test]
fn an_added_architecture_builds_only_itself() {
    let project = Project::new(nvcc_12());
    project.build(&mut project.offcc(&format!("{COMPILE} {TWO_ARCHS}")));
    let work = project.check(&format!("{COMPILE} {TWO_ARCHS} -gencode arch=compute_86,code=sm_86"));
    assert_eq!(work.ran("cicc"), ["cicc for compute_86 of a.cu"]);
    assert_eq!(work.ran("ptxas"), ["ptxas for sm_86 of a.cu"]);
}

#[test]
fn cicc_gets_the_last_module_id_and_waits_only_if_that_is_unknown_or_wrong() {
    let project = Project::new(nvcc_13());
    // The ID reaches the PTX through this variable's name.
    project
        .write("a.cu", format!("static __device__ int own;\n{}", SOURCE.replace("= 1", "= own")));
    let waits = |work: Work| work.jobs().any(|job| job["name"] == "passing the module ID of a.cu");
    let line = "-dc a.cu -o out.o";
    assert!(waits(project.build(&mut project.offcc(line)).1));
    project.edit("a.cu", "= own", "= own + 1");
    assert!(!waits(project.check(line)));
    project.edit("a.cu", "static", "void first() {}\nstatic");
    assert!(waits(project.check(line)));
    assert!(project.build(&mut project.offcc(line)).1.ran("").is_empty());
}

#[test]
fn a_first_cicc_starts_before_cudafe_has_ended() {
    let project = Project::new(nvcc_13());
    // `cudafe++` has much to parse, and the ID reaches the PTX.
    let text = "#ifndef __CUDA_ARCH__\n#include <map>\n#endif\nstatic __device__ int own;\n";
    project.write("a.cu", format!("{text}{}", SOURCE.replace("= 1", "= own")));
    let line = "-dc a.cu -o out.o";
    let work = project.check(line);
    let span = |step: &str| {
        let job = work.jobs().find(|job| job["name"].as_str().unwrap().starts_with(step)).unwrap();
        let [start, length] = ["ts", "dur"].map(|field| job[field].as_u64().unwrap());
        start..start + length
    };
    assert!(span("cicc").start < span("cudafe++").end && span("cudafe++").end < span("cicc").end);
    assert!(project.build(&mut project.offcc(line)).1.ran("").is_empty());
}

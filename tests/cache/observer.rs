//! A job that cannot be watched runs all the same, and is not stored.

use std::process::Command;

use offcc_testkit::program;

use crate::project::{HOST, OFFCC, Project};

#[track_caller]
fn runs_uncached(project: &Project, mut offcc: Command) {
    let line = format!("{HOST} -MD a.cu");
    project.source("a.cu", "#warning kept\n__global__ void k() {}");
    let (counters, ours) = project.run_and_count(offcc.args(project.words(&line)));
    assert_eq!(project.take(ours).difference(&project.take(project.clang(&line).ok())), None);
    assert!(counters.reasons().contains("its calls cannot be watched"), "{}", counters.reasons());
    assert_eq!(project.stats()["results"], 0);
    project.assert_no_litter();
}

#[test]
fn without_a_thread() {
    let project = Project::new();
    let mut offcc = project.start(OFFCC);
    // No address space has room for such a stack.
    offcc.env("RUST_MIN_STACK", (1_u64 << 60).to_string());
    runs_uncached(&project, offcc);
}

#[test]
fn without_files_in_memory() {
    let project = Project::new();
    let mut strace = project.start(program("strace"));
    strace.args(["-f", "-o", "calls", "-e", "trace=memfd_create"]);
    strace.args(["-e", "inject=memfd_create:error=ENOMEM", OFFCC]);
    runs_uncached(&project, strace);
}

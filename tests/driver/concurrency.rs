//! Passes run in parallel within the job limit, and their output is not interleaved.

use std::path::Path;
use std::process::Command;

use offcc_testkit::{Finished, Llvm, program};

use crate::project::{OFFCC, Project};

/// A hook that lets no pass go on until `count` have started.
fn rendezvous(count: usize) -> String {
    format!(
        "touch started.$PASS.$$
for _ in $(seq 6000); do [ $(ls started.* | wc -l) -ge {count} ] && met=1 && break; sleep 0.02; done
[ $met ] || exit 9"
    )
}

fn offcc_with(project: &Project, clang: &Path, args: &str) -> Command {
    let mut command = project.command(OFFCC);
    command.arg(clang).args(project.args(args));
    command
}

/// Runs offcc under `make -jN`, so that the slots do not depend on this machine's processors.
fn make(project: &Project, jobs: usize, clang: &Path, args: &str) -> Finished {
    let args = project.args(args).join(" ".as_ref());
    project
        .write("Makefile", format!("all:\n\t+@{OFFCC} {} {}\n", clang.display(), args.display()));
    // This folder has no memory statistics, so the machine's memory does not limit the jobs either.
    let mut make = project.command(program("make"));
    Finished::of(make.arg(format!("-j{jobs}")).env("OFFCC_INTERNAL_MEMORY_ROOT", project.path("")))
}

#[test]
fn every_architecture_input_and_host_pass_runs_at_once() {
    let project = Project::new(Llvm::V22);
    project.write_gpu("b.cu", "__global__ void other() {}");
    let clang = project.hooked_clang(&rendezvous(6));
    let finished = make(&project, 6, &clang, "--offload-arch=sm_75,sm_80 -c a.cu b.cu").ok();
    // make would complain of tokens that did not come back.
    assert_eq!(finished.stderr(), "");
    assert_eq!(project.archs_in("b.o"), ["sm_75", "sm_80"]);
}

#[test]
fn a_job_count_caps_the_passes() {
    for cap in ["--offload-jobs=1", "-parallel-jobs=1"] {
        let project = Project::new(Llvm::V22);
        let clang = project.hooked_clang("mkdir busy || exit 9; sleep 0.1; rmdir busy");
        make(&project, 4, &clang, &format!("{cap} --offload-arch=gfx908,gfx90a -c a.hip")).ok();
    }
}

#[test]
fn the_longest_work_starts_first() {
    let project = Project::new(Llvm::V22);
    project.write_gpu("big.cu", &"// A long file.\n".repeat(10_000));
    let clang = project.hooked_clang("for source; do :; done; echo $source $PASS >> order");
    Finished::of(&mut offcc_with(
        &project,
        &clang,
        "--offload-jobs=1 --offload-arch=sm_80 -c a.cu big.cu",
    ))
    .ok();
    assert_eq!(project.read_text("order"), "big.cu sm_80\nbig.cu host\na.cu sm_80\na.cu host\n");
}

#[test]
fn diagnostics_come_whole_and_in_plan_order() {
    let project = Project::new(Llvm::V22);
    // All passes print at once, and the first in the plan finishes last.
    let clang = project.hooked_clang(&format!(
        "echo $PASS begins >&2\n{}\n[ $PASS = sm_75 ] && sleep 0.3\necho $PASS ends >&2",
        rendezvous(3)
    ));
    let said = make(&project, 3, &clang, "--offload-arch=sm_80,sm_75 -c a.cu").ok().stderr();
    assert_eq!(
        said,
        "sm_75 begins\nsm_75 ends\nsm_80 begins\nsm_80 ends\nhost begins\nhost ends\n"
    );
}

#[test]
fn clangs_warning_about_a_flag_appears_once() {
    let project = Project::new(Llvm::V22);
    project.write("b.cpp", "");
    let mut command = project.command(OFFCC);
    command.args(["-nogpuinc", "-nogpulib", "-fsyntax-only", "-Lnowhere", "a.cu", "b.cpp"]);
    let said = Finished::of(&mut command).ok().stderr();
    assert_eq!(
        said.matches("argument unused during compilation: '-Lnowhere'").count(),
        1,
        "{said}"
    );
}

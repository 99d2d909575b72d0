//! Errors name their cause, and no ending leaves a child, a temporary or half an output.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use offcc_testkit::{Finished, Llvm, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::project::{KERNEL, OFFCC, Project};

#[test]
fn bad_command_lines_name_their_cause() {
    let project = Project::new(Llvm::V22);
    for (args, message) in [
        ("-c a.cu --no-such-flag", "error: unknown argument: '--no-such-flag'"),
        ("-c a.cu --offload-arch=sm_1", "sm_1"),
        ("-c a.hip --offload-arch=gfx90a:nack+", "error: invalid target ID 'gfx90a:nack+'"),
        (
            "-c a.hip --offload-arch=gfx90a,gfx90a:xnack+",
            "error: invalid offload arch combinations",
        ),
        ("-c gone.cu", "error: no such file or directory: 'gone.cu'"),
        ("-c a.cu -o", "error: argument to '-o' is missing (expected 1 value)"),
        ("-c a.cu --offload-jobs=0", "error: invalid job count '0'"),
        ("-c a.cu a.hip", "error: mixed"),
        (
            "-c a.cu --offload-arch=sm_80 --ptxas-path=/no/ptxas",
            "error: cannot find the program '/no/ptxas'",
        ),
        ("-c a.cu --offload-arch=sm_80 -o no/folder/a.o", "no/folder/a.o"),
    ] {
        project.offcc(args).fails_with(message);
        assert_eq!(project.new_files(), [""; 0], "{args}");
        project.assert_no_litter();
    }
}

#[test]
fn a_missing_sdk_is_named() {
    let project = Project::new(Llvm::V22);
    project
        .run(OFFCC, ["--cuda-path=/no/cuda", "-c", "a.cu"])
        .fails_with("cannot find CUDA installation");
    let hip = ["--rocm-path=/no/rocm", "--rocm-device-lib-path=/no/rocm", "-c", "a.hip"];
    project.run(OFFCC, hip).fails_with("cannot find ROCm device library");
}

#[test]
fn a_failed_pass_is_named_and_the_old_output_stays() {
    let project = Project::new(Llvm::V22);
    project
        .write_gpu("a.cu", &format!("#if __CUDA_ARCH__ == 800\n#error too new\n#endif\n{KERNEL}"));
    project.write("a.o", "old");
    let finished = project.offcc("--offload-arch=sm_75,sm_80 -c a.cu").fails_with("error: too new");
    finished.fails_with("offcc: error: the compile for sm_80 of a.cu failed with exit code 1");
    assert_eq!(project.read_text("a.o"), "old");
    project.assert_no_litter();
}

#[test]
fn a_failed_link_leaves_no_program() {
    let project = Project::new(Llvm::V22);
    let said =
        project.offcc("--offload-arch=gfx90a a.hip").fails_with("reference to `main'").stderr();
    let ours: Vec<_> = said.lines().filter(|line| line.starts_with("offcc: ")).collect();
    assert_eq!(ours, ["offcc: error: the link of a.out failed with exit code 1"]);
    assert_eq!(project.new_files(), [""; 0]);
    project.assert_no_litter();
}

/// A hook with which a pass records its process ID and never ends.
const HANG: &str = "echo $$ > $PASS.new; mv $PASS.new $PASS.pid; exec sleep 1000";

fn is_running(project: &Project, pass: &str) -> bool {
    let pid = project.read_text(format!("{pass}.pid"));
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_killed_pass_is_named_and_stops_the_others() {
    let project = Project::new(Llvm::V22);
    let clang = project.hooked_clang(&format!(
        "if [ $PASS = sm_80 ]; then until [ -e sm_75.pid ]; do sleep 0.02; done; kill -TERM $$; fi\n{HANG}"
    ));
    // One token beside offcc's own slot, whatever this machine has.
    let _jobserver = project.jobserver(1);
    let mut command = project.command(OFFCC);
    command.env("MAKEFLAGS", project.makeflags());
    Finished::of(command.arg(clang).args(project.args("--offload-arch=sm_75,sm_80 -c a.cu")))
        .fails_with("the compile for sm_80 of a.cu was killed by SIGTERM");
    assert!(!is_running(&project, "sm_75") && !project.path("a.o").exists());
    project.assert_no_litter();
}

fn start_hanging(project: &Project) -> Child {
    let mut command = project.command(OFFCC);
    command.arg(project.hooked_clang(HANG)).args(project.args("--offload-arch=sm_80 -c a.cu"));
    let child = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until("the pass starts", || project.path("sm_80.pid").exists());
    child
}

#[test]
fn a_signal_leaves_no_child_and_no_file() {
    for signal in [Signal::INT, Signal::TERM] {
        let project = Project::new(Llvm::V22);
        let mut offcc = start_hanging(&project);
        kill_process(Pid::from_child(&offcc), signal).unwrap();
        assert_eq!(offcc.wait().unwrap().signal(), Some(signal.as_raw()));
        assert!(!is_running(&project, "sm_80") && !project.path("a.o").exists());
        project.assert_no_litter();
    }
}

#[test]
fn a_later_run_sweeps_up_after_sigkill() {
    let project = Project::new(Llvm::V22);
    let mut offcc = start_hanging(&project);
    offcc.kill().unwrap();
    offcc.wait().unwrap();
    wait_until("the pass dies", || !is_running(&project, "sm_80"));
    assert!(!project.litter().is_empty());
    project.offcc("--offload-arch=sm_80 -c a.cu").ok();
    project.assert_no_litter();
}

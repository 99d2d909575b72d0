//! `-###`, `-v` and the other flags that print a plan.

use std::fs;

use offcc_testkit::{Finished, Llvm};

use crate::project::{DRIVERS, OFFCC, Project};

#[test]
#[ignore = "long tier"]
fn the_printed_plan_runs_in_a_shell() {
    let project = Project::new(Llvm::V22);
    for (driver, args) in DRIVERS.into_iter().flat_map(|driver| {
        [
            "--offload-arch=sm_75,sm_80 -c a.cu -MD",
            "--offload-arch=gfx908,gfx90a -c a.hip -DX=$HOME`id`",
            "--offload-arch=gfx90a -fgpu-rdc -fPIC -shared a.hip",
            "-fopenmp --offload-arch=sm_80 -c a.c",
        ]
        .map(|args| (driver, args))
    }) {
        let args = format!("{driver} {args} -o out");
        let script = project.offcc(&format!("-### {args}")).ok().stderr();
        assert!(script.contains("\"-cc1\"") && !project.path("out").exists(), "{script}");
        project.run("sh", ["-ec", &script]).ok();
        let pasted = project.read("out");
        project.offcc(&args).ok();
        assert!(pasted == project.read("out"), "{script}");
        fs::remove_file(project.path("out")).unwrap();
    }
}

#[test]
fn our_own_steps_are_subcommands() {
    let script =
        Project::new(Llvm::V22).offcc("-### --offload-arch=gfx90a -MD a.hip").ok().stderr();
    for subcommand in ["bundler", "link-wrapper", "merge-depfiles"] {
        assert!(script.contains(&format!(" \"{OFFCC}\" \"{subcommand}\"")), "{script}");
    }
}

#[test]
fn printing_needs_no_sdk_and_leaves_nothing() {
    let project = Project::new(Llvm::V22);
    for flag in ["-ccc-print-phases", "-ccc-print-bindings"] {
        let mut command = project.command(OFFCC);
        let shown =
            Finished::of(command.args([flag, "--offload-arch=sm_80", "-c", "a.cu"])).ok().stderr();
        assert!(shown.contains("sm_80"), "{shown}");
    }
    project.offcc("-### -fgpu-rdc a.hip").ok();
    assert_eq!(project.new_files(), [""; 0]);
    project.assert_no_litter();
}

#[test]
fn v_shows_clangs_version_and_each_command() {
    let shown = Project::new(Llvm::V22).offcc("-v --offload-arch=sm_80 -c a.cu").ok().stderr();
    let position = |text| shown.find(text).unwrap_or_else(|| panic!("no {text} in {shown}"));
    assert!(position("clang version 22") < position(" -target-cpu sm_80 "));
    assert!(position(" --gpu-name ") < position(" --create "));
}

#[test]
fn clang_is_asked_for_settings_and_never_for_the_plan() {
    let project = Project::new(Llvm::V22);
    let real = Llvm::V22.tool("clang");
    let clang =
        project.script("clang", &format!("echo \"$@\" >> calls\nexec {} \"$@\"", real.display()));
    for flag in ["-ccc-print-phases", "-ccc-print-bindings"] {
        Finished::of(project.command(OFFCC).arg(&clang).args([flag, "a.hip"])).ok();
    }
    let calls = project.read_text("calls");
    assert_eq!(calls.lines().filter(|call| call.starts_with("-### ")).count(), 2, "{calls}");
    assert!(!calls.contains("-ccc-print"), "{calls}");
}

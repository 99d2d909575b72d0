//! `OFFCC_VERIFY` compares a command's outputs with those of the plain plan.

use std::process::Command;

use offcc_testkit::{Finished, Llvm};

use crate::project::{KERNEL, OFFCC, Project};
use crate::same_code::{assert_same, take_outputs};

const HIP: &str = "-cuid=1 --offload-arch=gfx90a a.hip";

/// offcc with a Clang whose host pass gets `flags` only when it reads the placeholder.
fn faulty(project: &Project, flags: &str, args: &str) -> Command {
    let hook = format!(r#"case "$*" in *-placeholder*) set -- "$@" {flags};; esac"#);
    let mut command = project.command(OFFCC);
    command.arg(project.hooked_clang(&hook)).args(project.args(args));
    command
}

#[test]
fn a_right_build_passes_and_repeats_only_the_host_pass() {
    let project = Project::new(Llvm::V22);
    for (args, cache) in [
        ("--offload-arch=sm_80 a.cu", "off"),
        ("--offload-arch=gfx90a a.hip --no-offload-new-driver -g -gsplit-dwarf", "on"),
        ("-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu a.c -g -fstack-usage", "on"),
    ] {
        let args = format!("-cuid=1 -c {args}");
        let theirs = take_outputs(&project, || project.clang(&args));
        take_outputs(&project, || project.planned(&args));
        let misses = || project.stats()["kinds"]["host pass"]["misses"].clone();
        let earlier_misses = misses();
        let mut command = project.offcc_command(&args);
        command.env("OFFCC_VERIFY", "1").env("OFFCC_CACHE", cache);
        let ours = take_outputs(&project, || {
            let (finished, jobs) = project.traced(&mut command);
            let count = |kind: &str| jobs.iter().filter(|job| job["cat"] == kind).count();
            assert_eq!([count("device pass"), count("verification")], [1, 1], "{args}");
            assert_eq!(finished.stderr(), "");
            finished
        });
        assert_same(&args, &theirs, &ours);
        assert_eq!(misses(), earlier_misses, "{args}: the earlier build's results went unchecked");
    }
}

#[test]
fn an_object_that_is_not_the_plain_plans_fails_the_build() {
    let project = Project::new(Llvm::V22);
    project.write_gpu("a.hip", &format!("{KERNEL}int value = 1;\nint main() {{}}"));
    for (flags, mode, cache, file) in [
        ("-Dvalue=other", "-c", "on", "a.o"),
        ("-Dvalue=other", "-o app", "off", "a.o"),
        ("-fdepfile-entry=a.c", "-c -MD", "off", "a.d"),
    ] {
        let mut command = faulty(&project, flags, &format!("{HIP} {mode}"));
        let before = project.files();
        command.env("OFFCC_VERIFY", "1").env("OFFCC_CACHE", cache);
        Finished::of(&mut command).fails_with(&format!("OFFCC_VERIFY: '{file}"));
        assert_eq!(project.files(), before);
        project.assert_no_litter();
        // Without `OFFCC_VERIFY`, the same command succeeds.
        take_outputs(&project, || Finished::of(command.env_remove("OFFCC_VERIFY")));
    }
}

#[test]
fn a_pass_that_does_not_agree_with_itself_is_no_failure() {
    let project = Project::new(Llvm::V22);
    project.write_gpu("a.hip", &format!("{KERNEL}const char* now = __TIME__;"));
    let mut command = faulty(&project, "-Dnow=other", "--offload-arch=gfx90a -c -xhip - -o a.o");
    command.env("OFFCC_VERIFY", "1").stdin(std::fs::File::open(project.path("a.hip")).unwrap());
    let said = Finished::of(&mut command).ok().stderr();
    assert!(said.contains("'a.o' is not verified"), "{said}");
    assert_eq!(project.archs_in("a.o"), ["gfx90a"]);
}

#[test]
fn a_command_that_needs_a_response_file_is_verified() {
    let project = Project::new(Llvm::V22);
    project.write("flags", format!("-DLONG={}", "x".repeat(200_000)));
    let mut command = project.offcc_command(&format!("{HIP} -c @flags"));
    let (finished, jobs) = project.traced(command.env("OFFCC_VERIFY", "1"));
    finished.ok();
    assert!(jobs.iter().any(|job| job["cat"] == "verification"));
}

#[test]
fn stale_settings_fail_the_build() {
    let project = Project::new(Llvm::V22);
    let mut command = project.offcc_command(&format!("{HIP} -c"));
    take_outputs(&project, || Finished::of(&mut command));
    // Clang turns this variable into a flag. Only Darwin has a use for it, so it is in no key.
    command.env("OFFCC_VERIFY", "1").env("AS_SECURE_LOG_FILE", "log");
    Finished::of(&mut command).fails_with("but Clang now has \"-as-secure-log-file\"");
    assert_eq!(project.new_files(), [""; 0]);
}

//! A file that several jobs write ends up as it does when Clang runs them one by one.

use offcc_testkit::{Finished, Llvm, PRELUDE};
use serde_json::Value;

use crate::project::{DRIVERS, KERNEL, Project, TARGET_REGION};
use crate::same_code::{assert_same, take_outputs};

const COMPILES: [&str; 3] = [
    "--offload-arch=sm_75,sm_80 a.cu",
    "--offload-arch=gfx908,gfx90a a.hip",
    "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu a.c",
];
/// Each side reads another header, and has another warning.
const SIDES: &str = r#"
#if __CUDA_ARCH__ || __HIP_DEVICE_COMPILE__ || __OMP_DEVICE__
#include "device.h"
#else
#include "host.h"
#endif
"#;

fn project(llvm: Llvm) -> Project {
    let project = Project::new(llvm);
    let start = format!("#include \"long.h\"\n{SIDES}int one(int x) {{ return x ? 1 : 2; }}\n");
    project.write("a.cu", format!("{start}{KERNEL}"));
    project.write("a.hip", format!("{start}{KERNEL}"));
    project.write("a.c", format!("{start}{TARGET_REGION}"));
    // Long enough for a preamble, whose own compiles must add nothing to a log.
    let long =
        format!("#pragma once\n#ifdef __cplusplus\n{PRELUDE}\n#endif\n/*{:65000}{0:65000}*/", "");
    project.write("long.h", long);
    project.write("device.h", "#warning device\n");
    project.write("host.h", "#warning host\n");
    project
}

/// Runs offcc with a slot for each job, so that all start at once unless something holds them back.
fn run_wide(project: &Project, args: &str, cache: &str) -> (Finished, Vec<Value>) {
    let _tokens = project.jobserver(8);
    let mut command = project.offcc_command(args);
    command.env("MAKEFLAGS", project.makeflags()).env("OFFCC_CACHE", cache);
    let result = project.traced(command.env("OFFCC_INTERNAL_MEMORY_ROOT", project.path("")));
    std::fs::remove_file(project.path("../tokens")).unwrap();
    result
}

/// Whether jobs of these kinds ran at the same time. Unlike a race's winner, this is repeatable.
#[track_caller]
fn overlap(jobs: &[Value], kinds: &[&str]) -> bool {
    let mut times = Vec::from_iter(
        (jobs.iter().filter(|job| kinds.iter().any(|kind| job["cat"] == *kind)))
            .map(|job| ["ts", "dur"].map(|field| job[field].as_u64().unwrap())),
    );
    times.sort();
    assert!(times.len() > 1, "{jobs:?}");
    times.windows(2).any(|pair| pair[0][0] + pair[0][1] > pair[1][0])
}

/// Compares the files with no cache, a cold one and a warm one, and returns each run's jobs.
#[track_caller]
fn check(project: &Project, args: &str) -> [Vec<Value>; 3] {
    let args = format!("-cuid=1 -c {args}");
    let theirs = take_outputs(project, || project.clang(&args));
    assert!(theirs.len() > 1, "{args}: Clang wrote no side file");
    ["off", "on", "on"].map(|cache| {
        let mut jobs = Vec::new();
        let ours = take_outputs(project, || {
            let finished;
            (finished, jobs) = run_wide(project, &args, cache);
            finished
        });
        assert_same(&format!("{args}, cache {cache}"), &theirs, &ours);
        jobs
    })
}

#[track_caller]
fn check_passes(project: &Project, args: &str) {
    for jobs in check(project, args) {
        assert!(!overlap(&jobs, &["host pass", "device pass"]), "{args}: passes ran at once");
    }
}

#[test]
fn coverage_notes_are_the_hosts() {
    let project = project(Llvm::V22);
    check(&project, &format!("{} --coverage", COMPILES[0]));
    // No GPU has the runtime for coverage, so the device code must stay unlinked.
    check_passes(&project, &format!("{} --coverage -fgpu-rdc --offload-new-driver", COMPILES[1]));
    check_passes(&project, &format!("{} --coverage", COMPILES[2]));
}

#[test]
#[ignore = "long tier"]
fn files_that_only_the_compiler_knows_of() {
    let project = project(Llvm::V22);
    let flags = [
        "-Xclang -dependency-dot -Xclang a.dot",
        "-Xclang -diagnostic-log-file -Xclang a.log",
        "-Xclang -header-include-file -Xclang a.log",
        "-Xclang -serialize-diagnostic-file -Xclang a.dia",
        "-mllvm -opt-bisect-limit=0 -mllvm -opt-bisect-print-ir-path=a.ll -O1",
        "-Xclang -stats-file=a.stats -Xclang -stats-file-append",
    ];
    for (flags, compile) in flags.into_iter().zip(COMPILES.into_iter().cycle()) {
        check_passes(&project, &format!("{compile} {flags}"));
    }
    check(&project, &format!("{} -flto=thin -fthin-link-bitcode=a.thin", COMPILES[0]));
}

#[test]
#[ignore = "long tier"]
fn files_that_the_driver_names() {
    let project = project(Llvm::V22);
    let flags = "-O1 -g1 -gsplit-dwarf -fstack-usage -foptimization-record-file=a.yaml -save-stats";
    for compile in COMPILES {
        check(&project, &format!("{compile} {flags}"));
    }
    check(&project, &format!("{} {}", COMPILES[1], flags.replace("-save-stats", "")));
}

#[test]
fn a_dash_is_standard_output() {
    let project = project(Llvm::V22);
    let args = format!("{} -c -Xclang -stats-file=-", COMPILES[0]);
    assert_eq!(run_wide(&project, &args, "on").0.ok().stdout(), project.clang(&args).ok().stdout());
    assert!(!project.path("-").exists());
}

#[test]
fn device_links_write_one_map_in_turn() {
    let project = project(Llvm::V22);
    for driver in DRIVERS {
        let args = format!("{} -cuid=1 -c {driver} -Xoffload-linker -Map=a.map", COMPILES[1]);
        // The map names temporaries, so only its code tells the architectures apart.
        let code = || {
            let map = project.read_text("a.map");
            Vec::from_iter(map.lines().filter(|line| !line.contains('/')).map(String::from))
        };
        project.clang(&args).ok();
        let theirs = code();
        let (finished, jobs) = run_wide(&project, &args, "on");
        finished.ok();
        assert_eq!(code(), theirs, "{args}");
        assert!(!overlap(&jobs, &["device link"]), "{args}: links ran at once");
    }
}

#[test]
fn everyday_flags_hold_no_job_back() {
    for (llvm, compile) in
        [(Llvm::V22, COMPILES[0]), (Llvm::V22, COMPILES[1]), (Llvm::V19, COMPILES[1])]
    {
        let flags = "-O2 -fgpu-rdc --offload-new-driver -fPIC -shared -mllvm -inline-threshold=9";
        let (finished, jobs) = run_wide(&project(llvm), &format!("{compile} {flags}"), "off");
        finished.ok();
        assert!(overlap(&jobs, &["device pass"]) && overlap(&jobs, &["device link"]), "{compile}");
    }
}

#[test]
fn logs_that_variables_ask_for() {
    let project = project(Llvm::V22);
    let args = project.args(&format!("{} -cuid=1 -c", COMPILES[1]));
    // The cached `clang -###` query does not depend on these variables.
    take_outputs(&project, || Finished::of(project.offcc_command("").args(&args)));
    for name in ["CC_PRINT_HEADERS", "CC_LOG_DIAGNOSTICS", "CC_PRINT_OPTIONS"] {
        let [theirs, ours] =
            [project.clang_command(""), project.offcc_command("")].map(|mut command| {
                command.args(&args).env(name, "1").env(format!("{name}_FILE"), "a.log");
                let mut files = take_outputs(&project, || Finished::of(&mut command));
                // The commands name temporaries.
                if let Some(log) = files.get_mut("a.log").filter(|_| name == "CC_PRINT_OPTIONS") {
                    log.retain(|&byte| byte == b'\n');
                }
                files
            });
        assert_same(name, &theirs, &ours);
    }
}

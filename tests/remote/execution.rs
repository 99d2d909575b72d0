//! Jobs that run on the server give the bytes and messages of local ones.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use offcc_testkit::{Fault, Finished, Llvm, Proxy, cuda_12, cuda_13};

use crate::project::{OFFCC, Project, shared_server};

const CUDA: &str = "--offload-arch=sm_80 -c a.cu";
const DEVICE: &str = "--offload-arch=sm_80 --offload-device-only -c a.cu";
const ALL_OF_CUDA: [&str; 3] = ["device pass: executed", "host pass: executed", "ptxas: executed"];
const ALL_OF_HIP: [&str; 3] =
    ["device link: executed", "device pass: executed", "host pass: executed"];

#[test]
fn cuda_hip_and_rdc_run_there_and_an_empty_cache_then_runs_no_back_end() {
    let server = shared_server();
    let hip = "--offload-arch=gfx90a -c a.hip";
    let link = "-fgpu-rdc -shared -fPIC -nostdlib -no-hip-rt";
    let cuda_link = format!("{link} --offload-new-driver --offload-arch=sm_80 a.cu b.cu");
    let hip_link = format!("{link} --offload-arch=gfx90a a.hip b.hip");
    let checkout = || {
        let project = Project::new("everything", &server.url());
        for language in ["cu", "hip"] {
            let call =
                "__device__ int other(int);\n__global__ void call(int* x) { *x = other(*x); }";

            let callee = "__device__ int other(int x) { return x + 7; }";
            project.write(format!("b.{language}"), format!("#include \"gpu.h\"\n{call}\n{callee}"));
        }
        project
    };
    let first = checkout();
    first.build(&format!("{CUDA} -MD"));
    assert_eq!(first.results(), ALL_OF_CUDA);
    first.build(hip);
    assert_eq!(first.results(), ALL_OF_HIP);
    for args in [&cuda_link, &hip_link] {
        first.build(args);
        assert!(first.results().contains(&"device link: executed".into()), "{args}");
    }
    let stats = first.stats();
    assert_eq!(stats["remote"]["kinds"]["device back end"]["executed"], 6);
    assert_eq!(stats["remote"]["kinds"]["ptxas"]["executed"], 3);
    let table = first.run(OFFCC, ["cache", "stats"]).ok().stdout();
    assert!(
        table.contains("\nptxas                    3         0         3         0\n"),
        "{table}"
    );
    let report = first.run(OFFCC, ["report", "trace.json"]).ok().stdout();
    assert!(report.contains("Busiest remote workers"), "{report}");

    let second = checkout();
    for args in [&format!("{CUDA} -MD"), hip, &cuda_link, &hip_link] {
        second.build(args);
        let results = second.results();
        assert!(
            results.len() >= 3 && results.iter().all(|it| it.ends_with(": fetched")),
            "{results:?}"
        );
    }
    assert!(second.stats()["kinds"].get("device back end").is_none());
    assert!(second.stats()["remote"]["bytes_sent"].as_u64().unwrap() < 100_000);
}

#[test]
#[ignore = "long tier"]
fn debug_information_paths_and_diagnostics_are_as_here() {
    let server = shared_server();
    let mut project = Project::new("paths", &server.url());
    // Relative, climbing, absolute and linked paths, and one file under two names.
    project
        .write("../above/a b.h", "#pragma once\nstatic __device__ int unused_here() { return 1; }");
    symlink("../above", project.path("linked")).unwrap();
    let includes = "#include \"../above/a b.h\"\n#include \"linked/a b.h\"\n#include <stddef.h>";
    project.write_kernel("a.cu", includes);
    for llvm in Llvm::of_tier() {
        project.llvm = llvm;
        let args = format!("{CUDA} -g -MD -Wall -fcolor-diagnostics");
        project.build(&args);
        assert_eq!(project.results(), ALL_OF_CUDA);
        assert!(project.build_locally(&args).stderr().contains("unused_here"));
    }

    // `ptxas` records the source's size, although its own input stays the same.
    project.write_kernel("a.cu", &format!("{includes}\n// Longer."));
    project.build(&format!("{DEVICE} -g"));
    // With `-fgpu-rdc` a hash of the PTX names a section, so the size cannot be written into the
    // PTX.
    project.build(&format!("{DEVICE} -g -fgpu-rdc"));
    assert_eq!(project.results(), ["device pass: executed", "ptxas: unused"]);

    // On the worker, `..` after a link leads elsewhere.
    project.write("../factor.h", "#undef FACTOR\n#define FACTOR 11\n");
    project
        .write_kernel("a.cu", "#include \"linked/../factor.h\"\n__device__ int factor = FACTOR;");
    let warnings = project.build_with_warnings(DEVICE);
    assert!(
        matches!(&warnings[..], [only] if only.contains("gave another result")),
        "{warnings:?}"
    );
    assert_eq!(project.results(), ["device pass: fell_back", "ptxas: executed"]);
}

#[test]
#[ignore = "long tier"]
fn the_tool_is_part_of_the_job_and_an_error_is_shown_as_here() {
    let server = shared_server();
    let mut project = Project::new("tools", &server.url());
    project.llvm = Llvm::V19;
    // The worker has neither of these, and each writes its version into the code.
    let args = format!("{DEVICE} --ptxas-path=./ptxas -Xclang -disable-llvm-passes");
    for cuda in [cuda_12(), cuda_13()] {
        let _ = fs::remove_file(project.path("ptxas"));
        symlink(cuda.join("bin/ptxas"), project.path("ptxas")).unwrap();
        project.build(&args);
        assert_eq!(project.results().last().unwrap(), "ptxas: executed");
    }

    // A variable that a tool reads is not sent, so the jobs stay.
    let mut project = project.with("PTXAS_FLAGS", "");
    project.llvm = Llvm::V22;
    project.build(DEVICE);
    assert_eq!(project.results(), ["device pass: unused", "ptxas: unused"]);
    project.variables.pop();

    project.write_kernel("a.hip", "__global__ void bad() { asm volatile(\"nonsense\"); }");
    let args = "--offload-arch=gfx90a --offload-device-only -c a.hip";
    let remote = Finished::of(&mut project.remote_command(args)).fails_with("invalid instruction");
    assert_eq!(remote.stderr(), project.build_locally(args).stderr());
    assert!(project.jobs()[0]["args"]["remote"]["sent"].as_u64().unwrap() > 1000, "it went out");
    let report = project.doctor();
    assert!(report.contains("to the same bytes"), "{report}");
}

#[test]
fn new_jobs_go_out_with_no_slot_and_short_ones_then_stay() {
    let server = shared_server();
    let proxy = Proxy::start(server.port());
    let project = Project::new("slots", &proxy.url()).with("OFFCC_REMOTE_FORCE", "0");
    let project = project.with("OFFCC_JOBS", "1");
    proxy.set(Fault::Delay(Duration::from_millis(20)));
    let args = "--offload-arch=gfx90a,gfx908 --offload-device-only -c a.hip";
    project.build(args);
    let (link, pass) = ("device link: unused", "device pass: executed");
    assert_eq!(project.results(), [link, link, pass, pass]);
    let passes = project.jobs().into_iter().filter(|job| job["cat"] == "device pass");
    let spans = Vec::from_iter(passes.map(|job| ["ts", "dur"].map(|it| job[it].as_u64().unwrap())));
    assert!(spans[1][0] < spans[0][0] + spans[0][1], "the second waited for the first");

    // Whether a job is sent depends on the times that the first build recorded.
    let is_short = |job: &serde_json::Value| {
        let time = |name| job["args"]["remote"][name].as_u64();
        match time("run_us") {
            Some(there) => there < 1_000_000,
            None => job["dur"].as_u64().unwrap() < 300_000 + time("total_us").unwrap(),
        }
    };
    let all_were_short = project.jobs().iter().all(is_short);
    proxy.set(Fault::None);
    project.set_factor(3);
    project.build(args);
    assert!(!all_were_short || project.results().iter().all(|it| it.ends_with("unused")));

    let connections = proxy.connections();
    project.build(args);
    assert_eq!(proxy.connections(), connections, "a local hit connects to nothing");
}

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
    assert_eq!(stats["remote"]["kinds"]["device pass"]["executed"], 6);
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
#[ignore = "long tier"]
fn a_pass_that_may_see_more_than_its_preprocessor_sends_its_back_end_at_most() {
    let server = shared_server();
    let project = Project::new("parts", &server.url());
    let device = "--offload-arch=sm_80 --offload-device-only -S -MD a.cu";
    let executed = |kind| project.stats()["remote"]["kinds"][kind]["executed"].as_u64();
    let counts = || ["device pass", "device back end"].map(|kind| executed(kind).unwrap_or(0));
    project.build(device);
    assert_eq!(counts(), [1, 0]);
    project.write_kernel("a.cu", "// The worker's back end serves the early cut-off.");
    project.build_without_server(device);
    assert_eq!(project.stats()["kinds"]["device back end"]["hits"], 1);

    // The parser reads a file that a flag names.
    project.set_factor(3);
    project.write("layout", "");
    project.build(&format!("{device} -Xclang -foverride-record-layout=layout -Xclang -w"));
    assert_eq!(counts()[0], 1);

    let before = counts()[1];
    project.write_kernel("a.cu", "__device__ int other;");
    project.build(&format!("{device} -fdiagnostics-absolute-paths"));
    assert_eq!(counts(), [1, before + 1]);
}

#[test]
#[ignore = "long tier"]
fn a_whole_pass_counts_only_if_the_worker_had_all_that_it_needs() {
    let server = shared_server();
    let project = Project::new("whole", &server.url());
    let host = "--offload-arch=sm_80 --offload-host-only -MD -c a.cu";
    let falls_back = |args: &str, reason: &str| {
        let warnings = project.build_with_warnings(args);
        assert!(matches!(&warnings[..], [only] if only.contains(reason)), "{warnings:?}");
        assert_eq!(project.results(), ["host pass: fell_back"]);
    };
    // The worker has this file too, but nothing shows that it is the same.
    project.write_kernel("a.cu", r#"asm(".inc" "bin \"/usr/include/stdio.h\"");"#);
    falls_back(host, "more than the files");
    project.write_kernel("a.cu", r#"asm(".incbin \"factor.h\"");"#);
    project.build(host);
    assert_eq!(project.results(), ["host pass: unused"]);

    // Its name holds the source's inode.
    project.write_kernel("a.cu", "void f() { [[omp::directive(target)]] {} }");
    falls_back(&format!("{host} -fopenmp"), "more than the files");

    // Here the second folder is dropped as a duplicate, so the header is read once.
    project.write("real/next.h", "#if __has_include_next(<next.h>)\nasm(\"nop\");\n#endif\n");
    symlink("real", project.path("alias")).unwrap();
    project.write_kernel("a.cu", "#include <next.h>\n#include \"alias/next.h\"");
    falls_back(&format!("{host} -w -Ireal -Ialias"), "front end gave another result");

    // A worker that makes one inode of equal files would read only the first.
    for name in ["one.h", "two.h"] {
        project.write(name, "#pragma once\nint NAME;\n");
    }
    let twins = "#define NAME a\n#include \"one.h\"\n#undef NAME\n#include \"two.h\"";
    project.write_kernel("a.cu", twins);
    project.build_with_warnings(host);

    // The worker lists the system's headers too.
    project.write_kernel("a.cu", "#include <stddef.h>");
    project.build(&host.replace("-MD", "-MMD"));
    assert_eq!(project.results(), ["host pass: executed"]);

    // A header that is only probed, and one that appears later.
    let probe = "#if __has_include(\"extra.h\")\nint extra;\n#endif\n#warning probed";
    project.write_kernel("a.cu", probe);
    for _ in 0..2 {
        project.build(host);
        assert_eq!(project.results(), ["host pass: executed"]);
        project.write("extra.h", "");
    }

    project.write_kernel("a.cu", "const char* day = __DATE__;");
    project.build(host);
    assert_eq!(project.results(), ["host pass: unused"]);

    // Only a compile expands this macro, and so comes to look for the header.
    let unroll = "#define N (__COUNTER__ + 2)\nvoid f() {\n#pragma unroll N\nfor (;;) {} }";
    let probe = "#if __COUNTER__ == 1\n#if __has_include(\"extra.h\")\nint extra;\n#endif\n#endif";
    project.write_kernel("a.cu", &format!("{unroll}\n{probe}"));
    project.build(host);
}

#[test]
fn jobs_go_out_with_no_slot_and_a_local_hit_connects_to_nothing() {
    let server = shared_server();
    let proxy = Proxy::start(server.port());
    let project = Project::new("slots", &proxy.url()).with("OFFCC_JOBS", "1");
    proxy.set(Fault::Delay(Duration::from_millis(20)));
    let args = "--offload-arch=gfx90a,gfx908 --offload-device-only -c a.hip";
    project.build(args);
    assert_eq!(project.results()[2..], ["device pass: executed"; 2]);
    let passes = project.jobs().into_iter().filter(|job| job["cat"] == "device pass");
    let spans = Vec::from_iter(passes.map(|job| ["ts", "dur"].map(|it| job[it].as_u64().unwrap())));
    assert!(spans[1][0] < spans[0][0] + spans[0][1], "the second waited for the first");

    let connections = proxy.connections();
    project.build(args);
    assert_eq!(proxy.connections(), connections);
}

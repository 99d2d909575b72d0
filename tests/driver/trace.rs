//! `OFFCC_TRACE` and `offcc report`.

use offcc_testkit::{Finished, Llvm};
use serde_json::{Value, json};

use crate::project::{OFFCC, Project};

fn traced(project: &Project, trace: &str, args: &str) -> Finished {
    Finished::of(project.offcc_command(args).env("OFFCC_TRACE", project.path(trace)))
}

fn spans(project: &Project, trace: &str) -> Vec<Value> {
    let events: Vec<Value> = serde_json::from_slice(&project.read(trace)).unwrap();
    events.into_iter().filter(|event| event["ph"] == "X").collect()
}

fn interval(span: &Value) -> (u64, u64) {
    let start = span["ts"].as_u64().unwrap();
    (start, start + span["dur"].as_u64().unwrap())
}

#[test]
fn a_build_is_traced_across_processes_and_agrees_with_the_statistics() {
    let project = Project::new(Llvm::V22);
    let source = String::from("\"quoted\".cu");
    let compile =
        format!("--offload-arch=sm_75,sm_80 -O2 -fgpu-rdc --offload-new-driver -c {source} -o a.o");
    for host_code in ["", "", "int edited;"] {
        project.write_gpu(&source, &format!("{}{host_code}", crate::project::KERNEL));
        assert_eq!(traced(&project, "trace", &compile).ok().stderr(), "");
    }
    traced(&project, "trace", "--offload-link -r a.o -o all.o").ok();

    let spans = spans(&project, "trace");
    let named = |name: &str| Vec::from_iter(spans.iter().filter(|span| span["name"] == name));
    let passes = named(&format!("the compile for sm_80 of {source}"));
    let field = |name| Vec::from_iter(passes.iter().map(|pass| pass["args"][name].clone()));
    assert_eq!(field("cache"), ["miss", "hit", "miss"]);
    assert_eq!(field("file"), [&*source; 3]);
    assert!(field("peak_memory")[0].as_u64() > Some(20 << 20) && field("peak_memory")[1] == 0);
    let (outer, inner) = (named("the link of all.o")[0], named("device link for sm_80")[0]);
    assert!(outer["pid"] != inner["pid"] && inner["args"]["target"] == "sm_80");
    assert!(interval(outer).0 < interval(inner).0 && interval(inner).1 < interval(outer).1);
    // Perfetto drops events that overlap on one row.
    for (index, span) in spans.iter().enumerate() {
        let mut earlier = spans[..index].iter().filter(|other| other["tid"] == span["tid"]);
        assert!(earlier.all(|other| interval(other).1 <= interval(span).0), "{span}");
    }

    let stats = project.run(OFFCC, ["cache", "stats", "--json"]).ok().output.stdout;
    let stats: Value = serde_json::from_slice(&stats).unwrap();
    assert!(stats["kinds"]["device back end"]["hits"].as_u64() > Some(0));
    let saved: u64 = spans.iter().filter_map(|span| span["args"]["saved_ms"].as_u64()).sum();
    assert_eq!(stats["total"]["seconds_saved"], saved as f64 / 1000.0);
    let report = project.run(OFFCC, ["report", "trace"]).ok().stdout();
    for part in
        ["Commands: 4,", &format!(" s  {source}\n"), " s  sm_75\n", " s  host\n", "Peak memory"]
    {
        assert!(report.contains(part), "{part} is not in\n{report}");
    }
}

#[test]
#[ignore = "long tier"]
fn a_failed_compile_is_traced_too() {
    let project = Project::new(Llvm::V22);
    project.write("a.cu", "error");
    traced(&project, "trace", "--offload-arch=sm_80 --offload-jobs=1 -c a.cu").fails_with("error");
    let spans = spans(&project, "trace");
    let pass = spans.iter().find(|span| span["cat"] == "device pass").unwrap();
    assert_eq!(pass["args"]["outcome"], "failed");
}

#[test]
fn a_file_that_is_no_trace_is_refused_and_kept() {
    let project = Project::new(Llvm::V22);
    project.write("compile_commands.json", "[\n{\"file\": \"a.cu\"}\n]\n");
    for (name, cause) in [
        ("a.c", "other than a trace"),
        ("compile_commands.json", "other than"),
        ("no/trace", "No such file"),
    ] {
        traced(&project, name, "-c a.cu").fails_with("for OFFCC_TRACE").fails_with(cause);
        project.run(OFFCC, ["report", name]).fails_with(&format!("cannot read the trace '{name}'"));
    }
    assert_eq!(project.read_text("a.c"), crate::project::TARGET_REGION);
    project.run(OFFCC, ["report"]).fails_with("expected one file");
}

#[test]
fn the_report_adds_up_by_file_and_architecture() {
    let project = Project::new(Llvm::V22);
    let span = |pid: u8, cat: &str, name: &str, [start, length]: [u32; 2], args: Value| json!({"pid": pid, "cat": cat, "name": name, "ts": start * 1_000_000, "dur": length * 1_000_000, "args": args});
    let args = |target: &str, megabytes: u32, cache: &str, saved: u32| json!({"file": "k.cu", "target": target, "peak_memory": megabytes * 1_000_000, "cache": cache, "saved_ms": saved});
    let events = json!([
        span(1, "command", "k.cu", [1, 5], json!({"folder": "/x"})),
        span(1, "device pass", "first", [1, 5], args("sm_80", 300, "miss", 250)),
        span(1, "host pass", "second", [1, 2], args("host", 200, "unused", 0)),
        span(2, "command", "k.cu", [3, 9], json!({"folder": "/y"})),
        span(2, "device pass", "third", [3, 1], args("sm_80", 100, "hit", 4000)),
        span(2, "link", "outer", [4, 8], json!({"file": "app", "peak_memory": 900_000_000})),
    ]);
    project.write("trace", events.to_string());
    let expected = "Commands: 2, over 11.00 s

Slowest files (the sum of their jobs)
     8.00 s  /y/app
     7.00 s  /x/k.cu
     1.00 s  /y/k.cu

Slowest passes
     5.00 s  first
     2.00 s  second
     1.00 s  third

Time per architecture
     6.00 s  sm_80
     2.00 s  host

Peak memory
   300.0 MB  first
   500.0 MB  at most, for the jobs that ran together

Saved by the cache (hits: 1, misses: 1, not cached: 1)
     4.00 s  by hits
     0.25 s  by preambles and early cut-offs, in misses
";
    assert_eq!(project.run(OFFCC, ["report", "trace"]).ok().stdout(), expected);
}

#[test]
fn the_help_fits_a_screen_and_each_subcommand_has_its_own() {
    let project = Project::new(Llvm::V22);
    let help = project.run(OFFCC, ["--help"]).ok().stdout();
    assert!(help.lines().count() <= 40 && help.lines().all(|line| line.len() <= 80), "{help}");
    let rows = help.lines().skip_while(|line| !line.starts_with("Subcommands")).skip(1);
    let names = Vec::from_iter(rows.map_while(|row| row.split_whitespace().next()));
    assert!(names.contains(&"report"));
    for name in names {
        let help = project.run(OFFCC, [name, "--help"]).ok().stdout();
        assert!(help.contains(&format!("offcc {name}")), "{name}: {help}");
    }
}

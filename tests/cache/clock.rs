//! `__DATE__`, `__TIME__` and `__TIMESTAMP__` in every kind of time zone.

use std::fs::{self, File};
use std::thread;
use std::time::{Duration, SystemTime};

use offcc_testkit::{Finished, Llvm, program};

use crate::project::{HOST, OFFCC, Project};

/// Unlike the time of day, this is the same for offcc and for Clang a moment later.
const TIMESTAMP: &str = "char text[] = __TIMESTAMP__;";

fn set_date(project: &Project, name: &str, seconds: u64) {
    let date = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    File::open(project.path(name)).unwrap().set_modified(date).unwrap();
}

/// A file in the format of `tzfile(5)`, an hour east of Greenwich and with one leap second.
fn write_zone(project: &Project, name: &str) {
    let counts = [0, 0, 1, 0, 1, 4].map(u32::to_be_bytes).concat();
    let (offset, leap) = (3600_u32.to_be_bytes(), [100, 1].map(u32::to_be_bytes).concat());
    project.write(name, [&b"TZif"[..], &[0; 16], &counts, &offset, b"\0\0ONE\0", &leap].concat());
}

#[test]
fn the_time_is_local_and_never_stored() {
    let mut project = Project::new();
    write_zone(&project, "zones/One");
    project.write("a.cu", TIMESTAMP);
    project.write("timeless.cu", "int a;");
    project.set("TZDIR", project.path("zones"));
    let path = project.path("zones/One").display().to_string();
    let zones = [":", "", "EST5EDT,M3.2.0,M11.1.0", "One", ":One", &path, "cu"];
    for (day, zone) in (1..).zip(zones) {
        project.set("TZ", zone);
        set_date(&project, "a.cu", day * 86_400);
        let reasons = project.check(&format!("{HOST} a.cu")).reasons();
        assert!(reasons.contains("__TIMESTAMP__"), "TZ={zone}: {reasons}");
        let hits = project.build(&format!("{HOST} timeless.cu")).hits("host pass");
        assert_eq!(hits, u64::from(day > 1), "TZ={zone}");
    }
    project.assert_no_litter();
}

#[test]
fn a_pipe_is_read_only_by_the_run_that_counts() {
    let mut project = Project::new();
    project.set("TZ", "EST5");
    project.write("a.cu", format!("#define PIPE \"pipe\"\n#include PIPE\n{TIMESTAMP}"));
    project.run(program("mkfifo"), ["pipe"]).ok();
    let [ours, theirs] = [&[OFFCC][..], &[]].map(|launcher| {
        let pipe = project.path("pipe");
        thread::spawn(|| fs::write(pipe, "int piped = 1;"));
        // If offcc opened the pipe twice, the second read would block for ever.
        let mut timeout = project.start(program("timeout"));
        timeout.arg("300").args(launcher).args(project.words(&format!("{HOST} a.cu")));
        project.take(Finished::of(&mut timeout).ok())
    });
    assert_eq!(ours.difference(&theirs), None);
}

#[test]
fn a_pass_that_appends_to_a_log_runs_once() {
    let mut project = Project::new();
    project.set("TZ", "EST5");
    project.write("once.h", "");
    project.write("a.cu", format!("#include \"once.h\"\n{TIMESTAMP}"));
    let line = format!("{HOST} -Xclang -header-include-file -Xclang log a.cu");
    let reasons = project.build(&line).reasons();
    assert_eq!(project.read_text("log").matches("once.h").count(), 1);
    assert!(reasons.contains("side files"), "{reasons}");
}

#[test]
fn a_fixed_date_is_stored() {
    for llvm in Llvm::ALL {
        let mut project = Project::with(llvm);
        write_zone(&project, "leaping");
        project.write("a.cu", format!("{TIMESTAMP} char now[] = __DATE__ __TIME__;"));
        project.set("SOURCE_DATE_EPOCH", "1000");
        let leaping = project.path("leaping").display().to_string();
        for (seconds, zone, hits) in [(1, "UTC0", 0), (2, "UTC0", 1), (3, &leaping, 0)] {
            project.set("TZ", zone);
            set_date(&project, "a.cu", seconds);
            assert_eq!(project.check(&format!("{HOST} a.cu")).hits("host pass"), hits);
        }
    }
}

#[test]
fn clang_19_ignores_a_fixed_date_in_a_preprocessed_source() {
    let mut project = Project::with(Llvm::V19);
    project.set("SOURCE_DATE_EPOCH", "1000");
    project.write("a.hipi", TIMESTAMP);
    let reasons = project.build(&format!("{HOST} -x hip-cpp-output a.hipi")).reasons();
    assert!(reasons.contains("__TIMESTAMP__"), "{reasons}");
}

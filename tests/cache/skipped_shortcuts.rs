//! Shortcuts are skipped when `OFFCC_PREAMBLE` says so, or when disk space is short.

use std::ffi::OsStr;

use offcc_testkit::{Finished, program};

use crate::cases::padded;
use crate::project::{HOST, OFFCC, Project};

#[test]
fn a_result_from_a_preamble_is_not_replayed_once_preambles_are_limited() {
    let mut project = Project::new();
    project.write("a.h", padded(""));
    let line = format!("{HOST} a.cu");
    let uses = [1, 2].map(|n| {
        project.write("a.cu", format!("#include \"a.h\"\nint a = {n};"));
        project.check(&line).hits("preamble")
    });
    assert_eq!(uses, [0, 1]);
    for (setting, runs) in [("all", 0), ("system", 1), ("off", 1), ("off", 0)] {
        project.set("OFFCC_PREAMBLE", setting);
        let counters = project.check(&line);
        let seen =
            [counters.runs("host pass"), counters.runs("host back end"), counters.hits("preamble")];
        assert_eq!(seen, [runs, runs, 0], "{setting}");
    }
}

/// The module's text is some megabytes, and the object is small.
fn write_bulky_source(project: &Project, value: u8) {
    let calls = "n = same(n);".repeat(15_000);
    let function = format!(
        "static int same(int n) {{ return n; }} int f(int n) {{ {calls} return {value}; }}"
    );
    project.write("a.cu", format!("#include \"a.h\"\n{function}"));
}

/// Builds twice with `start` in front of offcc. The second build would make a preamble.
fn assert_builds_after(project: &Project, start: &[&OsStr]) {
    project.write("a.h", padded(""));
    let line = format!("{HOST} a.cu");
    for value in [1, 2] {
        write_bulky_source(project, value);
        let mut command = project.start(start[0]);
        let ours = Finished::of(command.args(&start[1..]).arg(OFFCC).args(project.words(&line)));
        assert_eq!(project.take(ours).difference(&project.take(project.clang(&line).ok())), None);
    }
}

#[test]
fn a_small_tmpdir_is_left_to_the_plain_job() {
    let project = Project::new();
    let (bwrap, tmp) = (program("bwrap"), project.tmp());
    let words = ["--dev-bind", "/", "/", "--size", "500000", "--tmpfs"].map(OsStr::new);
    assert_builds_after(&project, &[&[bwrap.as_os_str()], &words[..], &[tmp.as_os_str()]].concat());
}

/// Simulates a disk quota, which `statvfs` does not show.
#[test]
fn a_shortcut_whose_file_cannot_grow_falls_back_to_the_plain_job() {
    let prlimit = program("prlimit");
    assert_builds_after(&Project::new(), &[prlimit.as_os_str(), "--fsize=500000".as_ref()]);
}

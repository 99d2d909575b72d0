//! What a CI job does with its cache: restore, zero, build, trim and save, or only read.

use std::fs;

use offcc_testkit::Finished;

use crate::cases::padded;
use crate::project::{CUDA, HOST, OFFCC, Project};
use crate::store::stored;

fn cache(project: &Project, args: &str) -> Finished {
    Finished::of(project.start(OFFCC).arg("cache").args(args.split(' ')))
}

fn size(project: &Project) -> u64 {
    project.stats()["size"].as_u64().unwrap()
}

#[test]
fn a_trimmed_cache_hits_after_a_restore_in_another_checkout() {
    let mut project = Project::new();
    let line = |value| format!("{CUDA} -DN={value} -MD a.cu");
    for checkout in ["one", "two"] {
        project.source(&format!("{checkout}/a.cu"), "__global__ void k(int *p) { *p = N; }");
    }
    project.folder = project.path("one");
    project.build(&line(1));
    project.build(&line(2));
    cache(&project, "trim --unused").fails_with("run 'offcc cache stats --zero' before it");
    assert!(cache(&project, "stats --zero").ok().stdout().contains("device pass"));
    assert_eq!(project.stats()["kinds"], serde_json::json!({}));
    assert_eq!(project.build(&line(1)).hits("ptxas"), 1);
    let before = size(&project);
    assert!(cache(&project, "trim --unused").ok().stdout().starts_with("Removed "));
    assert!(size(&project) < before * 2 / 3);

    project.run("tar", ["-cf", "saved.tar", "-C", "../cache", "."]).ok();
    fs::create_dir(project.path("../restored")).unwrap();
    project.run("tar", ["--touch", "-xf", "saved.tar", "-C", "../restored"]).ok();
    project.set("OFFCC_CACHE_DIR", project.path("../restored"));
    project.folder = project.path("two");
    assert_eq!(project.check(&line(1)).ran(), ["settings"]);
    // The files between the jobs are still there, although the hit did not restore them.
    project.source("two/a.cu", "__global__ void k(int *p) { *p = N; }\nint on_host = 1;");
    assert_eq!(project.check(&line(1)).hits("ptxas"), 1);
    assert_eq!(project.check(&line(2)).hits("ptxas"), 0);

    cache(&project, "trim --size lots").fails_with("invalid value 'lots' for '--size'");
    cache(&project, "trim --size 50K").ok();
    assert!((1..=50_000).contains(&size(&project)));
}

fn edit(project: &Project, header: &str, value: u8) -> [u64; 2] {
    project.write("a.cu", format!("#include \"{header}\"\nint a = {value};"));
    let counters = project.check(&format!("{HOST} a.cu"));
    [counters.hits("preamble"), counters.hits("host pass")]
}

#[test]
fn a_used_preamble_survives_a_trim_and_a_reader_adds_nothing() {
    let mut project = Project::new();
    project.write("a.h", padded("extern int a;"));
    project.write("b.h", padded("extern int b;"));
    assert_eq!([1, 2].map(|value| edit(&project, "a.h", value)), [[0, 0], [1, 0]]);
    cache(&project, "stats --zero").ok();
    assert_eq!(edit(&project, "a.h", 3), [1, 0]);
    cache(&project, "trim --unused").ok();
    // One more parse of this header would be followed by its preamble.
    assert_eq!(edit(&project, "b.h", 1), [0, 0]);

    project.set("OFFCC_CACHE", "read");
    let contents = || {
        let mut files = ["0", "1", "blob", "note"].map(|it| stored(&project, it)).concat();
        files.sort();
        Vec::from_iter(files.into_iter().map(|path| (fs::read(&path).unwrap(), path)))
    };
    let before = contents();
    assert_eq!([3, 4, 4].map(|value| edit(&project, "a.h", value)), [[0, 1], [1, 0], [1, 0]]);
    assert_eq!(edit(&project, "b.h", 2), [0, 0]);
    assert!(contents() == before);
    assert_eq!(project.stats()["kinds"]["preamble"]["misses"], 0);

    // The first job of a project has nothing to restore.
    project.set("OFFCC_CACHE_DIR", project.path("../empty"));
    cache(&project, "stats --zero").ok();
    cache(&project, "trim --unused").ok();
}

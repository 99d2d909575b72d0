//! A hit does not look for absent names in a folder that has not changed.

use std::fs;
use std::os::unix::fs::symlink;
use std::thread;
use std::time::Duration;

use offcc_testkit::program;

use crate::project::{HOST, OFFCC, Project};

/// A folder's stamp is trusted only once it is two seconds old.
fn settle() {
    thread::sleep(Duration::from_millis(2100));
}

/// Whether a hit of `line` asks for a path that has `text` in it.
fn looks_for(project: &Project, line: &str, text: &str) -> bool {
    let mut strace = project.start(program("strace"));
    strace.args(["-o", "calls", "-e", "trace=%file", OFFCC]).args(project.words(line));
    assert_eq!(project.run_and_count(&mut strace).0.hits("host pass"), 1);
    project.read_text("calls").contains(text)
}

#[test]
fn each_way_for_an_absent_header_to_appear_is_a_miss() {
    let mut project = Project::new();
    project.set("OFFCC_PREAMBLE", "off");
    let names =
        ["one/plain.h", "two/deep/below.h", "three/dangling.h", "four/hollow/a.h", "link/b.h"];
    let probe = |(at, name)| format!("#if __has_include(<{name}>)\nint found{at};\n#endif\n");
    project.write("a.cu", String::from_iter(names.iter().enumerate().map(probe)));
    for folder in ["one", "two", "three", "four", "empty"] {
        fs::create_dir_all(project.path("include").join(folder)).unwrap();
    }
    project.write("include/full/b.h", "");
    let link = |target, name| symlink(project.path(target), project.path(name)).unwrap();
    link("target.h", "include/three/dangling.h");
    link("target", "include/four/hollow");
    link("include/empty", "switch");
    link("switch", "include/link");
    settle();
    let line = format!("{HOST} -Iinclude a.cu");
    project.build(&line);
    assert!(!looks_for(&project, &line, "plain.h"));
    // Each change is undone, so that the next one meets the first result.
    let misses_with = |file: &str, undo: &str| {
        project.write(file, "");
        assert_eq!(project.check(&line).hits("host pass"), 0, "{file}");
        project.run("rm", ["-r", undo]).ok();
    };
    misses_with("target.h", "target.h");
    misses_with("target/a.h", "target");
    misses_with("include/two/deep/below.h", "include/two/deep");
    misses_with("include/one/plain.h", "include/one/plain.h");
    assert!(looks_for(&project, &line, "plain.h"));
    fs::remove_file(project.path("switch")).unwrap();
    link("include/full", "switch");
    assert_eq!(project.check(&line).hits("host pass"), 0);
}

#[test]
fn the_stamps_of_a_new_toolchain_are_renewed() {
    let mut project = Project::new();
    project.set("OFFCC_PREAMBLE", "off");
    let probe = |n| format!("#if __has_include(<absent{n}.h>)\n#endif\n");
    project.write("a.cu", String::from_iter((0..20).map(probe)));
    let sdk = project.tmp().with_file_name("sdk");
    fs::create_dir(&sdk).unwrap();
    let folders = Vec::from_iter((0..40).map(|n| sdk.join(n.to_string())));
    let flags = String::from_iter(folders.iter().map(|it| format!("-I{} ", it.display())));
    let line = format!("{HOST} {flags} a.cu");
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    project.build(&line);
    folders.iter().for_each(|folder| fs::write(folder.join("other.h"), "").unwrap());
    settle();
    assert_eq!([(); 2].map(|()| looks_for(&project, &line, "absent7.h")), [true, false]);
    fs::write(folders[3].join("absent7.h"), "").unwrap();
    assert_eq!(project.check(&line).hits("host pass"), 0);
}

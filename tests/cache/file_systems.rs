//! Headers on file systems whose `stat` may hide a change. These tests mount real ones.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, SystemTime};

use offcc_testkit::{Finished, program};

use crate::project::{HOST, OFFCC, Project};

/// A file system that is mounted until this is dropped.
struct Mount(PathBuf);

impl Mount {
    #[track_caller]
    fn new(project: &Project, tool: &str, args: &[&str], folder: &str) -> Self {
        let folder = project.path(folder);
        fs::create_dir_all(&folder).unwrap();
        let mount = Finished::of(project.command(program(tool)).args(args).arg(&folder));
        let needs = "this test needs root, loop devices and /dev/fuse";
        assert!(mount.output.status.success(), "{needs}: {}", mount.stderr());
        Self(folder)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new(program("umount")).arg("--lazy").arg(&self.0).status();
    }
}

/// Writes a small header and one whose digest is remembered, always with the same size and date.
fn write_headers(project: &Project, [small, large]: [u8; 2]) {
    let texts = [format!("int s = {small};"), format!("int l = {large};{}", " ".repeat(300_000))];
    for (name, text) in ["tree/small.h", "tree/large.h"].into_iter().zip(texts) {
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        File::open(project.write(name, text)).unwrap().set_modified(date).unwrap();
    }
}

fn project() -> (Project, String) {
    let mut project = Project::new();
    project.set("OFFCC_PREAMBLE", "off");
    project.write("a.cu", "#include <small.h>\n#include <large.h>");
    // Outside the checkout, as a toolchain is.
    let line = format!("{HOST} -I{} a.cu", project.tmp().with_file_name("mounted").display());
    (project, line)
}

/// Whether a hit of `line` opens either header.
fn reads_headers(project: &Project, line: &str) -> bool {
    reads_headers_under(project, &[], line)
}

/// The same, with offcc behind the words of `prefix`.
fn reads_headers_under(project: &Project, prefix: &[&str], line: &str) -> bool {
    let mut strace = project.start(program("strace"));
    strace.args(["-f", "-o", "calls", "-e", "trace=open,openat"]).args(prefix);
    strace.arg(OFFCC).args(project.words(line));
    assert_eq!(project.run_and_count(&mut strace).0.hits("host pass"), 1);
    ["small.h", "large.h"].iter().any(|name| project.read_text("calls").contains(name))
}

/// `mount` makes an image of `tree` with fixed dates, and mounts it.
fn rebuilt_images(mount: impl Fn(&Project) -> Vec<Mount>) {
    let (project, line) = project();
    for (values, hits) in [([1, 1], 0), ([1, 1], 1), ([2, 1], 0), ([2, 2], 0)] {
        write_headers(&project, values);
        let _mounts = mount(&project);
        assert_eq!(project.check(&line).hits("host pass"), hits, "{values:?}");
        // While the mount lasts, nothing is hashed again.
        assert!(values != [1, 1] || !reads_headers(&project, &line));
    }
}

fn squashfs(project: &Project, folder: &str) -> Mount {
    let _ = fs::remove_file(project.path("image"));
    project.run(program("mksquashfs"), ["tree", "image", "-all-time", "1000"]).ok();
    Mount::new(project, "mount", &["-o", "loop,ro", "image"], folder)
}

#[test]
fn a_rebuilt_squashfs() {
    rebuilt_images(|project| vec![squashfs(project, "../mounted")]);
}

#[test]
fn an_overlay_on_a_rebuilt_squashfs() {
    rebuilt_images(|project| {
        let lower = squashfs(project, "lower");
        project.write("top/empty", "");
        let args = ["-t", "overlay", "-o", "lowerdir=top:lower", "overlay"];
        vec![Mount::new(project, "mount", &args, "../mounted"), lower]
    });
}

#[test]
fn a_rebuilt_ext4_image() {
    rebuilt_images(|project| {
        let _ = fs::remove_file(project.path("image"));
        project.run(program("../sbin/mkfs.ext4"), ["-d", "tree", "image", "4M"]).ok();
        let set_dates = |name| format!("sif {name} ctime @1000\nsif {name} ctime_extra 4\n");
        project.write("edits", ["small.h", "large.h"].map(set_dates).concat());
        project.run(program("../sbin/debugfs"), ["-w", "-f", "edits", "image"]).ok();
        vec![Mount::new(project, "mount", &["-o", "loop", "image"], "../mounted")]
    });
}

#[test]
fn a_new_mount_namespace_keeps_an_images_stamps() {
    let (project, line) = project();
    write_headers(&project, [1, 1]);
    let _lower = squashfs(&project, "lower");
    project.write("top/empty", "");
    let args = ["-t", "overlay", "-o", "lowerdir=top:lower", "overlay"];
    let _mount = Mount::new(&project, "mount", &args, "../mounted");
    project.build(&line);
    let unshare = program("unshare");
    assert!(!reads_headers_under(&project, &[unshare.to_str().unwrap(), "--mount"], &line));
}

#[test]
fn a_library_that_the_loader_finds_in_a_new_folder_is_a_miss() {
    let project = Project::new();
    project.write("a.cu", "int a;");
    let line = format!("{HOST} a.cu");
    project.build(&line);
    let listing = project.run("/sbin/ldconfig", ["-p"]).ok().stdout();
    let zlib = listing.split_whitespace().find(|it| it.ends_with("/libz.so.1")).unwrap();
    let hits_with = |library: &str| {
        fs::copy(
            library,
            project.write(format!("lib/{}", library.rsplit('/').next().unwrap()), ""),
        )
        .unwrap();
        project
            .run(
                "/sbin/ldconfig",
                ["-X".as_ref(), "-Cindex".as_ref(), project.path("lib").as_os_str()],
            )
            .ok();
        let mut command = project.start(program("unshare"));
        let script = r#"mount --bind index /etc/ld.so.cache && exec "$@""#;
        command.args(["--mount", "sh", "-c", script, "sh", OFFCC]).args(project.words(&line));
        let (counters, finished) = project.run_and_count(&mut command);
        finished.ok();
        counters.hits("host pass")
    };
    let unused = listing.split_whitespace().find(|it| it.ends_with("/libanl.so.1")).unwrap();
    assert_eq!([hits_with(unused), hits_with(zlib)], [1, 0]);
}

/// Each container has its own copy of the headers at one path.
#[test]
fn two_containers_do_not_keep_rewriting_an_entry() {
    let (project, line) = project();
    for copy in ["one", "two"] {
        write_headers(&project, [1, 1]);
        fs::rename(project.path("tree"), project.path(copy)).unwrap();
    }
    // A file's stamp is trusted only once the file is two seconds old.
    thread::sleep(Duration::from_millis(2100));
    let enter = |copy| Mount::new(&project, "mount", &["--bind", copy], "../mounted");
    let first = enter("one");
    project.build(&line);
    drop(first);
    for (copy, reads) in [("two", true), ("one", true), ("two", true), ("one", false)] {
        let _mount = enter(copy);
        assert_eq!(reads_headers(&project, &line), reads, "{copy}");
    }
}

/// As on NFS, `stat` is answered from a cache and `open` is not. Writing in `tree` is what another
/// machine does.
#[test]
fn cached_attributes() {
    let (project, line) = project();
    write_headers(&project, [1, 1]);
    let cached = "attr_timeout=600,entry_timeout=600";
    let args = ["--ctime-from-mtime", "-o", cached, "tree"];
    let _mount = Mount::new(&project, "bindfs", &args, "../mounted");
    for (values, hits) in [([1, 1], 0), ([1, 1], 1), ([2, 1], 0), ([2, 2], 0), ([2, 2], 1)] {
        write_headers(&project, values);
        assert_eq!(project.check(&line).hits("host pass"), hits, "{values:?}");
    }
    // The size in the cache covers only the old text.
    project.write("tree/small.h", "int s = 2; int longer = 3;");
    assert_eq!(project.check(&line).hits("host pass"), 0);
    fs::remove_file(project.path("tree/small.h")).unwrap();
    project.offcc(&line).fails_with("'small.h' file not found");
}

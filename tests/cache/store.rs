//! A damaged, full or unwritable cache folder costs only time.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use offcc_testkit::{Finished, program};

use crate::cases::padded;
use crate::project::{CUDA, HIP, HOST, OFFCC, PTX, Project};

pub(crate) fn stored(project: &Project, extension: &str) -> Vec<PathBuf> {
    let list =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    let files = list(project.path("../cache/v2")).flat_map(list);
    files.filter(|file| file.extension().is_some_and(|it| it == extension)).collect()
}

#[test]
fn damage_costs_only_time() {
    let mut project = Project::new();
    project.source("a.cu", "__global__ void k() {}");
    let line = format!("{PTX} -MD a.cu");
    project.check(&line);
    let cache = project.path("../cache");
    assert_eq!(fs::metadata(&cache).unwrap().permissions().mode() & 0o777, 0o700);
    for extension in ["0", "blob"] {
        for file in stored(&project, extension) {
            let file = File::options().write(true).open(file).unwrap();
            file.set_len(file.metadata().unwrap().len() / 2).unwrap();
        }
        assert_eq!(project.check(&line).runs("device pass"), 1);
        assert_eq!(project.check(&line).hits("device pass"), 1);
    }
    fs::remove_dir_all(&cache).unwrap();
    assert_eq!(project.check(&line).runs("device pass"), 1);
    // Not even root can write there.
    project.set("OFFCC_CACHE_DIR", project.path("a.cu/cache"));
    project.check(&line);
}

#[test]
fn a_damaged_preamble_is_found_out() {
    let project = Project::new();
    project.write("a.h", padded("constexpr int marked_value = 1;"));
    let check = |n: u8| {
        project.write("a.cu", format!("#include \"a.h\"\nint a = marked_value + {n};"));
        project.check(&format!("{HOST} a.cu")).hits("preamble")
    };
    assert_eq!([1, 2].map(check), [0, 1]);
    // Its digest is remembered once it has been left alone for two seconds.
    thread::sleep(Duration::from_millis(2100));
    assert_eq!(check(3), 1);
    let blobs = stored(&project, "blob").into_iter().map(|it| (fs::read(&it).unwrap(), it));
    let (mut bytes, file) = blobs.max_by_key(|(bytes, _)| bytes.len()).unwrap();
    assert!(bytes.starts_with(b"CPCH"));
    // Clang would not notice.
    *bytes.last_mut().unwrap() ^= 0x80;
    fs::write(file, bytes).unwrap();
    assert_eq!(check(4), 0);
}

#[test]
fn a_whole_hit_needs_only_the_last_outputs() {
    let project = Project::new();
    project.source("a.cu", "__global__ void k() {}");
    let line = format!("{CUDA} -MD a.cu");
    project.build(&line);
    let (object, depfile) = (project.read("out"), project.read("out.d"));
    let rebuild = || {
        let counters = project.build(&line);
        assert!(project.read("out") == object && project.read("out.d") == depfile);
        counters
    };
    let damage = |is_chosen: &dyn Fn(&[u8]) -> bool| {
        let blobs = stored(&project, "blob").into_iter();
        let chosen = Vec::from_iter(blobs.filter(|it| is_chosen(&fs::read(it).unwrap())));
        assert_eq!(chosen.len(), 1);
        fs::write(&chosen[0], "damaged").unwrap();
    };
    damage(&|bytes| bytes.starts_with(b"//"));
    let counters = rebuild();
    assert_eq!(
        (counters.ran(), counters.hits("device pass"), counters.hits("ptxas")),
        (vec![], 1, 1)
    );
    damage(&|bytes| bytes == object);
    assert_eq!(rebuild().ran(), ["device back end", "device pass", "packaging"]);
}

#[test]
fn the_results_used_least_recently_make_room() {
    let mut project = Project::new();
    project.write("a.cu", "char data[400000] = {N};");
    let line = |n| format!("-x hip --cuda-host-only -c -DN={n} a.cu");
    project.build(&line(1));
    project.build(&line(2));
    project.build(&line(1));
    let limit = project.stats()["size"].as_u64().unwrap() + 300_000;
    project.set("OFFCC_CACHE_SIZE", limit.to_string());
    project.build(&line(3));
    assert!(project.stats()["size"].as_u64().unwrap() <= limit);
    assert_eq!([1, 3, 2].map(|n| project.build(&line(n)).hits("host pass")), [1, 1, 0]);
}

#[test]
fn concurrent_builds_agree_and_leave_a_hit_that_starts_no_process() {
    let project = Project::new();
    project.source("a.cu", "__global__ void k() {}");
    let line = |n| format!("{HIP} -MD a.cu -o {n}.o");
    let start = |n| project.start(OFFCC).args(project.words(&line(n))).spawn().unwrap();
    for mut build in [1, 2, 3].map(start) {
        assert!(build.wait().unwrap().success());
    }
    let mut strace = project.start(program("strace"));
    strace.args(["-f", "-o", "calls", "-e", "trace=execve", OFFCC]).args(project.words(&line(1)));
    Finished::of(&mut strace).ok();
    assert_eq!(project.read_text("calls").matches("execve(").count(), 1);
    assert!([2, 3].iter().all(|n| project.read(format!("{n}.o")) == project.read("1.o")));
}

#[test]
fn a_released_folder_keeps_its_counts_and_gives_its_space_back() {
    let project = Project::new();
    let old = project.path("../cache/v1");
    let run_old_release = || {
        let released = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/cache/tests/v1");
        fs::create_dir_all(project.path("../cache")).unwrap();
        project.run("cp", ["-r", released, "../cache"]).ok();
    };
    let old_counts = || {
        let stats = project.stats();
        let reason = &stats["uncached_reasons"]["it reads standard input"];
        let fetched = &stats["remote"]["kinds"]["ptxas"]["fetched"];
        [&stats["kinds"]["device pass"]["hits"], reason, fetched].map(|it| it.as_u64().unwrap_or(0))
    };
    for round in 1..3 {
        run_old_release();
        assert_eq!(old_counts(), [round, round, 3 * round]);
        project.write("a.cu", format!("int a = {round};"));
        project.check(&format!("{HOST} a.cu"));
        assert!(!old.exists());
        assert_eq!(old_counts(), [round, round, 3 * round]);
    }
    let size = project.stats()["size"].as_u64().unwrap();
    run_old_release();
    assert_eq!(project.stats()["size"], size + 3 * 4096);
    assert_eq!(project.check(&format!("{HOST} a.cu")).hits("host pass"), 1);
    Finished::of(project.start(OFFCC).args(["cache", "clean"])).ok();
    assert!(!old.exists() && old_counts() == [0; 3]);

    let users_own = project.write("../cache/v1/ab/notes", "");
    project.check(&format!("{HOST} a.cu"));
    assert!(users_own.exists());
}

//! File systems without locks, such as Lustre mounted without `flock`.

use std::fs;
use std::mem::offset_of;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use offcc_testkit::Finished;
use serde_json::Value;

use crate::cases::padded;
use crate::project::{HOST, OFFCC, Project};

/// Runs on the machine with that number, where every lock fails with `errno`.
fn offcc(project: &Project, machine: usize, errno: i32, line: &str) -> Command {
    let runtime = project.path(format!("../machine-{machine}"));
    fs::create_dir_all(&runtime).unwrap();
    let mut command = project.start(OFFCC);
    command.env("XDG_RUNTIME_DIR", runtime).args(project.words(line));
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip_if = |value: i64, yes, no| step(BPF_JMP | BPF_JEQ, value as u32, yes, no);
    let filter = [
        load(offset_of!(seccomp_data, nr)),
        skip_if(libc::SYS_flock, 4, 0),
        skip_if(libc::SYS_fcntl, 0, 4),
        load(offset_of!(seccomp_data, args) + 8),
        skip_if(libc::F_OFD_SETLK.into(), 1, 0),
        skip_if(libc::F_OFD_GETLK.into(), 0, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let install = move || {
        let program =
            libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
        // SAFETY: the kernel only reads `program`, which outlives the calls.
        let is_installed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
                && libc::prctl(libc::PR_SET_SECCOMP, 2u64, ptr::from_ref(&program)) == 0
        };
        if is_installed { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: `install` allocates nothing.
    unsafe { command.pre_exec(install) };
    command
}

#[test]
fn preambles_are_built_and_hits_are_counted() {
    let project = Project::new();
    project.write("a.h", padded(""));
    let build = |errno, value: u8| {
        project.write("a.cu", format!("#include \"a.h\"\nint a = {value};"));
        let mut command = offcc(&project, 0, errno, &format!("{HOST} a.cu"));
        let (counters, finished) = project.run_and_count(&mut command);
        assert_eq!(finished.ok().stderr(), "");
        [counters.hits("preamble"), counters.hits("host pass")]
    };
    assert_eq!(build(libc::ENOLCK, 1), [0, 0]);
    assert_eq!(build(libc::ENOSYS, 2), [1, 0]);
    assert_eq!(build(libc::EOPNOTSUPP, 2), [0, 1]);
}

#[test]
fn several_machines_share_the_limit_the_counts_and_a_trace() {
    const MACHINES: usize = 4;
    const LIMIT: u64 = 1_500_000;
    let mut project = Project::new();
    project.set("OFFCC_CACHE_SIZE", LIMIT.to_string());
    project.set("OFFCC_TRACE", project.path("trace.json"));
    project.write("a.cu", "char data[300000] = {N};");
    for round in 1..=2 {
        let start = |machine| {
            let line =
                format!("-x hip --cuda-host-only -c -DN={round}{machine} a.cu -o {machine}.o");
            offcc(&project, machine, libc::ENOSYS, &line).spawn().unwrap()
        };
        for mut build in Vec::from_iter((0..MACHINES).map(start)) {
            assert!(build.wait().unwrap().success());
        }
        let stats = project.stats();
        assert_eq!(stats["kinds"]["host pass"]["misses"], round * MACHINES);
        let size = stats["size"].as_u64().unwrap();
        assert!((LIMIT / 2..=LIMIT).contains(&size), "{size}");
    }
    let events: Vec<Value> = serde_json::from_slice(&project.read("trace.json")).unwrap();
    assert_eq!(events.iter().filter(|it| it["cat"] == "command").count(), 2 * MACHINES);
    assert!(!project.path("trace.json.lock").exists());
    Finished::of(project.start(OFFCC).args(["cache", "stats", "--zero"])).ok();
    assert_eq!(project.stats()["total"]["misses"], 0);
}

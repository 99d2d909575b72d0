//! Preambles are built in the background, and what does not pay stops being tried.

use std::fs;
use std::io::{Read, pipe};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;

use offcc_testkit::{Finished, wait_until};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::cases::padded;
use crate::project::{HOST, OFFCC, Project};

fn edit(project: &Project, name: &str, body: &str) -> String {
    project.write(name, format!("#include \"h.h\"\n{body}\n"));
    format!("{HOST} {name}")
}

/// The background processes that work in the project's folder, each with its `stat` fields.
fn background_processes(project: &Project) -> Vec<(Pid, Vec<String>)> {
    let folder = project.folder.canonicalize().unwrap();
    let describe = |entry: fs::DirEntry| {
        let is_ours = fs::read(entry.path().join("cmdline")).ok()?.ends_with(b"background-job\0")
            && fs::read_link(entry.path().join("cwd")).ok()? == folder;
        let stat = fs::read_to_string(entry.path().join("stat")).ok().filter(|_| is_ours)?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        Some((pid, stat.split(' ').map(String::from).collect()))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}

fn with_background() -> Project {
    let mut project = Project::new();
    project.set("OFFCC_BACKGROUND", "on");
    project.write("h.h", padded(""));
    project
}

/// Takes every permit for background work, so that a process that starts has to wait.
fn hold_permits(project: &Project, priority: &str) -> fs::File {
    let path = project.path(format!("../run/offcc/background-{priority}"));
    let file = fs::File::create(path).unwrap();
    rustix::fs::fcntl_lock(&file, rustix::fs::FlockOperation::LockExclusive).unwrap();
    file
}

/// A dying process loses its command line before its last thread gives up its locks.
fn has_closed_its_files(process: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", process.as_raw_pid()));
    status.map_or(true, |it| it.contains("\nState:\tZ") && it.contains("\nThreads:\t1\n"))
}

fn is_idle(stat: &[String]) -> bool {
    const POLICY_FIELD: usize = 40;
    const SCHED_IDLE: &str = "5";
    stat[POLICY_FIELD] == SCHED_IDLE
}

#[test]
fn an_edit_waits_for_no_preamble_and_a_later_one_uses_it() {
    let project = with_background();
    project.build(&edit(&project, "a.cu", "int a;"));
    assert!(background_processes(&project).is_empty());

    // The pipe stands for a build tool's, or for a jobserver.
    let permits = hold_permits(&project, "idle");
    let (mut reader, writer) = pipe().unwrap();
    let mut command = project.start(OFFCC);
    command.args(project.words(&edit(&project, "a.cu", "int b;")));
    let descriptor = writer.as_raw_fd();
    // SAFETY: the descriptor is open, and `fcntl` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            let inherited = std::os::fd::BorrowedFd::borrow_raw(descriptor);
            Ok(rustix::io::fcntl_setfd(inherited, rustix::io::FdFlags::empty())?)
        })
    };
    Finished::of(&mut command).ok();
    drop(writer);
    reader.read_to_end(&mut Vec::new()).unwrap();
    let waits_idly = || matches!(&background_processes(&project)[..], [(_, it)] if is_idle(it));
    wait_until("one process waits at idle priority", waits_idly);

    drop(permits);
    wait_until("it has ended", || background_processes(&project).is_empty());
    project.assert_no_litter();
    assert_eq!(project.check(&edit(&project, "a.cu", "int c;")).hits("preamble"), 1);
}

#[test]
fn work_in_the_background_does_not_bring_back_a_deleted_cache() {
    let project = with_background();
    project.build(&edit(&project, "a.cu", "int a;"));
    let permits = hold_permits(&project, "idle");
    project.build(&edit(&project, "a.cu", "int b;"));
    assert_eq!(background_processes(&project).len(), 1);
    fs::remove_dir_all(project.path("../cache")).unwrap();
    drop(permits);
    wait_until("it has ended", || background_processes(&project).is_empty());
    assert!(!project.path("../cache").exists());
}

#[test]
fn work_for_a_build_drops_to_idle_priority_when_the_build_ends() {
    let project = with_background();
    project.build(&edit(&project, "a.cu", ""));
    let _permits = hold_permits(&project, "normal");
    project.build(&edit(&project, "b.cu", ""));
    let waits_idly = || matches!(&background_processes(&project)[..], [(_, it)] if is_idle(it));
    wait_until("one process waits at idle priority", waits_idly);

    // The next command removes what a killed one has left.
    let process = background_processes(&project)[0].0;
    kill_process_group(process, Signal::KILL).unwrap();
    wait_until("it has ended", || has_closed_its_files(process));
    project.build(&format!("{HOST} a.cu"));
    project.assert_no_litter();
}

#[test]
fn a_declined_preamble_is_not_tried_on_every_edit_and_explain_says_why() {
    let project = Project::new();
    project.write("h.h", padded("int n = 1; inline const int v = n + 1;"));
    let line = edit(&project, "a.cu", "");
    let explain = || project.explain(&line);
    assert!(explain().contains("\n  no preamble: none yet"));
    project.build(&line);
    project.build(&edit(&project, "a.cu", "int a;"));
    edit(&project, "a.cu", "int f() { return v; }");
    assert!(explain().contains("\n  preamble: the headers up to the #include at a.cu:1\n"));

    let saved = || project.stats()["kinds"]["preamble"]["seconds_saved"].as_f64().unwrap();
    let before = saved();
    assert_eq!(project.check(&line).hits("preamble"), 0);
    assert!(saved() < before, "the declined attempt is a loss");
    let uses = [1, 2, 3, 4, 5].map(|number| {
        let line = edit(&project, "a.cu", &format!("int a{number};"));
        assert_eq!(explain().contains("dynamically initialised variable"), number < 5);
        project.check(&line).hits("preamble")
    });
    assert_eq!(uses, [0, 0, 0, 0, 1]);
}

#[test]
fn a_header_that_keeps_changing_stops_being_precompiled() {
    let project = Project::new();
    let builds = [1, 2, 3, 4].map(|round| {
        project.write("h.h", padded(&format!("int h{round};")));
        let built = |name| project.build(&edit(&project, name, "")).runs("preamble");
        built("a.cu") + built("b.cu")
    });
    assert_eq!(builds, [1, 1, 0, 0]);
}

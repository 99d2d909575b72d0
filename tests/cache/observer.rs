//! Tools are observed on kernels that offer less. A job that cannot be watched runs all the same,
//! and is not stored.

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::{Duration, SystemTime};

use offcc_testkit::{Finished, Kernel, program};

use crate::project::{HOST, OFFCC, PTX, Project};

#[track_caller]
fn runs_uncached(project: &Project, mut offcc: Command) {
    let line = format!("{HOST} -MD a.cu");
    project.source("a.cu", "#warning kept\n__global__ void k() {}");
    let (counters, ours) = project.run_and_count(offcc.args(project.words(&line)));
    assert_eq!(project.take(ours).difference(&project.take(project.clang(&line).ok())), None);
    assert!(counters.reasons().contains("its calls cannot be watched"), "{}", counters.reasons());
    assert_eq!(project.stats()["results"], 0);
    project.assert_no_litter();
}

#[test]
fn without_a_thread() {
    let project = Project::new();
    let mut offcc = project.start(OFFCC);
    // No address space has room for such a stack.
    offcc.env("RUST_MIN_STACK", (1_u64 << 60).to_string());
    runs_uncached(&project, offcc);
}

#[test]
fn without_files_in_memory() {
    let project = Project::new();
    let mut strace = project.start(program("strace"));
    strace.args(["-f", "-o", "calls", "-e", "trace=memfd_create"]);
    strace.args(["-e", "inject=memfd_create:error=ENOMEM", OFFCC]);
    runs_uncached(&project, strace);
}

fn on(kernel: Kernel) -> Project {
    let project = Project::new();
    project.imitate(Some(kernel));
    project
}

#[track_caller]
fn caches_and_sees_a_new_header(kernel: Kernel) {
    let (project, line) = (on(kernel), format!("{PTX} -Inear -Ifar a.cu"));
    let source = "#include <h.h>\n__global__ void k(int *p) { *p = N; }";
    project.source("a.cu", source);
    project.write("far/h.h", "#define N 1");
    project.write("near/other.h", "");
    assert_eq!(project.build(&line).reasons(), "");
    assert_eq!(project.build(&line).hits("device pass"), 1);

    project.write("near/h.h", "#define N 2");
    assert_eq!(project.check(&line).runs("device back end"), 1);
    // The cut-off pauses the compiler, and kills it.
    project.source("a.cu", &format!("// A comment.\n{source}"));
    assert_eq!(project.check(&line).hits("device back end"), 1);
    project.assert_no_litter();
}

#[test]
fn where_the_listener_is_taken() {
    caches_and_sees_a_new_header(Kernel::ListenerTaken);
}

#[test]
fn in_an_old_container() {
    caches_and_sees_a_new_header(Kernel::OldContainer);
}

#[test]
fn on_linux_4_18() {
    caches_and_sees_a_new_header(Kernel::Linux4_18);
}

#[test]
fn on_linux_5_4() {
    caches_and_sees_a_new_header(Kernel::Linux5_4);
}

#[test]
fn where_nothing_can_observe_the_build_says_so_once_a_day_and_with_v() {
    let project = on(Kernel::OldContainerOn4_18);
    project.source("a.cu", "__global__ void k() {}");
    let line = format!("{HOST} {}", project.path("a.cu").display());
    let warnings = |built: Finished| {
        let stderr = built.ok().stderr();
        let count = stderr.matches("warning: nothing is cached, because tools cannot be").count();
        assert_eq!(stderr.matches("note: allow ptrace").count(), count, "{stderr}");
        count
    };
    // CMake would hide the day's warning.
    let trial = project.path("CMakeFiles");
    fs::create_dir(&trial).unwrap();
    let mut offcc = project.start(OFFCC);
    assert_eq!(warnings(Finished::of(offcc.current_dir(trial).args(project.words(&line)))), 0);

    let together: usize = thread::scope(|scope| {
        let builds = [(); 3].map(|()| scope.spawn(|| warnings(project.offcc(&line))));
        builds.into_iter().map(|build| build.join().unwrap()).sum()
    });
    assert_eq!(together, 1);
    assert_eq!(warnings(project.offcc(&format!("{line} -v"))), 1);
    assert!(project.check(&line).reasons().contains("its calls cannot be watched"));

    let yesterday = SystemTime::now() - Duration::from_secs(25 * 60 * 60);
    File::open(project.path("../run/offcc/unobserved")).unwrap().set_modified(yesterday).unwrap();
    assert_eq!(warnings(project.offcc(&line)), 1);
}

/// The outer offcc's listener gets the inner tool's calls, which ptrace would then never see.
#[test]
fn a_build_inside_an_observed_tool_is_not_stale() {
    let project = Project::new();
    project.imitate(None);
    let inner = shlex::try_join(project.words(&format!("{HOST} b.cu")).iter().map(|it| &**it));
    let inner = format!("XDG_RUNTIME_DIR=$PWD '{OFFCC}' {} -o b.o", inner.unwrap());
    let ptxas = project.script("ptxas", &format!("{inner}\nexit 1"));
    project.source("a.cu", "");
    project.write("b.cu", "#include \"h.h\"");
    let line = "-x cuda --offload-arch=sm_80 --cuda-device-only -c a.cu";
    for name in ["first_name", "other_name"] {
        project.write("h.h", format!("int {name};"));
        let outer = project.offcc(&format!("{line} --ptxas-path={}", ptxas.display()));
        assert!(project.read_text("b.o").contains(name), "{}", outer.stderr());
    }
    assert_eq!(project.stats()["kinds"]["host pass"]["uncached"], 2);
}

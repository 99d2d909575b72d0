//! What the user sees of a compile: each diagnostic once, and a live line on a terminal.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use offcc_testkit::{Finished, Llvm, wait_until};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use crate::project::{OFFCC, Project};

const SOURCE: &str = r#"#include "old.h"
#ifndef __CUDA_ARCH__
#warning host
#elif __CUDA_ARCH__ >= 800
#warning new GPUs
#endif
int x = old(); // a: warning: b
"#;
const EXPECTED: &str = r#"In file included from w.cu:1:
./old.h:1:2: warning: everywhere [-W#warnings]
    1 | #warning everywhere
      |  ^
w.cu:5:2: warning: new GPUs [-W#warnings]
    5 | #warning new GPUs
      |  ^
offcc: note: only when compiling for sm_80 and sm_90
w.cu:3:2: warning: host [-W#warnings]
    3 | #warning host
      |  ^
offcc: note: only when compiling for the host
w.cu:7:9: warning: 'old' is deprecated [-Wdeprecated-declarations]
    7 | int x = old(); // a: warning: b
      |         ^
./old.h:2:3: note: 'old' has been explicitly marked deprecated here
    2 | [[deprecated]] int old();
      |   ^
4 warnings generated.
"#;
const COMPILE: &str = "--offload-arch=sm_90,sm_75,sm_80 -c w.cu";

fn project(llvm: Llvm) -> Project {
    let project = Project::new(llvm);
    project.write("w.cu", SOURCE);
    project.write("old.h", "#warning everywhere\n[[deprecated]] int old();\n");
    project
}

/// What `command` writes to a terminal that is its standard error.
fn on_a_terminal(mut command: Command, mut seen: impl FnMut(&str)) -> String {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&screen).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(ptsname(&screen, []).unwrap(), flags, Mode::empty()).unwrap();
    let mut child = command.env("TERM", "xterm").stderr(terminal).spawn().unwrap();
    drop(command);
    let (mut screen, mut text, mut buffer) = (File::from(screen), String::new(), [0; 4096]);
    while let Ok(count @ 1..) = screen.read(&mut buffer) {
        text += &String::from_utf8_lossy(&buffer[..count]);
        seen(&text);
    }
    assert!(child.wait().unwrap().success(), "{text}");
    text.replace("\r\n", "\n")
}

#[test]
fn each_warning_appears_once_also_from_the_cache() {
    for llvm in Llvm::ALL {
        let project = project(llvm);
        for (name, value) in [("OFFCC_JOBS", "4"), ("OFFCC_JOBS", "1"), ("OFFCC_PLAIN", "1")] {
            let said = Finished::of(project.offcc_command(COMPILE).env(name, value)).ok().stderr();
            assert_eq!(said, EXPECTED, "{llvm:?} with {name}={value}");
        }
    }
}

#[test]
fn each_source_has_its_own_warnings_in_every_language() {
    let project = Project::new(Llvm::V22);
    project.write("h.h", "#warning shared\n");
    ["x.c", "y.c"].iter().for_each(|name| drop(project.write(name, "#include \"h.h\"\n")));
    let once = project.clang("-c x.c y.c").ok().stderr();
    for flags in ["--offload-arch=gfx908,gfx90a -x hip", "-fopenmp --offload-arch=sm_80"] {
        assert_eq!(project.offcc(&format!("{flags} -c x.c y.c")).ok().stderr(), once, "{flags}");
    }
}

#[test]
fn a_failure_claims_nothing_of_passes_that_did_not_end() {
    let project = project(Llvm::V22);
    let finished = project.offcc(&format!("{COMPILE} --offload-jobs=1 -Xarch_sm_80 -Dx=+"));
    let said = finished.fails_with("the compile for sm_80 of w.cu failed").stderr();
    assert_eq!(said.matches("warning: everywhere").count(), 1, "{said}");
    assert!(said.contains("note: when compiling for sm_80\n") && !said.contains("only"), "{said}");
    assert!(said.contains("3 warnings and 1 error generated.\n"), "{said}");
}

#[test]
fn colour_is_kept_on_a_terminal() {
    let project = project(Llvm::V22);
    project.write(
        "w.cu",
        "#include \"old.h\"\nint x = old();\n#ifndef __CUDA_ARCH__\n#warning host\n#endif",
    );
    let host = project.clang("--cuda-host-only -fcolor-diagnostics -c w.cu").ok().stderr();
    let ending =
        "offcc: \x1b[0;1;36mnote: \x1b[0monly when compiling for the host\n3 warnings generated.";
    let expected = host.replace("3 warnings generated when compiling for host.", ending);
    for _ in ["cold", "warm"] {
        let mut command = project.offcc_command(COMPILE);
        // However slow this machine is, there must be no live line.
        command.env("MAKELEVEL", "1");
        assert_eq!(on_a_terminal(command, |_| ()), expected);
    }
}

#[test]
fn a_long_compile_shows_its_jobs_on_a_terminal_but_not_under_a_build_tool() {
    let project = Project::new(Llvm::V22);
    let clang = project.hooked_clang(
        "touch started.$WHO; for _ in $(seq 600); do [ -e seen ] || sleep 0.1; done; echo $PASS >&2",
    );
    let offcc = |who: &str| {
        let mut command = project.command(OFFCC);
        command
            .arg(&clang)
            .args(project.args("--offload-arch=sm_80 --offload-device-only -S a.cu"));
        command.env("OFFCC_CACHE", "off").env("WHO", who).args(["-o", who]);
        // All three must run at once, so each gets a pool of its own.
        command.env("SLURM_JOB_ID", who);
        command
    };
    std::thread::scope(|scope| {
        let mut under_make = offcc("make");
        under_make.env("MAKELEVEL", "1");
        let under_make = scope.spawn(|| on_a_terminal(under_make, |_| ()));
        let piped = scope.spawn(|| Finished::of(offcc("pipe").env("TERM", "xterm")).ok().stderr());
        let have_started =
            || ["started.make", "started.pipe"].iter().all(|it| project.path(it).exists());
        wait_until("the others start", have_started);
        let shown = on_a_terminal(offcc("user"), |text| {
            if text.matches("offcc: a.cu: sm_80 ").count() >= 2 {
                project.write("seen", "");
            }
        });
        assert!(shown.starts_with("\r\x1b[Koffcc: a.cu: sm_80 "), "{shown:?}");
        assert!(shown.ends_with("s\r\x1b[Ksm_80\n"), "{shown:?}");
        assert_eq!([under_make.join().unwrap(), piped.join().unwrap()], ["sm_80\n"; 2]);
    });
}

#[test]
fn a_warning_about_a_flag_appears_once() {
    let project = Project::new(Llvm::V22);
    for colour in ["", "-fcolor-diagnostics"] {
        let args = format!("{colour} -O4 -finline-limit=3 --offload-arch=gfx908,gfx90a -c a.hip");
        let said = project.offcc(&args).ok().stderr();
        let counts = ["-O4 is equivalent", "'-finline-limit=3'"].map(|it| said.matches(it).count());
        assert_eq!(counts, [1, 1], "{said}");
    }
}

#[test]
fn one_output_for_several_architectures_names_them_and_the_way_out() {
    let project = Project::new(Llvm::V22);
    let cuda = "-S --offload-device-only --offload-arch=sm_75,sm_80,sm_90 a.cu";
    let note = "sm_75, sm_80 and sm_90 each get a file; leave out -o, or name one architecture\n";
    project.offcc(&format!("{cuda} -o a.s")).fails_with(note);
    let hip = "-S --offload-device-only --offload-arch=gfx908,gfx90a a.hip -o a.s";
    project.offcc(hip).fails_with(
        "gfx908 and gfx90a each get a file; leave out -o, name one \
                                   architecture, or add --gpu-bundle-output\n",
    );
    project.planned(&format!("{hip} --gpu-bundle-output")).ok();
    let two_sources = project.offcc(&format!("{cuda} a.cu -o a.s")).fails_with("cannot specify -o");
    assert!(!two_sources.stderr().contains("note"));
}

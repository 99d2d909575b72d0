//! `offcc doctor`.

use std::path::PathBuf;

use offcc_testkit::{Kernel, Llvm, program};

use crate::machine::{Machine, OFFCC, assert_has, assert_lacks};

#[test]
#[ignore = "long tier"]
fn it_says_what_it_found_and_why_and_which_flags_mend_an_old_rocm() {
    let mut machine = Machine::new();
    machine.add_cuda("first");
    machine.add_cuda("second");
    machine.set("PATH", "~/first/bin:/usr/bin");
    machine.set("CUDA_HOME", "~/second");
    let files = machine.files();
    let report = machine.offcc("doctor --offload-arch=sm_90").fails_with("problems found").stdout();
    for line in [
        "found    Clang 22 at /usr/bin/clang-22 (from PATH)",
        "found    CUDA 13.0 in ~/first (from ptxas on PATH)",
        "note     another is in ~/second (from CUDA_HOME)",
        "ok       compiles for sm_90\n",
        "found    HIP 5.2 in /usr",
        "problem  the device libraries are too old for the code object version",
        "ok       compiles for gfx90a with -mcode-object-version=5 -D__AMDGCN_WAVEFRONT_SIZE=64",
        "ok       compiles and links for the CPU",
        "missing  this Clang has no OpenMP runtime for NVIDIA GPUs",
    ] {
        assert_has(&report, &machine.expand(line));
    }
    assert_eq!((machine.files(), machine.litter()), (files, Vec::<PathBuf>::new()));
}

#[test]
#[ignore = "long tier"]
fn clang_19_with_cuda_13_is_a_problem_and_a_missing_toolkit_is_not() {
    let mut machine = Machine::new();
    let doctor = format!("doctor {}", Llvm::V19.tool("clang").display());
    machine.set("CUDA_HOME", "~/cuda");
    let report = machine.offcc(&doctor).ok().stdout();
    assert_has(&report, "missing  no CUDA toolkit");
    assert_has(&report, &machine.expand("CUDA_HOME is '~/cuda', which lacks"));
    assert_has(&report, "ok       compiles for gfx90a\n");
    assert_lacks(&report, "problem");

    machine.add_cuda("cuda");
    let report = machine.offcc(&format!("{doctor} --offload-arch=gfx942"));
    let report = report.fails_with("2 problems found").stdout();
    assert_has(
        &report,
        "problem  Clang 19 cannot compile the headers of CUDA 13.0\n  fix      use Clang 22",
    );
    assert_has(&report, "problem  the device libraries are too old for one of these architectures");
}

#[test]
fn it_names_a_mistyped_folder_or_architecture() {
    let args = "doctor clang-19 --cuda-path=cdua --rocm-path=rcom --offload-arch=sm80";
    let report = Machine::new().offcc(args).fails_with("2 problems found").stdout();
    assert!(report.starts_with(&format!("offcc {}\nClang\n", offcc_cli::VERSION)), "{report}");
    for line in ["no folder cdua (from --cuda-path)", "no folder rcom", "no test uses 'sm80'"] {
        assert_has(&report, line);
    }
}

#[test]
fn it_refuses_what_is_not_clang() {
    let machine = Machine::new();
    machine.offcc("doctor gcc").fails_with("is not Clang");
    machine.offcc("doctor a.cu").fails_with("'a.cu' is neither a compiler nor a flag");
}

/// Without headers, the test builds of the other sections end at once.
const QUICK_DOCTOR: &str = "doctor -nostdinc --cuda-path=none --rocm-path=none";

fn cache_section(machine: &Machine) -> String {
    let report = machine.offcc(QUICK_DOCTOR).stdout();
    report.split_once("\nCache\n").unwrap_or_else(|| panic!("{report}")).1.into()
}

#[test]
fn it_tries_the_cache_and_names_the_observer() {
    let machine = Machine::new();
    for (kernel, observer) in [
        (None, "seccomp's listener"),
        (Some(Kernel::ListenerTaken), "ptrace, because seccomp's listener is taken"),
        (Some(Kernel::Linux5_4), "ptrace, because this kernel lacks seccomp's listener"),
    ] {
        machine.imitate(kernel);
        let lines = format!("tools with {observer}\n  ok       stores and replays a result\n");
        assert_has(&cache_section(&machine), &lines);
    }
    machine.assert_no_litter();
}

#[test]
fn a_cache_that_cannot_work_is_a_problem_with_a_remedy() {
    let mut machine = Machine::new();
    machine.set("OFFCC_CACHE_DIR", "~/a.cu/cache");
    let section = cache_section(&machine);
    assert_has(&section, "problem  a test job ran, but its result could not be stored: Not a dir");
    assert_has(&section, "fix      set OFFCC_CACHE_DIR");

    machine.imitate(Some(Kernel::OldContainerOn4_18));
    let section = cache_section(&machine);
    assert_has(&section, "problem  tools cannot be observed: this kernel lacks seccomp's listener");
    assert_has(
        &section,
        "ptrace fails: Operation not permitted (os error 1)\n  fix      allow ptrace",
    );
}

#[test]
fn the_proc_folder_of_another_namespace_is_not_read() {
    let machine = Machine::new();
    machine.imitate(Some(Kernel::OldContainer));
    let report = machine.call(program("unshare"), &format!("--pid --fork {OFFCC} {QUICK_DOCTOR}"));
    assert_has(&report.stdout(), "a tool's memory cannot be read: /proc is missing or another PID");
}

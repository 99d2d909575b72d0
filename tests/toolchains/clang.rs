//! Finding Clang, releases newer than offcc, and architectures that Clang refuses.

use std::fs;

use offcc_testkit::Llvm;

use crate::machine::{BITCODE, Machine, assert_has, assert_lacks};

const BARE: &str = "-nogpuinc -nogpulib -cuid=1";

#[test]
fn each_clang_wins_over_those_after_it() {
    let mut machine = Machine::new();
    machine.set("PATH", "~/bin");
    machine.set("ROCM_PATH", "~/rocm");
    assert_has(&machine.offcc("--version").ok().stdout(), "InstalledDir: /usr/lib/llvm-");
    for name in
        ["rocm/lib/llvm/bin/clang", "bin/clang-24", "bin/clang", "bin/clang-23", "bin/clang-20"]
    {
        machine.script(name, &format!("echo {name}"));
        assert_eq!(machine.offcc("--version").ok().stdout().trim(), name);
    }
    assert_has(&machine.offcc("hipcc --version").ok().stdout(), "rocm/lib/llvm/bin/clang");
    machine.set("OFFCC_CLANG", "clang-24");
    assert_has(&machine.offcc("hipcc --version").ok().stdout(), "bin/clang-24");
}

/// Clang 22 under a later number, with the `sed` commands `edit` applied to its answers. It writes
/// `whole` when its own driver runs a command.
fn from_the_future(edit: &str) -> Machine {
    let machine = Machine::new();
    let real = Llvm::V22.tool("clang");
    let real = real.display();
    machine.script(
        "clang",
        &format!(
            r#"case "$1" in
'-###') "{real}" "$@" 2>&1 | sed -E 's/clang version 22/clang version 40/; {edit}' >&2;;
*) touch whole; exec "{real}" "$@";;
esac"#
        ),
    );
    machine
}

/// Whether Clang's driver made the object. Either way it must be Clang's.
fn is_left_to_clang(machine: &Machine, flags: &str) -> bool {
    let args = format!("{BARE} --offload-arch=gfx90a --no-offload-new-driver {flags} -c a.hip");
    machine.offcc(&format!("./clang {args} -o ours.o")).ok();
    machine.clang(&args).ok();
    assert!(machine.read("ours.o") == machine.read("a.o"));
    fs::remove_file(machine.path("whole")).is_ok()
}

#[test]
fn a_newer_clang_is_planned_for_while_its_answer_shows_everything() {
    let machine = from_the_future("");
    assert!(!is_left_to_clang(&machine, ""));
    assert!(is_left_to_clang(&machine, "--offload-new-driver -fgpu-rdc"));
}

#[test]
fn a_newer_clang_runs_a_command_whose_answer_has_changed() {
    for edit in [
        // Another way to hand the host its device code.
        r#"s/"-fcuda-include-gpubinary" "/"-fgpu-binary=/"#,
        // Flags after the input.
        r#"/"-cc1"/s/$/ "-new" "-new"/"#,
        // One more tool.
        r#"$s/$/\n "new-tool" "file"/"#,
    ] {
        assert!(is_left_to_clang(&from_the_future(edit), ""), "{edit}");
    }
}

#[test]
fn a_mistyped_architecture_gets_the_nearest() {
    let machine = Machine::new();
    machine.write("b.c", "");
    let refuse = |llvm: Llvm, arch: &str, source: &str| {
        let args =
            format!("{} {BARE} --offload-arch={arch} -c {source}", llvm.tool("clang").display());
        machine.offcc(&args).fails_with(arch).stderr()
    };
    for (llvm, arch, source, meant) in [
        (Llvm::V22, "sm_8O", "a.cu", "sm_80"),
        (Llvm::V22, "compute_90", "a.cu", "sm_90"),
        (Llvm::V22, "8.6", "a.cu -fcolor-diagnostics", "sm_86"),
        (Llvm::V19, "sm80", "-fopenmp b.c", "sm_80"),
        (Llvm::V19, "gxf942", "a.hip", "gfx942"),
        (Llvm::V22, "90a", "a.hip", "gfx90a"),
        (Llvm::V22, "gfx90a:xnak-", "a.hip", "gfx90a:xnack-"),
    ] {
        assert_has(
            &refuse(llvm, arch, source),
            &format!("did you mean '{meant}' instead of '{arch}'?"),
        );
    }
    // Nothing is near the first, and the others are no use to CUDA however they are spelt.
    for arch in ["pentium", "gfx90a", "gfx90A"] {
        assert_lacks(&refuse(Llvm::V22, arch, "a.cu"), "did you mean");
    }
}

#[test]
fn a_wrapper_script_keeps_its_own_toolkits_and_gets_the_same_advice() {
    let mut machine = Machine::new();
    machine.add_cuda("other");
    machine.set("CUDA_HOME", "~/other");
    machine.add_cuda("its own");
    machine.link("libraries", BITCODE);
    let flags = "-march=x86-64-v2 '--cuda-path=its own' --rocm-device-lib-path=libraries";
    let clang = Llvm::V22.tool("clang++");
    machine.script("clang++", &format!("exec '{}' {flags} \"$@\"", clang.display()));

    let cuda = machine.plan("./clang++ --offload-arch=sm_80 -c a.cu");
    assert_has(&cuda, "its own/bin/ptxas");
    assert_lacks(&cuda, "other/");
    let hip = machine.plan("./clang++ -mcode-object-version=5 --offload-arch=gfx90a -c a.hip");
    assert_has(&hip, "\"libraries/ocml.bc");
    machine.offcc("./clang++ --offload-arch=sm80 -c a.cu").fails_with("did you mean 'sm_80'");
}

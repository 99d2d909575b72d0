//! Finding HIP and AMD's device libraries.

use offcc_testkit::Llvm;

use crate::machine::{BITCODE, Machine, assert_has, assert_lacks};

const COMPILE: &str = "--offload-arch=gfx90a -mcode-object-version=5 -cuid=1 -c a.hip";

#[test]
fn debians_device_libraries_give_the_bytes_of_named_ones() {
    let machine = Machine::new();
    for llvm in Llvm::ALL {
        let clang = llvm.tool("clang");
        machine.build(&format!("{} -nogpuinc {COMPILE} -o ours.o", clang.display()));
        machine.call(clang, &format!("-nogpuinc {COMPILE} --rocm-device-lib-path={BITCODE}")).ok();
        assert!(machine.read("ours.o") == machine.read("a.o"));
    }
}

#[test]
fn device_libraries_in_each_layout() {
    let mut machine = Machine::new();
    for (name, root, dir) in [
        ("CONDA_PREFIX", "~/conda", "conda/lib"),
        ("ROCM_PATH", "~/old", "old"),
        ("ROCM_PATH", "~/new", "new/lib/llvm/lib/clang/20/lib"),
        ("ROCM_PATH", "~/debian", "debian/lib/llvm-17/lib/clang/17"),
    ] {
        machine.link(format!("{dir}/amdgcn/bitcode"), BITCODE);
        machine.set(name, root);
        // With a sysroot, the HIP in /usr is not Clang's.
        machine.add_hip(&root[2..], 6);
        let plan = machine.plan(&format!("--sysroot=~/none {COMPILE}"));
        assert_has(&plan, &format!("\"~/{dir}/amdgcn/bitcode/ocml.bc\""));
        assert_has(&plan, &format!("\"{root}/include\""));
    }
}

#[test]
fn condas_device_libraries_win_over_debians() {
    let mut machine = Machine::new();
    machine.link("conda/lib/amdgcn/bitcode", BITCODE);
    machine.set("CONDA_PREFIX", "~/conda");
    assert_has(&machine.plan(COMPILE), "\"~/conda/lib/amdgcn/bitcode/ocml.bc\"");
}

#[test]
fn hipcc_on_path_leads_to_its_rocm() {
    let mut machine = Machine::new();
    machine.add_hip("rocm", 6);
    machine.script("rocm/bin/hipcc", "exit 1");
    machine.set("PATH", "~/rocm/bin:/usr/bin");
    assert_has(&machine.plan(&format!("--sysroot=~/none {COMPILE}")), "\"~/rocm/include\"");
    // Here Clang finds Debian's by itself.
    assert_lacks(&machine.plan(COMPILE), "~/rocm");
}

#[test]
fn what_the_user_names_is_not_replaced() {
    let mut machine = Machine::new();
    machine.add_hip("bare", 6);
    for flag in ["--rocm-device-lib-path=nowhere", "--rocm-path=bare"] {
        machine.offcc(&format!("{flag} {COMPILE}")).fails_with("cannot find ROCm device library");
    }
    assert_lacks(&machine.plan(&format!("-nogpulib {COMPILE}")), "ocml.bc");
    machine.set("HIP_DEVICE_LIB_PATH", "nowhere");
    machine.offcc(COMPILE).fails_with("cannot find ROCm device library");
}

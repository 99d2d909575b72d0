//! hipcc's command line and variables.

use offcc_testkit::Llvm;

use crate::machine::{KERNEL, Machine, OFFCC, assert_has, assert_lacks};

const BARE: &str = "-nogpuinc -nogpulib -cuid=1";

fn machine() -> Machine {
    let machine = Machine::new();
    machine.write("b.cpp", KERNEL);
    machine
}

#[test]
fn cpp_and_cu_compile_as_optimised_hip() {
    let machine = machine();
    let inline = "-mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false";
    for (source, flag, inline) in [("b.cpp", "", ""), ("a.cu", "--hipcc-no-func-supp", inline)] {
        let ours =
            format!("hipcc {BARE} {flag} --amdgpu-target=gfx908,gfx90a -c {source} -o ours.o");
        assert_eq!(machine.plan(&ours).contains("early-inline-all"), !inline.is_empty());
        assert_eq!(machine.build(&ours).stderr(), "");
        let archs = "--offload-arch=gfx908,gfx90a";
        let theirs = format!("{BARE} -O3 {inline} {archs} -c -x hip {source} -o theirs.o");
        machine.call(Llvm::V22.tool("clang++"), &theirs).ok();
        assert!(machine.read("ours.o") == machine.read("theirs.o"));
    }
}

#[test]
fn genco_makes_device_code_alone() {
    let machine = machine();
    machine.link("hipcc", OFFCC);
    let args = format!("{BARE} --genco --offload-arch=gfx908 b.cpp -o b.co");
    assert_eq!(machine.call(machine.path("hipcc"), &args).ok().stderr(), "");
    assert!(machine.read("b.co").starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
    assert_has(&machine.offcc("inspect b.co").ok().stdout(), "gfx908");
}

#[test]
fn variables_give_architectures_and_flags() {
    let mut machine = machine();
    machine.set("HCC_AMDGPU_TARGET", "gfx908,gfx1030");
    machine.set("HIPCC_COMPILE_FLAGS_APPEND", "-O1 '-DTEXT=a b'");
    machine.set("HIPCC_LINK_FLAGS_APPEND", "-lextra");
    let compile = machine.plan(&format!("hipcc {BARE} -O2 -c b.cpp"));
    for part in ["\"gfx908\"", "\"gfx1030\"", "\"-O1\"", "\"TEXT=a b\""] {
        assert_has(&compile, part);
    }
    assert_lacks(&compile, "-lextra");
    assert_lacks(&machine.plan(&format!("hipcc {BARE} --offload-arch=gfx90a -c b.cpp")), "gfx908");
    machine.write("b.o", "");
    let link = machine.plan("hipcc b.o");
    assert_has(&link, "\"-lextra\"");
    assert_lacks(&link, "TEXT");

    machine.set("HIP_LIB_PATH", "~/hip/lib");
    let link = machine.plan("hipcc -use-staticlib b.o");
    assert_has(&link, "\"-L~/hip/lib\"");
    assert_lacks(&link, "staticlib");
    machine.set("HIP_CLANG_HCC_COMPAT_MODE", "1");
    assert_has(&machine.plan(&format!("hipcc {BARE} -c b.cpp")), "__HIP_HCC_COMPAT_MODE__=1");

    machine.set("HIP_COMPILE_CXX_AS_HIP", "0");
    assert_lacks(&machine.plan("hipcc -c b.cpp"), "amdgcn");
    machine.set("HIP_PLATFORM", "nvidia");
    machine.offcc("hipcc -c b.cpp").fails_with("HIP_PLATFORM");
}

#[test]
fn a_program_of_hip_c_and_objects_links_and_runs() {
    let mut machine = machine();
    machine.set("HCC_AMDGPU_TARGET", "gfx908");
    machine.write("main.c", "int class = 7; int main(void) { return class - 7; }");
    for rdc in ["", "-fgpu-rdc"] {
        machine.offcc(&format!("hipcc {BARE} {rdc} -c b.cpp")).ok();
        assert_eq!(machine.offcc(&format!("hipcc {rdc} main.c b.o -o app")).ok().stderr(), "");
        assert_has(&machine.offcc("inspect app").ok().stdout(), "gfx908");
        machine.call(machine.path("app"), "").ok();
    }
}

#[test]
fn it_prints_its_command_paths_and_flags() {
    let mut machine = machine();
    machine.write("c.c", "int c;");
    machine.set("HIPCC_VERBOSE", "1");
    let said = machine.offcc("hipcc -c c.c").ok().stdout();
    assert!(said.starts_with("hipcc-cmd: ") && said.ends_with(" -O3 -c -x c c.c\n"), "{said}");
    assert_has(&machine.read_text("c.o"), "ELF");

    let said = machine.offcc("hipcc --hipcc-verbose=6 -c c.c").ok().stdout();
    assert_has(&said, "HIP_PATH=/usr\n");
    assert!(said.ends_with("hipcc-args: --hipcc-verbose=6 -c c.c\n"), "{said}");
    machine.offcc("hipcc --hipcc-verbose=yes -c c.c").fails_with("invalid hipcc verbosity 'yes'");

    machine.set("HIPCC_VERBOSE", "on");
    assert_eq!(machine.offcc("hipcc -c c.c").ok().stdout(), "");

    machine.set("HIPCC_VERBOSE", "0");
    assert_eq!(machine.offcc("hipcc --cxxflags").ok().stdout(), "-O3\n");
    assert_eq!(machine.offcc("hipcc --ldflags").ok().stdout(), "-O3 --hip-link\n");
}

#[test]
fn the_version_is_hips_and_then_clangs() {
    let mut machine = machine();
    machine.add_hip("rocm", 6);
    machine.set("ROCM_PATH", "~/rocm");
    assert_eq!(machine.offcc("hipcc --short-version").ok().stdout(), "6.0.1\n");
    let version = machine.offcc("hipcc --version").ok().stdout();
    assert!(version.starts_with("HIP version: 6.0.1\n"), "{version}");
    assert_has(&version, "clang version 22");
}

/// A stand-in that prints and runs its command as AMD's hipcc does.
fn add_hipcc(machine: &Machine, before: &str) {
    let clang = Llvm::V22.tool("clang++");
    machine.script("rocm/hipcc", &format!(
        r#"{before}
command="{} -DFROM_HIPCC=\"a b\" -O1 -x hip"
for word; do case $word in -*#) command="$command '$word'";; *) command="$command $word";; esac; done
[ "$HIPCC_VERBOSE" != 1 ] || printf '%s\n' "hipcc-cmd: $command" | sed "s/'-###'/-\\\\#\\\\#\\\\#/"
eval "exec $command""#,
        clang.display()
    ));
}

#[test]
fn an_installed_hipcc_gives_its_own_result() {
    let machine = machine();
    add_hipcc(&machine, "echo Note; echo 'Warning: old flag' >&2");
    let args = format!("{BARE} --offload-arch=gfx908 -c b.cpp");
    machine.call(machine.path("rocm/hipcc"), &format!("{args} -o theirs.o")).ok();
    let ours = machine.build(&format!("~/rocm/hipcc {args} -o ours.o"));
    assert_eq!((&*ours.stdout(), &*ours.stderr()), ("Note\n", "Warning: old flag\n"));
    assert!(machine.read("ours.o") == machine.read("theirs.o"));
    assert_has(
        &machine.offcc(&format!("cache explain ~/rocm/hipcc {args} -o ours.o")).stdout(),
        ": hit",
    );
}

#[test]
fn a_hipcc_that_sets_a_variable_for_clang_runs_itself() {
    let machine = machine();
    add_hipcc(&machine, "export CPATH=include");
    machine.write("include/only_here.h", "");
    machine.write("b.cpp", "#include <only_here.h>\n");
    machine.offcc(&format!("~/rocm/hipcc {BARE} --offload-arch=gfx908 -c b.cpp")).ok();
    assert_has(&machine.read_text("b.o"), "ELF");
}

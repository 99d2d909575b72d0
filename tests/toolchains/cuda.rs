//! Finding CUDA.

use offcc_testkit::{Finished, Llvm, cuda_13, program};

use crate::machine::{KERNEL, Machine, OFFCC, assert_has, assert_lacks};

const COMPILE: &str = "--offload-arch=sm_80 -Wno-unknown-cuda-version -cuid=1 -c a.cu";

#[track_caller]
fn assert_uses(machine: &Machine, flags: &str, root: &str) {
    let plan = machine.plan(&format!("{flags} {COMPILE}"));
    assert_has(&plan, &format!("\"{root}/bin/ptxas\""));
    assert_has(&plan, &format!("\"{root}/nvvm/libdevice/libdevice.10.bc\""));
}

#[test]
fn each_place_wins_over_those_after_it() {
    let mut machine = Machine::new();
    machine.offcc(COMPILE).fails_with("cannot find CUDA installation");
    let wheels = |prefix| format!("{prefix}/lib/python3.12/site-packages/nvidia/cu13");
    machine.script("python/bin/python3", "exit 1");
    machine.write("python/pyvenv.cfg", "");
    machine.link("shortcuts/nvcc", machine.path("nvcc/bin/nvcc"));
    for (name, value, root) in [
        ("PATH", "~/python/bin:/usr/bin", wheels("python")),
        ("CONDA_PREFIX", "~/conda", wheels("conda")),
        ("VIRTUAL_ENV", "~/venv", wheels("venv")),
        ("PATH", "~/shortcuts:/usr/bin", "nvcc".into()),
        ("CUDA_PATH", "~/path", "path".into()),
        ("CUDA_HOME", "~/home", "home".into()),
        // Clang finds this one by itself.
        ("PATH", "~/ptxas/bin:/usr/bin", "ptxas".into()),
    ] {
        machine.add_cuda(&root);
        machine.set(name, value);
        assert_uses(&machine, "", &format!("~/{root}"));
    }
    machine.add_cuda("flag");
    assert_uses(&machine, "--cuda-path=~/flag", "~/flag");
}

#[test]
fn a_flag_wins_even_if_it_is_wrong_or_in_a_configuration_file() {
    let mut machine = Machine::new();
    machine.add_cuda("home");
    machine.add_cuda("configured");
    machine.set("CUDA_HOME", "~/home");
    for flag in ["--cuda-path=nowhere", "--cuda-path-ignore-env"] {
        machine.offcc(&format!("{flag} {COMPILE}")).fails_with("cannot find CUDA installation");
    }
    machine.write("outer.cfg", "# --cuda-path=commented\n@inner.cfg\n");
    machine.write("inner.cfg", "--cuda-path=<CFGDIR>/configured\n");
    assert_uses(&machine, "--config=~/outer.cfg", "~/configured");
}

#[test]
fn a_variable_that_names_no_toolkit_is_passed_over() {
    let mut machine = Machine::new();
    machine.add_cuda("path");
    machine.set("CUDA_HOME", "~/gone");
    machine.set("CUDA_PATH", "~/path");
    assert_uses(&machine, "", "~/path");
}

#[test]
fn debians_toolkit_is_left_to_clang() {
    let mut machine = Machine::new();
    machine.add_cuda("root/usr/lib/cuda");
    machine.add_cuda("home");
    machine.set("CUDA_HOME", "~/home");
    assert_uses(&machine, "--sysroot=~/root", "~/root/usr/lib/cuda");
}

#[test]
fn every_way_to_name_condas_layout() {
    let mut machine = Machine::new();
    machine.add_conda_cuda("conda");
    let check = |machine: &Machine, flags: &str| {
        let plan = machine.plan(&format!("{flags} {COMPILE}"));
        assert_has(&plan, "\"~/conda/targets/x86_64-linux/include\"");
        assert_has(&plan, "\"~/conda/bin/ptxas\"");
        assert_has(&plan, "\"~/conda/bin/fatbinary\"");
    };
    check(&machine, "--cuda-path=~/conda");
    check(&machine, "--cuda-path=~/conda/targets/x86_64-linux");
    // With the headers alone, Clang would still not know the version.
    let include = "-I ~/conda/targets/x86_64-linux/include";
    assert_lacks(&machine.plan(&format!("--cuda-path=~/conda {include} {COMPILE}")), "+ptx42");
    for (name, value) in [
        ("CONDA_PREFIX", "~/conda"),
        ("CUDA_HOME", "~/conda/targets/x86_64-linux"),
        ("PATH", "~/conda/bin:/usr/bin"),
    ] {
        machine.set(name, value);
        check(&machine, "");
    }
    assert_has(&machine.plan(&format!("--ptxas-path=mine {COMPILE}")), "\"mine\"");
}

#[test]
fn a_link_of_objects_finds_nvlink_and_the_runtime() {
    let mut machine = Machine::new();
    machine.add_conda_cuda("conda");
    machine.write("a.cu", format!("{KERNEL} int main() {{}}"));
    machine.offcc(&format!("--cuda-path=conda -nogpuinc -fgpu-rdc {COMPILE}")).ok();
    let link = "a.o -lcudart_static -o app";
    machine.offcc(link).fails_with("nvlink");
    let whole = format!("--cuda-path={0} -L{0}/lib", cuda_13().display());
    for flags in ["--cuda-path=conda", &whole] {
        machine.offcc(&format!("{flags} {link}")).ok();
    }
    machine.set("CONDA_PREFIX", "~/conda");
    assert_eq!(machine.offcc(&format!("{link} -Wno-unknown-cuda-version")).ok().stderr(), "");
    assert_has(&machine.offcc("inspect app").ok().stdout(), "sm_80");
}

#[test]
#[ignore = "long tier"]
fn a_found_toolkit_gives_the_bytes_of_a_named_one_and_has_cccl() {
    let mut machine = Machine::new();
    machine.set("CUDA_HOME", cuda_13().to_str().unwrap());
    machine.write(
        "a.cu",
        "#include <thrust/version.h>\n__global__ void f(int* x) { *x = THRUST_VERSION; }",
    );
    assert_eq!(machine.build(&format!("{COMPILE} -Werror -o ours.o")).stderr(), "");
    machine.clang(&format!("{} {COMPILE}", Llvm::V22.cuda_flags().join(" "))).ok();
    assert!(machine.read("ours.o") == machine.read("a.o"));
}

#[test]
fn a_command_that_clang_compiles_keeps_its_bytes() {
    let mut machine = Machine::new();
    machine.add_conda_cuda("conda");
    machine.set("CUDA_HOME", cuda_13().to_str().unwrap());
    machine.write("a.cu", format!("#ifndef HEADERS\n{KERNEL}#endif\n"));
    let named = format!("--cuda-path={}", cuda_13().display());
    for flags in [
        "-nogpuinc -nogpulib --offload-device-only -S --cuda-feature=+ptx80",
        "-nogpuinc --offload-host-only",
        "-nogpuinc --cuda-path=conda --cuda-feature=+ptx80",
        &format!("{named} --offload-host-only -frecord-command-line -DHEADERS"),
    ] {
        let args = format!("{flags} {COMPILE} -o out");
        machine.clang(&args).ok();
        let theirs = machine.read("out");
        machine.build(&format!("{} {args}", Llvm::V22.tool("clang").display()));
        assert!(machine.read("out") == theirs, "{flags}");
    }
}

#[test]
fn a_command_with_no_offloading_gets_no_flag() {
    let mut machine = Machine::new();
    machine.set("CUDA_HOME", cuda_13().to_str().unwrap());
    machine.script("clang", "echo \"$@\"");
    for args in ["-c b.cpp", "-fopenmp b.c -lcudart", "-x c++ -c a.cu", "a.cu --version"] {
        assert_eq!(machine.offcc(&format!("./clang {args}")).ok().stdout(), format!("{args}\n"));
    }
}

#[test]
fn openmp_finds_the_toolkit_only_for_nvidia() {
    let mut machine = Machine::new();
    machine.add_cuda("home");
    machine.set("CUDA_HOME", "~/home");
    machine.write("b.c", "");
    let plan = |flags| machine.plan(&format!("-fopenmp -nogpulib {flags} b.c"));
    assert_has(&plan("--offload-arch=sm_80 -c"), "\"~/home/bin/ptxas\"");
    assert_lacks(&plan("-fopenmp-targets=x86_64-pc-linux-gnu"), "~/home");
}

#[test]
fn the_search_starts_no_process() {
    let machine = Machine::new();
    machine.add_cuda("venv/lib/python3.11/site-packages/nvidia/cu13");
    machine.link("venv/bin/python3", "/usr/bin/true");
    machine.write("venv/pyvenv.cfg", "");
    // With a command that offcc does not plan, only the search could start a process. The fake
    // Clang is a binary, because offcc runs a wrapper script once to learn its flags.
    std::fs::copy("/bin/echo", machine.path("clang")).unwrap();
    let mut command = machine.command(program("strace"));
    command.args(["-f", "-qq", "-e", "trace=clone,clone3,fork,vfork", "-o", "trace", OFFCC]);
    command.args(["./clang", "-time", "-c", "a.cu"]).env("PATH", machine.path("venv/bin"));
    assert_has(&Finished::of(&mut command).ok().stdout(), "nvidia/cu13");
    assert_eq!(machine.read_text("trace"), "");
}

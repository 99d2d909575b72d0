//! With the same `-cuid=`, offcc leaves the same files as Clang, with the same bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use offcc_testkit::{Finished, Llvm, program};

use crate::project::{DRIVERS, KERNEL, OFFCC, Project};

const WITH_LIBRARY_CALLS: &str = "
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__device__ float offset = 3;
__constant__ float table[4] = {1, 2, 3, 4};
template <int N> __global__ void wave(float* x) {
    x[threadIdx.x] = sinf(x[threadIdx.x]) * table[N] + offset;
}
void launch(float* x) { wave<2><<<1, 32>>>(x); }
";

/// Runs `build`, and takes away the files that it made.
pub(crate) fn take_outputs(
    project: &Project,
    build: impl FnOnce() -> Finished,
) -> BTreeMap<String, Vec<u8>> {
    let before = project.files();
    build().ok();
    let made = project.files().into_iter().filter(|name| !before.contains(name));
    let take = |name: String| {
        let contents = project.read(&name);
        fs::remove_file(project.path(&name)).unwrap();
        (name, contents)
    };
    made.map(take).collect()
}

#[track_caller]
pub(crate) fn assert_same(
    what: &str,
    theirs: &BTreeMap<String, Vec<u8>>,
    ours: &BTreeMap<String, Vec<u8>>,
) {
    assert!(!theirs.is_empty(), "{what}: Clang wrote nothing");
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()), "{what}");
    for (name, contents) in theirs {
        assert!(ours[name] == *contents, "{what}: {name} differs");
    }
}

#[track_caller]
fn check(project: &Project, args: &str) {
    let args = format!("-cuid=1 {args}");
    let theirs = take_outputs(project, || project.clang(&args));
    assert_same(&args, &theirs, &take_outputs(project, || project.planned(&args)));
}

#[track_caller]
fn check_with_headers(llvm: Llvm, source: &str, args: &str) {
    let project = Project::new(llvm);
    project.write(source, WITH_LIBRARY_CALLS);
    let mut flags = if source.ends_with(".cu") { llvm.cuda_flags() } else { llvm.hip_flags() };
    flags.extend(
        ["-cuid=1", "-O2", "-c", source].into_iter().chain(args.split(' ')).map(String::from),
    );
    let clang = llvm.tool("clang++");
    let theirs = take_outputs(&project, || project.run(&clang, &flags));
    let ours = take_outputs(&project, || {
        project.traced(project.command(OFFCC).arg(&clang).args(&flags)).0
    });
    assert_same(args, &theirs, &ours);
}

#[test]
#[should_panic(expected = "offcc ran no pass")]
fn a_command_that_goes_to_clang_whole_does_not_pass() {
    let (project, args) = (Project::new(Llvm::V22), "--offload-arch=sm_80 -c a.cu -MJ a.json");
    assert!(Finished::unless_handed_over(&mut project.offcc_command(args)).is_none());
    project.planned(args);
}

#[test]
fn cuda_with_the_real_headers() {
    check_with_headers(Llvm::V22, "w.cu", "--offload-arch=sm_80,sm_90a");
}

#[test]
#[ignore = "long tier"]
fn cuda_with_the_real_headers_in_other_modes() {
    check_with_headers(Llvm::V22, "w.cu", "--offload-arch=sm_80 -fgpu-rdc");
    check_with_headers(
        Llvm::V22,
        "w.cu",
        "--offload-arch=sm_80 --no-offload-new-driver -save-temps",
    );
    // The `fatbinary` beside these headers is CUDA 13's, which Clang 19 cannot drive.
    check_with_headers(Llvm::V19, "w.cu", "--offload-arch=sm_75,sm_80 --offload-device-only");
    check_with_headers(Llvm::V19, "w.cu", "--offload-arch=sm_80 --offload-new-driver -fgpu-rdc");
}

#[test]
fn hip_with_the_real_headers() {
    for llvm in Llvm::of_tier() {
        check_with_headers(llvm, "w.hip", "--offload-arch=gfx908,gfx90a:xnack+");
    }
}

#[test]
#[ignore = "long tier"]
fn hip_with_the_real_headers_and_the_new_driver() {
    for llvm in Llvm::ALL {
        check_with_headers(llvm, "w.hip", "--offload-arch=gfx90a --offload-new-driver");
    }
}

#[test]
fn cuda_in_every_mode() {
    let project = Project::new(Llvm::V22);
    for driver in DRIVERS {
        for mode in [
            "-c",
            "-c -fgpu-rdc",
            "-c -O3 -gline-tables-only",
            "-c -save-temps",
            "-c -flto",
            "-c --cuda-include-ptx=sm_80",
            "-c --offload-host-only",
            "-S",
            "-c -fsanitize=address",
            "-c -Xcuda-ptxas -O1 -Xarch_sm_80 -O2",
        ] {
            check(&project, &format!("--offload-arch=sm_75,sm_80 a.cu {driver} {mode}"));
        }
    }
}

#[test]
fn hip_in_every_mode() {
    for llvm in Llvm::of_tier() {
        let project = Project::new(llvm);
        for mode in [
            "-c",
            "-c -g -gsplit-dwarf",
            "-c --offload-new-driver",
            "-c --offload-new-driver -fgpu-rdc",
            "-c -fgpu-rdc --offload-device-only",
            "-c -emit-llvm",
            "-S",
            "-E -o a.hipi",
        ] {
            check(&project, &format!("--offload-arch=gfx908,gfx90a a.hip {mode}"));
        }
    }
}

#[test]
fn openmp_in_every_mode() {
    for llvm in Llvm::of_tier() {
        let project = Project::new(llvm);
        for mode in [
            "--offload-arch=sm_80,gfx90a -O2",
            "-fopenmp-targets=x86_64-pc-linux-gnu -g",
            "--offload-arch=sm_80 -save-temps",
        ] {
            check(&project, &format!("-fopenmp -c a.c {mode}"));
        }
    }
}

#[test]
fn saved_temporaries_have_clangs_names() {
    for llvm in Llvm::of_tier() {
        let project = Project::new(llvm);
        project.write("out/keep", "");
        for mode in ["-save-temps", "-save-temps=obj -o out/a.o", "-save-temps -fgpu-rdc"] {
            let args = format!("--offload-arch=gfx90a -c a.hip {mode}");
            let theirs = take_outputs(&project, || project.clang(&args)).into_keys();
            let ours = take_outputs(&project, || project.planned(&args)).into_keys();
            assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs), "{args}");
        }
    }
}

#[test]
fn a_file_with_no_kernel_and_a_file_whose_placeholder_is_copied() {
    let project = Project::new(Llvm::V22);
    project.write("none.cu", "int f() { return 1; }\n");
    check(&project, "--offload-arch=sm_80 -c none.cu");
    // The host pass writes text here, so the shortcut fails and the plain plan runs.
    check(&project, "--offload-arch=sm_80 -c a.cu -Xarch_host -Wp,-emit-llvm");
}

#[test]
fn the_result_does_not_depend_on_the_plan_or_the_job_count() {
    let project = Project::new(Llvm::V22);
    let build = |name: &str, value: &str, flag: &str| {
        let mut command = project
            .offcc_command(&format!("--offload-arch=sm_75,sm_80 -c a.cu -fgpu-rdc -Werror {flag}"));
        take_outputs(&project, || project.traced(command.env(name, value)).0)
    };
    let plain = build("OFFCC_PLAIN", "1", "");
    assert_same("one job", &plain, &build("OFFCC_JOBS", "1", ""));
    assert_same("--offload-jobs", &plain, &build("OFFCC_JOBS", "8", "--offload-jobs=3"));
    assert_same("-parallel-jobs", &plain, &build("OFFCC_JOBS", "8", "-parallel-jobs=2"));
}

#[test]
fn a_files_own_hip_link_saves_what_clangs_wrapper_saves() {
    let args = "--offload-new-driver --offload-arch=gfx90a -save-temps -c a.hip";
    check(&Project::new(Llvm::V22), args);
}

/// `ptxas -g` records the names of its files.
#[test]
fn a_debug_cubin_does_not_depend_on_what_else_is_compiled() {
    let project = Project::new(Llvm::V22);
    let cubin = |archs: &str| {
        project.planned(&format!("-g --offload-arch={archs} -c a.cu")).ok();
        let extract = "extract a.o --arch sm_80 --format cubin".split(' ');
        project.read(project.run(OFFCC, extract).ok().stdout().trim())
    };
    assert!(cubin("sm_80") == cubin("sm_75,sm_80"));
}

#[test]
fn clang_links_our_relocatable_objects() {
    for llvm in Llvm::ALL {
        let project = Project::new(llvm);
        project.write_gpu(
            "a.hip",
            "__device__ float half(float);\n__global__ void k(float* x) { *x = half(*x); }",
        );
        project.write_gpu("b.hip", "__device__ float half(float x) { return x / 2; }");
        for driver in
            DRIVERS.into_iter().filter(|&driver| llvm == Llvm::V22 || driver == DRIVERS[1])
        {
            let flags = format!("{driver} -fgpu-rdc --offload-arch=gfx90a -fPIC");
            project.planned(&format!("{flags} -c a.hip b.hip")).ok();
            project.clang(&format!("{flags} --hip-link -shared a.o b.o -o liba.so")).ok();
            assert_eq!(project.archs_in("liba.so"), ["gfx90a"]);
        }
    }
}

#[test]
fn clang_links_our_openmp_object_into_a_program_that_offloads() {
    let project = Project::new(Llvm::V22);
    project.write("main.c", "int twice(int);\nint main(void) { return twice(21) != 42; }");
    let flags = "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";
    project.planned(&format!("{flags} -c a.c main.c")).ok();
    project
        .clang(&format!("{flags} a.o main.o -frtlib-add-rpath -Wl,-rpath,/usr/lib/llvm-22/lib"))
        .ok();
    Finished::of(project.command(project.path("a.out")).env("OMP_TARGET_OFFLOAD", "mandatory"))
        .ok();
}

#[test]
#[ignore = "long tier"]
fn programs_link_in_both_drivers_with_no_helper_tool() {
    const HELPERS: [&str; 7] = [
        "offload-bundler",
        "offload-packager",
        "offload-binary",
        "linker-wrapper",
        "nvlink-wrapper",
        "objcopy",
        "llvm-",
    ];
    for (llvm, driver) in
        Llvm::of_tier().into_iter().flat_map(|llvm| DRIVERS.map(|driver| (llvm, driver)))
    {
        let project = Project::new(llvm);
        let cudart = format!("-L{}/lib -lcudart_static", offcc_testkit::cuda_13().display());
        for (source, arch, libraries) in
            [("m.cu", "sm_80", cudart.as_str()), ("m.hip", "gfx90a", "")]
        {
            project.write_gpu(source, &format!("{KERNEL}int main() {{}}"));
            let mut strace = project.command(program("strace"));
            strace
                .args(["-f", "-qq", "-e", "trace=execve", "-o", "calls", OFFCC])
                .arg(llvm.tool("clang++"));
            Finished::of(
                strace.args(
                    project.args(&format!(
                        "{driver} --offload-arch={arch} {source} {libraries} -o app"
                    )),
                ),
            )
            .ok();
            assert_eq!(project.archs_in("app"), [arch]);
            project.run(project.path("app"), [""; 0]).ok();

            let calls = project.read_text("calls");
            let programs: Vec<_> = calls
                .lines()
                .filter_map(|line| Path::new(line.split('"').nth(1)?).file_name()?.to_str())
                .collect();
            assert!(programs.contains(&"ld"), "{programs:?}");
            assert!(
                !programs.iter().any(|name| HELPERS.iter().any(|helper| name.contains(helper))),
                "{programs:?}"
            );
        }
    }
}

#[test]
fn sources_with_one_name_keep_their_own_code_when_temporaries_are_saved() {
    let project = Project::new(Llvm::V22);
    project.write_gpu("x/k.cu", "__global__ void first() {}");
    project.write_gpu("y/k.cu", "__global__ void second() {}");
    project.planned("--offload-arch=sm_80 -save-temps -fPIC -shared x/k.cu y/k.cu -o libk.so").ok();
    let kernels = project.run(OFFCC, ["inspect", "--kernels", "libk.so"]).ok().stdout();
    assert!(kernels.contains("first()") && kernels.contains("second()"), "{kernels}");
}

#[test]
fn unit_ids_tell_objects_apart_and_ignore_the_rest() {
    let project = Project::new(Llvm::V22);
    project.write_gpu("sub/a.hip", KERNEL);
    let id = |folder: &str, args: &str| {
        let mut command = project.offcc_command(&format!("-### -c a.hip {args}"));
        let script = Finished::of(command.current_dir(project.path(folder))).ok().stderr();
        script.split('"').find(|word| word.starts_with("-cuid=")).unwrap().to_owned()
    };
    let usual = id("", "-o a.o");
    assert_eq!(id("", "-o ./a.o -Wall --offload-arch=gfx90a --offload-jobs=3"), usual);
    for other in [id("", "-o b.o"), id("", "-o a.o -DSECOND"), id("sub", "-o a.o")] {
        assert_ne!(other, usual);
    }
    assert_eq!(id("", "-cuid=mine"), "-cuid=mine");

    for checkout in ["one", "two"] {
        project.write_gpu(&format!("{checkout}/a.hip"), KERNEL);
        project.write(format!("{checkout}/.git"), "");
    }
    assert_eq!(id("one", "-o a.o"), id("two", "-o a.o"));
}

#[test]
fn threads_for_ptxas_depend_on_the_setting_alone_and_spare_relocatable_code() {
    let project = Project::new(Llvm::V22);
    let ours = |args: &str, threads: &str, jobs: &str| {
        let mut command = project.offcc_command(args);
        Finished::of(command.env("OFFCC_PTXAS_THREADS", threads).env("OFFCC_JOBS", jobs))
    };
    let plain = "-cuid=1 -O2 --offload-arch=sm_80,sm_90 -c a.cu";
    let [threaded, relocatable] =
        ["-Xcuda-ptxas --split-compile=3", "-fgpu-rdc"].map(|flags| format!("{plain} {flags}"));
    for (args, threads, jobs, as_with) in [
        (plain, "3", "1", &*threaded),
        (plain, "1", "2", plain),
        (plain, "3", "2", &threaded),
        (&relocatable, "3", "2", &relocatable),
    ] {
        let theirs = take_outputs(&project, || project.clang(as_with));
        assert_same(as_with, &theirs, &take_outputs(&project, || ours(args, threads, jobs)));
    }
    let refused = ours(plain, "many", "1");
    assert!(!refused.output.status.success());
    assert!(refused.stderr().contains("'many' in OFFCC_PTXAS_THREADS"), "{}", refused.stderr());
}

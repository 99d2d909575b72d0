//! Regression tests for five bugs that Clang's driver has had: leaked temporaries, `-save-temps`
//! with RDC, the name of a device-only output, each input's own offload kind, and HIP's device-only
//! fat binary.

use offcc_testkit::{Finished, Llvm};

use crate::project::{DRIVERS, Project};

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

#[test]
fn no_temporary_survives() {
    for llvm in Llvm::ALL {
        let project = Project::new(llvm);
        project.offcc("-fopenmp --offload-arch=sm_80 -c a.c").ok();
        assert_eq!(project.new_files(), ["a.o"]);
        assert_eq!(project.archs_in("a.o"), ["sm_80"]);
        project.assert_no_litter();
    }
}

#[test]
fn no_temporary_survives_when_nvlink_needs_another_name() {
    let project = Project::new(Llvm::V22);
    project.offcc("-fgpu-rdc --offload-arch=sm_80 -fPIC -shared a.cu -o liba.so").ok();
    assert_eq!(project.new_files(), ["liba.so"]);
    assert_eq!(project.archs_in("liba.so"), ["sm_80"]);
    project.assert_no_litter();
}

#[test]
fn the_packager_carries_the_active_kind() {
    let cases = [
        ("cuda", "--offload-arch=sm_70 --offload-arch=sm_52 a.cu", "{2}", "{15}"),
        ("openmp", "-fopenmp --offload-arch=sm_70 --offload-arch=sm_52 a.c", "{2}", "{17}"),
        ("hip", "--offload-arch=gfx90a a.hip", "{2}", ""),
    ];
    for llvm in Llvm::ALL {
        let project = Project::new(llvm);
        for (kind, args, host, device) in cases {
            let args =
                format!("-ccc-print-phases -save-temps --offload-new-driver -fgpu-rdc -c {args}");
            let phases = project.offcc(&args).ok().stderr();
            let triple = "(x86_64-pc-linux-gnu)";
            let offload = format!(
                "offload, \"host-{kind} {triple}\" {host}, \"device-{kind} {triple}\" {device}"
            );
            assert!(phases.contains(&offload), "{phases}");
            let packager = phases
                .lines()
                .find(|line| line.contains("-packager,") || line.contains("-binary,"));
            assert!(packager.unwrap().ends_with(&format!("image, (device-{kind})")), "{phases}");
        }
    }
}

#[test]
fn saved_temporaries_work_with_relocatable_device_code() {
    for llvm in Llvm::of_tier() {
        let project = Project::new(llvm);
        let flags = "-save-temps --offload-new-driver -fgpu-rdc -c";
        let script =
            project.offcc(&format!("{flags} -### --offload-arch=sm_70,sm_52 a.cu")).ok().stderr();
        let position = |text| script.find(text).unwrap_or_else(|| panic!("no {text} in {script}"));
        assert!(position("\"sm_52\"") < position("\"sm_70\""));
        assert!(
            position("arch=sm_70")
                < position("\"-fembed-offload-object=a-cuda-x86_64-pc-linux-gnu.out\"")
        );

        for (args, archs) in [
            ("--offload-arch=sm_80,sm_75 a.cu", ["sm_75", "sm_80"]),
            ("--offload-arch=gfx90a,gfx908 a.hip", ["gfx908", "gfx90a"]),
            ("-fopenmp --offload-arch=sm_80,gfx90a a.c", ["gfx90a", "sm_80"]),
        ] {
            project.offcc(&format!("{flags} {args}")).ok();
            assert_eq!(project.archs_in("a.o"), archs);
        }
    }
}

#[test]
fn device_only_output_has_the_users_name() {
    for (llvm, driver) in
        Llvm::ALL.into_iter().flat_map(|llvm| DRIVERS.map(|driver| (llvm, driver)))
    {
        let project = Project::new(llvm);
        let flags = format!("{driver} --cuda-device-only a.cu");
        project.offcc(&format!("{flags} --offload-arch=sm_80 -c -o foo.o")).ok();
        project.offcc(&format!("{flags} --offload-arch=sm_75 -c")).ok();
        project.offcc(&format!("{flags} --offload-arch=sm_52 -S")).ok();
        let names =
            ["a-cuda-nvptx64-nvidia-cuda-sm_52.s", "a-cuda-nvptx64-nvidia-cuda-sm_75.o", "foo.o"];
        assert_eq!(project.new_files(), names);
        assert_eq!(project.archs_in("foo.o"), ["sm_80"]);
    }
}

/// Compiles only as plain C++, with none of the offloading's include paths.
const PLAIN_ONLY: &str =
    "#if defined(__CUDA__) || defined(__HIP__) || __has_include(<cuda_runtime.h>)
#error not plain
#endif
int plain() { return 1; }
";

#[test]
#[ignore = "long tier"]
fn each_input_has_its_own_offload_kind() {
    for (llvm, driver) in
        Llvm::of_tier().into_iter().flat_map(|llvm| DRIVERS.map(|driver| (llvm, driver)))
    {
        let project = Project::new(llvm);
        project.write("b.cpp", PLAIN_ONLY);
        for inputs in [
            "--offload-arch=gfx90a -c a.hip b.cpp",
            "--offload-arch=gfx90a -c -x hip a.hip -x c++ b.cpp",
            "--offload-arch=sm_80 -c a.cu b.cpp",
        ] {
            project.offcc(&format!("{driver} {inputs}")).ok();
            assert_eq!(project.archs_in("a.o").len(), 1);
            let symbols = project.run("nm", ["b.o"]).ok().stdout();
            assert_eq!(symbols.lines().count(), 1, "{symbols}");
        }
        let link = "--offload-arch=gfx90a --hip-link -fgpu-rdc -fPIC -shared -o liba.so";
        project.offcc(&format!("{driver} {link} a.hip b.cpp")).ok();
        assert_eq!(project.archs_in("liba.so"), ["gfx90a"]);

        for inputs in ["-x hip a.hip b.cpp", "a.hip -x hip b.cpp", "-x cuda a.cu b.cpp"] {
            project.offcc(&format!("{driver} -fsyntax-only {inputs}")).fails_with("not plain");
        }
    }
}

#[test]
fn a_plain_source_gets_no_cuda_include_path() {
    let project = Project::new(Llvm::V22);
    project.write("b.cpp", PLAIN_ONLY);
    project.write("empty.cu", "");
    let args =
        ["--offload-arch=sm_80", "--offload-host-only", "-fsyntax-only", "b.cpp", "empty.cu"];
    let args = [&Llvm::V22.cuda_flags()[..], &args.map(String::from)].concat();
    let clang = Llvm::V22.tool("clang++");
    project.run(&clang, &args).fails_with("not plain");
    Finished::of(project.command(crate::project::OFFCC).arg(clang).args(args)).ok();
}

#[test]
fn hip_device_only_makes_one_fat_binary() {
    for (llvm, driver) in
        Llvm::of_tier().into_iter().flat_map(|llvm| DRIVERS.map(|driver| (llvm, driver)))
    {
        let project = Project::new(llvm);
        let flags = format!(
            "{driver} --offload-arch=gfx90a --offload-arch=gfx908 --offload-device-only -c a.hip -cuid=1"
        );
        project.offcc(&format!("{flags} -o a.out")).ok();
        assert_eq!(project.new_files(), ["a.out"]);
        assert!(project.read("a.out").starts_with(BUNDLE_MAGIC));
        assert_eq!(project.archs_in("a.out"), ["gfx908", "gfx90a"]);
        project.clang(&format!("{flags} -o clang.out")).ok();
        assert!(project.read("a.out") == project.read("clang.out"));

        let several = "cannot specify -o when generating multiple output files";
        project.offcc(&format!("{flags} -o x -fgpu-rdc")).fails_with(several);
        project.offcc(&format!("{flags} -o x --no-gpu-bundle-output")).fails_with(several);
        project
            .offcc(&format!(
                "{driver} --offload-arch=sm_75,sm_80 --offload-device-only -c a.cu -o x"
            ))
            .fails_with(several);
    }
}

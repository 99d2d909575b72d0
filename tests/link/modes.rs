//! Links that make something other than a plain program, and flags for the device link.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use offcc_testkit::{Finished, Llvm};

use crate::project::{CALLER, HELPER, NEW_DRIVER, OFFCC, OLD_DRIVER, Project};

const KINDS: [(&str, &str); 2] = [("hip", "--offload-arch=gfx90a"), ("cu", "--offload-arch=sm_80")];

/// `main.o` calls `start`, which is in `caller.o` and needs `helper.o` on the device.
fn compiled(llvm: Llvm, extension: &str, flags: &str) -> Project {
    let project = Project::new(llvm);
    let caller = CALLER.replace("int main() {}", "void start() { kernel<<<1, 1>>>(0); }");
    project.compile(&format!("caller.{extension}"), flags, &caller);
    project.compile(&format!("helper.{extension}"), flags, HELPER);
    project.compile("main.cpp", "", "void start(); int main() { start(); }");
    project
}

#[track_caller]
fn assert_registers_once(project: &Project) {
    let output = project.output_of("a.out");
    let count = |word| output.iter().filter(|line| line.contains(word)).count();
    assert_eq!([count(" binary "), count("_Z6kernelPi")], [1, 1], "{output:?}");
}

#[test]
#[ignore = "long tier"]
fn shared_and_relocatable_links_register_their_own_code() {
    for (extension, arch) in KINDS {
        for driver in [OLD_DRIVER, NEW_DRIVER] {
            let project = compiled(Llvm::V22, extension, &format!("{driver} {arch}"));
            project.offcc("-shared caller.o helper.o -lcudart -o libgpu.so").ok();
            project.clang("main.o -L. -lgpu").ok();
            assert_registers_once(&project);

            project.offcc("-r caller.o helper.o -o gpu.o").ok();
            project.offcc("main.o gpu.o -lcudart -fuse-ld=lld -Wl,--gc-sections").ok();
            assert_registers_once(&project);
            project.assert_defines("a.out", &["_Z6kernelPi", "table"], &[]);
        }
    }
}

#[test]
fn sources_are_compiled_and_linked_in_one_command() {
    for llvm in Llvm::of_tier() {
        for (extension, arch) in KINDS {
            let project = compiled(llvm, extension, &format!("-fgpu-rdc {arch}"));
            let libraries = if extension == "hip" { "-nogpulib" } else { "sdk/recorder.o" };
            let flags = format!("-fgpu-rdc {arch} -nogpuinc -include sdk/gpu.h");
            project.offcc(&format!("{flags} main.o caller.{extension} helper.o {libraries}")).ok();
            assert_registers_once(&project);
        }
    }
}

#[test]
fn a_static_library_of_hip_bundles_needs_no_device_link() {
    for llvm in Llvm::of_tier() {
        let project = compiled(llvm, "hip", &format!("{OLD_DRIVER} --offload-arch=gfx90a"));
        project.ar("rc libgpu.a main.o");
        project.offcc("--emit-static-lib caller.o helper.o -o libgpu.a").ok();
        let members = project.run("ar", ["t", "libgpu.a"]).ok().stdout();
        assert_eq!(members, "caller.o\nhelper.o\nlibgpu.a.registration.o\n");
        project.clang("main.o libgpu.a -lamdhip64").ok();
        assert_registers_once(&project);
        project.offcc("main.o libgpu.a -lamdhip64").ok();
        assert_registers_once(&project);
    }
}

#[test]
fn members_of_a_static_library_are_named_after_their_sources() {
    let project = Project::new(Llvm::V22);
    for name in ["a.hip", "b/a.cpp", "1-c.cpp"] {
        project.write(name, "");
    }
    let line = "-nogpuinc -nogpulib --offload-arch=gfx90a --emit-static-lib a.hip b/a.cpp 1-c.cpp";
    for (flags, members) in [("", "a.o\na~2.o\n1-c~1.o\n"), (OLD_DRIVER, "a~2.o\na.o\n1-c~1.o\n")] {
        project.offcc(&format!("{flags} {line} -o libgpu.a")).ok();
        let listed = project.run("ar", ["t", "libgpu.a"]).ok().stdout();
        assert!(listed.starts_with(members), "{listed}");
    }
}

#[test]
fn a_static_library_of_packages_is_linked_later() {
    let project = compiled(Llvm::V22, "cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"));
    project.offcc("--emit-static-lib caller.o helper.o -o libgpu.a").ok();
    project.offcc("main.o libgpu.a -lcudart").ok();
    assert_registers_once(&project);
}

#[test]
#[ignore = "long tier"]
fn host_objects_may_be_bitcode() {
    for (extension, arch) in KINDS {
        for driver in [OLD_DRIVER, NEW_DRIVER] {
            let project = compiled(Llvm::V22, extension, &format!("{driver} {arch} -flto"));
            project.offcc("-flto -fuse-ld=lld main.o caller.o helper.o -lcudart").ok();
            assert_registers_once(&project);
        }
    }
}

#[test]
fn offload_linker_flags_reach_the_device_linker() {
    for llvm in Llvm::of_tier() {
        for driver in [OLD_DRIVER, NEW_DRIVER] {
            let project = compiled(llvm, "hip", &format!("{driver} --offload-arch=gfx90a"));
            let flags = "-Xoffload-linker --defsym=everywhere=1 \
                         -Xoffload-linker-nvptx64-nvidia-cuda --defsym=elsewhere=1";
            project.offcc(&format!("main.o caller.o helper.o {flags}")).ok();
            let absent: &[_] = if driver == NEW_DRIVER { &["elsewhere"] } else { &[] };
            project.assert_defines("a.out", &["everywhere"], absent);
        }
    }
}

#[test]
fn flags_for_the_device_link_are_not_called_unused() {
    let project = compiled(Llvm::V22, "cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"));
    let mut command = project.command(OFFCC);
    command.arg(Llvm::V22.tool("clang++")).args(Llvm::V22.cuda_flags().first());
    command.args("-Werror main.o caller.o helper.o sdk/recorder.o -Xoffload-linker -w".split(' '));
    assert_eq!(Finished::of(&mut command).ok().stderr(), "");
}

#[test]
fn compile_flags_on_a_link_line_do_not_hide_the_device_code() {
    let project = compiled(Llvm::V22, "cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"));
    let flags = "-MJ log.json -fembed-bitcode --serialize-diagnostics log.dia";
    project.offcc(&format!("{flags} main.o caller.o helper.o -lcudart")).ok();
    assert_registers_once(&project);
}

#[test]
fn nvptx_takes_device_libraries_from_the_offload_linker_flags() {
    let flags = format!("{NEW_DRIVER} --offload-arch=sm_80");
    let project = compiled(Llvm::V22, "cu", &flags);
    project.compile("helper.cu", &format!("{flags} --offload-device-only"), HELPER);
    project.ar("rc libdevice.a helper.o");
    let line = "main.o caller.o -lcudart -Xoffload-linker -L. -Xoffload-linker";
    project.offcc(&format!("{line} -ldevice")).ok();
    project.assert_defines("a.out", &["_Z6helperi"], &[]);
    project.offcc(&format!("{line} -lnone")).fails_with("unable to find library -lnone for sm_80");
}

#[test]
fn save_temps_keeps_the_images() {
    let project = compiled(Llvm::V22, "cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"));
    let before = project.files();
    project.offcc("main.o caller.o helper.o -lcudart").ok();
    assert_eq!(project.files().len(), before.len() + 1);
    fs::create_dir(project.path("out")).unwrap();
    for (flag, folder) in [("-save-temps", ""), ("-save-temps=obj", "out/")] {
        project.offcc(&format!("{flag} main.o caller.o helper.o -lcudart -o out/app")).ok();
        assert!(project.images("out/app") == project.images("a.out"));
        assert!(
            project.read(format!("{folder}app.nvptx64.sm_80.img")) == project.images("a.out")[0].1
        );
    }
}

#[test]
fn save_temps_keeps_the_stages_of_llds_lto_as_clang_does() {
    let project = compiled(Llvm::V22, "hip", &format!("{NEW_DRIVER} --offload-arch=gfx90a"));
    let stages = |output: &str| {
        let prefix = format!("{output}.amdgcn.gfx90a.img");
        let files = project.files();
        Vec::from_iter(files.iter().filter_map(|name| name.strip_prefix(&prefix)).map(String::from))
    };
    let line = "-save-temps --offload-link main.o caller.o helper.o -lamdhip64";
    project.clang(&format!("{line} -o theirs")).ok();
    project.offcc(&format!("{line} -o ours")).ok();
    assert!(
        stages("ours").len() > 1 && stages("ours") == stages("theirs"),
        "{:?}",
        project.files()
    );
}

#[test]
fn odd_names_stay_text() {
    let project = compiled(Llvm::V22, "hip", &format!("{NEW_DRIVER} --offload-arch=gfx90a"));
    let odd = OsStr::from_bytes(b"a \"b\\c\n$(d)\xff??");
    let folder = project.path("odd").join(odd);
    fs::create_dir_all(&folder).unwrap();
    let object = folder.join(odd).with_extension("o");
    fs::rename(project.path("caller.o"), &object).unwrap();
    let mut command = project.command(OFFCC);
    command.env("TMPDIR", &folder).arg(Llvm::V22.tool("clang++")).arg(object);
    Finished::of(command.args(["main.o", "helper.o", "-Lsdk", "-o"]).arg(odd)).ok();
    fs::rename(project.path(odd), project.path("a.out")).unwrap();
    assert_registers_once(&project);
}

#[test]
fn a_link_with_no_device_code_only_runs_the_linker() {
    let project = Project::new(Llvm::V22);
    project.script("ld", "printf '%s\\n' \"$@\"; : > out");
    project.write("notes.txt", "not an object");
    let args = ["-o", "out", "sdk/recorder.o", "notes.txt", "absent.o", "-lnone", "-z", "now"];
    let wrapper = ["link-wrapper", "--clang-path=/no/clang", "--linker-path=./ld"];
    let printed = project.run(OFFCC, wrapper.iter().chain(&args)).ok().stdout();
    assert!(printed.lines().eq(args), "{printed}");
}

//! One depfile lists the headers of every pass.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use offcc_testkit::{Finished, Llvm, program};

use crate::project::{DRIVERS, KERNEL, OFFCC, Project, TARGET_REGION};

const INCLUDES: &str = r#"
#if defined(__NVPTX__) && __CUDA_ARCH__ == 750 || defined(__gfx908__)
#include "first gpu.h"
#elif __CUDA_ARCH__ == 800 || defined(__gfx90a__)
#include "second$gpu.h"
#else
#include "host.h"
#endif
"#;
const HEADERS: [&str; 3] = ["first\\ gpu.h", "host.h", "second$$gpu.h"];
const COMPILES: [&str; 3] = [
    "--offload-arch=sm_75,sm_80 a.cu",
    "--offload-arch=gfx908,gfx90a a.hip",
    "-fopenmp --offload-arch=gfx908,gfx90a a.c",
];

fn project(llvm: Llvm) -> Project {
    let project = Project::new(llvm);
    project.write_gpu("a.cu", &format!("{INCLUDES}{KERNEL}"));
    project.write_gpu("a.hip", &format!("{INCLUDES}{KERNEL}"));
    project.write("a.c", format!("{INCLUDES}{TARGET_REGION}"));
    for header in ["first gpu.h", "second$gpu.h", "host.h"] {
        project.write(header, "");
    }
    project
}

#[track_caller]
fn assert_lists_all(depfile: &str, targets: &str, times: usize) {
    assert!(depfile.starts_with(&format!("{targets}: a.")), "{depfile}");
    assert_eq!(depfile.matches(targets).count(), 1, "{depfile}");
    for header in HEADERS {
        assert_eq!(depfile.matches(header).count(), times, "{header} in {depfile}");
    }
}

#[test]
fn a_depfile_is_the_union_of_all_passes() {
    for llvm in Llvm::of_tier() {
        let project = project(llvm);
        for (compile, driver) in
            COMPILES.into_iter().flat_map(|it| DRIVERS.map(|driver| (it, driver)))
        {
            project.offcc(&format!("{compile} {driver} -c -MD")).ok();
            assert_lists_all(&project.read_text("a.d"), "a.o", 1);
            assert_lists_all(
                &project.offcc(&format!("{compile} {driver} -MM")).ok().stdout(),
                "a.o",
                1,
            );
        }
    }
}

#[test]
fn dependency_flags_choose_the_file_and_the_targets() {
    let project = project(Llvm::V22);
    project.write("out/keep", "");
    for compile in COMPILES {
        for (flags, file, targets, times) in [
            ("-c -MMD -MP -MT x.o -MQ y$.o -MF one.d", "one.d", "x.o y$$.o", 2),
            ("-c -MD -o out/b.obj", "out/b.d", "out/b.obj", 1),
            ("-c -Wp,-MD,two.d -save-temps", "two.d", "a.o", 1),
            ("-M -MF three.d", "three.d", "a.o", 1),
            ("-M -o four.d", "four.d", "a.o", 1),
        ] {
            project.offcc(&format!("{compile} {flags}")).ok();
            assert_lists_all(&project.read_text(file), targets, times);
        }
    }
}

#[test]
fn device_only_hip_has_a_depfile() {
    let project = project(Llvm::V22);
    project
        .offcc("--offload-arch=gfx908,gfx90a --offload-device-only -c a.hip -MD -o a.hsaco")
        .ok();
    assert_eq!(project.read_text("a.d"), "a.hsaco: a.hip first\\ gpu.h second$$gpu.h\n");
}

#[test]
fn ninja_rebuilds_after_an_edit_that_only_a_gpu_sees() {
    let project = project(Llvm::V22);
    let args = project.args("--offload-arch=sm_75,sm_80 -c a.cu -MD").join(" ".as_ref());
    let command = format!("{OFFCC} {} {}", Llvm::V22.tool("clang").display(), args.display());
    project.write(
        "build.ninja",
        format!("rule cc\n command = {command}\n depfile = a.d\nbuild a.o: cc a.cu\n"),
    );
    let build = || project.run(program("ninja"), [""; 0]).ok().stdout();
    build();
    assert!(build().contains("no work to do"));
    let header = project.write("first gpu.h", "__global__ void added() {}");
    let later = SystemTime::now() + Duration::from_secs(2);
    File::open(header).unwrap().set_modified(later).unwrap();
    build();
    assert!(project.run(OFFCC, ["inspect", "--kernels", "a.o"]).ok().stdout().contains("added()"));
}

/// The names in a depfile, as they are written there. Those of empty rules keep their colon.
fn names(depfile: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let (mut name, mut is_quoted) = (String::new(), false);
    for it in depfile.replace(" \\\n", " ").chars() {
        is_quoted ^= it == '"';
        if it.is_whitespace() && !is_quoted && !name.ends_with('\\') {
            names.insert(std::mem::take(&mut name));
        } else {
            name.push(it);
        }
    }
    names.remove("");
    names
}

#[test]
#[ignore = "long tier"]
fn a_pass_from_a_preamble_lists_clangs_files_however_they_are_spelled() {
    for (number, (source, include, flags)) in [
        (".//src", "././/inc", "-MD"),
        ("./././src", "inc//", "-MMD -MP"),
        ("src", ".///inc/.", "-MD -MP"),
        (".", "../work/inc", "-MD"),
        ("../work/.", "./inc/../inc", "-MMD -MP"),
        (".//a b#c$d", "./e f#g$h", "-MD -MP"),
        (".//a b#c$d", "./e f#g$h", "-MD -MP -MV"),
        ("./a\\ b\\#c", "./d\\e", "-MD -MP"),
        (".\\src", ".\\inc", "-MD -MV"),
        ("./src", "./inc", "-MD -MP -fsanitize=undefined -fsanitize-ignorelist=./list"),
        ("src/", "inc", "-MD -MP"),
        ("./", "inc", "-MD -MP"),
        ("src", "inc", "-MD -fmodule-file-deps"),
    ]
    .into_iter()
    .enumerate()
    {
        let project = Project::new(Llvm::ALL[number % 2]);
        project.write("list", "");
        let write = |folder: &str, name: &str, text: &str| {
            project.write(format!("{}/{name}", folder.trim_end_matches("/.")), text)
        };
        fs::create_dir(project.path("inc")).unwrap();
        write(include, "far.h", "#pragma once\n#if __has_include(\"asked.h\")\n#endif\n");
        write(include, "asked.h", "");
        write(include, "late.h", "");
        let padding = " ".repeat(101_000);
        write(source, "near.h", &format!("#pragma once\n#include <far.h>\n/*{padding}*/\n"));
        let args = format!("--offload-arch=gfx90a --offload-host-only -c {flags}");
        let listed = |mut command: Command| {
            Finished::of(command.args([&format!("{source}/b.hip"), "-I", include])).ok();
            names(&project.read_text("b.d"))
        };
        let mut theirs = None;
        for edit in 0..3 {
            let text = format!("#include \"near.h\"\nint edit{edit};\n#include <late.h>\n");
            write(source, "b.hip", &text);
            let theirs = theirs.get_or_insert_with(|| listed(project.clang_command(&args)));
            assert_eq!(listed(project.offcc_command(&args)), *theirs, "{source} {include} {flags}");
        }
        let uses = project.stats()["kinds"]["preamble"]["hits"].as_u64();
        let is_declined = source.ends_with('/') || flags.contains("module");
        assert!(
            uses > Some(0) || is_declined,
            "no preamble was used for {source} {include} {flags}"
        );
    }
}

#[test]
fn device_libraries_that_flags_name_are_listed() {
    let project = Project::new(Llvm::V22);
    project.write("library.c", "int helper(int x) { return x; }\n");
    project.clang("-target amdgcn-amd-amdhsa -c -emit-llvm library.c -o my#lib.bc").ok();
    let depfile = |flags: &str| {
        let mut command = project.command(OFFCC);
        command.args(["-nogpuinc", "--offload-arch=gfx90a", "-c", "a.hip", "-MMD"]);
        project.traced(command.args(flags.split(' '))).0.ok();
        project.read_text("a.d")
    };
    let by_name = "--hip-device-lib-path=. --hip-device-lib=my#lib.bc";
    assert_eq!(depfile(&format!("{by_name} -MP")), "a.o: a.hip my\\#lib.bc\nmy\\#lib.bc:\n");
    assert_eq!(depfile(&format!("{by_name} -MV")), "a.o: a.hip \"my#lib.bc\"\n");
    let by_folder = depfile(&project.llvm.hip_flags().join(" "));
    assert_eq!(by_folder, "a.o: a.hip\n");
}

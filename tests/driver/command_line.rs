//! The ways to call offcc, and to spell its arguments.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use offcc_options::Invocation;
use offcc_testkit::{Finished, Llvm, PRELUDE};

use crate::project::{KERNEL, OFFCC, Project};

#[test]
fn works_as_a_c_and_as_a_cxx_compiler() {
    let project = Project::new(Llvm::V19);
    symlink(OFFCC, project.path("offc++")).unwrap();
    project.write(
        "which.c",
        "#ifdef __cplusplus\nCXX __clang_major__\n#else\nC __clang_major__\n#endif\n",
    );
    let args = project.args("-fopenmp --offload-arch=sm_80 -E -P which.c -w");
    assert_eq!(project.run(OFFCC, &args).ok().stdout().trim(), "C 22");
    let mut command = project.command(project.path("offc++"));
    command.env("OFFCC_CLANG", "clang-19").args(&args);
    assert_eq!(Finished::of(&mut command).ok().stdout().trim(), "CXX 19");
}

#[test]
fn a_missing_compiler_is_named() {
    let project = Project::new(Llvm::V22);
    project.run(OFFCC, ["clang++-3", "a.cu"]).fails_with("cannot find the compiler 'clang++-3'");
    Finished::of(project.command(OFFCC).env("OFFCC_CLANG", "clang-3").arg("a.cu"))
        .fails_with("cannot find the compiler 'clang-3'");
    Finished::of(project.command(OFFCC).env("OFFCC_CLANG", OFFCC).arg("a.cu"))
        .fails_with("is offcc itself");
    project.run(OFFCC, ["gcc-2", "--version"]).fails_with("'gcc-2' is no subcommand, compiler or");
}

#[test]
fn it_may_be_the_launcher_of_itself() {
    let project = Project::new(Llvm::V22);
    symlink(OFFCC, project.path("offc++")).unwrap();
    project.write("which.c", "__cplusplus\n");
    let args = ["./offc++", "-std=c++20", "-E", "-P", "which.c"];
    assert_eq!(project.run(OFFCC, args).ok().stdout().trim(), "202002L");
}

#[test]
fn a_command_with_no_offloading_goes_to_the_compiler_unchanged() {
    let project = Project::new(Llvm::V22);
    project.write("flags", "-O2");
    let args = ["-fopenmp", "@flags", "-c", "a.c", "-o", "a b.o", "", "-include", "a.cu"];
    for name in ["clang", "gcc"] {
        let compiler = project.script(name, r#"printf '%s\n' "$@"; exit 7"#);
        let finished = Finished::of(project.command(OFFCC).arg(compiler).args(args));
        assert_eq!(finished.stdout(), args.join("\n") + "\n");
        assert_eq!(finished.output.status.code(), Some(7));
    }
}

#[test]
fn job_counts_are_accepted_for_plain_files_too() {
    Project::new(Llvm::V19).offcc("-Werror -parallel-jobs=4 --offload-jobs=2 -c a.c").ok();
}

#[test]
fn questions_get_clangs_answers() {
    let project = Project::new(Llvm::V22);
    for question in
        ["--version", "-print-resource-dir a.cu", "-dumpmachine", "--print-prog-name ld"]
    {
        assert_eq!(project.offcc(question).ok().stdout(), project.clang(question).ok().stdout());
    }
}

#[test]
fn offloading_that_is_not_planned_goes_to_clang_and_v_says_so() {
    let project = Project::new(Llvm::V22);
    for (args, cause) in [
        ("-fsycl -x c++ a.c", "'-fsycl'"),
        ("--offload-arch=amdgcnspirv a.hip", "the target 'amdgcnspirv'"),
        ("--target=x86_64-pc-windows-msvc a.cu", "the host 'x86_64-pc-windows-msvc"),
    ] {
        let args = format!("-ccc-print-phases -c {args}");
        assert_eq!(project.offcc(&args).ok().stderr(), project.clang(&args).ok().stderr());
        let said = project.offcc(&format!("-v {args}")).ok().stderr();
        assert!(said.contains(&format!("offcc does not plan {cause}")), "{said}");
    }
}

#[test]
fn architectures_from_a_configuration_file_are_not_lost() {
    let project = Project::new(Llvm::V22);
    project.write("more.cfg", "--offload-arch=sm_75\n");
    project.offcc("--config=./more.cfg --offload-arch=sm_80 -c a.cu").ok();
    assert_eq!(project.archs_in("a.o"), ["sm_75", "sm_80"]);
}

#[test]
fn native_means_the_gpus_that_clang_finds() {
    let project = Project::new(Llvm::V22);
    let tool = project.script("find-gpus", "echo gfx90a; echo gfx908; echo gfx90a");
    let args =
        format!("--amdgpu-arch-tool={} --offload-arch=native,gfx906 -c a.hip -v", tool.display());
    assert!(!project.offcc(&args).ok().stderr().contains("does not plan"));
    assert_eq!(project.archs_in("a.o"), ["gfx906", "gfx908", "gfx90a"]);
}

#[test]
fn march_with_a_list_is_refused_unless_clang_ignores_it() {
    for llvm in Llvm::ALL {
        let project = Project::new(llvm);
        let compile = "-fopenmp -fopenmp-targets=amdgcn-amd-amdhsa -c a.c";
        let list = "-march=gfx908,gfx90a";
        // With `-MJ`, Clang would run the whole command.
        for prefix in [
            "-Xopenmp-target",
            "-Xopenmp-target=amdgcn-amd-amdhsa",
            "-Xarch_device",
            "-Xarch_amdgcn",
            "-MJ a.json -Xopenmp-target",
        ] {
            let finished = project.offcc(&format!("{compile} {prefix} {list}"));
            finished.fails_with("use '--offload-arch=gfx908,gfx90a'");
            assert_eq!(project.new_files(), [""; 0]);
        }
        for winner in ["--offload-arch=gfx906", "-Xopenmp-target -march=gfx906"] {
            project.offcc(&format!("{compile} -Xopenmp-target {list} {winner}")).ok();
            assert_eq!(project.archs_in("a.o"), ["gfx906"]);
        }
    }
}

#[test]
fn no_flag_in_clangs_help_has_its_value_taken_for_an_input() {
    for llvm in Llvm::ALL {
        let help = Project::new(llvm).run(llvm.tool("clang"), ["--help-hidden"]).ok().stdout();
        let with_value = help.lines().filter_map(|line| {
            let (flag, rest) = line.strip_prefix("  -")?.split_once(' ')?;
            let flag = flag.split('<').next()?;
            rest.starts_with('<').then(|| format!("-{flag}"))
        });
        let flags: Vec<_> = with_value.collect();
        assert!(flags.len() > 60, "{flags:?}");
        for flag in flags {
            // A flag that takes two values has the first joined, and a placeholder for each.
            let words = [&flag, "value.cu", "a.c"].map(OsString::from);
            let invocation = Invocation::parse(&words, false).unwrap();
            assert!(
                !invocation.inputs.iter().any(|input| input.is_file && input.name == "value.cu"),
                "{flag}"
            );
        }
    }
}

#[test]
fn users_text_reaches_every_pass_as_text() {
    let project = Project::new(Llvm::V22);
    let name = OsStr::from_bytes(b"it's $(x), \"a\" \xff.cu");
    project.write(name, format!("\u{feff}{PRELUDE}static_assert(sizeof(TEXT) == 10);\r\n{KERNEL}"));
    let mut command = project.offcc_command("--offload-arch=sm_80 -c -o -o");
    Finished::of(command.arg(r#"-DTEXT="`a` $b \"\\""#).arg(name)).ok();
    fs::rename(project.path("-o"), project.path("a.o")).unwrap();
    assert_eq!(project.archs_in("a.o"), ["sm_80"]);
}

#[test]
fn response_files_nest_and_may_come_from_windows() {
    let project = Project::new(Llvm::V22);
    project.write("outer", "\u{feff}-c\r\n@sub/inner\r\n-o 'a b.o'\r\n");
    let utf16 =
        "\u{feff}--offload-arch=sm_80 \"a.cu\"\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    project.write("sub/inner", Vec::from_iter(utf16));
    project.offcc("@outer").ok();
    assert_eq!(project.archs_in("a b.o"), ["sm_80"]);
}

#[test]
fn a_response_file_that_is_a_pipe_reaches_clang_too() {
    let project = Project::new(Llvm::V22);
    project.write("b.c", "TEXT\n");
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"-DTEXT='a b'").unwrap();
    drop(writer);
    let finished = Finished::of(project.offcc_command("@/dev/fd/0 -E -P b.c").stdin(reader));
    assert_eq!(finished.ok().stdout().trim(), "a b");
}

#[test]
fn clang_gets_a_command_that_was_expanded_beyond_the_kernels_limit() {
    let project = Project::new(Llvm::V22);
    // No one argument may be longer than 32 pages.
    let text = "x".repeat(3 << 20);
    project.write("long", format!("-DTEXT={text}"));
    project.write("b.c", "TEXT\n");
    let mut command = project.offcc_command("-parallel-jobs=2 @long -E -I");
    assert!(Finished::of(command.args(["", "-P", "b.c"])).ok().stdout().trim() == text);
    project.assert_no_litter();
}

#[test]
fn windows_quoting_keeps_backslashes() {
    let project = Project::new(Llvm::V22);
    project.write("flags", r#"-DTEXT=a\b"#);
    project.write("b.hip", "TEXT\n");
    let args = "--rsp-quoting=windows @flags --offload-device-only -E -P b.hip";
    assert_eq!(project.offcc(args).ok().stdout().trim(), r"a\b");
}

#[test]
fn a_response_file_may_not_include_itself() {
    let project = Project::new(Llvm::V22);
    project.write("one", "a.cu @two");
    project.write("two", "@./one");
    project.offcc("@one").fails_with("error: recursive expansion of: './one'");
}

#[test]
fn every_pass_reads_standard_input() {
    let project = Project::new(Llvm::V22);
    for name in ["-", "/dev/stdin", "/dev/fd/0"] {
        let args = format!("--offload-arch=gfx908,gfx90a -c -x hip {name} -o a.o");
        let source = File::open(project.path("a.hip")).unwrap();
        Finished::of(project.offcc_command(&args).stdin(source)).ok();
        let kernels = project.run(OFFCC, ["inspect", "--kernels", "a.o"]).ok().stdout();
        assert_eq!(kernels.matches("scale(float*)").count(), 2, "{kernels}");
        assert!(project.run("nm", ["a.o"]).ok().stdout().contains("__device_stub__scale"));
    }
}

#[test]
fn the_plain_plan_still_has_standard_input_when_a_shortcut_fails() {
    let project = Project::new(Llvm::V22);
    // The host pass writes text, in which the placeholder cannot be replaced.
    let args = "--offload-arch=sm_80 -Xarch_host -Wp,-emit-llvm -v -c -x cuda - -o a.ll";
    let source = File::open(project.path("a.cu")).unwrap();
    let said = Finished::of(project.offcc_command(args).stdin(source)).ok().stderr();
    assert!(said.contains("running the plain plan"), "{said}");
    let host = project.read_text("a.ll");
    assert!(host.contains("__device_stub__scale") && host.contains(".text._Z5scalePf"), "{host}");
}

#[test]
fn a_source_that_includes_standard_input_gets_the_users_text() {
    let project = Project::new(Llvm::V22);
    project.write("b.hip", "#include \"/dev/stdin\"\n");
    project.write("text.h", "int from_stdin = 1;\n");
    for cache in ["on", "off"] {
        let mut command = project.offcc_command("--offload-arch=gfx90a -c b.hip");
        command.env("OFFCC_CACHE", cache).stdin(File::open(project.path("text.h")).unwrap());
        assert_eq!(Finished::of(&mut command).ok().stderr(), "");
        assert!(project.run("nm", ["b.o"]).ok().stdout().contains("from_stdin"));
        project.assert_no_litter();
    }
}

#[test]
fn passes_do_not_race_for_a_source_that_may_be_a_pipe() {
    let said = Project::new(Llvm::V22).offcc("-v -fsyntax-only -x hip /dev/fd/63").stderr();
    assert!(said.contains("offcc does not plan '/dev/fd/63'"), "{said}");
}

#[test]
fn output_may_be_standard_output_or_nowhere() {
    let project = Project::new(Llvm::V22);
    let flags = "--offload-arch=sm_80 -cuid=1 -c a.cu";
    project.offcc(&format!("{flags} -o /dev/null")).ok();
    assert!(!fs::metadata("/dev/null").unwrap().is_file());
    let piped = project.offcc(&format!("{flags} -o -")).ok().output.stdout;
    assert_eq!(project.new_files(), [""; 0]);
    project.clang(flags).ok();
    assert!(piped == project.read("a.o"));
}

#[test]
fn preprocessed_hip_compiles_again() {
    let project = Project::new(Llvm::V22);
    let flags = "--offload-arch=gfx908,gfx90a -cuid=1";
    project.offcc(&format!("{flags} -E a.hip -o a.hipi")).ok();
    project.offcc(&format!("{flags} -c a.hipi")).ok();
    project.clang(&format!("{flags} -c a.hipi -o clang.o")).ok();
    assert!(project.read("a.o") == project.read("clang.o"));
}

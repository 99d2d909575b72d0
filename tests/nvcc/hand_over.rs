//! Commands that go to nvcc whole, and how offcc finds it.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use offcc_testkit::{Finished, nvcc_13};

use crate::project::{OFFCC, Project};

#[test]
fn what_is_not_understood_goes_to_nvcc_and_the_reason_is_told() {
    let project = Project::new(nvcc_13());
    project.write("b.cpp", "int b;\n");
    project.write("other/b.cpp", "int c;\n");
    project.write("raw.cpp", "auto text = R\"(\n # 1 \"raw.h\"\n)\";\n");
    for (line, reason) in [
        ("-E b.cpp", "one of nvcc's flags: '-E'"),
        ("-c b.cpp -Xcompiler --coverage", "a flag of the host compiler: '--coverage'"),
        ("-c b.cpp '-DA=$(echo run >> runs)'", "a command that needs a shell"),
        ("-c b.cpp other/b.cpp", "two steps that write one file: 'b.o'"),
        ("-c b.cpp -o missing/b.o", "a command whose files it cannot write"),
        ("-c b.cpp --nonsense", "a command for which nvcc gives no listing"),
        ("-ptx a.cu -o -", "an output named '-'"),
        ("-MM b.cpp -MD -o q.d", "a depfile both with and without a compile"),
        ("-M raw.cpp", "a depfile of text that imitates line markers"),
    ] {
        let (ours, theirs) = (project.offcc(line).output(), project.plain(line).output());
        let [ours, theirs] = [ours, theirs].map(|it| it.map(|it| (it.status, it.stdout)).unwrap());
        assert_eq!(ours, theirs, "{line}");
        let said = Finished::of(project.offcc(line).arg("-v")).stderr();
        let note = format!("offcc: note: offcc does not plan {reason}; nvcc runs this command\n");
        assert!(said.starts_with(&note), "{line}: {said}");
        let counted = format!("offcc does not plan {}", reason.split(':').next().unwrap());
        assert_eq!(project.stats()["uncached_reasons"][counted], 2, "{line}");
    }
    // Once for each of nvcc's own three compiles.
    assert_eq!(project.read_text("runs"), "run\n".repeat(3));
    assert!(project.path("b.gcno").exists());
    project.assert_no_litter();
}

#[test]
fn standard_input_reaches_nvcc() {
    let project = Project::new(nvcc_13());
    project.write("b.cpp", "#include \"/dev/stdin\"\n");
    for source in ["-x c++ -", "b.cpp"] {
        let input = File::open(project.write("input", "int from_input;\n")).unwrap();
        Finished::of(project.offcc(&format!("-c {source} -o b.o")).stdin(input)).ok();
        assert!(project.read_text("b.o").contains("from_input"), "{source}");
    }
}

#[test]
fn a_step_that_offcc_does_not_know_is_no_error() {
    let mut project = Project::new(nvcc_13());
    let script = "case $1 in --dryrun) echo '#$ newtool a.cu -o a.o' >&2;; *) echo nvcc ran;; esac";
    project.nvcc = project.script("new/nvcc", script);
    let finished = Finished::of(&mut project.offcc("-c a.cu -v")).ok();
    assert_eq!(finished.stdout(), "nvcc ran\n");
    assert!(finished.stderr().contains("one of nvcc's steps: 'newtool'"));
}

#[test]
fn under_the_name_nvcc_it_finds_the_real_one() {
    let mut project = Project::new(nvcc_13());
    let (link, folder) = (project.path("bin/nvcc"), nvcc_13().with_file_name(""));
    fs::create_dir(project.path("bin")).unwrap();
    symlink(OFFCC, &link).unwrap();
    let version = project.run(nvcc_13(), ["--version"]).ok().stdout();
    project.run(&link, ["--version"]).fails_with("cannot find nvcc");
    let path = format!("{}:{}:/usr/bin", project.path("bin").display(), folder.display());
    let places =
        [("PATH", path.into()), ("CUDA_HOME", folder.join("..")), ("OFFCC_NVCC", nvcc_13())];
    for (name, value) in places {
        project.variables = [(name, value.into())].into();
        let as_itself = Finished::of(project.start(&link).arg("--version"));
        let launched = Finished::of(project.start(OFFCC).args(["nvcc", "--version"]));
        let twice = Finished::of(project.start(OFFCC).arg(&link).arg("--version"));
        for finished in [as_itself, launched, twice] {
            assert_eq!(finished.ok().stdout(), version, "{name}");
        }
    }
    assert!(Finished::of(project.start(&link).arg("--help")).ok().stdout().contains("sm_90"));
    let (_, work) = project.build(project.start(&link).args(&project.flags).args(["-ptx", "a.cu"]));
    assert_eq!(work.ran("cicc").len(), 1);
}

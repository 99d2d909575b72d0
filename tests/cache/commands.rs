//! `offcc cache`, and the settings.

use offcc_testkit::Finished;

use crate::cases::padded;
use crate::project::{CUDA, HOST, OFFCC, OPENMP, PTX, Project};

#[test]
fn explain_stats_and_clean() {
    let project = Project::new();
    let cache = |args: &[&str], rest: Vec<String>| {
        Finished::of(project.start(OFFCC).arg("cache").args(args).args(rest)).ok().stdout()
    };
    let explain = |flags| cache(&["explain"], project.words(&format!("{PTX} {flags} a.cu")));
    project.write("a.cu", "#include \"a.h\"");
    project.write("a.h", "");
    project.build(&format!("{PTX} a.cu"));
    assert!(explain("").ends_with(": hit\n"));
    assert!(explain("-DNEW").contains("NEW' is new"));
    project.write("a.h", "int a;");
    assert!(explain("").contains("'./a.h' changed"));
    assert!(cache(&["stats"], vec![]).contains("device pass"));
    project.write("../cache/other", "");
    cache(&["clean"], vec![]);
    assert_eq!(project.stats()["results"], 0);
    assert!(project.path("../cache/other").exists());
}

#[test]
fn explain_names_the_edited_source_of_an_openmp_compile() {
    let project = Project::new();
    let line = format!("{OPENMP} a.cu");
    project.write("a.cu", "int a;");
    project.build(&line);
    project.write("a.cu", "int b;");
    let mut explain = project.start(OFFCC);
    explain.args(["cache", "explain"]).args(project.words(&line));
    let said = Finished::of(&mut explain).ok().stdout();
    assert!(said.starts_with("the compile for the host of a.cu: miss: 'a.cu' changed\n"), "{said}");
    assert!(said.contains("code generation for the host of a.cu: waits for"), "{said}");
}

#[test]
fn verifying_finds_a_wrong_stored_result() {
    let mut project = Project::new();
    // The cache cannot know that this assembler reads a variable.
    let tool = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
        int main(int n, char **v) { while (strcmp(*v++, \"--output-file\"));
        fprintf(fopen(*v, \"w\"), getenv(\"MOOD\"), getpid()); }";
    project.write("tool.c", tool);
    project.clang("-xc tool.c -o tool").ok();
    project.write("a.cu", "");
    let line = format!("{CUDA} --cuda-device-only --ptxas-path=./tool a.cu");
    project.set("MOOD", "good");
    project.set("OFFCC_VERIFY", "1");
    project.build(&line);
    assert_eq!(project.build(&line).hits("ptxas"), 1);
    project.set("MOOD", "bad");
    project.offcc(&line).fails_with("OFFCC_VERIFY: the cache gave a result");
    project.set("MOOD", "%d");
    assert!(project.offcc(&line).ok().stderr().contains("output varies from run to run"));
}

#[test]
fn settings() {
    let mut project = Project::new();
    project.write("sys/theirs.h", padded(""));
    project.write("ours.h", padded(""));
    let cases =
        [("off", "<theirs.h>", 0), ("system", "\"ours.h\"", 0), ("system", "<theirs.h>", 1)];
    for (scope, header, uses) in cases {
        project.set("OFFCC_PREAMBLE", scope);
        let hits = [1, 2].map(|n| {
            project.write("a.cu", format!("#include {header}\nint {scope}{n};"));
            project.build(&format!("{HOST} -isystem sys a.cu")).hits("preamble")
        });
        assert_eq!(hits, [0, uses], "{scope} {header}");
    }
    for name in ["OFFCC_CACHE", "OFFCC_CACHE_SIZE", "OFFCC_PREAMBLE"] {
        let mut command = project.start(OFFCC);
        command.env(name, "lots").args(project.words(&format!("{HOST} a.cu")));
        Finished::of(&mut command).fails_with(&format!("invalid value 'lots' in {name};"));
    }
}

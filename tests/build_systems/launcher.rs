//! offcc in front of compilers that it does not plan for, and whose `--help` the user gets.

use std::fs;

use offcc_testkit::Finished;

use crate::project::Project;

/// Asserts that `command` ends, prints and writes `out` as it does without offcc.
/// Returns whether it succeeded, and that file.
fn is_unchanged(project: &Project, command: &str) -> (bool, Option<Vec<u8>>) {
    let words: Vec<_> = command.split(' ').collect();
    let [plain, launched] =
        [(words[0], &words[1..]), ("offcc", &words[..])].map(|(program, args)| {
            let output = Finished::of(project.tool(program).args(args)).output;
            let written = fs::read(project.file("out")).ok();
            if written.is_some() {
                fs::remove_file(project.file("out")).unwrap();
            }
            (output, written)
        });
    assert_eq!(launched, plain, "{command}");
    (plain.0.status.success(), plain.1)
}

#[test]
fn gcc_runs_unchanged() {
    let project = Project::new("openmp");
    let compiled = is_unchanged(&project, "g++ -fopenmp -frandom-seed=1 -c region.cpp -o out");
    assert!(matches!(compiled, (true, Some(_))));
    // Even a flag that offcc would take out for Clang.
    assert_eq!(is_unchanged(&project, "g++ --offload-jobs=2 -c main.cpp -o out"), (false, None));
}

#[test]
fn help_after_a_compilers_name_is_that_compilers() {
    let project = Project::new("gpu");
    for compiler in ["clang++-22", "gcc", "nvcc"] {
        assert_eq!(is_unchanged(&project, &format!("{compiler} --help")), (true, None));
    }
}

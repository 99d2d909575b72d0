//! Sources with the same flags share one cached `clang -###` query.

use std::fs;

use offcc_testkit::{Finished, Llvm};

use crate::project::{CUDA, HIP, OFFCC, OPENMP, Project};

/// Builds `line` with `@` replaced by `a` and then by `b`, and compares the second build's
/// `outputs` with those of an uncached one. Returns how many queries the second build ran.
#[track_caller]
fn count_queries(project: &Project, line: &str, outputs: &[&str]) -> u64 {
    let [first, second] = ["a", "b"].map(|name| line.replace('@', name));
    let take = || {
        let take = |name: &&str| {
            let bytes = project.read(name);
            fs::remove_file(project.path(name)).unwrap();
            bytes
        };
        Vec::from_iter(outputs.iter().map(take))
    };
    project.build(&first);
    let (counters, cached) = (project.build(&second), take());
    Finished::of(project.start(OFFCC).env("OFFCC_CACHE", "off").args(project.words(&second))).ok();
    assert!(cached == take(), "{line}");
    counters.runs("settings")
}

fn project(llvm: Llvm) -> Project {
    let project = Project::with(llvm);
    for name in ["a", "b"] {
        project.source(&format!("src/{name}.cu"), "int f() { return 1; }");
    }
    project.write("objects/.keep", "");
    project
}

#[test]
fn other_file_names_need_no_new_query() {
    for llvm in Llvm::of_tier() {
        let project = project(llvm);
        for (flags, names) in [
            (CUDA, "-MD -MT @.o -MF objects/b.d -o objects/@.o"),
            (HIP, "-g -MMD -MP -MQ@.o -MT other/@ -o objects/@.o -cuid=@"),
            (OPENMP, "-MD --output=objects/@.o"),
        ] {
            let line = format!("{flags} {names} src/@.cu");
            assert_eq!(
                count_queries(&project, &line, &["objects/b.o", "objects/b.d"]),
                0,
                "{line}"
            );
        }
    }
}

#[test]
fn a_name_that_clang_escapes_or_derives_others_from_needs_a_new_query() {
    let project = project(Llvm::V22);
    for (flags, outputs) in [
        ("-MD -o '@ $#.o'", &["b $#.o", "b $#.d"][..]),
        ("-g -gsplit-dwarf -o objects/@.o", &["objects/b.o", "objects/b.dwo"]),
        ("-fstack-usage -o objects/@.o", &["objects/b.o", "objects/b.su"]),
        ("-frecord-command-line -o @.o", &["b.o"]),
    ] {
        assert_eq!(
            count_queries(&project, &format!("{CUDA} {flags} src/@.cu"), outputs),
            1,
            "{flags}"
        );
    }
}

#[test]
fn a_misspelt_flag_that_reads_as_an_output_gets_clangs_warning() {
    let line = format!("{HIP} -Werror -offload-arch=gfx906 src/a.cu -o a.o");
    project(Llvm::V22).offcc(&line).fails_with("did you mean '--offload-arch=gfx906'");
}

#[test]
fn a_source_that_is_gone_is_clangs_error() {
    let project = project(Llvm::V22);
    project.build(&format!("{CUDA} src/a.cu -o a.o"));
    let line = format!("{CUDA} src/c.cu -o c.o");
    project.offcc(&line).fails_with("no such file or directory: 'src/c.cu'");
}

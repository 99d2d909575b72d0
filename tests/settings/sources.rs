//! Which files are read, and whose value wins.

use std::fs;
use std::os::unix::fs::{lchown, symlink};
use std::path::Path;

use offcc_testkit::{Finished, Sandbox};

use crate::{OFFCC, Shown, home, offcc, write_users};

fn place(file: &Path, line: u32) -> String {
    format!("{}:{line}", file.display())
}

#[test]
fn a_variable_beats_the_project_which_beats_the_user() {
    let sandbox = Sandbox::default();
    let user =
        write_users(&sandbox, "jobs = 1\nptxas_threads = 2\npreamble = 'off'\ncache = false");
    let project =
        sandbox.write("offcc.toml", "\u{feff}# Ours\r\njobs = 3\r\nptxas_threads = 4\r\n");
    let shown = Shown::by(offcc(&sandbox, "config").env("OFFCC_JOBS", "5").env("OFFCC_CACHE", ""));
    assert_eq!(shown.row("jobs"), ["5", "OFFCC_JOBS"]);
    assert_eq!(shown.row("ptxas_threads"), ["4", &place(&project, 3)]);
    assert_eq!(shown.row("preamble"), ["off", &place(&user, 3)]);
    assert_eq!(shown.row("cache"), ["on", "OFFCC_CACHE"], "an empty variable means the default");
    let folder = home(&sandbox).join(".cache/offcc");
    assert_eq!(shown.row("cache_dir"), [folder.to_str().unwrap(), "default"]);
}

#[test]
fn a_project_cannot_undo_the_users_caution() {
    let sandbox = Sandbox::default();
    let user = write_users(&sandbox, "cache = 'read'\nverify = true");
    let project = sandbox.write("offcc.toml", "cache = 'on'\nverify = false");
    let shown = Shown::by(&mut offcc(&sandbox, "config"));
    assert_eq!(
        [shown.row("cache"), shown.row("verify")],
        [["read", &place(&user, 1)], ["1", &place(&user, 2)]]
    );
    sandbox.write("offcc.toml", "cache = 'off'");
    assert_eq!(
        Shown::by(&mut offcc(&sandbox, "config")).row("cache"),
        ["off", &place(&project, 1)]
    );
    sandbox.write("offcc.toml", vec![b' '; 2 << 20]);
    Finished::of(&mut offcc(&sandbox, "config")).fails_with("larger than 1 MiB");
}

#[test]
fn the_nearest_file_is_the_projects_and_its_paths_start_beside_it() {
    let sandbox = Sandbox::default();
    sandbox.write("offcc.toml", "jobs = 7");
    let project = sandbox.write("my source/offcc.toml", "base_dir = '.'");
    for folder in ["my source/build/sub", "outside"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    symlink(&project, sandbox.path("outside/offcc.toml")).unwrap();
    for folder in ["my source/build/sub", "outside"] {
        let shown = Shown::by(offcc(&sandbox, "config").current_dir(sandbox.path(folder)));
        assert_eq!(Path::new(&shown.value("base_dir")), sandbox.path("my source"));
        assert_eq!(shown.row("jobs"), ["(none)", "default"]);
    }
}

#[test]
fn the_users_file_follows_xdg_and_is_never_a_projects() {
    let sandbox = Sandbox::default();
    write_users(&sandbox, "not read");
    let text = "clang = 'clang-19'\nnvcc = 'bin/nvcc'\ncache_dir = '~/c'\nverify = 'off'";
    sandbox.write("xdg/offcc/offcc.toml", text);
    let mut config = offcc(&sandbox, "config");
    config.env("XDG_CONFIG_HOME", sandbox.path("xdg")).current_dir(sandbox.path("xdg/offcc"));
    let shown = Shown::by(&mut config);
    assert_eq!(shown.value("clang"), "clang-19");
    assert_eq!(Path::new(&shown.value("nvcc")), sandbox.path("xdg/offcc/bin/nvcc"));
    assert_eq!(Path::new(&shown.value("cache_dir")), home(&sandbox).join("c"));
    assert_eq!(shown.value("verify"), "0");
}

#[test]
fn another_users_file_counts_only_in_that_users_folder() {
    let sandbox = Sandbox::default();
    let give_away = |name| lchown(sandbox.path(name), Some(4321), None).expect("this needs root");
    sandbox.write("offcc.toml", "jobs = 1");
    sandbox.write("ours.toml", "jobs = 2");
    fs::create_dir_all(sandbox.path("shared/build")).unwrap();
    symlink("../ours.toml", sandbox.path("shared/offcc.toml")).unwrap();
    give_away("shared/offcc.toml");
    let show = || Shown::by(offcc(&sandbox, "config").current_dir(sandbox.path("shared/build")));
    assert_eq!(show().value("jobs"), "1");
    assert!(show().0.contains("shared/offcc.toml (another user owns it)"));
    give_away("shared/build");
    assert_eq!(show().value("jobs"), "2");
}

#[test]
fn a_nested_build_elsewhere_gets_the_variables_but_not_the_outer_file() {
    let sandbox = Sandbox::default();
    sandbox.write("outer/offcc.toml", "jobs = 2\nverify = true\npreamble = 'off'");
    let inner = sandbox.write("inner/offcc.toml", "jobs = 3");
    let script = format!("cd ../inner && OFFCC_PREAMBLE=system exec '{OFFCC}' config");
    let mut outer = sandbox.command(OFFCC);
    outer.arg(sandbox.script("generator", &script)).current_dir(sandbox.path("outer"));
    let shown = Shown::by(outer.env("OFFCC_PTXAS_THREADS", "4"));
    assert_eq!(shown.row("jobs"), ["3", &place(&inner, 1)]);
    assert_eq!(shown.row("verify"), ["0", "default"]);
    assert_eq!(shown.row("preamble"), ["system", "OFFCC_PREAMBLE"]);
    assert_eq!(shown.row("ptxas_threads"), ["4", "OFFCC_PTXAS_THREADS"]);
}

/// The doctor removes variables for its test builds.
#[test]
fn a_child_in_the_same_folder_does_not_get_back_what_its_parent_removed() {
    let sandbox = Sandbox::default();
    write_users(&sandbox, "cache_size = '5G'");
    let printer = sandbox.script("printer", "echo \"[$OFFCC_CACHE_SIZE]\"");
    let script = format!("./printer; unset OFFCC_CACHE_SIZE; '{OFFCC}' '{}'", printer.display());
    let parent = sandbox.script("parent", &script);
    assert_eq!(Finished::of(sandbox.command(OFFCC).arg(parent)).ok().stdout(), "[5G]\n[]\n");
}

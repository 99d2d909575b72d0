//! Unit IDs: objects that may meet in a link get different ones, and equal units the same.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use offcc_testkit::{Finished, Llvm, Sandbox};

use crate::project::OFFCC;

const FLAGS: &str = "-nogpuinc -nogpulib --offload-arch=gfx90a -c";
const SOURCE: &str = "static __attribute__((device, used)) int v = V;";

/// Runs offcc in `folder`, for which `$PWD` stands in `line`.
fn offcc(sandbox: &Sandbox, folder: &str, line: &str) -> Finished {
    let folder = sandbox.path(folder);
    let line = line.replace("$PWD", folder.to_str().unwrap().trim_end_matches('/'));
    let mut command = sandbox.command(OFFCC);
    command.current_dir(&folder).env("PWD", &folder).arg(Llvm::V22.tool("clang++"));
    Finished::of(command.args(line.split_whitespace())).ok()
}

/// The ID of `k.hip` in `folder`.
fn id(sandbox: &Sandbox, folder: &str, flags: &str) -> String {
    sandbox.write(sandbox.path(folder).join("k.hip"), SOURCE);
    let plan = offcc(sandbox, folder, &format!("-### {FLAGS} {flags} k.hip")).stderr();
    plan.split("-cuid=").nth(1).expect(&plan).split('"').next().unwrap().to_owned()
}

#[test]
fn variants_that_a_header_chooses_link_together() {
    let sandbox = Sandbox::default();
    sandbox.write("k.hip", SOURCE);
    for variant in [1, 2] {
        sandbox.write(format!("v{variant}.h"), format!("#define V {variant}"));
        offcc(&sandbox, "", &format!("{FLAGS} -fPIC -include v{variant}.h k.hip"));
        fs::rename(sandbox.path("k.o"), sandbox.path(format!("k{variant}.o"))).unwrap();
    }
    offcc(&sandbox, "", "-shared k1.o k2.o -o both.so");
}

#[test]
fn every_flag_counts_but_those_known_not_to_matter() {
    let sandbox = Sandbox::default();
    let plain = id(&sandbox, "", "");
    let mut seen = BTreeMap::from([(plain.clone(), "")]);
    for flags in [
        "-DV=1",
        "-Ia",
        "-Ib",
        "-imacros a.h",
        "-std=c++20",
        "-O2",
        "-Wp,-DV=1",
        "-Xclang -DV=1",
        "-Xarch_device -DV=1",
        "-Xarch_gfx90a -DV=1",
        "-march=znver2",
        "-funsigned-char",
    ] {
        assert_eq!(seen.insert(id(&sandbox, "", flags), flags), None, "{flags}");
    }
    assert_eq!(seen.get(&id(&sandbox, "", "-I a")), Some(&"-Ia"));
    for flags in [
        "--offload-arch=gfx908 --offload-compress --offload-jobs=2 -v",
        "-MD -MP -MF k.d -MT k -Wp,-MMD,k.d",
        "-Wall -Wno-unused -w -pedantic -fcolor-diagnostics -Xarch_device -Wextra",
        "-Qunused-arguments -Wl,-rpath,/x -L/x -lm -x hip",
    ] {
        assert_eq!(id(&sandbox, "", flags), plain, "{flags}");
    }
}

#[test]
fn paths_follow_the_checkout_and_prefix_maps() {
    let sandbox = Sandbox::default();
    let paths = "-I$PWD/include -Wp,-I$PWD,-I$PWD/more -o $PWD/k.o";
    let agree = |one, two, flags: &str| id(&sandbox, one, flags) == id(&sandbox, two, flags);
    assert!(!agree("one", "two", ""));
    symlink("two", sandbox.path("link")).unwrap();
    for map in ["-ffile-prefix-map=$PWD=.", "-fdebug-prefix-map=$PWD/=/src/"] {
        assert!(agree("one", "link", &format!("{map} {paths}")), "{map}");
    }

    for checkout in ["one", "two"] {
        fs::create_dir(sandbox.path(checkout).join(".git")).unwrap();
    }
    assert!(agree("one", "two", paths));
    assert!(agree("one", "link", paths));
    assert!(agree("one/a", "link/a", &format!("-ffile-prefix-map=$PWD=. {paths}")));
    assert!(!agree("one/a", "one/b", "-ffile-prefix-map=$PWD=."));
    let in_build = |folder: &str| {
        let build = sandbox.path("one").join(folder).display().to_string();
        id(&sandbox, "one", &format!("-ffile-prefix-map={build}=. -I{build} -o {build}/k.o"))
    };
    // Each may have a `config.h` of its own.
    assert_ne!(in_build("build-1"), in_build("build-2"));
}

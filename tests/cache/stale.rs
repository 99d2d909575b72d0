//! Changes that must reach the output, and changes that must cost nothing.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use offcc_testkit::{cuda_12, cuda_13};

use crate::project::{CUDA, GCN, HIP, HOST, PTX, Project};

#[test]
fn headers() {
    let mut project = Project::new();
    let line = format!("{HIP} -Ifirst -I/proc/self/cwd/second a.cu");
    project.source("a.cu", "#include <n.h>\n__global__ void k(int *p) { *p = N; }");
    let header = "#define HAS(x) __has_include(x)\n#if HAS(<more.h>)\n#define N 9
        #elif __HIP_DEVICE_COMPILE__\n#include \"device.h\"\n#else\n#define N 0\n#endif";
    project.write("second/n.h", header);
    for n in 1..3 {
        project.write("second/device.h", format!("#define N {n}"));
        assert_eq!(project.check(&line).runs("device back end"), 1);
    }
    project.write("path/more.h", "");
    project.set("CPATH", "path");
    assert_eq!(project.check(&line).runs("device back end"), 1);
    fs::remove_file(project.path("path/more.h")).unwrap();
    assert_eq!(project.check(&line).runs("device pass"), 1);
    project.write("first/n.h", "#define N 3");
    assert_eq!(project.check(&line).runs("device back end"), 1);
}

#[test]
fn files_that_assembly_includes() {
    let project = Project::new();
    project.write("a.cu", "#include <text.h>\nasm(\".incbin \\\"./text.h\\\"\");");
    for text in ["// one", "// two"] {
        project.write("text.h", text);
        project.check(&format!("{HOST} -I. a.cu"));
    }
    project.write("a.cu", "asm(\".incbin \\\"data\\\"\");");
    for folder in ["one", "two"] {
        project.write(format!("{folder}/data"), folder);
        project.check(&format!("{HOST} -I{folder} a.cu"));
    }
}

#[test]
fn dates_and_processors_are_not_stored_and_side_outputs_are_not_lost() {
    let project = Project::new();
    project.write("a.cu", "int f() { return TEXT[0]; }");
    for (flags, reason, side_output) in [
        ("-DTEXT=__DATE__", "__DATE__", None),
        ("-DTEXT=__TIME__", "__TIME__", None),
        ("-DTEXT=__FILE__ -march=native", "mean something else", None),
        ("-DTEXT=__FILE__ -ftime-trace", "", Some("out.json")),
        ("-DTEXT=__FILE__ -g -gsplit-dwarf", "", Some("out.dwo")),
        ("-DTEXT=__FILE__ --coverage", "", Some("out.gcno")),
    ] {
        for _ in 0..2 {
            let reasons = project.build(&format!("{HOST} {flags} a.cu")).reasons();
            assert!(reasons.contains(reason), "{flags}: {reasons}");
            side_output.inspect(|name| fs::remove_file(project.path(name)).expect(flags));
        }
    }
}

#[test]
fn a_cubins_line_table_has_the_date_of_its_source() {
    let project = Project::new();
    project.source("a.cu", "__global__ void k(int *p) { *p = 1; }");
    for (seconds, runs) in [(1000, 1), (2000, 1), (2000, 0)] {
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::open(project.path("a.cu")).unwrap().set_modified(date).unwrap();
        let counters = project.check(&format!("{CUDA} -g --cuda-device-only a.cu"));
        assert_eq!(counters.runs("ptxas"), runs);
    }
}

#[test]
fn replaced_tools_and_device_libraries() {
    let project = Project::new();
    project
        .source("a.cu", "extern \"C\" __device__ int f(); __global__ void k(int *p) { *p = f(); }");
    let library = "-Xclang -mlink-builtin-bitcode -Xclang f.bc";
    for (n, cuda) in [(1, cuda_13()), (2, cuda_13()), (2, cuda_12())] {
        project.write("f.c", format!("int f() {{ return {n}; }}"));
        project
            .clang("--target=nvptx64-nvidia-cuda -march=sm_80 -O2 -xc -emit-llvm -c f.c -o f.bc")
            .ok();
        let _ = fs::remove_file(project.path("ptxas"));
        symlink(cuda.join("bin/ptxas"), project.path("ptxas")).unwrap();
        let flags =
            "--cuda-device-only --cuda-feature=+ptx80 --ptxas-path=./ptxas --cuda-path=none";
        assert_eq!(project.check(&format!("{CUDA} {flags} {library} a.cu")).runs("ptxas"), 1);
    }
    // The same program with a new date and inode.
    fs::remove_file(project.path("ptxas")).unwrap();
    project.run("cp", [cuda_12().join("bin/ptxas"), "ptxas".into()]).ok();
    let flags = "--cuda-device-only --cuda-feature=+ptx80 --ptxas-path=./ptxas --cuda-path=none";
    assert_eq!(project.build(&format!("{CUDA} {flags} {library} a.cu")).hits("ptxas"), 1);
}

#[test]
fn other_checkouts() {
    let mut project = Project::new();
    project.write(
        "library/log.h",
        "#define LAST __FILE__[sizeof __FILE__ - 7]\n#define NAME __FILE__",
    );
    project.write("toolkit/check.h", "#define CHECK __FILE__");
    let root = project.path("").display().to_string();
    let toolkit = "-Xclang -internal-isystem -Xclang ../toolkit";
    let mapped = format!("{toolkit} -fmacro-prefix-map={root}=");
    for (text, flags, is_absolute, hits) in [
        ("__device__ char n[] = __FILE__;", "", false, 1),
        ("__device__ int n = 1;", "-MD", true, 1),
        ("__device__ int n = sizeof __FILE__;", "", true, 0),
        ("#include <check.h>\n__device__ char n[] = CHECK;", toolkit, true, 0),
        ("#include <check.h>\n__device__ char m[] = CHECK;", &mapped, true, 0),
        ("#include <log.h>\n__device__ char n = LAST;", "-isystem ../library", true, 0),
        ("__device__ int n = 2;", "-g", false, 0),
    ] {
        for (checkout, hits) in [("one", 0), ("second", hits)] {
            project.source(&format!("{checkout}/a.cu"), text);
            project.folder = project.path(checkout);
            let source = if is_absolute { project.folder.join("a.cu") } else { "a.cu".into() };
            let counters = project.check(&format!("{PTX} {flags} {}", source.display()));
            assert_eq!(counters.hits("device pass"), hits, "{text} {flags}");
        }
    }
    // A copied checkout that still includes a header of the first.
    for (checkout, n) in [("one", 1), ("second", 2)] {
        project.write("second/n.h", "#define N 1");
        project.write("one/n.h", format!("#define N {n}"));
        let text = format!("#include \"{root}one/n.h\"\n__device__ int n = N;");
        project.source(&format!("{checkout}/a.cu"), &text);
        project.folder = project.path(checkout);
        project.check(&format!("{GCN} a.cu"));
    }
}

#[test]
fn the_working_folder_by_another_name() {
    let mut project = Project::new();
    project.source("real/a.cu", "#include \"a.h\"\n__global__ void k(int *p) { *p = N; }");
    project.write("real/a.h", "#define N 1");
    project.write("real/b.h", "#define N 2");
    symlink("real", project.path("link")).unwrap();
    project.folder = project.path("real");
    let [from, to] = ["link/a.h", "real/b.h"].map(|name| project.path(name));
    let file = format!("{{type: file, name: {from:?}, external-contents: {to:?}}}");
    project.write("real/overlay", format!("{{version: 0, roots: [{file}]}}"));
    for flags in [
        format!("{CUDA} -g -MD"),
        format!("{HIP} -gline-tables-only"),
        format!("{HOST} -fprofile-instr-generate -fcoverage-mapping"),
        format!("{PTX} -ivfsoverlay overlay"),
    ] {
        for (pwd, is_new) in [("real", true), ("link", true), ("real", false), ("gone", false)] {
            project.set("PWD", project.path(pwd));
            let counters = project.check(&format!("{flags} a.cu"));
            assert!(is_new || counters.ran().is_empty(), "{flags} in {pwd}: {:?}", counters.ran());
        }
    }
}

#[test]
fn a_prefix_map_of_the_checkout_lets_another_checkout_hit() {
    let mut project = Project::new();
    let text = "__global__ void k() {} const char *name = __FILE__; int size = sizeof __FILE__;";
    for (map, hits) in [
        ("-ffile-prefix-map=ROOT=.", 1),
        ("-fdebug-prefix-map=ROOT=.", 0),
        ("-fmacro-prefix-map=ROOT=.", 0),
        ("-ffile-prefix-map=ROOT/src=.", 0),
        ("-ffile-prefix-map=ROOT=. -ffile-prefix-map=ROOT/src=ROOT/other", 0),
    ] {
        for (checkout, hits) in [("one", 0), ("second", hits)] {
            project.source(&format!("{checkout}/src/a.cu"), text);
            project.folder = project.path(checkout);
            let line = format!("{HOST} -g -MD {map} ROOT/src/a.cu");
            let line = line.replace("ROOT", &project.folder.display().to_string());
            assert_eq!(project.check(&line).hits("host pass"), hits, "{map}");
        }
    }
}

/// Clang's prefix maps compare text, so that of `app` also rewrites `app-deps`.
#[test]
fn a_prefix_map_that_reaches_beyond_the_checkout_gives_no_wrong_hit() {
    let mut project = Project::new();
    let root = project.folder.canonicalize().unwrap().display().to_string();
    project.write("app-deps/dep.h", "const char *name = __FILE__;");
    let sources = [
        ("#include <dep.h>".into(), format!("-I{root}/app-deps")),
        (format!("#include \"{root}/app-deps/dep.h\""), String::new()),
        (format!("#line 1 \"{root}/app/a.y\"\nconst char *name = __FILE__;"), String::new()),
        ("const char *name = __FILE__;".into(), format!("-ffile-prefix-map={root}/ap=x")),
    ];
    for (number, (text, flags)) in sources.iter().enumerate() {
        for checkouts in [["app", "other"], ["other", "app"]] {
            let name = format!("{}{number}.cu", checkouts[0]);
            for checkout in checkouts {
                project.folder = Path::new(&root).join(checkout);
                project.write(format!("{checkout}/{name}"), text);
                let here = project.folder.display();
                let line = format!("{HOST} -ffile-prefix-map={here}=. {flags} {here}/{name}");
                assert_eq!(project.check(&line).hits("host pass"), 0, "{line}");
                assert_eq!(project.check(&line).hits("host pass"), 1, "{line}");
            }
        }
    }
}

#[test]
fn checkouts_that_links_lead_to_share_results() {
    let mut project = Project::new();
    for (checkout, hits) in [("one", 0), ("two", 1)] {
        project.source(&format!("{checkout}/a.cu"), "__global__ void k() {}");
        let link = project.path(format!("link-{checkout}"));
        symlink(checkout, &link).unwrap();
        project.folder = project.path(checkout);
        project.set("PWD", &link);
        assert_eq!(project.check(&format!("{HOST} -MD a.cu")).hits("host pass"), hits);
        fs::remove_file(link).unwrap();
    }
}

#[test]
fn a_macro_may_be_native() {
    let mut project = Project::new();
    project.source("a.cu", "__global__ void k() {}");
    project.write("a.cfg", "-DCONFIGURED=native");
    project.set("CCC_OVERRIDE_OPTIONS", "# +-DADDED=native");
    let line = format!("{HIP} -DBACKEND=native -D ARCH=native --config=./a.cfg a.cu");
    assert_eq!(project.check(&line).reasons(), "");
    assert!(project.check(&line).ran().is_empty());
    project.write("a.cfg", "-Xarch_host '-march=native'");
    assert!(project.check(&line).reasons().contains("configuration says 'native'"));
}

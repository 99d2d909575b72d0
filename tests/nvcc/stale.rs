//! Each way in which a stored result could outlive what it was made from.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use offcc_testkit::{Finished, Llvm, nvcc_12, nvcc_13, program};

use crate::project::{Project, SOURCE, releases};

const COMPILE: &str = "-c a.cu -o out.o";
const PLAIN: &str = "-c b.cpp -o out.o";

fn set_date(project: &Project, name: &str, days: u64) {
    let date = SystemTime::UNIX_EPOCH + Duration::from_secs(days * 86_400);
    File::open(project.path(name)).unwrap().set_modified(date).unwrap();
}

#[test]
fn the_clock_macros() {
    let mut project = Project::new(nvcc_13());
    project.write("b.cpp", "const char *stamp = __TIMESTAMP__;\n");
    for (days, zone) in [(1, None), (2, None), (3, Some("UTC-5")), (4, Some("UTC-5"))] {
        zone.into_iter().for_each(|zone| project.set("TZ", zone));
        set_date(&project, "b.cpp", days);
        project.check(PLAIN);
    }
    project.write("a.cu", format!("{SOURCE}__device__ char date[] = __DATE__;\n"));
    for seconds in ["0", "100000"] {
        project.set("SOURCE_DATE_EPOCH", seconds);
        project.check("-ptx a.cu -o out.ptx");
    }
    project.variables.remove("SOURCE_DATE_EPOCH");
    for _ in 0..2 {
        let (_, work) = project.build(&mut project.offcc("-ptx a.cu -o out.ptx"));
        assert_eq!(work.ran("preprocessing").len(), 1);
    }
}

#[test]
fn headers_that_appear_and_variables_that_name_others() {
    let mut project = Project::new(nvcc_12());
    project.write("b.cpp", "#include <value.h>\nint value = VALUE;\n");
    for (folder, value) in [("one", 1), ("two", 2), ("early", 3)] {
        project.write(format!("{folder}/value.h"), format!("#define VALUE {value}\n"));
        project.set("CPATH", if value == 1 { "one" } else { "two" });
        project.check(&format!("{PLAIN} -Iearly"));
    }
    // `nvcc.profile` adds to this one.
    project.set("INCLUDES", "-Ione");
    project.check(PLAIN);
    project.variables.remove("INCLUDES");
    project.check(PLAIN);
}

#[test]
fn a_system_header_whose_real_path_becomes_shorter() {
    let project = Project::new(nvcc_13());
    let text = "__device__ char name[] = __FILE__;\n";
    for header in ["system/far/name.h", "a/longer/path/name.h", "s/name.h"] {
        project.write(header, text);
    }
    project.write("a.cu", "#include <far/name.h>\n");
    let line = format!("-ptx a.cu -o out.ptx -isystem {}", project.path("system").display());
    project.check(&line);
    for target in ["../a/longer/path", "../s"] {
        fs::remove_dir_all(project.path("system/far")).unwrap();
        symlink(target, project.path("system/far")).unwrap();
        project.check(&line);
    }
    // One header is entered by two spellings, of which only one has a shorter path.
    project.write("system/name.h", format!("#ifndef GUARD\n#define GUARD\n{text}#endif\n"));
    project.write("system/outer.h", "#include \"./name.h\"\n");
    project.write("b.cu", "#include <outer.h>\n#include <name.h>\n");
    project.check(&line.replace("a.cu", "b.cu"));
}

#[test]
fn another_assembler_on_the_path() {
    let mut project = Project::new(nvcc_13());
    project.write("b.cpp", "int b;\n");
    project.check(PLAIN);
    project
        .script("tools/as", &format!("exec {} --defsym marked=1 \"$@\"", program("as").display()));
    project.set("PATH", format!("{}:/usr/bin", project.path("tools").display()));
    project.check(PLAIN);
}

#[test]
fn another_host_compiler_under_the_same_name() {
    let project = Project::new(nvcc_13());
    project.write("b.cpp", "int b;\n");
    fs::create_dir(project.path("tools")).unwrap();
    for compiler in [program("g++"), Llvm::V19.tool("clang++")] {
        let _ = fs::remove_file(project.path("tools/c++"));
        symlink(compiler, project.path("tools/c++")).unwrap();
        project.check(&format!("{PLAIN} -ccbin tools/c++"));
    }
}

#[test]
fn twin_headers_with_pragma_once_are_one_while_their_dates_agree() {
    let project = Project::new(nvcc_13());
    project.write("b.cpp", "int all[] = {\n#include \"one.h\"\n#include \"two.h\"\n};\n");
    for name in ["one.h", "two.h"] {
        project.write(name, "#pragma once\n1,\n");
        set_date(&project, name, 1);
    }
    project.check(PLAIN);
    set_date(&project, "two.h", 2);
    project.check(PLAIN);
}

#[test]
#[ignore = "long tier"]
fn host_code_that_can_see_its_line_follows_a_kernel_edit() {
    let clang = format!("-ccbin {}", Llvm::V19.tool("clang++").display());
    let lambda = "template <class T> const char *name(T) { return __PRETTY_FUNCTION__; }
        const char *named() { return name([] {}); }";
    let cases = [
        ("int line(int at = __builtin_LINE()) { return at; }\nint here() { return line(); }", ""),
        (lambda, &*clang),
        ("[[gnu::warning(\"old\")]] void old();\nvoid user() { old(); }", ""),
    ];
    for (case, (text, flags)) in cases.into_iter().enumerate() {
        let project = Project::new(releases(case).remove(0));
        project.write("a.cu", format!("{SOURCE}{text}\n"));
        project.build(&mut project.offcc(&format!("{COMPILE} {flags}")));
        project.edit("a.cu", "*x = 1;", "\n*x = 1;");
        project.check(&format!("{COMPILE} {flags}"));
    }
}

#[test]
fn a_new_date_reaches_the_line_table() {
    let project = Project::new(nvcc_12());
    for days in [1, 2] {
        set_date(&project, "a.cu", days);
        project.check("-cubin a.cu -o out.cubin -lineinfo -arch=sm_80");
    }
}

#[test]
#[ignore = "long tier"]
fn another_checkout_gets_its_own_module_id() {
    let (mut one, mut other) = (Project::new(nvcc_13()), Project::new(nvcc_13()));
    let cache = one.path("../shared");
    for project in [&mut one, &mut other] {
        project.write(".git", "");
        project.set("OFFCC_CACHE_DIR", &cache);
        project.check("-dc a.cu -o out.o");
    }
}

#[test]
fn a_device_library_that_library_path_names() {
    let mut project = Project::new(nvcc_13());
    project.write("a.cu", "__device__ int d(); __global__ void k(int *x) { *x = d(); }\n");
    Finished::of(&mut project.plain("-dc a.cu")).ok();
    for folder in ["1", "2"] {
        project.write(
            format!("{folder}/d.cu"),
            format!("__device__ int d() {{ return {folder}; }}\n"),
        );
        Finished::of(
            &mut project.plain(&format!("-rdc=true -lib {folder}/d.cu -o {folder}/libd.a")),
        )
        .ok();
        project.set("LIBRARY_PATH", folder);
        project.check("-dlink a.o -ld -o out.o");
    }
}

#[test]
fn relocatable_objects_never_share_a_random_module_id() {
    let project = Project::new(nvcc_13());
    project.write("a.cu", "static __global__ void k() {}\n");
    let [one, other] = [(); 2].map(|()| project.build(&mut project.offcc("-dc a.cu -o out.o")).0);
    assert_eq!((one.code, other.code), (Some(0), Some(0)));
    assert!(one.files != other.files);
    let [_, (_, again)] = [(); 2].map(|()| project.build(&mut project.offcc("-c a.cu -o out.o")));
    assert!(again.ran("").is_empty());
}

#[test]
#[ignore = "long tier"]
fn a_wrapper_that_adds_debug_information_gets_the_plain_compile() {
    let project = Project::new(nvcc_13());
    project.script("tools/g++", "exec g++ -g \"$@\"");
    let line = format!("{COMPILE} -ccbin tools/g++");
    project.build(&mut project.offcc(&line));
    let (built, work) = project.build(&mut project.offcc(&line));
    assert_eq!((built.code, work.ran("embedding").len()), (Some(0), 0));
}

//! Each kind of command writes the files of `nvcc --keep`, byte for byte.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use offcc_testkit::{Finished, Llvm, nvcc_12, nvcc_13};

use crate::project::{Project, SOURCE, TWO_ARCHS, releases};

const CALLER: &str = "__device__ int callee(int);
__global__ void caller(int *x) { *x = callee(*x); }
int main() { return 0; }\n";
const CALLEE: &str = "__device__ int callee(int x) { return x * 3; }\n";

/// Checks each line cold, and then that a second build is the same and starts nothing.
fn check_all(lines: &[&str]) {
    for (case, line) in lines.iter().enumerate() {
        for nvcc in releases(case) {
            let project = Project::new(nvcc);
            project.write("caller.cu", CALLER);
            project.write("callee.cu", CALLEE);
            project.write("plain.cpp", "int plain() { return 1; }\n");
            fs::create_dir(project.path("folder")).unwrap();
            let (cold, theirs, _) = project.build_both(line, &[]);
            assert_eq!((theirs.code, &cold.stderr), (Some(0), &theirs.stderr), "{line}");
            cold.assert_same_files(&theirs, line);
            let (warm, work) = project.build(&mut project.offcc(line));
            warm.assert_same_files(&theirs, line);
            let ran = work.ran("");
            assert!(
                line.contains("-keep") || ran.iter().all(|it| *it == "the link"),
                "{line}: {ran:?}"
            );
        }
    }
}

#[test]
fn objects_for_any_architectures() {
    check_all(&[
        &format!("-c a.cu -o out.o {TWO_ARCHS} -O2 -t 2"),
        "-dc a.cu -o out.o -arch=sm_80 -dlto",
    ]);
}

/// `cicc -olto`, which looks like a way to an early cut-off, loses these loads.
#[test]
fn local_restrict_pointers_give_read_only_loads() {
    let project = Project::new(nvcc_13());
    let kernel = "__global__ void k(const float *a, float *b) {
        const float *__restrict__ x = a; float *__restrict__ y = b;
        for (int i = threadIdx.x; i < 99; i += 32) y[i] = x[i] * 2; }";
    project.write("a.cu", kernel);
    let (ours, theirs, _) = project.build_both("-ptx a.cu -o out.ptx", &[]);
    ours.assert_same_files(&theirs, kernel);
    assert!(ours.files.values().all(|ptx| String::from_utf8_lossy(ptx).contains("ld.global.nc")));
}

#[test]
fn debug_information_has_no_private_path() {
    check_all(&["-c a.cu -o out.o -g -G", "-dc a.cu -o out.o -g -O2 -Xcompiler -fPIC"]);
}

#[test]
fn clang_as_the_host_compiler() {
    let clang = format!("-ccbin {}", Llvm::V19.tool("clang++").display());
    check_all(&[&format!("-c a.cu -o out.o -MD {clang}"), &format!("-c a.cu -o out.o -g {clang}")]);
}

#[test]
fn device_code_alone_and_kept_files() {
    check_all(&["-fatbin a.cu -o out.bin", "-c a.cu -o out.o --keep --keep-dir folder"]);
}

#[test]
fn programs_and_device_links() {
    check_all(&[&format!("-rdc=true caller.cu callee.cu plain.cpp -o out {TWO_ARCHS}")]);
    let project = Project::new(nvcc_12());
    project.write("caller.cu", CALLER);
    project.write("callee.cu", CALLEE);
    Finished::of(&mut project.offcc("-dc caller.cu callee.cu -arch=sm_80")).ok();
    project.check("-dlink -g caller.o callee.o -o out.o -arch=sm_80");
}

#[test]
#[ignore = "long tier"]
fn further_modes() {
    check_all(&[
        "-c a.cu -o out.o -arch=compute_80 -lineinfo",
        "-c a.cu callee.cu plain.cpp -odir folder",
        "-ptx a.cu -o out.ptx",
        "-cubin a.cu -o out.cubin -arch=sm_80",
        "a.cu -shared -Xcompiler -fPIC -o out.so",
        "-rdc=true -g -G caller.cu callee.cu -o out",
        "-dc a.cu -o out.o -gencode arch=compute_80,code=lto_80",
        "-c a.cu -o out.o -arch=all-major",
        "-c a.cu -o out.o -arch=sm_90a --use_fast_math -maxrregcount 32 -w",
        "-c a.cu -o out.o -Xfatbin -compress-all -compress-mode=size -lineinfo -src-in-ptx",
        "-c a.cu -o out.o --split-compile 2",
        "-c a.cu -o out.o -Xcompiler -ffunction-sections,-fdata-sections,-pipe -O3",
        "-c a.cu -o out.o -keep -g",
        "-optix-ir a.cu -o out.ir",
        "-c plain.cpp -o out.o -g -MD",
    ]);
    // In the wheels of CUDA 13, `nvlink` does not find its optimiser.
    let project = Project::new(nvcc_12());
    project.write("caller.cu", CALLER);
    project.write("callee.cu", CALLEE);
    project.check("-dlto -arch=sm_80 caller.cu callee.cu -rdc=true -o out");
}

#[test]
fn depfiles() {
    let project = Project::new(nvcc_13());
    project.write("system/s.h", "#include \"t.h\"\n");
    for header in ["system/t.h", "in c$#/h:%.h", "device.h", "host.h", "é.h"] {
        project.write(header, format!("// {header}\n"));
    }
    let includes = "#include <s.h>\n#include \"in c$#/h:%.h\"\n#include \"./é.h\"
#ifdef __CUDA_ARCH__\n#include \"device.h\"\n#else\n#include \"host.h\"\n#endif
#line 1 \"grammar.y\"\nint x;\n#line 7 \"other.y\"\n";
    project.write("b c.cu", includes);
    project.write("b.cpp", includes);
    fs::create_dir(project.path("folder")).unwrap();
    for flags in [
        "-M 'b c.cu' -g",
        "-MM -MP 'b c.cu' b.cpp",
        "-MD -c 'b c.cu' b.cpp -t2 -frandom-seed=1",
        "-M b.cpp -MT 'x y$' -odir folder -o out.d",
        "-MD -c b.cpp -o 'out x.o'",
        "-MMD -MP -c b.cpp -MF out.d -odir folder",
    ] {
        project.check(&format!("{flags} -isystem system"));
    }
}

#[test]
#[ignore = "long tier"]
fn odd_names_and_encodings() {
    let names: [&[u8]; 4] = [b"a b\xff.cu", "dir é/x.y.cu".as_bytes(), b"it's.cu", b"a=b#.cu"];
    for (case, name) in names.iter().enumerate() {
        let (project, name) = (Project::new(releases(case).remove(0)), OsStr::from_bytes(name));
        project.write(name, format!("\u{feff}{}", SOURCE.replace('\n', "\r\n")));
        project.check_with(r#"-w -c -o out.o '-DTEXT="a b"'"#, &[name]);
        project.check_with("-w -c -o out.o -g", &[name]);
    }
}

#[test]
fn flags_in_files_and_variables() {
    let mut project = Project::new(nvcc_12());
    project.write("flags", "-MD -MT \"a target\"\r\n--options-file more\r\n");
    project.write("more", "-MP -o out.o");
    project.set("NVCC_PREPEND_FLAGS", "-arch=sm_80");
    project.set("NVCC_APPEND_FLAGS", "--threads 2 -MF out.d");
    project.check("-c a.cu -optf flags");
    project.write("more", "-o out.o -O2");
    project.check("-c a.cu -optf flags");
    project.set("NVCC_PREPEND_FLAGS", "-arch=sm_86");
    assert_eq!(project.check("-c a.cu -optf flags").ran("cicc"), ["cicc for compute_86 of a.cu"]);
}

#[test]
fn verification_fails_on_an_object_that_the_plain_compile_does_not_write() {
    let mut project = Project::new(nvcc_13());
    let script =
        "case \"$*\" in *.host) marker=-Wa,--defsym,marker=1;; esac\nexec g++ \"$@\" $marker";
    project.script("faulty/g++", script);
    project.set("OFFCC_VERIFY", "1");
    let mut offcc = project.offcc("-c a.cu -o out.o -ccbin faulty/g++");
    Finished::of(&mut offcc).fails_with("'out.o' differs from the file that the plain plan writes");
    assert!(!project.path("out.o").exists());
}

#[test]
#[ignore = "long tier"]
fn without_the_cache_plainly_and_verified() {
    let settings = [("OFFCC_CACHE", "off"), ("OFFCC_PLAIN", "1"), ("OFFCC_VERIFY", "1")];
    for (case, (name, value)) in settings.into_iter().enumerate() {
        let mut project = Project::new(releases(case).remove(0));
        project.set(name, value);
        let work = project.check("-c a.cu -o out.o");
        assert_eq!(work.ran("embedding").is_empty(), name == "OFFCC_PLAIN");
        assert_eq!(work.ran("verifying").is_empty(), name != "OFFCC_VERIFY");
        // What is verified then comes from the cache.
        project.check(if name == "OFFCC_VERIFY" {
            "-c a.cu -o out.o"
        } else {
            "-c a.cu -o out.o -g"
        });
    }
}

#[test]
fn ptxas_gets_threads_unless_its_code_is_relocatable() {
    let mut project = Project::new(nvcc_13());
    project.set("OFFCC_PTXAS_THREADS", "2");
    let (ours, _) = project.build(&mut project.offcc("-cubin a.cu -o out"));
    Finished::of(&mut project.plain("-cubin a.cu -o out -Xptxas --split-compile=2")).ok();
    assert!(ours.files.into_values().eq([project.read("out")]));
    project.check("-cubin -rdc=true a.cu -o out.cubin");
}

#[test]
#[ignore = "long tier"]
fn the_examples_with_the_real_headers() {
    for nvcc in releases(0) {
        let project = Project::with_real_runtime(nvcc);
        for name in ["saxpy", "matmul", "scan"] {
            let source = format!("{}/examples/{name}.cu", env!("CARGO_MANIFEST_DIR"));
            project.check_with(&format!("-c -O3 -o out.o -MD {TWO_ARCHS}"), &[source.as_ref()]);
            project.check_with("-c -g -lineinfo -o out.o", &[source.as_ref()]);
        }
    }
}

//! `offcc inspect --require`.

use offcc_testkit::{Llvm, cuda_13};

use crate::{Bench, KERNELS};

#[track_caller]
fn assert_runs(bench: &Bench, file: &str, on: &str, not_on: &str) {
    bench.offcc(&format!("inspect --require {on} {file}")).ok();
    for gpu in not_on.split(',') {
        let message = format!("'{file}' cannot run on {gpu}:");
        bench.offcc(&format!("inspect --require {gpu} {file}")).fails_with(&message);
    }
}

#[test]
fn cubins_run_in_their_family_and_ptx_on_anything_later() {
    let bench = Bench::new();
    for (images, on, not_on) in [
        ("elf:80", "sm_80,sm_86,sm_89", "sm_75,sm_87,sm_90,gfx90a"),
        ("elf:86 elf:90a", "sm_89,sm_90,sm_90a", "sm_80,sm_100"),
        ("ptx:86", "sm_86,sm_87,sm_90,sm_300", "sm_80"),
        ("ptx:90a", "sm_90", "sm_100"),
        ("elf:100a", "sm_100", "sm_103"),
        ("elf:100f", "sm_100,sm_103", "sm_110,sm_120"),
        ("ptx:103f", "sm_103", "sm_100,sm_120"),
        ("elf:110", "sm_110,sm_101", "sm_103"),
    ] {
        bench.fatbin("fatbin", images, "");
        assert_runs(&bench, "fatbin", on, not_on);
    }
}

#[test]
fn amd_features_and_generic_processors() {
    let bench = Bench::new();
    for (archs, on, not_on) in [
        ("gfx90a", "gfx90a,gfx90a:xnack+,gfx90a:sramecc-", "gfx908,sm_90"),
        ("gfx90a:xnack+", "gfx90a:xnack+,gfx90a:sramecc+:xnack+", "gfx90a,gfx90a:xnack-"),
        ("gfx90a:xnack+,gfx90a:xnack-", "gfx90a", "gfx942"),
        ("gfx9-generic,gfx11-generic", "gfx906,gfx1100,gfx1151", "gfx908,gfx90a,gfx1200"),
    ] {
        bench.clang(Llvm::V22, &format!("-c --offload-arch={archs} k.hip"));
        assert_runs(&bench, "k.o", on, not_on);
    }
    for gpu in ["90", "sm_", "gfx11-generic", "gfx90a:other+"] {
        bench.offcc(&format!("inspect --require {gpu} k.o")).fails_with("invalid GPU");
    }
}

#[test]
fn one_translation_unit_without_the_architecture_fails_the_file() {
    let bench = Bench::new();
    bench.write(
        "old.cu",
        KERNELS.replace("scale", "s2").replace("fill", "f2").replace(" f()", " f3()"),
    );
    bench.write("v.hip", "__attribute__((device)) int variable;");
    bench.clang(Llvm::V22, "-c -fPIC --offload-arch=sm_80,sm_90 k.cu");
    bench.clang(Llvm::V22, "-c -fPIC --offload-arch=sm_80 old.cu");
    bench.clang(Llvm::V22, "-c -fPIC --offload-arch=gfx90a v.hip");
    bench.llvm(Llvm::V22, "clang++", "-shared k.o old.o v.o -o lib.so");
    assert_runs(&bench, "lib.so", "sm_80,gfx90a", "sm_90");

    bench.llvm(Llvm::V22, "llvm-ar", "rc lib.a k.o old.o");
    let message = "no image fits in 1 of 2 units: unit 2 in old.o (sm_80 cubin)";
    let json = bench.offcc("inspect --json --require=sm_90 lib.a").fails_with(message).stdout();
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    let expected = serde_json::json!([
        {"gpu": "sm_90", "met": false, "lacking_units": [2], "unlinked_kernels": []}
    ]);
    assert_eq!(report["files"][0]["requirements"], expected);
}

/// nvcc adds a blank cubin to each program, and its device link keeps no PTX.
#[test]
fn nvccs_programs_run_where_their_ptx_does() {
    let bench = Bench::new();
    bench.write("main.cu", [KERNELS, "int main() {}"].concat());
    let link = format!("-arch=sm_80 -L{} main.cu", cuda_13().join("lib").display());
    for flags in ["", "-rdc=true"] {
        bench.nvidia("nvcc", &format!("{link} {flags} -o program"));
        let images = bench.images("program", "unit arch format");
        assert_eq!(images, ["1 sm_80 cubin", "2 sm_80 cubin", "2 sm_80 ptx"]);
        assert_runs(&bench, "program", "sm_80,sm_90", "sm_75");
    }
}

/// CMake 4.2 runs nvlink on Clang's objects. It finds nothing in those of the new driver, and
/// writes a blank cubin.
#[test]
fn a_program_fails_if_its_device_link_never_ran() {
    let bench = Bench::new();
    bench.write("host.cu", "int host;");
    bench.write(
        "other.cu",
        KERNELS.replace("scale", "s2").replace("fill", "f2").replace(" f()", " f3()"),
    );
    bench.clang(Llvm::V22, "-c -fPIC --offload-arch=sm_80 host.cu other.cu");
    let libraries = cuda_13().join("lib");
    let flags = format!("-dlink -arch=sm_80 -Xcompiler=-fPIC -L{}", libraries.display());
    bench.nvidia("nvcc", &format!("{flags} host.o -o blank.o"));
    assert_runs(&bench, "blank.o", "sm_80", "sm_90");
    bench.llvm(Llvm::V22, "clang++", "-shared blank.o -o blank.so");
    bench.offcc("inspect --require sm_80 blank.so").fails_with("no code for such a GPU");

    for (llvm, linker) in [(Llvm::V19, "bfd"), (Llvm::V22, "lld")] {
        let flags = "-fPIC -fgpu-rdc --offload-new-driver --offload-arch=sm_80";
        bench.clang(llvm, &format!("-c {flags} k.cu"));
        // The second has an image with code too, but not for these kernels.
        for object in ["blank.o", "other.o"] {
            bench.llvm(
                llvm,
                "clang++",
                &format!("-shared -fuse-ld={linker} k.o {object} -o lib.so"),
            );
            let failed = bench.offcc("inspect --json --require sm_80 lib.so");
            let json = failed.fails_with("so its device link never ran").stdout();
            assert!(json.contains(r#"["_Z4fillIfEvPT_","_Z5scalePi","f"]"#), "{json}");
        }
    }
    let cuda = cuda_13();
    bench.offcc(&format!("-w --cuda-path={} -shared k.o -o lib.so", cuda.display())).ok();
    assert_runs(&bench, "lib.so", "sm_80", "sm_90");
}

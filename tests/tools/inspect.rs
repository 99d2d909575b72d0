//! `offcc inspect` on what Clang 19, Clang 22 and nvcc build.

use offcc_testkit::{Llvm, cuda_13};

use crate::{Bench, KERNEL_NAMES, KERNELS};

#[track_caller]
fn assert_holds(bench: &Bench, file: &str, expected: &[&str]) {
    assert_eq!(bench.images(file, "kind container arch format"), expected, "{file}");
    for image in bench.report(&format!("--kernels {file}"))["images"].as_array().unwrap() {
        let kernels = image["kernels"].as_array().unwrap().iter();
        assert_eq!(
            kernels.map(|kernel| &kernel["name"]).collect::<Vec<_>>(),
            KERNEL_NAMES,
            "{file}"
        );
    }
}

#[test]
fn hip_in_every_container() {
    for llvm in Llvm::of_tier() {
        let bench = Bench::new();
        for (flags, container, format) in [
            ("-c", "bundle", "hsaco"),
            ("-c --offload-compress", "bundle", "hsaco"),
            ("-c -flto=thin --offload-compress", "bundle", "hsaco"),
            ("-c -fgpu-rdc", "bundle", "bitcode"),
            ("-c -fgpu-rdc -flto --offload-compress", "bundle", "bitcode"),
            ("-c -fgpu-rdc --offload-new-driver -foffload-lto -flto", "offload-binary", "bitcode"),
            ("-c --offload-device-only --no-gpu-bundle-output", "none", "hsaco"),
            ("-c --offload-device-only --no-gpu-bundle-output -emit-llvm", "none", "bitcode"),
        ] {
            bench.clang(llvm, &format!("{flags} --offload-arch=gfx90a:xnack+ k.hip -o out"));
            assert_holds(&bench, "out", &[&format!("hip {container} gfx90a:xnack+ {format}")]);
        }
    }
}

#[test]
fn cuda_in_every_container() {
    let bench = Bench::new();
    let package = "-c -fgpu-rdc --offload-new-driver";
    for llvm in Llvm::ALL {
        for (flags, expected) in [
            (package, "offload-binary sm_90a cubin"),
            (&format!("{package} -foffload-lto -g -O1"), "offload-binary sm_90a bitcode"),
            ("-c --offload-device-only", "none sm_90a cubin"),
            ("-S --offload-device-only", "none sm_90a ptx"),
        ] {
            bench.clang(llvm, &format!("{flags} --offload-arch=sm_90a k.cu -o out"));
            assert_holds(&bench, "out", &[&format!("cuda {expected}")]);
        }
    }
    for flags in ["-c", "-c -flto", "-c -fgpu-rdc --no-offload-new-driver", "-shared -fPIC -s"] {
        bench.clang(
            Llvm::V22,
            &format!("{flags} --offload-arch=sm_80 --cuda-include-ptx=all k.cu -o out"),
        );
        assert_holds(&bench, "out", &["cuda fatbin sm_80 cubin", "cuda fatbin sm_80 ptx"]);
    }
}

#[test]
fn bitcode_that_a_partial_link_joined_has_all_its_kernels() {
    let bench = Bench::new();
    let (declarations, kernels) = KERNELS.split_once("#endif").unwrap();
    let (first, last) = kernels.trim_end().rsplit_once('\n').unwrap();
    bench.write("a.hip", format!("{declarations}#endif{first}"));
    bench.write("b.hip", format!("{declarations}#endif\n{last}"));
    bench.clang(Llvm::V22, "-c -fgpu-rdc --offload-arch=gfx906 a.hip b.hip");
    bench.llvm(Llvm::V22, "ld.lld", "-r a.o b.o -o joined.o");
    assert_holds(&bench, "joined.o", &["hip bundle gfx906 bitcode"]);
}

#[test]
fn nvccs_lto_ir_is_listed_but_not_decoded() {
    let bench = Bench::new();
    bench.nvidia("nvcc", "-dc -gencode=arch=compute_80,code=lto_80 k.cu");
    assert_eq!(bench.images("--kernels k.o", "arch format kernels"), ["sm_80 lto-ir []"]);
    bench.offcc("extract k.o").fails_with("no such GPU image that can be extracted");
}

#[test]
fn openmp_objects_and_programs() {
    let bench = Bench::new();
    bench.write("omp.cpp", "int main() {\n#pragma omp target\n{}\n}");
    let flags = "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";
    bench.llvm(Llvm::V19, "clang++", &format!("{flags} -c omp.cpp"));
    bench.llvm(Llvm::V22, "clang++", &format!("{flags} omp.cpp -o program"));
    for file in ["omp.o", "program"] {
        assert_eq!(
            bench.images(file, "kind triple arch format"),
            ["openmp x86_64-pc-linux-gnu x86_64 elf"]
        );
        assert!(
            bench.offcc(&format!("inspect --kernels {file}")).ok().stdout().contains("_main_l2\n")
        );
    }
}

#[test]
fn archives_name_their_members_and_libraries_keep_their_units() {
    let bench = Bench::new();
    bench.write("sub/v.hip", "__attribute__((device)) int variable;");
    bench.write("notes.txt", "not an object");
    bench.clang(Llvm::V19, "-c -fPIC --offload-compress --offload-arch=gfx906,gfx90a k.hip");
    bench.clang(Llvm::V22, "-c -fPIC --offload-arch=gfx90a sub/v.hip -o sub/v.o");
    bench.llvm(Llvm::V22, "llvm-ar", "rc full.a k.o notes.txt sub/v.o");
    bench.llvm(Llvm::V22, "llvm-ar", "rcT sub/thin.a k.o notes.txt sub/v.o");
    bench.llvm(Llvm::V22, "clang++", "-shared k.o sub/v.o -o lib.so");
    let expected = ["1 gfx906 zstd", "1 gfx90a zstd", "2 gfx90a null"];
    for file in ["full.a", "sub/thin.a", "lib.so"] {
        assert_eq!(bench.images(file, "unit arch compression"), expected);
    }
    assert_eq!(bench.images("full.a", "member"), ["k.o", "k.o", "v.o"]);
    std::fs::remove_file(bench.path("k.o")).unwrap();
    bench.offcc("inspect sub/thin.a").fails_with("'sub/thin.a(../k.o)': cannot read");
}

#[test]
fn a_vendors_library_agrees_with_cuobjdump() {
    let bench = Bench::new();
    for library in ["libcurand.so.10", "libcudadevrt.a"] {
        let path = cuda_13().join("lib").join(library).display().to_string();
        let listing = bench.nvidia("cuobjdump", &format!("-all -lelf -lptx {path}")).stdout();
        let theirs = listing.lines().filter_map(|line| line.split_once(".sm_"));
        let theirs: Vec<_> =
            theirs.map(|(_, end)| format!("sm_{}", end.replace('.', " "))).collect();
        assert!(theirs.len() > 5, "{listing}");
        assert_eq!(bench.images(&path, "arch format"), theirs);
    }
}

#[test]
fn the_table_has_totals_in_order_of_architecture() {
    let bench = Bench::new();
    for (arch, size) in [("sm_100", 1000), ("sm_90", 200), ("sm_80", 30)] {
        let text = format!(".version 8.0\n.target {arch}\n.entry _Z1ki(){{}}");
        bench.write(arch, format!("{text:size$}", size = size + 50));
    }
    let image = |arch| format!("--image=file={arch},arch={arch},kind=cuda");
    let images = ["sm_100", "sm_90", "sm_80", "sm_90"].map(image).join(" ");
    bench.offcc(&format!("packager -o package {images}")).ok();
    bench.write("plain.cpp", "");
    bench.clang(Llvm::V22, "-c plain.cpp");
    let expected = "\
package:
  #  UNIT  KIND  ARCH    FORMAT  STORED  SIZE  COMPRESSION
  1     1  cuda  sm_100  ptx       1050  1050  none
  2     1  cuda  sm_90   ptx        250   250  none
  3     1  cuda  sm_80   ptx         80    80  none
  4     2  cuda  sm_90   ptx        250   250  none

  ARCH    IMAGES  STORED  SIZE
  sm_80        1      80    80
  sm_90        2     500   500
  sm_100       1    1050  1050
  total        4    1630  1630

plain.o: no GPU code
";
    assert_eq!(bench.offcc("inspect package plain.o").ok().stdout(), expected);
    let totals = &expected[expected.find("  ARCH    IMAGES").unwrap()..];
    let summary = bench.offcc("inspect --summary package plain.o").ok().stdout();
    assert_eq!(summary, format!("package:\n{totals}"));
    let summary = bench.report("--summary package");
    assert!(summary["images"].is_null() && summary["totals"] == bench.report("package")["totals"]);
    bench.offcc("inspect --summary --kernels package").fails_with("cannot take --kernels");
    assert!(bench.offcc("inspect --kernels sm_80").ok().stdout().contains("none\n      k(int)\n"));
    let total = serde_json::json!({"arch": "sm_90", "images": 2, "stored_size": 500, "size": 500});
    assert_eq!(bench.report("package")["totals"][1], total);
    bench.offcc("inspect k.cu").fails_with("'k.cu': not an object, archive or GPU image");
}

//! `offcc packager` beside `clang-offload-packager` and `llvm-offload-binary`.

use offcc_testkit::Llvm;

use crate::Bench;

const HIP: &str = "-c -fgpu-rdc --offload-new-driver --offload-arch=gfx906,gfx90a:xnack+ k.hip";

fn tool(llvm: Llvm) -> &'static str {
    if llvm == Llvm::V19 { "clang-offload-packager" } else { "llvm-offload-binary" }
}

#[test]
fn clangs_own_calls_give_clangs_bytes() {
    for (llvm, subcommand) in [(Llvm::V19, "packager --llvm-version=19"), (Llvm::V22, "packager")] {
        for line in [
            HIP,
            "-c -fgpu-rdc --offload-new-driver --offload-arch=sm_80 k.cu",
            "-c -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80 k.cu",
            "-c -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu omp.cpp",
        ] {
            let bench = Bench::new();
            bench.write("omp.cpp", "void f() {\n#pragma omp target\n{}\n}");
            bench.replay(llvm, line, tool(llvm), subcommand);
        }
    }
}

#[test]
fn images_come_out_of_objects_bitcode_and_archives_as_with_llvm() {
    for llvm in Llvm::ALL {
        let bench = Bench::new();
        bench.clang(llvm, &format!("{HIP} -o elf.o"));
        bench.clang(llvm, &format!("{HIP} -flto -g -o lto.o"));
        bench.llvm(Llvm::V22, "llvm-ar", "rc lib.a elf.o lto.o");
        for (input, flag) in [("elf.o", ""), ("lto.o", ""), ("lib.a", ""), ("elf.o", "--archive")] {
            let line =
                |name| format!("{input} {flag} --image=file={name},kind=hip,arch=gfx90a:xnack+");
            bench.llvm(llvm, tool(llvm), &line("theirs"));
            let said = bench.offcc(&format!("packager {}", line("ours"))).ok().stderr();
            assert!(bench.read("ours") == bench.read("theirs"), "{llvm:?} {input} {flag}");
            assert_eq!(said.contains("several images match"), input == "lib.a");
        }
    }
}

#[test]
fn files_without_a_name_get_llvms() {
    let (theirs, ours) = (Bench::new(), Bench::new());
    for bench in [&theirs, &ours] {
        bench.write("a.s", "text");
        bench.offcc("packager -o p.bin --image=file=a.s,file=k.cu,triple=t,arch=x,kind=cuda").ok();
    }
    theirs.llvm(Llvm::V22, tool(Llvm::V22), "p.bin --image=kind=cuda");
    ours.offcc("packager p.bin --image=kind=cuda").ok();
    assert_eq!(ours.files(), theirs.files());
    ours.assert_same("p-t-x.0.s", "a.s");
}

#[test]
fn mistakes_are_named() {
    let bench = Bench::new();
    bench.offcc("packager -o p --image=triple=t").fails_with("each '--image' needs a 'file'");
    bench.offcc("packager -o p --image=file=absent").fails_with("cannot read 'absent'");
    bench.offcc("packager -o p k.cu").fails_with("expected either '-o'");
    assert!(!bench.path("p").exists());
    bench.offcc("packager -o p --image=file=k.cu,arch=x").ok();
    assert!(
        bench.offcc("packager p --image=file=q,arch=y").ok().stderr().contains("no image matches")
    );
}

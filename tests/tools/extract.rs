//! `offcc extract`.

use std::os::unix::fs::symlink;

use offcc_testkit::Llvm;

use crate::Bench;

#[test]
fn fatbin_images_equal_cuobjdumps_however_they_are_compressed() {
    for (flags, compression) in [
        ("--compress=false", "null"),
        ("--compress-all --compress-mode=speed", "lz4"),
        ("--compress-all --compress-mode=size", "zstd"),
    ] {
        let bench = Bench::new();
        bench.fatbin("in.fatbin", "elf:80 elf:100a ptx:90", flags);
        assert_eq!(bench.images("in.fatbin", "compression")[..2], [compression; 2]);
        let paths = bench.offcc("extract in.fatbin -o new/out").ok().stdout();
        assert_eq!(
            paths,
            "new/out/in.1.sm_80.cubin\nnew/out/in.2.sm_100a.cubin\nnew/out/in.3.sm_90.ptx\n"
        );
        bench.nvidia("cuobjdump", "-xelf all -xptx all in.fatbin");
        for (ours, theirs) in
            paths.lines().zip(["in.1.sm_80.cubin", "in.2.sm_100a.cubin", "in.1.sm_90.ptx"])
        {
            bench.assert_same(ours, theirs);
        }
        assert_eq!(bench.images("in.2.sm_100a.cubin", "arch"), ["sm_100a"]);
    }
}

#[test]
fn options_choose_images_of_a_compressed_bundle() {
    let bench = Bench::new();
    bench.clang(
        Llvm::V22,
        "-c -save-temps --offload-compress --offload-arch=gfx906,gfx90a:xnack+ k.hip",
    );
    for choice in
        ["--arch=gfx90a", "--arch=gfx90a:xnack+,sm_80", "--index=2 --kind=hip --format=hsaco"]
    {
        assert_eq!(
            bench.offcc(&format!("extract k.o {choice}")).ok().stdout(),
            "k.2.gfx90a:xnack+.hsaco\n"
        );
    }
    bench.assert_same("k.2.gfx90a:xnack+.hsaco", "k-hip-amdgcn-amd-amdhsa-gfx90a:xnack+.out");
    for choice in ["--arch=gfx90", "--kind=cuda", "--format=ptx", "--index=3"] {
        bench.offcc(&format!("extract k.o -o none {choice}")).fails_with("no such GPU image");
    }
    bench.offcc("extract k.o --format=exe").fails_with("invalid value 'exe' for '--format'");
    assert!(!bench.path("none").exists());
}

#[test]
fn nothing_is_written_outside_the_folder() {
    let bench = Bench::new();
    bench.write("kept", "kept");
    bench.write("out/p.1.x/marker", "");
    let image = "--image=file=k.cu,arch=x/../../escaped --image=file=k.cu,arch=y";
    bench.offcc(&format!("packager -o p {image}")).ok();
    symlink("../kept", bench.path("out/p.2.y.bin")).unwrap();
    bench.offcc("extract p -o out").ok();
    bench.offcc("packager p").ok();
    let made = ["out/p.1.x/marker", "out/p.1.x_.._.._escaped.bin", "out/p.2.y.bin", "p"];
    let expected = [&["k.cu", "k.hip", "kept"][..], &made, &["p--x_.._.._escaped.0.", "p--y.1."]];
    assert_eq!(bench.files(), expected.concat());
    assert_eq!(bench.read_text("kept"), "kept");
}

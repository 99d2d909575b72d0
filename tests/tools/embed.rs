//! `offcc embed` must give the object that Clang writes when it has the image from the start.

use offcc_testkit::{Finished, Llvm};

use crate::{Bench, HOST_CODE, KERNELS};

const CUDA: &str = "-x cuda -target-sdk-version=12.0 -fcuda-include-gpubinary ";
const CUDA_RDC: &str = "-x cuda -target-sdk-version=12.0 -fgpu-rdc -fcuda-include-gpubinary ";
const HIP: &str = "-x hip -fhip-new-launch-api -fcuda-include-gpubinary ";
const PACKAGE: &str =
    "-x hip -fhip-new-launch-api -fgpu-rdc --offload-new-driver -fembed-offload-object=";

fn with_source(source: &str) -> Bench {
    let bench = Bench::new();
    bench.write("source", source);
    bench.write("placeholder", "placeholder-5be0cd19137e2179");
    let mut rng = fastrand::Rng::with_seed(1);
    bench.write("image", (0..5003).map(|_| rng.u8(..)).collect::<Vec<_>>());
    bench
}

fn compile(bench: &Bench, llvm: Llvm, flags: &str, embedded: &str) {
    let action = if flags.contains("-emit-") { "" } else { "-emit-obj" };
    let common = format!("-cc1 {action} -w -fcxx-exceptions -fexceptions -cuid=1");
    bench.llvm(llvm, "clang", &format!("{common} {flags}{embedded} source -o {embedded}.o"));
}

fn embed(bench: &Bench) -> Finished {
    bench.offcc("embed --placeholder=placeholder --image=image -o ours.o placeholder.o")
}

#[track_caller]
fn assert_equals_clangs(bench: &Bench, llvm: Llvm, flags: &str) {
    compile(bench, llvm, flags, "placeholder");
    compile(bench, llvm, flags, "image");
    embed(bench).ok();
    assert!(bench.read("ours.o") == bench.read("image.o"), "{llvm:?} {flags}");
}

#[test]
fn every_section_host_and_layout_equals_clangs() {
    let bench = with_source(&[KERNELS, HOST_CODE].concat());
    let debug = "-debug-info-kind=standalone -dwarf-version=5";
    let flag_sets = [
        format!("{debug} --compress-debug-sections=zlib -fdata-sections -ffunction-sections"),
        format!("{debug} -split-dwarf-file k.dwo -split-dwarf-output k.dwo"),
        "-O2 -faddrsig -triple aarch64-linux-gnu".into(),
        "-triple powerpc64le-linux-gnu".into(),
        "-triple riscv64-linux-gnu -target-feature +relax".into(),
        "-triple s390x-linux-gnu".into(),
        "-triple i386-linux-gnu".into(),
    ];
    for llvm in Llvm::of_tier() {
        for (index, language) in [CUDA, CUDA_RDC, HIP, PACKAGE].into_iter().enumerate() {
            // Each language meets half of the flag sets, and the other half with the other release.
            for flags in flag_sets.iter().skip((index + llvm as usize) % 2).step_by(2) {
                assert_equals_clangs(&bench, llvm, &format!("{flags} {language}"));
                assert!(bench.read("ours.o").len() > bench.read("placeholder.o").len());
            }
        }
    }
}

#[test]
fn more_sections_than_the_header_can_count() {
    let variables: String = (0..66_000).map(|n| format!("int v{n};")).collect();
    let bench = with_source(&(variables + KERNELS));
    assert_equals_clangs(&bench, Llvm::V22, &format!("-fdata-sections {HIP}"));
    let line = "-type=o -targets=host-x86_64-pc-linux-gnu,hip-amdgcn-amd-amdhsa--gfx906 -inputs=ours.o,image";
    bench.offcc(&format!("bundler {line} -output=our-bundle.o")).ok();
    bench.llvm(Llvm::V22, "clang-offload-bundler", &format!("{line} -output=their-bundle.o"));
    bench.assert_same("our-bundle.o", "their-bundle.o");
}

#[test]
fn a_file_without_kernels_is_copied() {
    let bench = with_source(HOST_CODE);
    for language in [CUDA, HIP] {
        assert_equals_clangs(&bench, Llvm::V22, language);
        bench.assert_same("ours.o", "placeholder.o");
    }
}

#[test]
fn any_other_use_of_the_placeholder_is_refused() {
    let bench = with_source(KERNELS);
    for (flags, message) in [
        ("-fsanitize=address", "does not have a device section to itself"),
        ("-fembed-bitcode=all", "also holds itself as bitcode"),
        ("-flto=full -ffat-lto-objects", "also holds itself as bitcode"),
        ("-emit-llvm-bc", "expected an ELF file"),
        ("-triple x86_64-apple-darwin", "expected an ELF file"),
    ] {
        compile(&bench, Llvm::V22, &format!("{flags} {CUDA}"), "placeholder");
        embed(&bench).fails_with(message);
    }
    bench.write("source", format!("{KERNELS} auto text = \"{}\";", bench.read_text("placeholder")));
    compile(&bench, Llvm::V22, CUDA, "placeholder");
    embed(&bench).fails_with("occurs more than once");
    assert!(!bench.path("ours.o").exists());
}

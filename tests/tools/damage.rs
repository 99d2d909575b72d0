//! Real files, cut short and mutated: no panic, and no allocation that a header can inflate.

#[expect(unreachable_pub)]
#[path = "../../fuzz/src/lib.rs"]
mod readers;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic;

use fastrand::Rng;
use offcc_formats::Result;
use offcc_testkit::Llvm;

use crate::Bench;

type Reader = fn(&[u8]) -> Result<()>;

const MUTATIONS: u64 = 400;
/// The samples are a few kilobytes each.
const LARGEST_ALLOCATION: usize = 4 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Measuring;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

/// Also the seeds for fuzzing: `OFFCC_FUZZ_CORPUS` names a folder to copy them to.
fn samples(bench: &Bench) -> Vec<(&'static str, Reader)> {
    let hip = "--offload-arch=gfx906 -O1 k.hip";
    let cuda = "-c -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80 k.cu";
    bench.clang(Llvm::V22, &format!("-c -fgpu-rdc {hip} -o object.elf"));
    bench.clang(Llvm::V22, &format!("-c --offload-compress {hip} -o host.elf"));
    bench.clang(Llvm::V22, &format!("-c --offload-device-only {hip} -o plain.bundle"));
    bench.clang(
        Llvm::V19,
        &format!("-c --offload-device-only --offload-compress {hip} -o packed.bundle"),
    );
    bench.clang(Llvm::V19, &format!("{cuda} -flto -o host.bitcode"));
    bench.clang(Llvm::V19, &format!("{cuda} --offload-device-only -emit-llvm -o device.bitcode"));
    bench.fatbin("lz4.fatbin", "elf:80 ptx:80", "--compress-all --compress-mode=speed");
    bench.fatbin("zstd.fatbin", "elf:90a ptx:80", "--compress-mode=balance");
    bench
        .offcc("packager -o a.offload_binary --image=file=sm_80.ptx,file=lz4.fatbin,arch=sm_80")
        .ok();
    bench
        .offcc("bundler -type=i -targets=hip-a-b-c--d:e+ -input=sm_80.ptx -output=a.text_bundle")
        .ok();
    bench.write("a-name-too-long-for-its-header", "text");
    bench.llvm(Llvm::V22, "llvm-ar", "rc a.archive a-name-too-long-for-its-header host.elf");
    vec![
        ("object.elf", readers::elf),
        ("host.elf", readers::elf),
        ("plain.bundle", readers::bundle),
        ("packed.bundle", readers::bundle),
        ("host.bitcode", readers::bitcode),
        ("device.bitcode", readers::bitcode),
        ("lz4.fatbin", readers::fatbin),
        ("zstd.fatbin", readers::fatbin),
        ("a.offload_binary", readers::offload_binary),
        ("a.text_bundle", readers::text_bundle),
        ("a.archive", readers::archive),
    ]
}

/// Aims at the ends, where headers and tables are, with the values that break arithmetic.
fn mutated(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let reach = rng.choice([128, 1024, bytes.len()]).unwrap().min(bytes.len());
        let at = if rng.bool() { rng.usize(..reach) } else { bytes.len() - 1 - rng.usize(..reach) };
        let value =
            [0, 1, u64::MAX, 1 << rng.u32(..64), (1 << 31) - 1, rng.u64(..)][rng.usize(..6)];
        let width = 1 << rng.u32(..4);
        let field = bytes[at / width * width..].iter_mut().take(width);
        field.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
    }
    bytes
}

#[test]
fn damaged_files_are_errors_with_an_offset() {
    let bench = Bench::new();
    for (name, reader) in samples(&bench) {
        let original = bench.read(name);
        if let Some(folder) = std::env::var_os("OFFCC_FUZZ_CORPUS") {
            for target in [name.split_once('.').unwrap().1, "device_code"] {
                bench.write(
                    std::path::absolute(&folder).unwrap().join(target).join(name),
                    &original,
                );
            }
        }
        assert_eq!(reader(&original).and(readers::device_code(&original)), Ok(()), "{name}");
        for seed in 0..MUTATIONS {
            let mut rng = Rng::with_seed(seed);
            let is_cut = seed % 8 == 0;
            let cut = &original[..rng.usize(100..original.len() - 50)];
            let bytes = if is_cut { cut.to_vec() } else { mutated(&original, &mut rng) };
            LARGEST.set(0);
            let results = panic::catch_unwind(|| [reader(&bytes), readers::device_code(&bytes)]);
            let results = results.unwrap_or_else(|_| panic!("{name}, seed {seed}"));
            assert!(LARGEST.get() < LARGEST_ALLOCATION, "{name}, seed {seed}: {}", LARGEST.get());
            // Bitcode and archives can end after any whole part.
            let may_end = name.ends_with("bitcode") || name.ends_with("archive");
            assert!(results[0].is_err() || !is_cut || may_end, "{name} cut at {}", cut.len());
            let mut errors = results.iter().filter_map(|result| result.as_ref().err());
            assert!(
                errors.all(|error| error.offset() <= bytes.len() as u64),
                "{name}, seed {seed}"
            );
        }
    }
}

#[test]
fn the_message_has_the_file_the_member_and_the_offset_in_the_archive() {
    let bench = Bench::new();
    bench.clang(Llvm::V22, "-c --offload-compress --offload-arch=gfx906 k.hip");
    bench.llvm(Llvm::V22, "llvm-ar", "rc lib.a k.o");
    let mut bytes = bench.read("lib.a");
    let at = bytes.windows(4).position(|window| window == b"CCOB").unwrap();
    // The size once decompressed becomes an exabyte.
    bytes[at + 23] = 0x10;
    bench.write("lib.a", bytes);
    for tool in ["inspect", "extract"] {
        let message = format!("'lib.a(k.o)': offset {:#x}: ", at + 32);
        bench.offcc(&format!("{tool} lib.a")).fails_with(&message).fails_with("cannot expand to");
    }
}

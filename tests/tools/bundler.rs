//! `offcc bundler` beside `clang-offload-bundler`.

use offcc_testkit::{Finished, Llvm, program};

use crate::{Bench, HOST_CODE, OFFCC};

const BUNDLER: &str = "clang-offload-bundler";
const HOST: &str = "host-x86_64-pc-linux-gnu";
const GFX906: &str = "hip-amdgcn-amd-amdhsa--gfx906";
const GFX90A: &str = "hip-amdgcn-amd-amdhsa--gfx90a";

fn with_payloads() -> (Bench, String) {
    let bench = Bench::new();
    bench.write("host", "host\n");
    bench.write("a", "first CCOB\r\n".repeat(500));
    bench.write("b", b"second\0\xff");
    (bench, format!("-targets={HOST},{GFX906},{GFX90A}"))
}

#[test]
fn clangs_own_calls_give_clangs_bytes() {
    for llvm in Llvm::of_tier() {
        for mode in
            ["-c", "-c -fgpu-rdc", "-E -o k.ii", "-S --offload-device-only --gpu-bundle-output"]
        {
            let line = format!("--offload-arch=gfx90a:xnack-,gfx1100 {mode} k.hip");
            Bench::new().replay(llvm, &line, BUNDLER, "bundler");
        }
    }
}

#[test]
fn each_type_crosses_both_ways() {
    let (bench, targets) = with_payloads();
    for llvm in Llvm::ALL {
        for form in ["i", "d", "ll", "o -bundle-align=4096", "bc", "bc -compress", "s -compress"] {
            let common = format!("-type={form} {targets}");
            let pack = |name| format!("{common} -input=host -input=a -input=b -output={name}");
            bench.llvm(llvm, BUNDLER, &pack("theirs"));
            bench.offcc(&format!("bundler {}", pack("ours"))).ok();
            if !form.contains("compress") {
                bench.assert_same("ours", "theirs");
            }
            bench.offcc(&format!("bundler -unbundle {common} -inputs=theirs -outputs=1,2,3")).ok();
            bench.llvm(llvm, BUNDLER, &format!("-unbundle {common} -inputs=ours -outputs=4,5,6"));
            for (output, input) in (1..=6).zip(["host", "a", "b"].iter().cycle()) {
                bench.assert_same(&output.to_string(), input);
            }
            let listed = bench.offcc(&format!("bundler --list --type {form} --input theirs")).ok();
            assert_eq!(listed.stdout(), format!("{HOST}-\n{GFX906}\n{GFX90A}\n"));
        }
    }
}

#[test]
fn the_compressed_version_is_2_unless_asked() {
    let (bench, targets) = with_payloads();
    let line = format!("-type=bc -compress {targets} -inputs=host,a,b");
    let run = |version: &str| {
        let mut command = bench.command(OFFCC);
        command.env("COMPRESSED_BUNDLE_FORMAT_VERSION", version);
        Finished::of(command.args(format!("bundler {line} -output=ours").split(' ')))
    };
    for (version, llvm, hash) in [("", Llvm::V19, 12..24), ("3", Llvm::V22, 16..32)] {
        run(version).ok();
        bench.llvm(llvm, BUNDLER, &format!("{line} -output=theirs"));
        let (ours, theirs) = (bench.read("ours"), bench.read("theirs"));
        assert_eq!((&ours[..8], &ours[hash.clone()]), (&theirs[..8], &theirs[hash]));
        bench.llvm(
            llvm,
            BUNDLER,
            &format!("-unbundle -type=bc -targets={GFX906} -input=ours -output=1"),
        );
        bench.assert_same("1", "a");
    }
    run("4").fails_with("invalid COMPRESSED_BUNDLE_FORMAT_VERSION '4'");
}

#[test]
fn objects_equal_llvms_bundled_and_unbundled() {
    let (bench, targets) = with_payloads();
    bench.write("host.cpp", HOST_CODE);
    for (llvm, flags) in [
        (Llvm::V19, "-O2 -g -gz -ffunction-sections"),
        (Llvm::V22, "-O2 -g -gz -ffunction-sections"),
        (Llvm::V22, "--target=s390x-linux-gnu"),
        (Llvm::V22, "--target=i386-linux-gnu"),
        (Llvm::V22, "-shared -fPIC"),
    ] {
        let mode = if flags.contains("-shared") { "" } else { "-c" };
        bench.llvm(llvm, "clang++", &format!("{mode} {flags} host.cpp -o host.o"));
        let pack =
            |name| format!("-type=o {targets} -input=host.o -input=a -input=b -output={name}");
        bench.llvm(llvm, BUNDLER, &pack("theirs.o"));
        bench.offcc(&format!("bundler {}", pack("ours.o"))).ok();
        assert!(bench.read("ours.o") == bench.read("theirs.o"), "{llvm:?} {flags}");
        let unpack =
            |name| format!("-unbundle -type=o {targets} -input=ours.o -outputs={name},1,2");
        bench.llvm(llvm, BUNDLER, &unpack("their-host.o"));
        bench.offcc(&format!("bundler {}", unpack("our-host.o"))).ok();
        bench.assert_same("our-host.o", "their-host.o");
        bench.assert_same("2", "b");
    }
}

#[test]
fn a_host_object_still_links_when_the_entries_were_not_its_last_sections() {
    let (bench, targets) = with_payloads();
    bench.write("host.cpp", HOST_CODE);
    bench.write("main.cpp", "extern \"C\" int answer(); int main() { return answer() != 42; }");
    bench.llvm(Llvm::V22, "clang++", "-c host.cpp main.cpp");
    bench.offcc(&format!("bundler -type=o {targets} -inputs=main.o,a,b -output=fat.o")).ok();
    for linker in [program("ld"), Llvm::V22.tool("ld.lld")] {
        bench.line(linker, "-r fat.o host.o -o merged.o").ok();
        bench
            .offcc(&format!("bundler -unbundle -type=o {targets} -input=merged.o -outputs=h.o,1,2"))
            .ok();
        bench.assert_same("1", "a");
        assert_eq!(bench.offcc("bundler -list -type=o -input=h.o").ok().stdout(), "");
        bench.llvm(Llvm::V22, "clang++", "h.o -o program");
        bench.line(bench.path("program"), "").ok();
    }
}

#[test]
fn archives_unbundle_as_with_llvm() {
    for llvm in Llvm::of_tier() {
        let bench = Bench::new();
        bench.write("plain.cpp", "int plain;");
        bench.write("sub/v.hip", "__attribute__((device)) int variable = 1;");
        bench.clang(llvm, "-c plain.cpp");
        bench.clang(llvm, "-c -fgpu-rdc --offload-arch=gfx906,gfx90a k.hip");
        bench.clang(llvm, "-c -fgpu-rdc --offload-arch=gfx90a:xnack+ sub/v.hip -o sub/v.o");
        bench.llvm(Llvm::V22, "llvm-ar", "rc full.a k.o plain.o sub/v.o");
        bench.llvm(Llvm::V22, "llvm-ar", "rcT sub/thin.a k.o plain.o sub/v.o");
        let targets = format!("-targets={GFX906},{GFX90A}:xnack+,hip-amdgcn-amd-amdhsa--gfx908");
        for archive in ["full.a", "sub/thin.a"] {
            let line = format!("-unbundle -type=a -check-input-archive {targets} -input={archive}");
            bench
                .offcc(&format!("bundler {line} -outputs=1,2,3"))
                .fails_with("no code for hip-amdgcn-amd-amdhsa--gfx908");
            bench.offcc(&format!("bundler {line} -allow-missing-bundles -outputs=1,2,3")).ok();
            bench.llvm(llvm, BUNDLER, &format!("{line} -allow-missing-bundles -outputs=4,5,6"));
            for (ours, theirs) in [("1", "4"), ("2", "5"), ("3", "6")] {
                bench.assert_same(ours, theirs);
            }
        }
    }
}

#[test]
fn requests_match_entries_as_with_llvm() {
    let (bench, _) = with_payloads();
    let stored = format!("-targets={HOST},{GFX906},{GFX90A}:xnack+");
    bench.offcc(&format!("bundler -type=bc {stored} -inputs=host,a,b -output=bundle")).ok();
    for (request, expected) in [
        ("hipv4-amdgcn-amd-amdhsa--gfx906:sramecc-:xnack+", "a"),
        ("hip-amdgcn-amd-amdhsa--gfx90a:xnack+:sramecc+", "b"),
        ("hip-amdgcn-amd-amdhsa--gfx90a", ""),
        ("hip-amdgcn-amd-amdhsa--gfx90a:xnack-", ""),
        ("hip-amdgcn-amd-amdpal--gfx906", ""),
        ("openmp-amdgcn-amd-amdhsa--gfx906", ""),
        ("openmp-amdgcn-amd-amdhsa--gfx906 -hip-openmp-compatible", "a"),
    ] {
        let line =
            format!("-unbundle -type=bc -allow-missing-bundles -input=bundle -targets={request}");
        bench.offcc(&format!("bundler {line} -output=ours")).ok();
        bench.llvm(Llvm::V22, BUNDLER, &format!("{line} -output=theirs"));
        bench.assert_same("ours", "theirs");
        bench.assert_same("ours", if expected.is_empty() { "/dev/null" } else { expected });
    }
}

#[test]
fn a_file_that_is_no_bundle_is_the_hosts() {
    let (bench, targets) = with_payloads();
    let line = format!("bundler -unbundle -type=o {targets} -input=a -outputs=1,2,3");
    bench.offcc(&line).fails_with("'a': no code for host-");
    assert!(!bench.path("1").exists());
    bench.offcc(&format!("{line} -allow-missing-bundles")).ok();
    bench.assert_same("1", "a");
    assert_eq!([bench.read("2"), bench.read("3")], [b""; 2]);
}

#[test]
fn an_architecture_newer_than_any_tool_is_kept() {
    let (bench, _) = with_payloads();
    let targets =
        "-targets=hip-amdgcn-amd-amdhsa-gfx9998,hip-amdgcn-amd-amdhsa-unknown-gfx9999:new+";
    bench.offcc(&format!("bundler -type=bc {targets} -inputs=a,b -output=bundle")).ok();
    assert_eq!(bench.images("bundle", "arch"), ["gfx9998", "gfx9999:new+"]);
    bench.offcc(&format!("bundler -unbundle -type=bc {targets} -input=bundle -outputs=1,2")).ok();
    bench.assert_same("2", "b");
}

#[test]
fn bad_command_lines_name_the_cause() {
    let (bench, _) = with_payloads();
    let before = bench.files();
    for (line, message) in [
        (format!("-type=x -targets={HOST} -input=a"), "invalid value 'x' for '--type'"),
        (format!("-type=a -targets={HOST} -input=a"), "archives can only be unbundled"),
        (format!("-type=o -targets={HOST},{GFX906} -input=a"), "each of 2 targets, got 1"),
        (format!("-type=o -targets={GFX906},{GFX906} -inputs=a,b"), "duplicate target"),
        (
            format!("-type=o -targets={GFX90A},{GFX90A}:xnack+ -inputs=a,b"),
            "conflicting target IDs",
        ),
        (format!("-type=o -targets={GFX90A}:xnack -input=a"), "invalid target ID 'gfx90a:xnack'"),
        (format!("-type=o -targets={HOST} -input=a -inputs=b"), "cannot be used together"),
        (format!("-type=o -targets={HOST} -input=absent"), "cannot read 'absent'"),
        (format!("-type=o -targets={HOST} -input=a -bundle-align=-1"), "invalid value '-1'"),
        (
            "-type=o -targets=cuda-nvptx64-nvidia-cuda -input=a".into(),
            "unknown offloading kind 'cuda'",
        ),
        ("-type=o -targets=openmp-x86_64-pc-linux-gnu -input=a".into(), "expected one host target"),
        ("-type=o -frobnicate".into(), "unknown argument: '-frobnicate'"),
        ("-type".into(), "argument to '--type' is missing"),
    ] {
        bench.offcc(&format!("bundler -output=out {line}")).fails_with(message);
    }
    assert_eq!(bench.files(), before);
}

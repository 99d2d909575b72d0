//! What all the tools share: names, streams, response files and whole outputs.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use offcc_testkit::Finished;

use crate::{Bench, KERNELS, OFFCC};

const ONE_TARGET: &str = "-type=bc -targets=hip-amdgcn-amd-amdhsa--gfx906";

#[test]
fn each_tool_has_help_and_answers_to_llvms_name() {
    let bench = Bench::new();
    for tool in ["bundler", "packager", "embed", "inspect", "extract"] {
        let help = bench.offcc(&format!("{tool} --help")).ok().stdout();
        assert!(help.starts_with(&format!("Usage: offcc {tool} ")), "{help}");
    }
    for (name, tool) in [
        ("clang-offload-bundler", "bundler"),
        ("clang-offload-packager", "packager"),
        ("llvm-offload-binary", "packager"),
    ] {
        symlink(OFFCC, bench.path(name)).unwrap();
        let help = bench.line(bench.path(name), "-help").ok().stdout();
        assert!(help.starts_with(&format!("Usage: offcc {tool} ")), "{help}");
    }
}

#[test]
fn streams_devices_and_links() {
    let bench = Bench::new();
    let mut command = bench.command(OFFCC);
    command.args(format!("bundler {ONE_TARGET} -input=- -output=-").split(' '));
    bench.write(
        "bundle",
        Finished::of(command.stdin(File::open(bench.path("k.cu")).unwrap())).ok().output.stdout,
    );
    let unbundle =
        |to| bench.offcc(&format!("bundler -unbundle {ONE_TARGET} -input=bundle -output={to}"));
    assert_eq!(unbundle("/dev/stdout").ok().stdout(), KERNELS);
    unbundle("/dev/null").ok();
    assert!(!fs::metadata("/dev/null").unwrap().is_file());
    unbundle("/dev/full").fails_with("cannot write '/dev/full': No space left");

    // The output is the input, through a link.
    symlink("bundle", bench.path("link")).unwrap();
    unbundle("link").ok();
    assert!(bench.path("link").is_symlink());
    bench.assert_same("bundle", "k.cu");
}

#[test]
fn response_files_and_odd_names() {
    let bench = Bench::new();
    let name = OsStr::from_bytes(b"a \xff.bc");
    bench.write(name, "payload");
    let lines =
        [b"\xef\xbb\xbf-o\r\n\"p \xfe\"\r\n'--image=arch=x,file=", name.as_bytes(), b"'\r\n"];
    bench.write("args", lines.concat());
    bench.offcc("packager @args").ok();
    let extracted = bench.run(OFFCC, [OsStr::new("extract"), OsStr::from_bytes(b"p \xfe")]).ok();
    assert_eq!(extracted.output.stdout, b"p \xfe.1.x.bin\n");
    assert_eq!(bench.read(OsStr::from_bytes(b"p \xfe.1.x.bin")), b"payload");
}

#[test]
fn outputs_appear_together_or_not_at_all() {
    let bench = Bench::new();
    let targets = format!("{ONE_TARGET},hip-amdgcn-amd-amdhsa--gfx908");
    bench.offcc(&format!("bundler {targets} -inputs=k.cu,k.hip -output=bundle")).ok();
    bench.write("old", "old");
    let line = format!("bundler -unbundle {targets} -input=bundle -outputs=old,absent/new");
    bench.offcc(&line).fails_with("cannot write 'absent/new'");
    assert_eq!(bench.read_text("old"), "old");
    assert_eq!(bench.files(), ["bundle", "k.cu", "k.hip", "old"]);
}

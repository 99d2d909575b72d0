//! The spellings that offcc's own subcommands accept. Scripts rely on them, and clap alone would
//! refuse most.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::{Bench, OFFCC};

/// A sandbox in which the file `p` holds two images.
fn with_package() -> Bench {
    let bench = Bench::new();
    bench.ptx("sm_80");
    bench.ptx("sm_90");
    let image =
        |sm| format!("--image=file={sm}.ptx,arch={sm},kind=cuda,triple=nvptx64-nvidia-cuda");
    bench.offcc(&format!("packager -o p {} {}", image("sm_80"), image("sm_90"))).ok();
    bench
}

#[test]
fn all_spellings_of_a_command_print_the_same() {
    let bench = with_package();
    bench.write("args", "-json 'p'\n");
    let groups: [&[&str]; 6] = [
        &["inspect p", "inspect --json=false p", "inspect -json p -json=0", "inspect -- p"],
        &["inspect --json p", "inspect p -json", "inspect --json=TRUE p", "inspect @args"],
        &[
            "inspect --require=sm_80,sm_90 --json p",
            "inspect -require sm_80 -json -require sm_90 p",
        ],
        &["extract p -o=-d", "extract -o -d p", "extract --o x --o=-d p"],
        &["extract p --index=2", "extract p -o= -index 2", "extract -arch sm_90 -kind=cuda,hip p"],
        &["extract p", "extract p -index 1 -index 2"],
    ];
    let mut seen = Vec::new();
    for lines in groups {
        let expected = bench.offcc(lines[0]).ok().stdout();
        for line in &lines[1..] {
            assert_eq!(bench.offcc(line).ok().stdout(), expected, "{line}");
        }
        assert!(!seen.contains(&expected), "the flags of `{}` have no effect", lines[0]);
        seen.push(expected);
    }
}

#[test]
fn a_file_may_look_like_a_flag_or_not_be_utf_8() {
    let bench = with_package();
    for name in [&b"--json"[..], b"--", b"\xff"].map(OsStr::from_bytes) {
        fs::copy(bench.path("p"), bench.path(name)).unwrap();
        let table = bench.run(OFFCC, ["inspect".as_ref(), "--".as_ref(), name]).ok().stdout();
        assert!(table.starts_with(&format!("{}:\n", name.display())), "{table}");
        bench.run(OFFCC, ["report".as_ref(), name]).fails_with("cannot read the trace");
    }
    let folder = OsStr::from_bytes(b"-o=\xfe");
    let paths = bench.run(OFFCC, ["extract".as_ref(), "p".as_ref(), folder]).ok().output.stdout;
    assert!(paths.starts_with(b"\xfe/p.1."));
}

#[test]
fn help_and_version_come_before_any_check() {
    let bench = Bench::new();
    for tool in ["inspect", "extract", "embed", "bundler", "packager"] {
        let help = bench.offcc(&format!("{tool} --help")).ok().stdout();
        for args in ["-h", "--h", "-help-list", "--help-hidden", "a b -help --bogus"] {
            assert_eq!(bench.offcc(&format!("{tool} {args}")).ok().stdout(), help);
        }
        for args in ["--version", "a b -version"] {
            let version = bench.offcc(&format!("{tool} {args}")).ok().stdout();
            assert_eq!(version, concat!("offcc ", env!("CARGO_PKG_VERSION"), "\n"));
        }
    }
    for line in ["doctor -h", "report -h", "cache -h", "cache explain -h", "cache bogus --help"] {
        let usage = format!("Usage: offcc {} ", line.split(' ').next().unwrap());
        assert!(bench.offcc(line).ok().stdout().starts_with(&usage), "{line}");
    }
}

#[test]
fn a_usage_error_names_its_cause_and_exits_with_1() {
    let bench = with_package();
    for (line, cause) in [
        ("inspect", "<FILE>"),
        ("inspect p --bogus", "unknown argument: '--bogus'"),
        ("inspect --FILE=p", "unknown argument: '--FILE=p'"),
        ("inspect p --json=maybe", "invalid value 'maybe' for '--json'"),
        ("extract p -o", "argument to '-o' is missing"),
        ("extract p extra", "'extra'"),
        ("embed p -image=p -o q", "--placeholder"),
        ("bundler -list -input=p", "--type"),
        ("cache", "stats, trim, clean, explain"),
        ("cache bogus", "'bogus'"),
        ("cache clean --json", "'--json'"),
        ("cache explain", "<ARGS>"),
    ] {
        let finished = bench.offcc(line).fails_with(cause);
        assert_eq!(finished.output.status.code(), Some(1), "{line}");
        assert!(finished.stderr().starts_with("offcc: error: ") && finished.stdout().is_empty());
    }
}

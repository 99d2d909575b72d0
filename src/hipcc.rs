//! `offcc hipcc`: hipcc's command line and variables, in front of the same driver.

mod installed;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offcc_options::{Hipcc, Invocation, expand_response_files};
use offcc_toolchain::{Clang, DeviceLibraries, Hip};

use crate::clang::ClangDriver;
use crate::execute::Goal;
use crate::outer_cache;
pub(crate) use installed::InstalledHipcc;

/// The device of AMD's kernel driver, without which there is no GPU to ask about.
const AMD_DRIVER: &str = "/dev/kfd";

const HELP: &str = "\
Usage: offcc hipcc ARGS

Takes hipcc's command line: Clang's, with -O3 by default and .cpp and .cu files as HIP.

Flags:
  --amdgpu-target=ARCHS  the same as --offload-arch
  --genco                write only the device code, for hipModuleLoad
  --hipcc-no-func-supp   inline every device function
  --hipcc-verbose=N      print the command (1), the paths (2) and the arguments (4)
  --cxxflags, --ldflags  print the flags that a compile or a link gets
  --short-version        print HIP's version

Environment:
  HCC_AMDGPU_TARGET           the architectures for a command that names none
  HIPCC_COMPILE_FLAGS_APPEND  flags that go last in every compile
  HIPCC_LINK_FLAGS_APPEND     flags that go last in every link
  HIPCC_VERBOSE               the same as --hipcc-verbose
  HIP_COMPILE_CXX_AS_HIP=0    only .hip files are HIP
  HIP_LIB_PATH                a library folder for every link
";

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    if matches!(args, [only] if only == "--help" || only == "-h") {
        return Ok(io::stdout().write_all(HELP.as_bytes())?);
    }
    // sccache learns what a compiler is by preprocessing a C file.
    let offloads = || args.last().is_none_or(|last| !last.as_encoded_bytes().ends_with(b".c"));
    if outer_cache::intercept(args, false, offloads)? {
        return Ok(());
    }
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    ensure!(
        variable("HIP_PLATFORM").is_none_or(|name| name == "amd" || name == "hcc"),
        "HIP_PLATFORM must be 'amd'; offcc does not drive nvcc"
    );
    let (clang, _) = Clang::search(true)?;
    let words = expand_response_files(args)?;
    let native = || Path::new(AMD_DRIVER).exists().then(|| "native".into());
    let hipcc = Hipcc {
        default_archs: variable("HCC_AMDGPU_TARGET").or_else(native).unwrap_or_default(),
        compile_flags: variable("HIPCC_COMPILE_FLAGS_APPEND").unwrap_or_default(),
        link_flags: variable("HIPCC_LINK_FLAGS_APPEND").unwrap_or_default(),
        library_dir: variable("HIP_LIB_PATH"),
        compiles_cxx_as_hip: variable("HIP_COMPILE_CXX_AS_HIP").is_none_or(|value| value != "0"),
        hcc_compat_mode: variable("HIP_CLANG_HCC_COMPAT_MODE").is_some_and(|value| value == "1"),
        verbosity: variable("HIPCC_VERBOSE"),
    };
    let command = hipcc.translate(&words)?;
    let compiler = ClangDriver::new(clang, true);
    if command.verbosity & 2 != 0 {
        print_paths(&command.words, &compiler.clang)?;
    }
    if command.verbosity & 4 != 0 {
        print_words("hipcc-args: ", args)?;
    }
    if command.verbosity & 1 != 0 {
        let program = [compiler.clang.path().into()];
        print_words("hipcc-cmd: ", &[&program, &compiler.mode[..], &command.words].concat())?;
    }
    if words.iter().any(|word| word == "--short-version") {
        let version = hip_version(&command.words, &compiler.clang)?;
        let version = version.context("cannot find HIP; run 'offcc doctor'")?;
        return Ok(writeln!(io::stdout(), "{version}")?);
    }
    if words.iter().any(|word| word == "--version")
        && let Some(version) = hip_version(&command.words, &compiler.clang)?
    {
        writeln!(io::stdout(), "HIP version: {version}")?;
    }
    match command.printed_flags {
        Some(flags) => print_words("", &flags),
        None => compiler.run(Goal::Build, &command.words),
    }
}

fn hip_version(words: &[OsString], clang: &Clang) -> Result<Option<String>> {
    let flags = clang.sdk_flags(&Invocation::parse(words, true)?);
    let version = Hip::find(&flags, clang).and_then(|hip| hip.version());
    Ok(version.map(|[major, minor, patch]| format!("{major}.{minor}.{patch}")))
}

/// Under the names that hipcc prints them with.
fn print_paths(words: &[OsString], clang: &Clang) -> Result<()> {
    let flags = clang.sdk_flags(&Invocation::parse(words, true)?);
    let paths = [
        ("HIP_PATH=", Hip::find(&flags, clang).map(|hip| hip.root)),
        ("HIP_CLANG_PATH=", clang.path().parent().map(Path::to_owned)),
        ("DEVICE_LIB_PATH=", DeviceLibraries::find(&flags, clang).map(|it| it.dir)),
    ];
    (paths.into_iter())
        .try_for_each(|(name, path)| print_words(name, &[path.unwrap_or_default().into()]))
}

fn print_words(title: &str, words: &[OsString]) -> Result<()> {
    let line = words.join(OsStr::new(" "));
    Ok(io::stdout().write_all(&[title.as_bytes(), line.as_encoded_bytes(), b"\n"].concat())?)
}

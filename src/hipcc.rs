//! `offcc hipcc`: hipcc's command line and variables, in front of the same driver.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offcc_options::{Hipcc, Invocation, expand_response_files};
use offcc_toolchain::{Clang, Hip};

use crate::compiler::Compiler;
use crate::driver;

/// The device of AMD's kernel driver, without which there is no GPU to ask about.
const AMD_DRIVER: &str = "/dev/kfd";

const HELP: &str = "\
Usage: offcc hipcc ARGS

Takes hipcc's command line: Clang's, with -O3 by default and .cpp and .cu files as HIP.

Flags:
  --amdgpu-target=ARCHS  the same as --offload-arch
  --genco                write only the device code, for hipModuleLoad
  --hipcc-func-supp      do not inline every device function
  --short-version        print HIP's version

Environment:
  HCC_AMDGPU_TARGET           the architectures for a command that names none
  HIPCC_COMPILE_FLAGS_APPEND  flags for every compile
  HIPCC_LINK_FLAGS_APPEND     flags for every link
  HIP_COMPILE_CXX_AS_HIP=0    only .hip files are HIP
";

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    if matches!(args, [only] if only == "--help" || only == "-h") {
        return Ok(io::stdout().write_all(HELP.as_bytes())?);
    }
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    ensure!(
        variable("HIP_PLATFORM").is_none_or(|name| name == "amd" || name == "hcc"),
        "HIP_PLATFORM must be 'amd'; offcc does not drive nvcc"
    );
    let (clang, _) = Clang::search(true)?;
    let words = expand_response_files(args)?;
    if words.iter().any(|word| word == "--short-version") {
        let version =
            hip_version(&words, &clang)?.context("cannot find HIP; run 'offcc doctor'")?;
        return Ok(writeln!(io::stdout(), "{version}")?);
    }
    if words.iter().any(|word| word == "--version")
        && let Some(version) = hip_version(&words, &clang)?
    {
        writeln!(io::stdout(), "HIP version: {version}")?;
    }
    let native = || Path::new(AMD_DRIVER).exists().then(|| "native".into());
    let hipcc = Hipcc {
        default_archs: variable("HCC_AMDGPU_TARGET").or_else(native).unwrap_or_default(),
        compile_flags: variable("HIPCC_COMPILE_FLAGS_APPEND").unwrap_or_default(),
        link_flags: variable("HIPCC_LINK_FLAGS_APPEND").unwrap_or_default(),
        compiles_cxx_as_hip: variable("HIP_COMPILE_CXX_AS_HIP").is_none_or(|value| value != "0"),
    };
    driver::run(&Compiler::default_one(clang, true), &hipcc.translate(&words)?)
}

fn hip_version(words: &[OsString], clang: &Clang) -> Result<Option<String>> {
    let flags = clang.sdk_flags(&Invocation::parse(words, true)?);
    let version = Hip::find(&flags, clang).and_then(|hip| hip.version());
    Ok(version.map(|[major, minor, patch]| format!("{major}.{minor}.{patch}")))
}

//! The command line of `offcc link-wrapper`, which is that of `clang-linker-wrapper`.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use offcc_formats::TargetId;
use offcc_options::{expand_response_files, joined, split_once};

use crate::host_line::Linker;
use crate::target::Target;

/// What `offcc link-wrapper --help` prints.
pub const HELP: &str = "\
Links the device code in a host link's inputs, registers it, and runs the host linker.

Usage: offcc link-wrapper [OPTIONS] --linker-path=LINKER LINKER-ARGUMENTS...

Options of clang-linker-wrapper:
  --linker-path=PATH              The host linker, or an archiver
  --host-triple=TRIPLE            The host's target
  --cuda-path=DIR                 The CUDA installation
  --device-linker=[TRIPLE=]ARG    Pass ARG to the device linker
  --device-compiler=[TRIPLE=]ARG  A Clang flag for the device link
  --should-extract=ARCH           Link ARCH if the inputs have it
  --opt-level=O2, --device-debug, --ptxas-arg=ARG, --offload-opt=ARG, -mllvm ARG,
  --bitcode-library=KIND-TRIPLE-ARCH=FILE
                                  Device link_tools, as Clang 19 passes them
  --embed-bitcode                 Embed linked bitcode for OpenMP's JIT
  --emit-fatbin-only              Write the fat binary to -o and run no host link
  --compress, --compression-level=N
                                  Compress HIP fat binaries
  --save-temps                    Keep intermediate files
  --wrapper-jobs=N                Run at most N jobs at once
  --wrapper-verbose               Print each command

Options of offcc:
  --clang-path=PATH               The Clang to ask for link_tools (default: the one that ran this)
  --driver-arg=ARG                A flag of the user's link command; may be repeated
  --require-arch=ARCH             Fail unless the output has ARCH; may be repeated

Every other argument goes to the host linker.
";

/// Flags of `clang-linker-wrapper` for debugging it, which Clang never passes.
const UNSUPPORTED: [&str; 7] = [
    "--builtin-bitcode",
    "--clang-backend",
    "--dry-run",
    "--override-image",
    "--print-wrapped-module",
    "--wrapper-time-trace",
    "--wrapper-time-trace-granularity",
];

/// One link.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub(crate) linker: PathBuf,
    pub(crate) linker_args: Vec<OsString>,
    pub(crate) clang: Option<PathBuf>,
    pub(crate) driver_args: Vec<OsString>,
    /// The architectures of `--require-arch`.
    pub(crate) required: Vec<TargetId>,
    /// The architectures of `--should-extract`.
    pub(crate) preferred: Vec<TargetId>,
    pub(crate) fatbin_only: bool,
    pub(crate) flags: DeviceFlags,
    jobs: Option<NonZeroUsize>,
    verbose: bool,
}

/// What Clang's driver tells `clang-linker-wrapper` about the device link.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DeviceFlags {
    pub(crate) host_triple: Option<String>,
    pub(crate) cuda_path: Option<OsString>,
    /// Each is `ARG` or `TRIPLE=ARG`.
    pub(crate) linker: Vec<OsString>,
    /// Each is `ARG` or `TRIPLE=ARG`.
    pub(crate) compiler: Vec<OsString>,
    pub(crate) llvm: Vec<OsString>,
    pub(crate) ptxas: Vec<OsString>,
    /// Each is `KIND-TRIPLE-ARCH=FILE`.
    bitcode_libraries: Vec<OsString>,
    pub(crate) opt_level: Option<String>,
    pub(crate) debug: bool,
    pub(crate) embed_bitcode: bool,
    /// The compression flags, as `offcc bundler` spells them.
    pub(crate) compression: Vec<OsString>,
    pub(crate) save_temps: bool,
}

impl DeviceFlags {
    pub(crate) fn has_only_host_triple(&self) -> bool {
        *self == Self { host_triple: self.host_triple.clone(), ..Self::default() }
    }

    /// The files that `--bitcode-library` names for `target`.
    pub(crate) fn bitcode_libraries(&self, target: &Target) -> impl Iterator<Item = &OsStr> {
        let suffix = format!("-{}-{}", target.triple, target.id);
        let libraries = self.bitcode_libraries.iter().filter_map(|it| split_once(it, b'='));
        libraries.filter(move |(id, _)| id.as_bytes().ends_with(suffix.as_bytes())).map(|it| it.1)
    }
}

impl Request {
    /// Reads the arguments that follow `offcc link-wrapper`.
    pub fn parse(args: &[OsString]) -> Result<Self> {
        let mut request = Self::default();
        let mut args = expand_response_files(args)?.into_iter();
        while let Some(arg) = args.next() {
            if arg == "-mllvm" && !request.belongs_to_lld() {
                let value = args.next().context("argument to '-mllvm' is missing")?;
                request.flags.llvm.push(value);
            } else if !request.take(&arg)? {
                request.linker_args.push(arg);
            }
        }
        ensure!(
            request.fatbin_only || !request.linker.as_os_str().is_empty(),
            "no host linker; name it with '--linker-path='"
        );
        Ok(request)
    }

    /// The limit that `--wrapper-jobs` sets.
    pub fn max_jobs(&self) -> Option<NonZeroUsize> {
        self.jobs
    }

    /// Whether each command should be printed.
    pub fn verbose(&self) -> bool {
        self.verbose
    }

    /// Whether `-mllvm` and `--save-temps` at this point are meant for lld, which has both too.
    /// Clang puts those for the wrapper before `--linker-path`, when no linker is known yet.
    fn belongs_to_lld(&self) -> bool {
        Linker::at(&self.linker) == Linker::Lld
    }

    /// Applies `arg` if it is a wrapper flag. Returns false if it must be passed to the host
    /// linker.
    fn take(&mut self, arg: &OsStr) -> Result<bool> {
        let (name, value) = match split_once(arg, b'=') {
            Some((name, value)) => (name, Some(value)),
            None => (arg, None),
        };
        match (name.to_str().unwrap_or_default(), value) {
            (name, _) if UNSUPPORTED.contains(&name) => bail!("unsupported option '{name}'"),
            (name, Some(value)) => return self.take_value(name, value),
            ("--", _) => {}
            ("--emit-fatbin-only", _) => self.fatbin_only = true,
            ("--wrapper-verbose", _) => self.verbose = true,
            ("--device-debug", _) => self.flags.debug = true,
            ("--embed-bitcode", _) => self.flags.embed_bitcode = true,
            ("--compress" | "-compress", _) => self.flags.compression.push("-compress".into()),
            ("--save-temps", _) => {
                self.flags.save_temps = true;
                return Ok(!self.belongs_to_lld());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take_value(&mut self, name: &str, value: &OsStr) -> Result<bool> {
        let text = || value.to_string_lossy().into_owned();
        let flags = &mut self.flags;
        match name {
            "--linker-path" => self.linker = value.into(),
            "--clang-path" => self.clang = Some(value.into()),
            "--driver-arg" => self.driver_args.push(value.into()),
            "--require-arch" => self.required.push(text().parse()?),
            "--should-extract" => self.preferred.push(text().parse()?),
            "--wrapper-jobs" if value == "jobserver" => self.jobs = None,
            "--wrapper-jobs" => {
                let invalid = || format!("invalid value '{}' in '--wrapper-jobs='", text());
                self.jobs = Some(text().parse().ok().with_context(invalid)?);
            }
            "--host-triple" => flags.host_triple = Some(text()),
            "--cuda-path" => flags.cuda_path = Some(value.into()),
            "--device-linker" | "--linker-arg" => flags.linker.push(value.into()),
            "--device-compiler" | "--compiler-arg" => flags.compiler.push(value.into()),
            "--offload-opt" => flags.llvm.push(value.into()),
            "--pass-remarks" | "--pass-remarks-missed" | "--pass-remarks-analysis" => {
                flags.llvm.push(joined(&format!("{}=", &name[1..]), value));
            }
            "--ptxas-arg" => flags.ptxas.push(value.into()),
            "--bitcode-library" => flags.bitcode_libraries.push(value.into()),
            "--opt-level" => flags.opt_level = Some(text()),
            "--compression-level" | "-compression-level" => {
                flags.compression.push(joined("-compression-level=", value));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Those of `args`, each `ARG` or `TRIPLE=ARG`, that apply to `triple`.
pub(crate) fn for_triple<'a>(
    args: &'a [OsString],
    triple: &'a str,
) -> impl Iterator<Item = &'a OsStr> {
    let is_triple = |text: &[u8]| {
        let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
        text.first().is_some_and(u8::is_ascii_alphabetic) && text.iter().all(plain)
    };
    let processor = |triple: &'a str| triple.split('-').next();
    args.iter().filter_map(move |arg| match split_once(arg, b'=') {
        Some((named, value)) if is_triple(named.as_bytes()) => {
            (named.to_str().and_then(processor) == processor(triple)).then_some(value)
        }
        _ => Some(arg.as_os_str()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Request> {
        Request::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_host_linker_gets_only_its_own_arguments() {
        let line = "-mllvm -x --linker-path=ld --compress-debug-sections=zlib -- a.o -compress";
        assert_eq!(parse(line).unwrap().linker_args, ["--compress-debug-sections=zlib", "a.o"]);
        let request = parse("--linker-path=ld.lld -mllvm -x --save-temps").unwrap();
        assert_eq!(request.linker_args, ["-mllvm", "-x", "--save-temps"]);
    }

    #[test]
    fn device_arguments_go_to_the_triple_named() {
        let args = ["--defsym=a=b", "amdgcn-amd-amdhsa=-x=1", "nvptx64-nvidia-cuda=-y", "lib.a"];
        let args = args.map(OsString::from);
        let chosen: Vec<_> = for_triple(&args, "amdgcn-amd-amdhsa").collect();
        assert_eq!(chosen, ["--defsym=a=b", "-x=1", "lib.a"]);
    }

    #[test]
    fn bad_arguments_are_named() {
        for (line, message) in [
            ("a.o", "no host linker"),
            ("--linker-path=ld --wrapper-jobs=0", "invalid value '0'"),
            ("--linker-path=ld --require-arch=gfx90a:xnack", "invalid target ID"),
            ("--linker-path=ld --dry-run", "unsupported option '--dry-run'"),
            ("--linker-path=ld -mllvm", "is missing"),
        ] {
            assert!(parse(line).unwrap_err().to_string().contains(message), "{line}");
        }
    }
}

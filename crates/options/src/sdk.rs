//! What a command line says about where CUDA and ROCm are, and which of their parts it uses.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::Invocation;
use crate::table::Meaning;

#[derive(Clone, Debug, Default)]
pub struct SdkFlags {
    pub cuda_path: Option<PathBuf>,
    pub ptxas_path: Option<PathBuf>,
    /// `--cuda-path-ignore-env`: do not find CUDA through `PATH`.
    pub ignores_environment: bool,
    pub rocm_path: Option<PathBuf>,
    pub hip_path: Option<PathBuf>,
    pub device_library_path: Option<PathBuf>,
    /// `--hip-device-lib` names AMD's device libraries.
    pub names_device_libraries: bool,
    /// `-nogpuinc`.
    pub without_headers: bool,
    /// `-nogpulib`.
    pub without_libraries: bool,
    /// `--cuda-feature` sets the PTX version, so the toolkit's version does not.
    pub without_ptx_version: bool,
    pub sysroot: Option<PathBuf>,
    /// The folders of `-I` and its like.
    pub include_dirs: Vec<PathBuf>,
    pub config_files: Vec<PathBuf>,
    pub without_default_config: bool,
}

impl Invocation {
    /// `configured` are the words of Clang's configuration files, which the command line overrides.
    pub fn sdk_flags(&self, configured: &[OsString]) -> SdkFlags {
        let configured = (!configured.is_empty()).then(|| Self::parse(configured, false));
        let configured = configured.and_then(Result::ok).unwrap_or_default();
        let mut flags = SdkFlags::default();
        for argument in configured.arguments.iter().chain(&self.arguments) {
            match argument.meaning {
                Meaning::ForArch | Meaning::ForTarget => flags.apply(argument.value(), None),
                Meaning::File => {}
                _ => flags.apply(&argument.words[0], argument.words.get(1)),
            }
        }
        flags
    }
}

impl SdkFlags {
    fn apply(&mut self, word: &OsStr, next: Option<&OsString>) {
        let word = word.as_bytes();
        let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
        let value = |rest| next.map_or_else(|| path(rest), PathBuf::from);
        let includes = ["-I", "-isystem", "-idirafter"];
        if let Some(rest) = includes.iter().find_map(|flag| word.strip_prefix(flag.as_bytes())) {
            return self.include_dirs.push(value(rest));
        }
        let end = word.iter().position(|&byte| byte == b'=').unwrap_or(word.len());
        let value = || value(word.get(end + 1..).unwrap_or_default());
        match &word[..end] {
            b"--cuda-path" => self.cuda_path = Some(value()),
            b"--ptxas-path" => self.ptxas_path = Some(value()),
            b"--cuda-path-ignore-env" => self.ignores_environment = true,
            b"--rocm-path" => self.rocm_path = Some(value()),
            b"--hip-path" => self.hip_path = Some(value()),
            b"--rocm-device-lib-path" | b"--hip-device-lib-path" => {
                self.device_library_path = Some(value());
            }
            b"--hip-device-lib" => self.names_device_libraries = true,
            b"-nogpuinc" | b"-nocudainc" | b"--no-offload-inc" => self.without_headers = true,
            b"--offload-inc" => self.without_headers = false,
            b"-nogpulib" | b"-nocudalib" | b"--no-offloadlib" => self.without_libraries = true,
            b"--offloadlib" => self.without_libraries = false,
            b"--cuda-feature" => self.without_ptx_version = true,
            b"--sysroot" => self.sysroot = Some(value()),
            b"--config" => self.config_files.push(value()),
            b"--no-default-config" => self.without_default_config = true,
            _ => {}
        }
    }
}

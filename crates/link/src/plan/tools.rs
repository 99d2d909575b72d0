//! What planning needs to know about the toolchain.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::request::DeviceFlags;

/// One command that `clang -###` prints, as its words.
pub(crate) type Line = Vec<OsString>;

pub(crate) struct LinkTools {
    /// Clang itself, without the user's wrapper if there is one.
    pub(crate) clang: PathBuf,
    pub(crate) host_triple: String,
    /// Clang 19 has the old layout of offload entries, and its linker wrapper runs LTO itself.
    pub(crate) is_clang_19: bool,
    pub(crate) flags: DeviceFlags,
    pub(crate) placeholders: Placeholders,
    /// The error names the tool that is not installed.
    pub(crate) lto: Result<LtoTools, String>,
    /// For each group, the commands with which Clang would link it. The last is the linker's.
    pub(crate) lines: Vec<Vec<Line>>,
}

/// The paths that `clang -###` is given in place of the real inputs and output.
pub(crate) struct Placeholders {
    pub(crate) object: PathBuf,
    pub(crate) assembly: PathBuf,
    pub(crate) output: PathBuf,
}

/// GNU ld and LLVM's plug-in for it, `LLVMgold.so`.
pub(crate) struct LtoTools {
    pub(crate) linker: PathBuf,
    pub(crate) plugin: PathBuf,
}

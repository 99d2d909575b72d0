//! How a worker may do a job with less work than its command.

use borsh::{BorshDeserialize, BorshSerialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Strategy {
    /// Run the command here.
    #[default]
    Tool,
    /// `ptxas`, which may run on a cluster.
    Ptxas,
    /// `lld` or `nvlink` on device code, which may run on a cluster.
    DeviceLink,
    /// `clang -###`, whose answer is not stored if a configuration file makes it vary.
    ClangQuery { names_config_file: bool },
    /// `clang -cc1`, which may start from a precompiled preamble and skip its back end.
    ClangPass {
        /// One for each argument of the command.
        tags: Vec<offcc_cc1::Tag>,
        preambles: PreambleScope,
    },
    /// One of the steps that nvcc runs.
    Nvcc(NvccStep),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum NvccStep {
    /// The host compiler on the user's own source.
    ReadSources,
    /// The same for GCC's `-E`, which may leave out its search for the real paths of headers.
    PreprocessWithGcc,
    /// This and the next may run on a cluster.
    Cudafe,
    Cicc,
    /// The host compiler without the device code. Most edits of kernels leave its object as it is.
    HostCompile {
        is_clang: bool,
    },
}

/// Which headers may be precompiled. `OFFCC_PREAMBLE` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum PreambleScope {
    All,
    /// Those that are not found beside their includer or through `-I` or `-iquote`.
    System,
    Off,
}

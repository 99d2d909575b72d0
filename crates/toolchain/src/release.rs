//! Every difference between Clang releases that planning has to know.

/// How one release of Clang plans offloading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClangRelease {
    pub major_version: u32,
    /// CUDA defaults to `--offload-new-driver`.
    pub cuda_defaults_to_new_driver: bool,
    /// HIP defaults to `--offload-new-driver`.
    pub hip_defaults_to_new_driver: bool,
    /// OpenMP ignores `--no-offload-new-driver`.
    pub openmp_forces_new_driver: bool,
    /// In the new driver, the linker wrapper links each HIP source's device code, even without RDC.
    pub hip_links_per_file: bool,
    /// The passes before that link have no back end.
    pub hip_link_is_backend: bool,
    /// Device targets come in order of their names.
    pub sorts_targets: bool,
    /// In the new driver, `--gpu-bundle-output` also bundles outputs that are not linked images.
    pub bundles_any_device_output: bool,
    /// Every `-fopenmp-targets` counts, not only the last, and `-Xarch_` may name a triple.
    pub merges_target_lists: bool,
    /// An OpenMP target with no `--offload-arch` is bound to its `-march`, or to the GPUs found.
    pub binds_implied_archs: bool,
    /// `-save-temps` keeps bitcode for an input that is already preprocessed, but not for IR.
    pub saves_bitcode_of_preprocessed: bool,
    /// The packager's name in `-ccc-print-phases`.
    pub packager_name: &'static str,
    /// Offload binaries number HIP as LLVM 19 does.
    pub old_offload_kinds: bool,
}

impl ClangRelease {
    pub const OLDEST_VERSION: u32 = 19;
    pub const NEWEST_VERSION: u32 = 23;

    pub(crate) fn of(major_version: u32) -> Self {
        Self {
            major_version,
            cuda_defaults_to_new_driver: major_version >= 20,
            hip_defaults_to_new_driver: major_version >= 23,
            openmp_forces_new_driver: major_version < 23,
            hip_links_per_file: major_version >= 22,
            hip_link_is_backend: major_version == 22,
            sorts_targets: major_version < 23,
            bundles_any_device_output: major_version >= 22,
            merges_target_lists: major_version >= 22,
            binds_implied_archs: major_version >= 21,
            saves_bitcode_of_preprocessed: major_version >= 21,
            packager_name: if major_version >= 22 {
                "llvm-offload-binary"
            } else {
                "clang-offload-packager"
            },
            old_offload_kinds: major_version < 21,
        }
    }
}

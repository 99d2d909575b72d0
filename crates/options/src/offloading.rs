//! Which kinds of offloading a command line asks for.

use crate::file_type::Phase;
use crate::invocation::{ArchChange, ArchScope, Invocation};

impl Invocation {
    /// Whether the flags or the sources ask for offloading.
    pub fn may_offload(&self) -> bool {
        let links_device_code = self.offload_link && self.last_phase() == Phase::Link;
        self.offloads_cuda() || self.offloads_hip() || self.offloads_openmp() || links_device_code
    }

    pub fn offloads_cuda(&self) -> bool {
        self.inputs.iter().any(|input| input.file_type.is_cuda())
    }

    pub fn offloads_hip(&self) -> bool {
        self.hip_link || self.inputs.iter().any(|input| input.file_type.is_hip())
    }

    /// Beside CUDA or HIP, `--offload-arch` is theirs, and only a list of targets counts.
    pub fn offloads_openmp(&self) -> bool {
        let mut changes = self.arch_changes.iter();
        let names_archs = changes.any(|it| matches!(it, (ArchScope::All, ArchChange::Add(_))));
        let owns_archs = names_archs && !self.offloads_cuda() && !self.offloads_hip();
        self.openmp && (!self.target_lists.is_empty() || owns_archs)
    }
}

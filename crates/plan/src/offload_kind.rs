//! The offloading languages.

use offcc_options::FileType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffloadKind {
    Cuda,
    Hip,
    OpenMp,
}

impl OffloadKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::OpenMp => "openmp",
        }
    }

    /// Whether a source of this type is offloaded when this kind is active.
    pub(crate) fn covers(self, file_type: FileType) -> bool {
        match self {
            Self::Cuda => file_type.is_cuda(),
            Self::Hip => file_type.is_hip(),
            Self::OpenMp => true,
        }
    }
}

//! What device code is built for, and which code runs where.

use std::collections::BTreeMap;
use std::fmt;

use offcc_formats::TargetId;

/// The kind of processor, which determines the device linker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Nvptx,
    Amdgcn,
    Cpu,
}

impl Family {
    /// The family of the GPU that `--offload-arch` names.
    pub(crate) fn of_gpu(id: &TargetId) -> Option<Self> {
        [("sm_", Self::Nvptx), ("gfx", Self::Amdgcn)]
            .into_iter()
            .find_map(|(prefix, family)| id.processor().starts_with(prefix).then_some(family))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Target {
    pub(crate) triple: String,
    /// Empty for code that runs on any processor of the triple.
    pub(crate) id: TargetId,
}

impl Target {
    pub(crate) fn new(triple: &str, id: TargetId) -> Self {
        Self { triple: triple.to_owned(), id }
    }

    /// The triple's architecture. Targets are compared by this, since the rest has several
    /// spellings.
    pub(crate) fn machine(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    pub(crate) fn family(&self) -> Family {
        match self.machine() {
            "nvptx" | "nvptx64" => Family::Nvptx,
            "amdgcn" => Family::Amdgcn,
            _ => Family::Cpu,
        }
    }

    pub(crate) fn is_generic(&self) -> bool {
        self.id.processor().is_empty()
    }

    /// Whether code for this target can be linked as it is into an image for `image`.
    pub(crate) fn serves(&self, image: &Self) -> bool {
        self.machine() == image.machine() && (self.is_generic() || self.id.serves(&image.id))
    }

    /// The target ID's features as LLVM spells them: `+xnack`.
    pub(crate) fn features(&self) -> impl Iterator<Item = String> {
        self.id.features().map(|(name, on)| format!("{}{name}", if on { '+' } else { '-' }))
    }

    /// 80 for `sm_80`. `None` for `sm_90a`, whose code runs on no later GPU.
    pub(crate) fn portable_sm(&self) -> Option<u32> {
        self.id.processor().strip_prefix("sm_")?.parse().ok()
    }

    /// 90 for `sm_90` and `sm_90a`.
    pub(crate) fn sm(&self) -> Option<u32> {
        self.id.processor().strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse().ok()
    }

    /// The most general target whose image can take code for both, if there is one. For
    /// `gfx90a:xnack+` and `gfx90a:sramecc-` it is `gfx90a:sramecc-:xnack+`.
    pub(crate) fn common_target(&self, other: &Self) -> Option<Self> {
        let features: BTreeMap<_, _> = self.id.features().chain(other.id.features()).collect();
        let mut id = self.id.processor().max(other.id.processor()).to_owned();
        for (name, on) in features {
            id += &format!(":{name}{}", if on { '+' } else { '-' });
        }
        let common = Self::new(self.triple.as_str().min(&other.triple), id.parse().ok()?);
        (self.serves(&common) && other.serves(&common)).then_some(common)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_generic() { self.triple.fmt(formatter) } else { self.id.fmt(formatter) }
    }
}

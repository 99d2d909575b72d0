//! Which kind of offloading a command asks for, in which driver and for which targets.

use std::fmt;

use offcc_options::{FileType, Invocation, Phase};
use offcc_toolchain::{Answer, Dialect};

use crate::targets::{self, Target};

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

/// How device code travels inside host objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffloadDriver {
    /// `--no-offload-new-driver`.
    Old,
    /// `--offload-new-driver`.
    New,
}

/// Why a command is left to Clang's own driver.
#[derive(Debug, PartialEq, Eq)]
pub struct Unplanned(pub String);

impl fmt::Display for Unplanned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unplanned {}

/// A command line, together with the facts that give it a meaning.
#[derive(Debug)]
pub struct Offloading<'a> {
    pub(crate) invocation: &'a Invocation,
    pub(crate) dialect: Dialect,
    pub(crate) host_triple: String,
    /// `None` for a link whose device code is all in its objects.
    pub(crate) kind: Option<OffloadKind>,
    pub(crate) driver: OffloadDriver,
    /// Clang 23 compiles for AMD GPUs with LTO unasked, in most modes.
    pub(crate) amd_lto: bool,
    pub(crate) targets: Vec<Target>,
    /// The architectures that the user named, which a link must not lose.
    pub(crate) named_archs: Vec<String>,
}

fn requested_kinds(invocation: &Invocation) -> Vec<OffloadKind> {
    let (cuda, hip) = (invocation.offloads_cuda(), invocation.offloads_hip());
    let openmp = invocation.offloads_openmp();
    let kinds = [(cuda, OffloadKind::Cuda), (hip, OffloadKind::Hip), (openmp, OffloadKind::OpenMp)];
    kinds.into_iter().filter_map(|(wanted, kind)| wanted.then_some(kind)).collect()
}

impl<'a> Offloading<'a> {
    /// `answer` gives facts: Clang's release, the host, and the GPUs that `native` stands for.
    pub fn resolve(invocation: &'a Invocation, answer: &Answer) -> Result<Self, Unplanned> {
        let dialect = answer.dialect.filter(|it| it.major_version >= Dialect::OLDEST_VERSION);
        let dialect = dialect.ok_or_else(|| {
            Unplanned(format!("a compiler other than Clang {} or newer", Dialect::OLDEST_VERSION))
        })?;
        if !answer.host_triple.contains("-linux") {
            return Err(Unplanned(format!("the host '{}'", answer.host_triple)));
        }
        if invocation.emit_llvm && invocation.last_phase() == Phase::Link {
            return Err(Unplanned("a link of bitcode into bitcode".into()));
        }
        let kind = match requested_kinds(invocation)[..] {
            [] => None,
            [kind] => Some(kind),
            _ => return Err(Unplanned("two kinds of offloading in one compile".into())),
        };
        let packages = match kind {
            Some(OffloadKind::OpenMp) if dialect.openmp_ignores_scheme => true,
            Some(OffloadKind::OpenMp) if invocation.new_driver == Some(false) => {
                return Err(Unplanned("OpenMP in the old driver".into()));
            }
            Some(OffloadKind::OpenMp) => true,
            Some(OffloadKind::Hip) => {
                invocation.new_driver.unwrap_or(dialect.hip_packages_by_default)
            }
            Some(OffloadKind::Cuda) => {
                invocation.new_driver.unwrap_or(dialect.cuda_packages_by_default)
            }
            _ => invocation.new_driver.unwrap_or(false),
        };
        Ok(Self {
            invocation,
            dialect,
            host_triple: answer.host_triple.clone(),
            kind,
            amd_lto: (answer.settings.iter())
                .any(|it| it.pass.is_lto && it.pass.triple.starts_with("amdgcn")),
            named_archs: targets::named(invocation, answer, dialect),
            driver: if packages { OffloadDriver::New } else { OffloadDriver::Old },
            targets: kind.map_or(Ok(Vec::new()), |kind| {
                targets::select(kind, invocation, answer, dialect)
            })?,
        })
    }

    pub(crate) fn is(&self, kind: OffloadKind) -> bool {
        self.kind == Some(kind)
    }

    /// Whether Clang would link through its linker wrapper.
    pub(crate) fn links_in_wrapper(&self) -> bool {
        !self.invocation.static_library
            && (self.driver == OffloadDriver::New || self.invocation.offload_link)
    }
}

//! Which kind of offloading a command asks for, in which driver and for which targets.

use offcc_options::{Invocation, Phase};
use offcc_toolchain::{ClangRelease, QueryOutput};

use crate::Unplanned;
use crate::offload_kind::OffloadKind;
use crate::targets::{self, Target};

/// How device code travels inside host objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffloadDriver {
    /// `--no-offload-new-driver`.
    Old,
    /// `--offload-new-driver`.
    New,
}

/// A command line, with its offloading kind, driver and targets resolved.
#[derive(Debug)]
pub struct Offloading<'a> {
    pub(crate) invocation: &'a Invocation,
    pub(crate) release: ClangRelease,
    pub(crate) host_triple: String,
    /// `None` for a link whose device code is all in its objects.
    pub(crate) kind: Option<OffloadKind>,
    pub(crate) driver: OffloadDriver,
    /// Whether Clang uses LTO for AMD GPUs. Clang 23 does so by default in most modes.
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
    /// `query_output` gives Clang's release, the host, and the GPUs that `native` stands for.
    pub fn resolve(
        invocation: &'a Invocation,
        query_output: &QueryOutput,
    ) -> Result<Self, Unplanned> {
        let release =
            query_output.release.filter(|it| it.major_version >= ClangRelease::OLDEST_VERSION);
        let release = release.ok_or_else(|| {
            Unplanned(format!(
                "a compiler other than Clang {} or newer",
                ClangRelease::OLDEST_VERSION
            ))
        })?;
        if !query_output.host_triple.contains("-linux") {
            return Err(Unplanned(format!("the host '{}'", query_output.host_triple)));
        }
        if invocation.emit_llvm && invocation.last_phase() == Phase::Link {
            return Err(Unplanned("a link with -emit-llvm".into()));
        }
        let kind = match requested_kinds(invocation)[..] {
            [] => None,
            [kind] => Some(kind),
            _ => return Err(Unplanned("two kinds of offloading in one compile".into())),
        };
        let uses_new_driver = match kind {
            Some(OffloadKind::OpenMp) if release.openmp_forces_new_driver => true,
            Some(OffloadKind::OpenMp) if invocation.new_driver == Some(false) => {
                return Err(Unplanned("OpenMP in the old driver".into()));
            }
            Some(OffloadKind::OpenMp) => true,
            Some(OffloadKind::Hip) => {
                invocation.new_driver.unwrap_or(release.hip_defaults_to_new_driver)
            }
            Some(OffloadKind::Cuda) => {
                invocation.new_driver.unwrap_or(release.cuda_defaults_to_new_driver)
            }
            _ => invocation.new_driver.unwrap_or(false),
        };
        Ok(Self {
            invocation,
            release,
            host_triple: query_output.host_triple.clone(),
            kind,
            amd_lto: (query_output.commands.iter())
                .any(|it| it.pass.is_lto && it.pass.triple.starts_with("amdgcn")),
            named_archs: targets::named(invocation, query_output, release),
            driver: if uses_new_driver { OffloadDriver::New } else { OffloadDriver::Old },
            targets: kind.map_or(Ok(Vec::new()), |kind| {
                targets::select(kind, invocation, query_output, release)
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

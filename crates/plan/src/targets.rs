//! The device targets of a command: sorted, with no duplicates.
//!
//! Clang has already refused unknown architectures and conflicting target IDs, so there is no list
//! of GPUs here to fall out of date.

use std::collections::BTreeSet;

use offcc_options::{ArchChange, ArchScope, Invocation};
use offcc_toolchain::{ClangRelease, QueryOutput};

use crate::Unplanned;
use crate::offload_kind::OffloadKind;

const NVPTX: &str = "nvptx64-nvidia-cuda";
const NVPTX_32_BIT: &str = "nvptx-nvidia-cuda";
const AMDGCN: &str = "amdgcn-amd-amdhsa";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) triple: String,
    /// A processor, for AMD with its features: `gfx90a:xnack+`.
    pub(crate) arch: Option<String>,
}

impl Target {
    pub(crate) fn is_nvptx(&self) -> bool {
        self.triple.starts_with("nvptx")
    }

    pub(crate) fn is_amdgcn(&self) -> bool {
        self.triple.starts_with("amdgcn")
    }

    pub(crate) fn processor(&self) -> Option<&str> {
        self.arch.as_deref().map(processor)
    }

    /// The triple with a vendor, as LLVM spells it.
    pub(crate) fn normal_triple(&self) -> String {
        normalize(&self.triple)
    }
}

pub(crate) fn select(
    kind: OffloadKind,
    invocation: &Invocation,
    query_output: &QueryOutput,
    release: ClangRelease,
) -> Result<Vec<Target>, Unplanned> {
    let selection = Selection { invocation, query_output, release };
    let mut targets = match kind {
        OffloadKind::Cuda => {
            let passes = query_output.commands.iter().map(|command| &command.pass);
            let is_32_bit = passes.into_iter().any(|pass| pass.triple == NVPTX_32_BIT);
            selection.with_default(if is_32_bit { NVPTX_32_BIT } else { NVPTX }, "sm_52")
        }
        OffloadKind::Hip => selection.with_default(AMDGCN, "gfx906"),
        OffloadKind::OpenMp if invocation.target_lists.is_empty() => selection.inferred(),
        OffloadKind::OpenMp => selection.listed(),
    };
    if !release.sorts_targets {
        targets.sort_by_key(|target| {
            query_output.commands.iter().map(|command| &command.pass).position(|pass| {
                let is_for_arch = target.arch.as_deref().is_none_or(|arch| pass.compiles(arch));
                pass.is_device && normalize(&pass.triple) == target.normal_triple() && is_for_arch
            })
        });
    }
    for target in &targets {
        let known = target.is_nvptx() || target.is_amdgcn() || target.triple.contains("linux");
        if !known || target.processor() == Some("amdgcnspirv") {
            let name = target.arch.as_ref().unwrap_or(&target.triple);
            return Err(Unplanned(format!("the target '{name}'")));
        }
    }
    Ok(targets)
}

pub(crate) fn named(
    invocation: &Invocation,
    query_output: &QueryOutput,
    release: ClangRelease,
) -> Vec<String> {
    Selection { invocation, query_output, release }.archs("", false).into_iter().collect()
}

struct Selection<'a> {
    invocation: &'a Invocation,
    query_output: &'a QueryOutput,
    release: ClangRelease,
}

impl Selection<'_> {
    fn with_default(&self, triple: &str, default: &str) -> Vec<Target> {
        let mut archs = self.archs(triple, false);
        if archs.is_empty() {
            archs.insert(default.to_owned());
        }
        bind(triple, archs)
    }

    /// OpenMP with only `--offload-arch`: each architecture implies its triple.
    fn inferred(&self) -> Vec<Target> {
        let with_prefix = |triple, prefix| {
            let archs = self.archs(triple, true);
            bind(triple, archs.into_iter().filter(|arch| arch.starts_with(prefix)))
        };
        [with_prefix(AMDGCN, "gfx"), with_prefix(AMDGCN, "amdgcn"), with_prefix(NVPTX, "sm_")]
            .concat()
    }

    fn listed(&self) -> Vec<Target> {
        let lists = &self.invocation.target_lists;
        let first = if self.release.merges_target_lists { 0 } else { lists.len() - 1 };
        let names: BTreeSet<_> = lists[first..].iter().flatten().collect();
        let mut seen = BTreeSet::new();
        let triples = names.into_iter().map(|name| full_triple(name));
        let triples = triples.filter(|triple| seen.insert(normalize(triple)));
        triples.flat_map(|triple| self.for_listed(triple)).collect()
    }

    fn for_listed(&self, triple: &str) -> Vec<Target> {
        let unbound = Target { triple: triple.to_owned(), arch: None };
        let mut archs = self.archs(triple, true);
        if archs.is_empty() && self.release.binds_implied_archs {
            let march = self.changes(triple, true).filter_map(|change| match change {
                ArchChange::March(arch) => Some(arch.clone()),
                _ => None,
            });
            match march.last() {
                Some(arch) => archs.extend([arch]),
                None if unbound.is_nvptx() || unbound.is_amdgcn() => {
                    archs.extend(self.detected(triple));
                }
                None => {}
            }
        }
        if archs.is_empty() { vec![unbound] } else { bind(triple, archs) }
    }

    fn archs(&self, triple: &str, openmp: bool) -> BTreeSet<String> {
        let mut archs = BTreeSet::new();
        let mut wants_native = false;
        for change in self.changes(triple, openmp) {
            match change {
                ArchChange::Add(arch) if arch == "native" => wants_native = true,
                ArchChange::Add(arch) => archs.extend([canonical(arch)]),
                ArchChange::Remove(arch) if arch == "all" => {
                    (archs, wants_native) = Default::default()
                }
                ArchChange::Remove(arch) => archs.retain(|kept| *kept != canonical(arch)),
                ArchChange::March(_) => {}
            }
        }
        if wants_native {
            let named: Vec<_> = archs.iter().map(|arch| processor(arch).to_owned()).collect();
            archs.extend(self.detected(triple).filter(|found| !named.contains(found)));
        }
        archs
    }

    fn changes(&self, triple: &str, openmp: bool) -> impl Iterator<Item = &ArchChange> {
        let applies = move |scope: &ArchScope| match scope {
            ArchScope::All => true,
            ArchScope::Named(name) => {
                self.release.merges_target_lists
                    && (name == "device" || triple.split('-').next() == Some(name))
            }
            ArchScope::OpenMp(name) => {
                openmp && (name.is_empty() || normalize(full_triple(name)) == normalize(triple))
            }
        };
        let changes = self.invocation.arch_changes.iter();
        changes.filter(move |(scope, _)| applies(scope)).map(|(_, change)| change)
    }

    /// The GPUs that Clang found in this machine.
    fn detected(&self, triple: &str) -> impl Iterator<Item = String> {
        let passes = self.query_output.commands.iter().map(|command| &command.pass);
        let passes = passes.filter(move |pass| pass.is_device && pass.triple == triple);
        passes.filter_map(|pass| pass.processor.clone())
    }
}

fn bind(triple: &str, archs: impl IntoIterator<Item = String>) -> Vec<Target> {
    let target = |arch| Target { triple: triple.to_owned(), arch: Some(arch) };
    archs.into_iter().map(target).collect()
}

fn processor(arch: &str) -> &str {
    arch.split(':').next().unwrap_or(arch)
}

/// A target ID with its features in order.
fn canonical(arch: &str) -> String {
    let mut parts: Vec<_> = arch.split(':').collect();
    parts[1..].sort_unstable();
    parts.join(":")
}

fn full_triple(name: &str) -> &str {
    match name {
        "nvptx64" => NVPTX,
        "nvptx" => NVPTX_32_BIT,
        "amdgcn" => AMDGCN,
        name => name,
    }
}

pub(crate) fn normalize(triple: &str) -> String {
    match triple.split_once('-') {
        Some((arch, rest)) if rest.starts_with("linux") => format!("{arch}-unknown-{rest}"),
        _ => triple.to_owned(),
    }
}

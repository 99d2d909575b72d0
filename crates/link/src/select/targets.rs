//! Decides which images to link. The answer does not depend on the order of the inputs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail};
use offcc_formats::TargetId;

use crate::scan::{DeviceFile, Format, Kind, Object, OffloadDriver};
use crate::target::{Family, Target};

/// The architectures on the link line.
#[derive(Clone, Copy)]
pub(crate) struct NamedArchs<'a> {
    pub(crate) required: &'a [TargetId],
    /// Linked like `required`, but skipped if no object has them.
    pub(crate) preferred: &'a [TargetId],
}

/// Each image to link for the objects that the program uses, with the runtimes that load it.
/// `linked_kinds` are the kinds of the device code that needs no link.
pub(super) fn choose(
    used: &[&Object],
    named: NamedArchs,
    linked_kinds: &[Kind],
) -> Result<BTreeMap<Target, Vec<Kind>>> {
    let mut images: BTreeMap<Target, Vec<Kind>> = BTreeMap::new();
    for kind in [Kind::Cuda, Kind::Hip, Kind::OpenMp] {
        let has_kind =
            |object: &&Object| object.device_files().iter().any(|it| it.kind == Some(kind));
        let objects: Vec<_> = used.iter().copied().filter(has_kind).collect();
        for target in (RuntimeObjects { kind, objects }).targets(named)? {
            images.entry(target).or_default().push(kind);
        }
    }
    if !images.is_empty() {
        named.required.iter().try_for_each(|id| require(id, &images, linked_kinds))?;
    }
    Ok(images)
}

/// The device files of `object` that go into an image for `target`.
pub(crate) fn device_files_for<'o, 'a>(
    object: &'o Object<'a>,
    target: &Target,
) -> Vec<&'o DeviceFile<'a>> {
    let fitting = object
        .device_files()
        .iter()
        .filter_map(|device_file| Some((fit(device_file, target)?, device_file)));
    let best = fitting.clone().map(|(fit, _)| fit).min();
    fitting.filter(|&(fit, _)| Some(fit) == best).map(|(_, device_file)| device_file).collect()
}

/// How well `device_file` suits `target`, where lower is better; `None` if it does not run there. A
/// cubin also runs on later GPUs of its generation, and PTX on all later GPUs.
fn fit(device_file: &DeviceFile, target: &Target) -> Option<(bool, u32)> {
    let is_ptx = device_file.format == Format::Assembly;
    if device_file.target.serves(target) {
        return Some((is_ptx, 0));
    }
    let (built, wanted) = (device_file.target.portable_sm()?, target.sm()?);
    let runs = is_ptx || device_file.format == Format::Elf && built / 10 == wanted / 10;
    wanted.checked_sub(built).filter(|_| runs).map(|distance| (is_ptx, distance + 1))
}

fn require(
    id: &TargetId,
    images: &BTreeMap<Target, Vec<Kind>>,
    linked_kinds: &[Kind],
) -> Result<()> {
    let Some(family) = Family::of_gpu(id) else { return Ok(()) };
    // `--offload-arch` may be meant for other sources, whose device code needed no link.
    let kind = if family == Family::Nvptx { Kind::Cuda } else { Kind::Hip };
    if linked_kinds.contains(&kind) || images.keys().any(|target| target.family() == family) {
        return Ok(());
    }
    bail!("{id} was requested, but the inputs have device code only for {}", list(images.keys()))
}

/// The objects with code for one runtime.
struct RuntimeObjects<'o, 'a> {
    kind: Kind,
    objects: Vec<&'o Object<'a>>,
}

impl<'o, 'a> RuntimeObjects<'o, 'a> {
    fn targets(&self, named: NamedArchs) -> Result<BTreeSet<Target>> {
        let requested = self.requested_targets(named);
        let mut targets = BTreeSet::new();
        for target in &requested {
            self.check(target).map_err(|lack| anyhow!("{target} was requested, but {lack}"))?;
        }
        let mut defaults = self.default_targets();
        if self.device_files().all(|device_file| device_file.driver == OffloadDriver::Old)
            && !requested.is_empty()
        {
            defaults.clear();
        }
        for target in defaults {
            let is_covered = requested.iter().any(|it| it.machine() == target.machine());
            let conflicts = |it: &Target| !target.serves(it) && it.id.conflicts_with(&target.id);
            match self.check(&target) {
                Ok(()) if requested.iter().any(conflicts) => {}
                Ok(()) => {
                    targets.insert(target);
                }
                Err(_) if is_covered => {}
                Err(lack) => bail!("{lack}{}", self.advice(&target)),
            }
        }
        let unserved =
            requested.into_iter().filter(|it| !targets.iter().any(|t: &Target| t.serves(it)));
        let unserved: Vec<_> = unserved.collect();
        targets.extend(unserved);
        Ok(targets)
    }

    fn device_files(&self) -> impl Iterator<Item = &'o DeviceFile<'a>> {
        self.objects.iter().flat_map(|object| self.device_files_of(object))
    }

    fn device_files_of(&self, object: &'o Object<'a>) -> impl Iterator<Item = &'o DeviceFile<'a>> {
        object.device_files().iter().filter(|device_file| device_file.kind == Some(self.kind))
    }

    fn requested_targets(&self, named: NamedArchs) -> BTreeSet<Target> {
        let on_own_triple = |id: &TargetId| {
            let alike =
                self.device_files().filter(|it| Some(it.target.family()) == Family::of_gpu(id));
            Some(Target::new(
                alike.map(|device_file| &device_file.target.triple).min()?,
                id.clone(),
            ))
        };
        let is_present = |target: &Target| {
            self.device_files().any(|device_file| device_file.target.serves(target))
        };
        let preferred = named.preferred.iter().filter_map(on_own_triple).filter(is_present);
        named.required.iter().filter_map(on_own_triple).chain(preferred).collect()
    }

    /// The targets to link if the command line names none. A library often has more architectures
    /// than the program, so archive members count only if no other object has device code. `gfx90a`
    /// becomes `gfx90a:xnack+` if any object needs that.
    fn default_targets(&self) -> BTreeSet<Target> {
        let rank = |object: &Object| (object.is_runtime, object.lazy);
        let first = self.objects.iter().map(|object| rank(object)).min();
        let leading = self.objects.iter().filter(|object| Some(rank(object)) == first);
        let mut pending: BTreeSet<_> =
            leading.flat_map(|it| self.own_targets(it)).cloned().collect();
        let all: BTreeSet<_> = self.device_files().map(|device_file| &device_file.target).collect();
        let mut targets = BTreeSet::new();
        while let Some(target) = pending.pop_last() {
            let combined = all.iter().filter_map(|other| target.common_target(other));
            let narrower: Vec<_> = combined.filter(|common| *common != target).collect();
            if narrower.is_empty() {
                targets.insert(target);
            }
            pending.extend(narrower);
        }
        targets
    }

    /// The targets that `object` was compiled for. PTX counts only if there is no machine code,
    /// since it is otherwise a fallback.
    fn own_targets(&self, object: &'o Object<'a>) -> BTreeSet<&'o Target> {
        let is_ptx = |device_file: &DeviceFile| device_file.format == Format::Assembly;
        let only_ptx = self.device_files_of(object).all(is_ptx);
        let device_files =
            self.device_files_of(object).filter(|device_file| is_ptx(device_file) == only_ptx);
        device_files.map(|device_file| &device_file.target).collect()
    }

    /// Names the objects that have no code for `target`.
    fn check(&self, target: &Target) -> Result<(), String> {
        let mut lacking = self.objects.iter().filter(|object| self.lacks(object, target));
        let Some(first) = lacking.next() else { return Ok(()) };
        let (name, own) = (&first.name, self.own_targets(first));
        let lack = if device_files_for(first, target).is_empty() {
            format!("'{name}' has no device code for {target}, only for {}", list(own))
        } else {
            format!("one of the objects merged into '{name}' has no device code for {target}")
        };
        Err(match lacking.count() {
            0 => lack,
            1 => format!("{lack}, and one more object lacks it"),
            more => format!("{lack}, and {more} more objects lack it"),
        })
    }

    /// Whether `object` lacks code for `target`. After a plain `ld -r`, it has one device file per
    /// target for each object that was merged, and all of those must have `target`.
    fn lacks(&self, object: &'o Object<'a>, target: &Target) -> bool {
        let count = |target| {
            device_files_for(object, target).iter().filter(|it| it.kind == Some(self.kind)).count()
        };
        let found = count(target);
        found == 0 || self.own_targets(object).into_iter().any(|own| count(own) > found)
    }

    fn advice(&self, target: &Target) -> String {
        let having =
            self.objects.iter().find(|object| !device_files_for(object, target).is_empty());
        let having = having.map(|object| format!("; '{}' has it", object.name)).unwrap_or_default();
        format!("{having}. Compile them alike, or name the ones to link with '--offload-arch'")
    }
}

pub(crate) fn list<'t>(targets: impl IntoIterator<Item = &'t Target>) -> String {
    let names: BTreeSet<_> = targets.into_iter().map(Target::to_string).collect();
    Vec::from_iter(names).join(", ")
}

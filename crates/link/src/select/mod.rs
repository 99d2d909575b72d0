//! Decides what goes into each device image. It reads no files or variables, and runs no processes.

mod device;
mod host;
mod resolution;
mod targets;

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use crate::host_line::{HostLine, Linker};
use crate::scan::{DeviceFile, Inputs, Kind, Object, OffloadDriver};
use crate::target::Target;
use host::Host;
pub(crate) use targets::{NamedArchs, list};

/// The start of the name of the function that a CUDA object from the old driver calls to register
/// itself. A module ID follows.
pub(crate) const CUDA_MODULE_PREFIX: &[u8] = b"__cudaRegisterLinkedBinary";

/// The inputs of one device link.
pub(crate) struct Group<'o, 'a> {
    pub(crate) target: Target,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) device_files: DeviceFiles<'o, 'a>,
}

impl Group<'_, '_> {
    /// Whether all the code is from the old driver, so that Clang would link it without
    /// `clang-linker-wrapper`.
    pub(crate) fn is_from_old_driver(&self) -> bool {
        self.device_files.iter().all(|(_, device_file)| device_file.driver == OffloadDriver::Old)
    }
}

pub(crate) struct Selection<'o, 'a> {
    /// Sorted by target.
    pub(crate) groups: Vec<Group<'o, 'a>>,
    /// The objects with device code that the host link will take.
    pub(crate) used: Vec<&'o Object<'a>>,
    /// Symbols for `--undefined`. They pull in archive members that only device code needs, but
    /// whose host code must register it.
    pub(crate) forced: BTreeSet<&'a [u8]>,
}

/// Repeats until `forced` stops growing: a forced member may pull more members into the host link.
pub(crate) fn select<'o, 'a>(
    inputs: &'o Inputs<'a>,
    line: &HostLine,
    linker: Linker,
    named: NamedArchs,
) -> Result<Selection<'o, 'a>> {
    let awaits_link = awaiting_link(inputs);
    let host = Host::new(inputs, line, linker, &awaits_link);
    let mut forced = BTreeSet::new();
    loop {
        let linked = host.linked(&forced);
        let objects_where = |fits: &dyn Fn(usize) -> bool| {
            let all = inputs.objects.iter().enumerate();
            all.filter(|&(at, _)| fits(at)).map(|(_, object)| object).collect::<Vec<_>>()
        };
        let mut used = objects_where(&|at| linked[at] && awaits_link[at]);
        let unused = objects_where(&|at| !linked[at] && awaits_link[at]);
        // As with Clang, the code of archive members comes last.
        used.sort_by_key(|object| object.lazy);
        let mut linked_kinds = Vec::new();
        for object in objects_where(&|at| linked[at]) {
            object.check()?;
            linked_kinds.extend(&object.contents.linked_kinds);
        }
        let forced_before = forced.len();
        let images = targets::choose(&used, named, &linked_kinds)?;
        let mut groups = Vec::new();
        for (target, kinds) in images {
            groups.push(group(target, kinds, &used, &unused, &mut forced));
        }
        if forced.len() == forced_before {
            return Ok(Selection { groups, used, forced });
        }
    }
}

/// The code for `target` in the `used` objects, and in the `unused` archive members that it needs.
fn group<'o, 'a>(
    target: Target,
    kinds: Vec<Kind>,
    used: &[&'o Object<'a>],
    unused: &[&'o Object<'a>],
    forced: &mut BTreeSet<&'a [u8]>,
) -> Group<'o, 'a> {
    let mut device_files = device_files_of(used, &target);
    let needed = needed_members(&device_files, device_files_of(unused, &target));
    forced.extend(
        needed.iter().filter_map(|(object, device_file)| symbol_to_force(object, device_file)),
    );
    device_files.extend(needed);
    Group { target, kinds, device_files }
}

/// For each object, whether it has device code that still needs a device link. It does not if
/// another input, made by `nvcc -dlink`, already has that code.
pub(crate) fn awaiting_link(inputs: &Inputs) -> Vec<bool> {
    let is_cuda_module = |object: &Object| {
        let is_bundled_cuda = |device_file: &DeviceFile| {
            (device_file.kind, device_file.driver) == (Some(Kind::Cuda), OffloadDriver::Old)
        };
        object.device_files().iter().any(is_bundled_cuda)
    };
    let modules = |object: &Object<'_>, defined| {
        let symbols = object.host_symbols().into_iter();
        let modules =
            symbols.filter(|it| it.defined == defined && it.name.starts_with(CUDA_MODULE_PREFIX));
        modules.map(|symbol| symbol.name.to_vec()).collect::<Vec<_>>()
    };
    let mut linked_modules = HashSet::new();
    if inputs.objects.iter().any(is_cuda_module) {
        let device_linked =
            inputs.objects.iter().filter(|it| it.contents.linked_kinds.contains(&Kind::Cuda));
        linked_modules.extend(device_linked.flat_map(|object| modules(object, true)));
    }
    let awaits = |object: &Object| {
        let is_done = !linked_modules.is_empty()
            && is_cuda_module(object)
            && modules(object, false).iter().all(|module| linked_modules.contains(module));
        !object.device_files().is_empty() && !is_done
    };
    inputs.objects.iter().map(awaits).collect()
}

/// The device files of `group`, and then those that it takes from the device linker's own
/// `libraries`.
pub(crate) fn with_libraries<'o, 'a>(
    group: &Group<'o, 'a>,
    libraries: &'o Inputs<'a>,
) -> DeviceFiles<'o, 'a> {
    let (members, objects): (Vec<_>, Vec<_>) = libraries.objects.iter().partition(|it| it.lazy);
    let mut device_files =
        [group.device_files.clone(), device_files_of(&objects, &group.target)].concat();
    device_files.extend(needed_members(&device_files, device_files_of(&members, &group.target)));
    device_files
}

pub(crate) type DeviceFiles<'o, 'a> = Vec<(&'o Object<'a>, &'o DeviceFile<'a>)>;

fn device_files_of<'o, 'a>(objects: &[&'o Object<'a>], target: &Target) -> DeviceFiles<'o, 'a> {
    let with_owner =
        |&object| targets::device_files_for(object, target).into_iter().map(move |it| (object, it));
    objects.iter().flat_map(with_owner).collect()
}

fn needed_members<'o, 'a>(
    linked: &DeviceFiles<'o, 'a>,
    unused: DeviceFiles<'o, 'a>,
) -> DeviceFiles<'o, 'a> {
    let bare = |device_files: &DeviceFiles<'o, 'a>| {
        device_files.iter().map(|&(_, device_file)| device_file).collect::<Vec<_>>()
    };
    let needed = device::needed(&bare(linked), &bare(&unused));
    needed.into_iter().map(|at| unused[at]).collect()
}

/// A symbol that pulls `object` into the host link, if `device_file` does not work unless the host
/// code registers it. That holds for managed variables, which the runtime allocates, and is assumed
/// for all CUDA code from the old driver, such as nvcc's.
fn symbol_to_force<'a>(object: &Object<'a>, device_file: &DeviceFile) -> Option<&'a [u8]> {
    let is_managed = |name: &[u8]| name.ends_with(b".managed");
    let needs_host = match (device_file.kind?, device_file.driver) {
        (Kind::Cuda, OffloadDriver::Old) => true,
        (Kind::Hip, _) => device_file.symbols().iter().any(|it| it.defined && is_managed(it.name)),
        _ => false,
    };
    if !needs_host {
        return None;
    }
    let exported = object.host_symbols().into_iter().filter(|symbol| symbol.is_exported());
    exported.min_by_key(|symbol| symbol.weak).map(|symbol| symbol.name)
}

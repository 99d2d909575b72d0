//! Decides what goes into each device image. No files, processes or environment.

mod device;
mod host;
mod resolution;
mod targets;

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use crate::host_line::{HostLine, Linker};
use crate::scan::{Inputs, Kind, Object, Piece, Scheme};
use crate::target::Target;
use host::Host;
pub(crate) use targets::{Named, list};

/// Followed by an ID, the function that a CUDA object of the bundle scheme calls to be registered.
pub(crate) const CUDA_MODULE_PREFIX: &[u8] = b"__cudaRegisterLinkedBinary";

/// The inputs of one device link.
pub(crate) struct Group<'o, 'a> {
    pub(crate) target: Target,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) pieces: Pieces<'o, 'a>,
}

pub(crate) struct Selection<'o, 'a> {
    /// Sorted by target.
    pub(crate) groups: Vec<Group<'o, 'a>>,
    /// The objects with device code that the host link will take.
    pub(crate) used: Vec<&'o Object<'a>>,
    /// Symbols that make the host link take the members that device code alone needs registered.
    pub(crate) forced: BTreeSet<&'a [u8]>,
}

pub(crate) fn select<'o, 'a>(
    inputs: &'o Inputs<'a>,
    line: &HostLine,
    linker: Linker,
    named: Named,
) -> Result<Selection<'o, 'a>> {
    let awaits_link = awaiting_link(inputs);
    let host = Host::new(inputs, line, linker, &awaits_link);
    let mut forced = BTreeSet::new();
    loop {
        let linked = host.linked(&forced);
        let objects = |is_linked, must_await: bool| {
            let all = inputs.objects.iter().enumerate();
            let fits = |at: usize| linked[at] == is_linked && (awaits_link[at] || !must_await);
            all.filter(|&(at, _)| fits(at)).map(|(_, object)| object).collect::<Vec<_>>()
        };
        let (mut used, spare) = (objects(true, true), objects(false, true));
        // As with Clang, the code of archive members comes last.
        used.sort_by_key(|object| object.lazy);
        let mut finished = Vec::new();
        for object in objects(true, false) {
            object.check()?;
            finished.extend(&object.contents.finished);
        }
        let known = forced.len();
        let images = targets::choose(&used, named, &finished)?.into_iter();
        let groups = images.map(|(target, kinds)| group(target, kinds, &used, &spare, &mut forced));
        let groups = groups.collect();
        if forced.len() == known {
            return Ok(Selection { groups, used, forced });
        }
    }
}

fn group<'o, 'a>(
    target: Target,
    kinds: Vec<Kind>,
    used: &[&'o Object<'a>],
    spare: &[&'o Object<'a>],
    forced: &mut BTreeSet<&'a [u8]>,
) -> Group<'o, 'a> {
    let mut pieces = pieces_of(used, &target);
    let needed = needed_members(&pieces, pieces_of(spare, &target));
    forced.extend(needed.iter().filter_map(|(object, piece)| host_handle(object, piece)));
    pieces.extend(needed);
    Group { target, kinds, pieces }
}

/// For each object, whether it has device code that no input has linked yet, as `nvcc -dlink` does.
pub(crate) fn awaiting_link(inputs: &Inputs) -> Vec<bool> {
    let is_cuda_module = |object: &Object| {
        let is_old =
            |piece: &Piece| (piece.kind, piece.scheme) == (Some(Kind::Cuda), Scheme::Bundle);
        object.pieces().iter().any(is_old)
    };
    let modules = |object: &Object<'_>, defined| {
        let symbols = object.host_symbols().into_iter();
        let modules =
            symbols.filter(|it| it.defined == defined && it.name.starts_with(CUDA_MODULE_PREFIX));
        modules.map(|symbol| symbol.name.to_vec()).collect::<Vec<_>>()
    };
    let mut linked_modules = HashSet::new();
    if inputs.objects.iter().any(is_cuda_module) {
        let finished =
            inputs.objects.iter().filter(|it| it.contents.finished.contains(&Kind::Cuda));
        linked_modules.extend(finished.flat_map(|object| modules(object, true)));
    }
    let awaits = |object: &Object| {
        let is_done = !linked_modules.is_empty()
            && is_cuda_module(object)
            && modules(object, false).iter().all(|module| linked_modules.contains(module));
        !object.pieces().is_empty() && !is_done
    };
    inputs.objects.iter().map(awaits).collect()
}

/// The pieces of `group`, and then those that it takes from the device linker's own `libraries`.
pub(crate) fn with_libraries<'o, 'a>(
    group: &Group<'o, 'a>,
    libraries: &'o Inputs<'a>,
) -> Pieces<'o, 'a> {
    let (members, objects): (Vec<_>, Vec<_>) = libraries.objects.iter().partition(|it| it.lazy);
    let mut pieces = [group.pieces.clone(), pieces_of(&objects, &group.target)].concat();
    pieces.extend(needed_members(&pieces, pieces_of(&members, &group.target)));
    pieces
}

pub(crate) type Pieces<'o, 'a> = Vec<(&'o Object<'a>, &'o Piece<'a>)>;

fn pieces_of<'o, 'a>(objects: &[&'o Object<'a>], target: &Target) -> Pieces<'o, 'a> {
    let with_owner =
        |&object| targets::pieces_for(object, target).into_iter().map(move |it| (object, it));
    objects.iter().flat_map(with_owner).collect()
}

fn needed_members<'o, 'a>(linked: &Pieces<'o, 'a>, spare: Pieces<'o, 'a>) -> Pieces<'o, 'a> {
    let bare = |pieces: &Pieces<'o, 'a>| pieces.iter().map(|&(_, piece)| piece).collect::<Vec<_>>();
    let needed = device::needed(&bare(linked), &bare(&spare));
    needed.into_iter().map(|at| spare[at]).collect()
}

/// A symbol that pulls the host's part of `object` in, if `piece` cannot work unregistered: the
/// runtime allocates managed variables, and nvcc's objects may have any state.
fn host_handle<'a>(object: &Object<'a>, piece: &Piece) -> Option<&'a [u8]> {
    let is_managed = |name: &[u8]| name.ends_with(b".managed");
    let needs_host = match (piece.kind?, piece.scheme) {
        (Kind::Cuda, Scheme::Bundle) => true,
        (Kind::Hip, _) => piece.symbols().iter().any(|it| it.defined && is_managed(it.name)),
        _ => false,
    };
    let symbols = needs_host.then(|| object.host_symbols())?;
    let offered = symbols.into_iter().filter(|symbol| symbol.is_offered());
    offered.min_by_key(|symbol| symbol.weak).map(|symbol| symbol.name)
}

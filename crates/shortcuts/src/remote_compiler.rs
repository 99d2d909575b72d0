//! Runs the compiler on a remote worker, where it sees the files that it read here and no others.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Observations};
use offcc_cc1::{Args, Meaning};
use offcc_cluster::{RemoteAction, blob_of};
use offcc_remote::{Blob, Outcome};
use offcc_worker::{REMOTE_FOLDER, RemoteLayout};
use serde_json::json;

use crate::cutoff::IrDump;
use crate::ir::Ir;
use crate::pass::{Pass, words};
use crate::remote_tool::names_a_file;

const OVERLAY: &str = ".overlay";

/// Whether the flags of `pass` let its back end run remotely.
pub(crate) fn is_possible(pass: &Pass) -> bool {
    !pass.job.cache_policy().uses_inodes
        && !pass.has(Meaning::BackEndUsesFiles)
        && !pass.options.values(Meaning::LlvmOption).any(names_a_file)
        && RemoteLayout::of(pass.job).is_some()
}

/// Whether the worker has every file of `observations` as the compiler saw it, and the same compiler.
pub(crate) fn can_reproduce(cache: &mut Cache, observations: &Observations) -> bool {
    let mut tools = observations.conditions.iter().filter(|it| it.is_tool());
    observations.uncacheable.is_none() && tools.all(|condition| cache.holds(condition))
}

/// With debug information, the compiler finds the place of a back end's warning by opening the name
/// that is recorded there, which is often the end of the source's path. The worker may lack that
/// name, and here it may be another file's.
pub(crate) fn may_misplace_warnings(
    pass: &Pass,
    observations: &Observations,
    stderr: &[u8],
) -> bool {
    let inode = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let is_shadowed = |path: &Path| {
        let ends = path.ancestors().filter_map(|start| path.strip_prefix(start).ok());
        ends.filter_map(inode).any(|other| Some(other) != inode(path))
    };
    let files = observations.data_files().map(|file| file.path());
    let mut named = files.filter(|path| stderr.contains_str(path.as_os_str().as_encoded_bytes()));
    pass.has(Meaning::DebugInfoKind)
        && (stderr.contains_str("could not determine the original source")
            || named.any(is_shadowed))
}

/// The plain pass with `more` flags on the files of `observations`, which also writes its [unoptimised IR](take_ir).
pub(crate) fn action(
    cache: &mut Cache,
    pass: &Pass,
    layout: &RemoteLayout,
    observations: &Observations,
    more: &[&OsStr],
) -> Option<RemoteAction> {
    let dump = IrDump::of(pass, ir_folder().as_ref())?.flags;
    let flags = Vec::from_iter(dump.iter().map(OsString::as_os_str).chain(more.iter().copied()));
    let mut action = layout.action(cache, &args(pass, &pass.options, &flags))?;
    add_sources(cache, &mut action, observations)?;
    action.output_folders.insert(ir_folder());
    Some(action)
}

/// The compiler numbers its dumps, and the first is from before the optimiser.
pub(crate) fn take_ir(outcome: &mut Outcome) -> Option<Ir> {
    let start = format!("{}/", ir_folder());
    let number = |path: &str| path.strip_prefix(&start)?.split('-').next()?.parse::<u32>().ok();
    let dumps = outcome.outputs.keys().filter_map(|path| Some((number(path)?, path.clone())));
    let (_, first) = dumps.min()?;
    outcome.outputs.remove(&first).map(|file| Ir(file.contents))
}

fn ir_folder() -> String {
    format!("{REMOTE_FOLDER}/code")
}

/// The arguments that compile the source of `pass` with `options` and `more`, through the overlay.
pub(crate) fn args(pass: &Pass, options: &Args, more: &[&OsStr]) -> Vec<OsString> {
    let ending =
        words!["-ivfsoverlay", OVERLAY, "-o", pass.output, "-x", pass.language, pass.source];
    options.words().chain(more.iter().copied()).chain(ending).map(OsString::from).collect()
}

/// Adds the files in `observations`, and an overlay through which the compiler sees those and no
/// others, each under the path that it has here.
fn add_sources(
    cache: &mut Cache,
    action: &mut RemoteAction,
    observations: &Observations,
) -> Option<()> {
    let files = observations.data_files().filter_map(|file| Some((file.path(), file.data()?.0)));
    let files =
        BTreeMap::from_iter(files.map(|(path, digest)| ((path.as_os_str(), digest.0), path)));
    // With the overlay itself among them, the working folder exists too.
    let own = action.inputs.keys().map(String::as_str).chain([OVERLAY]);
    let mut routes = Vec::from_iter(own.map(|place| (place.to_owned(), place.to_owned())));
    // Paths that lead to one file must do so there too, for `#pragma once`.
    let mut places = HashMap::new();
    for ((_, digest), path) in files {
        let file = fs::metadata(path).ok()?;
        let next = format!("{REMOTE_FOLDER}/sources/{}", places.len());
        let place = places.entry((file.dev(), file.ino(), digest)).or_insert(next);
        if !action.inputs.contains_key(place) {
            action.inputs.insert(place.clone(), blob_of(cache, path, Digest(digest))?);
        }
        routes.push((path.to_str()?.into(), place.clone()));
        // A relative path must not climb to where an absolute one leads.
        let climbs = path.components().filter(|part| *part == Component::ParentDir).count();
        action.depth = action.depth.max(if path.is_relative() { climbs + 1 } else { 1 });
    }
    let route = |(name, place)| json!({"type": "file", "name": name, "external-contents": place});
    let text = json!({
        "version": 0,
        "redirecting-with": "redirect-only",
        // Only then does the compiler resolve `..` in a relative name.
        "root-relative": "overlay-dir",
        "use-external-names": false,
        "roots": Vec::from_iter(routes.into_iter().map(route)),
    });
    action.inputs.insert(OVERLAY.into(), Blob::bytes(text.to_string()));
    Some(())
}

//! Runs on a cluster the back end of a pass that was stopped after its front end.
//!
//! Only one unbroken run of the compiler is sure to give Clang's bytes. So the remote worker runs
//! the whole plain pass, on the files that the front end read here, and dumps its own unoptimised
//! IR. Its result counts only if that IR is the same as ours.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Component;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Observations, Paused, Run, Task};
use offcc_cc1::Meaning;
use offcc_cluster::{Cluster, RemoteAction, Tool, Workload, blob_of};
use offcc_remote::Blob;
use offcc_worker::{Done, REMOTE_FOLDER, RemoteLayout, time_taken};
use serde_json::json;

use crate::cutoff::{self, Depfile, IrDump};
use crate::ir::{Ir, declarations};
use crate::pass::{Pass, words};
use crate::preamble::Preamble;
use crate::remote_tool::names_a_file;

/// More than for a tool, since the worker repeats the front end.
const LEAST_TIME: Duration = Duration::from_secs(1);

const OVERLAY: &str = ".overlay";

/// A back end that is to run on the cluster.
pub(crate) struct RemoteBackEnd {
    /// The name that the compiler gives the file of unoptimised IR.
    code_file: String,
    /// The IR of our own front end.
    code: Ir,
    /// The front end's diagnostics.
    printed: Vec<u8>,
    started: Instant,
}

impl RemoteBackEnd {
    /// `None` if the back end of `pass`, which is `paused` after writing `ir`, runs locally.
    pub(crate) fn of(
        cache: &Cache,
        cluster: &Cluster,
        pass: &Pass,
        ir: Ir,
        paused: &Paused,
    ) -> Option<Self> {
        let started = Instant::now();
        let is_remote = cluster.should_execute(cache, &workload(pass))
            && !pass.job.cache_policy().uses_inodes
            && !pass.has(Meaning::BackEndUsesFiles)
            && !pass.options.values(Meaning::LlvmOption).any(names_a_file)
            && !ir.has_assembler_includes()
            // To learn this once the compiler is killed would cost a second front end.
            && RemoteLayout::of(pass.job).is_some();
        let code_file = paused.file.file_name().filter(|_| is_remote)?.to_str()?.into();
        Some(Self { code_file, code: ir, printed: paused.stderr.clone(), started })
    }

    /// Finishes the pass that `front_end` began, and stores its `back_end`.
    pub(crate) fn execute(
        self,
        cache: &mut Cache,
        cluster: &Cluster,
        pass: &Pass,
        back_end: &Task,
        front_end: Run,
        preamble: Option<&Preamble>,
    ) -> Option<Done> {
        let mut observations = front_end.observations.clone();
        if let Some(preamble) = preamble {
            preamble.add_observations(&mut observations);
        }
        let mut tools = observations.conditions.iter().filter(|it| it.is_tool());
        if observations.uncacheable.is_some() || !tools.all(|condition| cache.holds(condition)) {
            return None;
        }
        let (layout, code_folder) = (RemoteLayout::of(pass.job)?, format!("{REMOTE_FOLDER}/code"));
        let code_file = format!("{code_folder}/{}", self.code_file);
        let mut args = Vec::from_iter(pass.options.words().map(OsString::from));
        args.extend(IrDump::of(pass, code_folder.as_ref())?.flags);
        let ending = words!["-ivfsoverlay", OVERLAY, "-o", pass.output, "-x", pass.language];
        args.extend(ending.into_iter().chain([pass.source.as_os_str()]).map(OsString::from));
        let mut action = layout.action(cache, &args)?;
        add_sources(cache, &mut action, &observations)?;
        action.outputs.insert(code_file.clone());

        let tool = Tool::of(cache, &pass.job.program, &pass.job.private)?;
        let mut outcome = cluster.run(cache, &tool, action)?;
        let code = outcome.outputs.remove(&code_file).map(|file| Ir(file.contents));
        let printed = match preamble {
            Some(preamble) => preamble.plain_warnings(pass, &self.printed).ok()?,
            None => self.printed,
        };
        let printed = without_count(&printed);
        let is_ours = |theirs| {
            let both = declarations::comparable(pass, theirs, self.code);
            let [theirs, ours] = both.map(|ir| cutoff::back_end(pass, back_end, &ir).words);
            theirs == ours
        };
        if !code.is_some_and(is_ours)
            || !outcome.stderr.starts_with(printed)
            || outcome.stderr.contains_str("*** IR Dump")
        {
            cluster.reject_result("the server's front end gave another result than ours".into());
            return None;
        }
        let output = layout.deliver(cluster, &outcome)?;

        let skipped = preamble.map_or(Duration::ZERO, |preamble| preamble.time_saved);
        let front_end_time = front_end.checkpoint?.time;
        let rest = time_taken(&outcome).saturating_sub(front_end_time + skipped);
        let whole = Run { output, time: front_end_time + rest, ..front_end };
        if cutoff::is_possible(pass) && !cutoff::may_have_pragmas(pass, &observations) {
            cutoff::store(cache, pass, back_end, &whole, printed.len());
        }
        note_run(cache, cluster, pass, back_end, &whole);
        if let Some(depfile) = Depfile::of(cache, pass, &observations) {
            depfile.remember(cache);
        }
        cluster.accept(back_end.kind, &outcome, self.started);
        Some(Done { observations, took_shortcut: true, ..whole.into() })
    }
}

/// Notes the time of a back end that has been stored, wherever it ran, and publishes its result.
pub(crate) fn note_run(cache: &Cache, cluster: &Cluster, pass: &Pass, task: &Task, run: &Run) {
    if let Some(checkpoint) = run.checkpoint {
        cluster.note_time(cache, &workload(pass), run.time.saturating_sub(checkpoint.time));
        cluster.publish_later(task);
    }
}

fn workload(pass: &Pass) -> Workload {
    Workload {
        name: Digest::of_value(&pass.job.subject),
        least_time: LEAST_TIME,
        is_remote_at_first: true,
    }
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

/// The whole lines of diagnostics, without a last one that counts them.
fn without_count(printed: &[u8]) -> &[u8] {
    let lines = &printed[..printed.rfind_byte(b'\n').map_or(0, |end| end + 1)];
    let last = lines.lines_with_terminator().next_back().unwrap_or_default();
    &lines[..lines.len() - if cutoff::counts_warnings(last) { last.len() } else { 0 }]
}

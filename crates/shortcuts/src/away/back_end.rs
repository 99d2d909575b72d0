//! Sends the back end of a pass that was stopped at its checkpoint.
//!
//! Only one unbroken run of the compiler is sure to give Clang's bytes. So the worker runs the whole
//! plain pass, on the files that the front end read here, and shows its own unoptimised code. Its
//! result counts only if that code is the same as ours.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Evidence, Run, Task};
use offcc_cluster::{Cluster, Errand, Tool, Work, blob_of};
use offcc_remote::Blob;
use serde_json::json;

use super::layout::{self, FOLDER, Layout};
use crate::compile::Done;
use crate::cutoff::{self, Depfile};
use crate::ir::Ir;
use crate::pass::{Pass, words};
use crate::preamble::Preamble;

/// More than for a tool, since the worker repeats the front end.
const LEAST_TIME: Duration = Duration::from_secs(1);

const OVERLAY: &str = ".overlay";

/// Starts of flags with which a back end reads or writes files of its own.
const USES_OTHER_FILES: [&str; 12] = [
    "-diagnostic-log-file",
    "-fbasic-block-sections",
    "-fcodegen-data",
    "-fmemory-profile",
    "-fsanitize",
    "-fthin-link-bitcode",
    "-fthinlto-index",
    "-opt-record",
    "-save-temps",
    "-split-dwarf",
    "-stack-usage-file",
    "-stats-file",
];

/// A back end that is to go out.
pub(crate) struct Departure {
    /// The name that the compiler gives the file of unoptimised code.
    code_file: String,
    printed: Vec<u8>,
    started: Instant,
}

impl Departure {
    /// `None` if the back end of `pass`, which has written `ir` to `code_file`, stays here.
    pub(crate) fn of(
        cache: &Cache,
        cluster: &Cluster,
        (pass, task): (&Pass, &Task),
        (code_file, ir): (&Path, &Ir),
        printed: &[u8],
    ) -> Option<Self> {
        let started = Instant::now();
        let can_go = cluster.wants(cache, &work(pass))
            && !task.rules.uses_inodes
            && pass.order.find(&USES_OTHER_FILES).is_none()
            && !pass.order.values("-mllvm").any(super::names_a_file)
            && !ir.has_assembler_includes()
            // To learn this once the compiler is stopped would cost a second front end.
            && Layout::of(pass.order).is_some();
        let code_file = code_file.file_name().filter(|_| can_go)?.to_str()?.into();
        Some(Self { code_file, printed: printed.into(), started })
    }

    /// Finishes the pass that `front_end` began, and stores its `back_end`.
    pub(crate) fn send(
        self,
        cache: &mut Cache,
        cluster: &Cluster,
        (pass, back_end): (&Pass, &Task),
        front_end: Run,
        preamble: Option<&Preamble>,
    ) -> Option<Done> {
        let mut evidence = front_end.evidence.clone();
        preamble.inspect(|preamble| preamble.add_evidence(&mut evidence));
        let mut tools = evidence.conditions.iter().filter(|it| it.is_tool());
        if evidence.flaw.is_some() || !tools.all(|condition| cache.holds(condition)) {
            return None;
        }
        let (layout, code_folder) = (Layout::of(pass.order)?, format!("{FOLDER}/code"));
        let code_file = format!("{code_folder}/{}", self.code_file);
        let mut args = pass.settings.to_vec();
        args.extend(cutoff::showing_flags(pass, code_folder.as_ref())?);
        let ending = words!["-ivfsoverlay", OVERLAY, "-o", pass.output, "-x", pass.language];
        args.extend(ending.into_iter().chain([pass.source.as_os_str()]).map(OsString::from));
        let mut errand = layout.errand(cache, &args)?;
        add_sources(cache, &mut errand, &evidence)?;
        errand.outputs.insert(code_file.clone());

        let tool = Tool::of(cache, &pass.order.program, &pass.order.private)?;
        let mut outcome = cluster.run(cache, &tool, errand)?;
        let code = outcome.outputs.remove(&code_file).map(|file| Ir(file.contents));
        let printed =
            preamble.map(|it| it.complete_warnings(&self.printed)).unwrap_or(self.printed);
        let printed = without_count(&printed);
        if code.is_none_or(|code| cutoff::back_end(pass, &code).words != back_end.words)
            || !outcome.stderr.starts_with(printed)
            || outcome.stderr.contains_str("*** IR Dump")
        {
            cluster.refuse("the server's front end gave another result than ours".into());
            return None;
        }
        let output = layout.deliver(cluster, &outcome)?;

        let skipped = preamble.map_or(Duration::ZERO, |preamble| preamble.time_saved);
        let (_, front_end_time) = front_end.checkpoint?;
        let rest = layout::time_taken(&outcome).saturating_sub(front_end_time + skipped);
        let whole = Run { output, time: front_end_time + rest, ..front_end };
        if cutoff::is_possible(pass) && !cutoff::may_have_pragmas(pass, &evidence) {
            cutoff::keep(cache, pass, back_end, &whole, printed.len());
        }
        note_run(cache, cluster, (pass, back_end), &whole);
        Depfile::of(cache, pass, &evidence).inspect(|depfile| depfile.remember(cache));
        cluster.accept(back_end.kind, &outcome, self.started);
        Some(Done { evidence, took_shortcut: true, ..whole.into() })
    }
}

/// Follows the storing of a back end, wherever it ran.
pub(crate) fn note_run(cache: &Cache, cluster: &Cluster, (pass, task): (&Pass, &Task), run: &Run) {
    if let Some((_, front_end_time)) = run.checkpoint {
        cluster.note_time(cache, &work(pass), run.time.saturating_sub(front_end_time));
        cluster.offer(task);
    }
}

fn work(pass: &Pass) -> Work {
    Work { name: Digest::of(&pass.order.label), least_time: LEAST_TIME, goes_if_new: true }
}

/// Adds the files in `evidence`, and an overlay through which the compiler sees those and no
/// others, each under the path that it has here.
fn add_sources(cache: &mut Cache, errand: &mut Errand, evidence: &Evidence) -> Option<()> {
    let files = evidence.data_files().filter_map(|file| Some((file.path(), file.data()?.0)));
    let files =
        BTreeMap::from_iter(files.map(|(path, digest)| ((path.as_os_str(), digest.0), path)));
    // With the overlay itself among them, the working folder exists too.
    let own = errand.inputs.keys().map(String::as_str).chain([OVERLAY]);
    let mut routes = Vec::from_iter(own.map(|place| (place.to_owned(), place.to_owned())));
    // Paths that lead to one file must do so there too, for `#pragma once`.
    let mut places = HashMap::new();
    for ((_, digest), path) in files {
        let file = fs::metadata(path).ok()?;
        let next = format!("{FOLDER}/sources/{}", places.len());
        let place = places.entry((file.dev(), file.ino(), digest)).or_insert(next);
        if !errand.inputs.contains_key(place) {
            errand.inputs.insert(place.clone(), blob_of(cache, path, Digest(digest))?);
        }
        routes.push((path.to_str()?.into(), place.clone()));
        // A relative path must not climb to where an absolute one leads.
        let climbs = path.components().filter(|part| *part == Component::ParentDir).count();
        errand.depth = errand.depth.max(if path.is_relative() { climbs + 1 } else { 1 });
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
    errand.inputs.insert(OVERLAY.into(), Blob::bytes(text.to_string()));
    Some(())
}

/// The whole lines of diagnostics, without a last one that counts them.
fn without_count(printed: &[u8]) -> &[u8] {
    let lines = &printed[..printed.rfind_byte(b'\n').map_or(0, |end| end + 1)];
    let last = lines.lines_with_terminator().next_back().unwrap_or_default();
    &lines[..lines.len() - if cutoff::counts_warnings(last) { last.len() } else { 0 }]
}

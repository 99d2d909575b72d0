//! Runs a whole pass on a cluster. Only the preprocessor runs here, to find the files to send.
//!
//! The worker preprocesses them too, and must get our text and diagnostics. That shows that each
//! look-up has the same answer there. Flags with which a compile reads more than that keep the
//! pass here, and its IR shows whether the code does.

mod pragmas;
mod scan;

use std::ffi::OsStr;
use std::time::Duration;

use bstr::ByteSlice;
use offcc_cache::{Cache, Checkpoint, Digest, Run, Task};
use offcc_cc1::{Meaning, Tag};
use offcc_cluster::{Cluster, RemoteAction, Tool, Turn, Workload};
use offcc_remote::Output;
use offcc_worker::{Done, RemoteLayout, time_taken};

use crate::cutoff::{self, Depfile};
use crate::ir::Ir;
use crate::pass::{Pass, words};
use crate::remote_compiler;
use crate::remote_tool::names_a_file;
pub(crate) use scan::Scan;

/// The scan takes a fifth of this.
const LEAST_TIME: Duration = Duration::from_secs(1);

const HEADER_LIST: &str = ".headers";

/// Flags whose values are text, or paths that the scan accounts for.
const MAY_HOLD_PATHS: [Meaning; 14] = [
    Meaning::CompilationDir,
    Meaning::Define,
    Meaning::Depfile,
    Meaning::DepfileTarget,
    Meaning::DumpFolder,
    Meaning::ForcedInclude,
    Meaning::HeaderSearch,
    Meaning::LinkedBitcode,
    Meaning::MainFileName,
    Meaning::OtherHeaderFolder,
    Meaning::PrefixMap,
    Meaning::RecordedCommand,
    Meaning::ResourceDir,
    Meaning::Warning,
];

/// A pass from a preamble is often too short to send, so one such must be timed here first.
pub(crate) fn workload(pass: &Pass, has_preamble: bool) -> Workload {
    Workload {
        name: Digest::of_value(&(&pass.job.subject, has_preamble)),
        kind: Some(Digest::of_value(&("pass", pass.is_device(), has_preamble))),
        least_time: LEAST_TIME,
        is_remote_at_first: !has_preamble,
    }
}

/// Whether the flags of `pass` let it run remotely as a whole.
pub(crate) fn is_possible(pass: &Pass) -> bool {
    let private = pass.job.private.as_os_str().as_encoded_bytes();
    let may_differ = |(word, tag): (&OsStr, Tag)| {
        let is_known = MAY_HOLD_PATHS.iter().any(|&meaning| tag.has(meaning))
            || word.as_encoded_bytes().contains_str(private);
        !is_known && names_a_file(word)
            || tag.has(Meaning::ParserUsesFiles)
            || tag.has(Meaning::ChangesPreprocessedText)
            // Only debug information takes the working folder from a flag.
            || tag.has(Meaning::RecordsFolder) && !tag.has(Meaning::DebugInfoKind)
    };
    !pass.options.iter().any(may_differ) && remote_compiler::is_possible(pass)
}

/// What became of a pass that was sent.
pub(crate) enum Sent {
    /// With its unoptimised IR.
    Done(Done, Ir),
    /// The worker sees the files otherwise, as when it makes one inode of equal ones. The code may
    /// still be the same, which only a front end here can show.
    PreprocessedOtherwise,
}

/// After `None` the pass must run here.
pub(crate) fn execute(
    cache: &mut Cache,
    cluster: &Cluster,
    mut turn: Turn,
    pass: &Pass,
    task: &Task,
    scan: Scan,
) -> Option<Sent> {
    turn.restart_clock();
    let layout = RemoteLayout::of(pass.job)?;
    let tool = Tool::of(cache, &pass.job.program, &pass.job.private)?;
    let observations = &scan.run.observations;
    // The two actions may get different workers. So each lists the headers that it enters and
    // finds, the system's included, and the depfile that counts is the scan's.
    let listing = words!["-sys-header-deps", "-header-include-file", HEADER_LIST];
    let mut action = remote_compiler::action(cache, pass, &layout, observations, &listing)?;
    let depfile = pass.depfile.map(|path| layout.place(path));
    action.hashed_outputs.extend(depfile.into_iter().chain([HEADER_LIST]).map(String::from));
    action.outputs.insert(HEADER_LIST.into());

    let options = pass.options.without(&[Meaning::EmitsCode]);
    let flags = [&listing[..], &words!["-E", "-dD"]].concat();
    let preprocessing = RemoteAction {
        args: layout.words(&remote_compiler::args(pass, &options, &flags))?,
        output_folders: [].into(),
        hashed_outputs: action.outputs.clone(),
        ..action.clone()
    };
    let mut theirs = cluster.run_first(cache, &mut turn, &tool, preprocessing)?;
    let text = theirs.digests.remove(layout.place(pass.output));
    if text != Some(scan.text) || theirs.stderr != scan.run.output.stderr {
        return Some(Sent::PreprocessedOtherwise);
    }
    if !theirs.was_cached {
        cluster.compare_speeds(cache, scan.run.time, time_taken(&theirs));
    }

    let mut outcome = cluster.run(cache, &mut turn, &tool, action)?;
    if outcome.digests != theirs.digests || !outcome.digests.contains_key(HEADER_LIST) {
        return Some(Sent::PreprocessedOtherwise);
    }
    let Some(ir) = remote_compiler::take_ir(&mut outcome).filter(|ir| {
        !ir.has_assembler_includes()
            && !ir.holds(b"__omp_offloading_")
            && !outcome.stderr.contains_str("*** IR Dump")
    }) else {
        cluster.reject_result("it needs more than the files that were sent".into());
        return None;
    };
    if remote_compiler::may_misplace_warnings(pass, observations, &outcome.stderr) {
        return None;
    }
    if let Some((place, contents)) = depfile.zip(scan.depfile) {
        outcome.outputs.insert(place.into(), Output { contents, is_executable: false });
    }
    let output = layout.deliver(cluster, &outcome)?;
    cluster.accept(task.kind, &outcome, turn);
    let run = Run { output, time: time_taken(&outcome), ..scan.run };
    let run = store_back_end(cache, pass, task, &ir, run);
    if let Some(depfile) = Depfile::of(cache, pass, &run.observations) {
        depfile.remember(cache);
    }
    Some(Sent::Done(Done { took_shortcut: true, ..run.into() }, ir))
}

/// Lets the early cut-off serve after the next edit. The back end's own time and diagnostics are
/// not known, so it counts as having taken none, and is stored only if the pass was silent.
fn store_back_end(cache: &mut Cache, pass: &Pass, task: &Task, ir: &Ir, mut run: Run) -> Run {
    if run.output.stderr.is_empty()
        && cutoff::is_possible(pass)
        && !cutoff::may_have_pragmas(pass, &run.observations)
    {
        let back_end = cutoff::back_end(pass, task, ir);
        run.checkpoint =
            Some(Checkpoint { conditions: run.observations.conditions.len(), time: run.time });
        cutoff::store(cache, pass, &back_end, &run, 0);
    }
    run
}

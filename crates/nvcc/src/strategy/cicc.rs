//! The early cut-off for `cicc`.
//!
//! With `-olto FILE` it writes its IR before it optimises. It is paused there, and goes on only if
//! that IR is new. On a miss the PTX is that of one unbroken run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Entry, Paused, Progress, Run, Task};
use offcc_worker::{Context, Done, LocalTool, Next, ResolvedJob, Strategy};

use super::{remote_cicc, tools};

/// The flags whose value is the next word.
const WITH_VALUE: &str = "--orig_src_file_name --orig_src_path_name --include_file_name \
    --module_id_file_name --gen_c_file_name --stub_file_name --gen_device_file_name -arch -o -maxreg";
/// The starts of the other flags of the optimiser that the shortcuts are tested with. `-g` is not
/// among them, because with it `-olto` changes the PTX.
const OPTIMISER_FLAGS: &str =
    "-m64 -ftz= -prec_div= -prec_sqrt= -fmad= -fast-math -tused -generate-line-info";
/// Flags with two dashes are the front end's, unless they have one of these in them.
const NOT_FRONT_END: [&str; 6] = ["/", "emit", "syntax", "debug", "pch", "split"];

pub(super) struct Cicc;

impl Strategy for Cicc {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        if let Some(flag) = unknown_flag(&context.job.args) {
            context.shortcuts = Some(format!("none, because of '{}'", flag.display()));
            return LocalTool.attempt(context);
        }
        match remote_cicc::attempt(context) {
            Some(next) => Ok(next),
            None => with_cut_off(context),
        }
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        tools::check_clock_macros(context, done);
        remote_cicc::note_time(context, done);
        store_without_stub(context, done);
    }
}

/// Only the last architecture's stub is used. When another is added, this job comes back without one.
fn store_without_stub(context: &mut Context, done: &Done) {
    let (job, mut task) = (context.job, context.task.clone());
    let position = job.cache_policy().self_naming_arg.filter(|_| done.output.status.success());
    let Some(stub) = position.map(|position| &job.args[position]) else { return };
    task.words.retain(|word| word != stub);
    task.outputs.retain(|output| output != stub);
    let is_local = job.may_depend_on_checkout(context.cache, &done.observations);
    context.cache.store_uncounted(&task, &done.output, &done.observations, done.time, is_local);
}

fn unknown_flag(args: &[OsString]) -> Option<&OsString> {
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let word = arg.as_encoded_bytes();
        if WITH_VALUE.split(' ').any(|flag| arg == flag) {
            args.next();
        } else if !(word == b"-w"
            || !word.starts_with(b"-") && word.ends_with(b".ii")
            || OPTIMISER_FLAGS.split(' ').any(|flag| word.starts_with_str(flag))
            || word.starts_with(b"--") && !NOT_FRONT_END.iter().any(|it| word.contains_str(it)))
        {
            return Some(arg);
        }
    }
    None
}

fn with_cut_off(context: &mut Context) -> io::Result<Next> {
    let (job, task, cache) = (context.job, context.task, &mut *context.cache);
    let (Some(ptx), Ok(folder)) = (ptx_position(job), tempfile::tempdir_in(&job.private)) else {
        return Ok(Next::RunPlainly);
    };
    let mut command = job.tuned_program();
    command.args(&job.args).arg("-olto").arg(folder.path().join("ir"));
    let started = Instant::now();
    let paused = match cache.observe_until_checkpoint(task, command, folder.path())? {
        Progress::Ended(run) => return Ok(finished(run)),
        Progress::Paused(paused) => *paused,
    };
    let Ok(ir) = fs::read(&paused.file).map(Digest::of) else {
        return paused.resume(cache).map(finished);
    };
    let back_end = back_end(job, task, ir, &job.args[ptx], !paused.stderr.is_empty());
    // The stub is not whole until `cicc` exits, so getting it takes another run of the front end.
    let needs_stub = job.cache_policy().self_naming_arg.is_some();
    let cost = started.elapsed() * u32::from(needs_stub);
    let Some(entry) = cache.find(&back_end).ok().filter(|entry| entry.time() >= cost) else {
        context.shortcuts = Some("the optimiser ran".into());
        return resume_and_store(cache, job, paused, &back_end).map(finished);
    };

    let stderr = paused.stderr.clone();
    let mut run = paused.kill(cache)?;
    run.output = Output { status: ExitStatus::default(), stderr, ..run.output };
    if needs_stub && !write_stub(cache, job, task, ptx, &folder.path().join("again"), ir)? {
        return Ok(Next::RunPlainly);
    }
    context.shortcuts = Some("the optimiser was skipped".into());
    Ok(replay(cache, &back_end, &entry, run, cost).unwrap_or(Next::RunPlainly))
}

fn ptx_position(job: &ResolvedJob) -> Option<usize> {
    Some(job.args.iter().position(|arg| arg == "-o")? + 1).filter(|&at| at < job.args.len())
}

/// The work that is left once `cicc` has written `ir`.
fn back_end(job: &ResolvedJob, whole: &Task, ir: Digest, ptx: &OsString, has_warned: bool) -> Task {
    // What it prints as it ends may depend on whether it has warned.
    let mut words = vec![job.program.clone().into(), format!("{ir} {has_warned}").into()];
    let is_private = |arg: &&OsString| Path::new(arg).starts_with(&job.private);
    words.extend(job.args.iter().filter(|arg| !is_private(arg)).cloned());
    Task { words, outputs: vec![PathBuf::from(ptx)], ..whole.part("device back end") }
}

fn resume_and_store(
    cache: &mut Cache,
    job: &ResolvedJob,
    paused: Paused,
    back_end: &Task,
) -> io::Result<Run> {
    let printed = paused.stderr.len();
    let run = paused.resume(cache)?;
    if let Some(checkpoint) = run.checkpoint.filter(|_| run.output.status.success()) {
        let mut observations = run.observations.clone();
        if run.output.stderr.len() > printed || !run.output.stdout.is_empty() {
            let reason = "the back end printed diagnostics, whose places an edit may move";
            observations.uncacheable = Some(reason.into());
        }
        let silent = Output { status: run.output.status, stdout: Vec::new(), stderr: Vec::new() };
        let time = run.time.saturating_sub(checkpoint.time);
        let is_local = job.cache_policy().depends_on_folder;
        cache.store_result(back_end, &silent, &observations, time, is_local);
    }
    Ok(run)
}

/// With `-lto`, `cicc` ends after its front end. Returns whether that gave the same `ir` again.
fn write_stub(
    cache: &mut Cache,
    job: &ResolvedJob,
    task: &Task,
    ptx: usize,
    output: &Path,
    ir: Digest,
) -> io::Result<bool> {
    let mut command = job.tuned_program();
    command.args(&job.args[..ptx]).arg(output).args(&job.args[ptx + 1..]).arg("-lto");
    let run = cache.observe(task, command)?;
    Ok(run.output.status.success() && fs::read(output).is_ok_and(|it| Digest::of(it) == ir))
}

fn replay(
    cache: &mut Cache,
    back_end: &Task,
    entry: &Entry,
    mut front_end: Run,
    cost: Duration,
) -> Option<Next> {
    cache.replay(back_end, entry)?;
    cache.count_hit(back_end.kind, entry.time() - cost);
    front_end.observations.add(&entry.observations());
    front_end.time += entry.time();
    Some(finished(front_end))
}

fn finished(run: Run) -> Next {
    Next::Finish(Done { took_shortcut: true, ..run.into() })
}

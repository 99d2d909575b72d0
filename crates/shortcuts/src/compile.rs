//! Runs one compiler pass by the cheapest way that gives the plain pass's result.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Checkpoint, Evidence, Run, Task};
use offcc_cluster::Cluster;
use tempfile::TempDir;

use crate::away::back_end::{self, Departure};
use crate::cutoff::{self, Depfile, Skipped};
use crate::ir::Ir;
use crate::pass::{Pass, words};
use crate::preamble::{Finder, Preamble, Scope};

/// Shortcuts write a preamble and a module of text into `TMPDIR`. With less room than this they could
/// take what the command's own jobs need.
const LEAST_ROOM: u64 = 256 << 20;

pub(crate) struct Done {
    pub(crate) output: Output,
    pub(crate) evidence: Evidence,
    /// How long the work took, with the parts that were replayed.
    pub(crate) time: Duration,
    pub(crate) took_shortcut: bool,
    /// Whether the unoptimised code was seen, and did not hold the checkout's path.
    pub(crate) code_is_placeless: bool,
}

impl From<Run> for Done {
    fn from(run: Run) -> Self {
        let Run { output, evidence, time, .. } = run;
        Self { output, evidence, time, took_shortcut: false, code_is_placeless: false }
    }
}

pub(crate) fn run(
    cache: &mut Cache,
    pass: &Pass,
    task: &Task,
    scope: Scope,
    cluster: Option<&Cluster>,
) -> io::Result<Done> {
    let Some(scratch) = scratch_folder(&pass.order.private) else {
        return cache.observe(task, pass.order.tuned_command(), None).map(Done::from);
    };
    let code_folder = scratch.path().join("code");
    let showing = cutoff::showing_flags(pass, &code_folder);
    let finder = Finder::new(pass, task, scope, showing.is_some());
    let mut preamble = finder.as_ref().and_then(|finder| finder.prepare(cache, scratch.path()));
    let showing = showing.as_deref();
    let attempt = Attempt {
        pass,
        task,
        showing,
        code_folder: &code_folder,
        cluster,
        undefined: preamble.as_ref().map(|_| RefCell::default()),
    };

    if let Some(preamble) = &mut preamble
        && let Ok(Some(done)) = attempt.run(cache, Some(preamble))
    {
        cache.count_hit("preamble", preamble.time_saved);
        finder.inspect(|finder| finder.note_parse(cache, &done.evidence, Some(preamble)));
        return Ok(done);
    }
    let done = match attempt.run(cache, None) {
        Ok(Some(done)) => done,
        _ => {
            // The shortcut may have failed for lack of room.
            drop(fs::remove_dir_all(scratch.path()));
            cache.observe(task, pass.order.plain_command(), None)?.into()
        }
    };
    match preamble {
        _ if !done.output.status.success() => {}
        Some(preamble) => {
            preamble.note_plain_success(cache, pass, &attempt.undefined.unwrap_or_default().take())
        }
        None => drop(finder.inspect(|finder| finder.note_parse(cache, &done.evidence, None))),
    }
    Ok(done)
}

fn scratch_folder(private: &Path) -> Option<TempDir> {
    let disk = rustix::fs::statvfs(private).ok()?;
    // Some file systems have no size.
    let has_room = disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= LEAST_ROOM;
    has_room.then(|| tempfile::tempdir_in(private).ok())?
}

struct Attempt<'a> {
    pass: &'a Pass<'a>,
    task: &'a Task,
    showing: Option<&'a [OsString]>,
    code_folder: &'a Path,
    cluster: Option<&'a Cluster>,
    /// In the code of the plain run, if there is a preamble whose suspects that may clear.
    undefined: Option<RefCell<BTreeSet<Vec<u8>>>>,
}

/// What was found at the checkpoint.
struct Seen {
    back_end: Task,
    printed: usize,
    is_placeless: bool,
    skipped: Option<Skipped>,
    departure: Option<Departure>,
}

impl Attempt<'_> {
    /// `None` if the result may not be the plain pass's.
    fn run(
        &self,
        cache: &mut Cache,
        mut preamble: Option<&mut Preamble>,
    ) -> io::Result<Option<Done>> {
        let pass = self.pass;
        let start = Vec::from_iter(preamble.iter().flat_map(|preamble| preamble.flags()));
        let start = Vec::from_iter(start.iter().map(OsString::as_os_str));
        let mut more = start.clone();
        more.extend(self.showing.into_iter().flatten().map(OsString::as_os_str));
        more.extend(words!["-o", pass.output]);

        let mut seen = None;
        let mut goes_on = |cache: &mut Cache, code: &Path, printed: &[u8]| {
            seen = fs::read(code).ok().and_then(|text| {
                self.look(cache, (code, &Ir(text)), printed, preamble.as_deref_mut())
            });
            // The compiler would write over it in a second attempt, and not cut it short.
            let _ = fs::remove_file(code);
            seen.as_ref().is_some_and(|seen| seen.skipped.is_none() && seen.departure.is_none())
        };
        let checkpoint =
            self.showing.map(|_| Checkpoint { folder: self.code_folder, goes_on: &mut goes_on });
        let run = cache.observe(
            self.task,
            pass.command(pass.settings, &more, pass.source),
            checkpoint,
        )?;

        let (is_placeless, printed) =
            seen.as_ref().map_or((false, 0), |it| (it.is_placeless, it.printed));
        if let Some((cluster, seen)) = self.cluster.zip(seen.as_mut())
            && let Some(departure) = seen.departure.take()
        {
            if preamble.as_ref().is_some_and(|preamble| !preamble.was_used_rightly(pass, &run)) {
                return Ok(None);
            }
            let sent =
                departure.send(cache, cluster, (pass, &seen.back_end), run, preamble.as_deref());
            if let Some(done) = sent {
                return Ok(Some(Done { code_is_placeless: is_placeless, ..done }));
            }
            cluster.stay();
            return self.run(cache, preamble);
        }
        let skipped = seen.as_mut().and_then(|seen| seen.skipped.take());
        if skipped.is_none() && !run.output.status.success() {
            // An ordinary error needs no second opinion, unless a shortcut may have caused it.
            let of_llvm = ["(LLVM option parsing)", "error in backend: "];
            let is_ordinary = run.output.status.code() == Some(1)
                && !of_llvm.iter().any(|text| run.output.stderr.contains_str(text));
            let was_killed =
                run.output.status.code().is_none() && (seen.is_some() || run.checkpoint.is_none());
            let is_final =
                preamble.is_none() && is_ordinary || was_killed && is_out_of_memory(&run);
            let took_shortcut = self.showing.is_some();
            return Ok(is_final.then(|| Done { took_shortcut, ..run.into() }));
        }
        if self.showing.is_some()
            && (run.output.stderr.contains_str("*** IR Dump")
                || preamble.is_some() && seen.is_none())
        {
            return Ok(None);
        }
        if let Some(preamble) = &preamble
            && !(preamble.was_used_rightly(pass, &run)
                && (seen.is_some() || preamble.suits_output(pass)))
        {
            return Ok(None);
        }
        let is_reusable = seen.is_some() && self.is_back_end_reusable(&run, preamble.as_deref());
        if skipped.is_some() && !is_reusable {
            return Ok(None);
        }
        if let Some(seen) = seen.as_ref().filter(|_| skipped.is_none()) {
            if is_reusable {
                cutoff::keep(cache, pass, &seen.back_end, &run, printed);
            }
            (self.cluster)
                .inspect(|it| back_end::note_run(cache, it, (pass, &seen.back_end), &run));
        }

        let mut done = Done {
            code_is_placeless: is_placeless,
            took_shortcut: preamble.is_some(),
            ..run.into()
        };
        if let Some(preamble) = &preamble {
            preamble.add_evidence(&mut done.evidence);
        }
        let depfile = Depfile::of(cache, pass, &done.evidence);
        let mut has_own_depfile = true;
        if let (Some(skipped), Some(seen)) = (skipped, seen) {
            done.output.status = ExitStatus::default();
            if printed > 0 {
                // Only a front end that ends by itself counts its warnings.
                let front_end = words!["-emit-llvm-only", "-disable-llvm-passes"];
                let Some(run) = self.run_to_end(cache, &[&start[..], &front_end].concat())? else {
                    return Ok(None);
                };
                done.evidence.add(&run.evidence);
                done.output = run.output;
            } else if let Some(depfile) = &depfile {
                has_own_depfile = false;
                depfile
                    .restore(cache, pass, self.task)?
                    .inspect(|run| done.evidence.add(&run.evidence));
            }
            cache.count_hit(seen.back_end.kind, skipped.time);
            done.evidence.add(&skipped.evidence);
            (done.time, done.took_shortcut) = (done.time + skipped.time, true);
        }
        if let Some(preamble) = &preamble {
            done.output.stderr = preamble.complete_warnings(&done.output.stderr);
        }
        if let Some(depfile) = depfile.filter(|_| has_own_depfile) {
            preamble.map(|preamble| preamble.complete_depfile(pass)).transpose()?;
            depfile.remember(cache);
        }
        Ok(Some(done))
    }

    fn is_back_end_reusable(&self, run: &Run, preamble: Option<&Preamble>) -> bool {
        let mut evidence = [&run.evidence].into_iter().chain(preamble.map(Preamble::evidence));
        cutoff::is_possible(self.pass)
            && !evidence.any(|it| cutoff::may_have_pragmas(self.pass, it))
    }

    /// `None` if the preamble does not suit this code.
    fn look(
        &self,
        cache: &mut Cache,
        (code, ir): (&Path, &Ir),
        printed: &[u8],
        preamble: Option<&mut Preamble>,
    ) -> Option<Seen> {
        if let Some(preamble) = preamble {
            preamble.suits(cache, self.pass, ir, printed).then_some(())?;
        } else if let Some(undefined) = &self.undefined {
            let symbols = ir.undefined_functions().chain(ir.undefined_variables());
            undefined.replace(symbols.map(Vec::from).collect());
        }
        let base = cache.settings().base_dir.as_deref();
        let is_placeless = base.is_some_and(|base| !ir.holds(base.as_os_str().as_encoded_bytes()));
        let back_end = cutoff::back_end(self.pass, ir);
        let replay = || {
            cutoff::replay(cache, &back_end).or_else(|| {
                self.cluster?.fetch(cache, &back_end).then(|| cutoff::replay(cache, &back_end))?
            })
        };
        let skipped = cutoff::is_possible(self.pass).then(replay).flatten();
        let departure = (self.cluster.filter(|_| skipped.is_none()))
            .and_then(|it| Departure::of(cache, it, (self.pass, self.task), (code, ir), printed));
        Some(Seen { back_end, printed: printed.len(), is_placeless, skipped, departure })
    }

    fn run_to_end(&self, cache: &mut Cache, more: &[&OsStr]) -> io::Result<Option<Run>> {
        let command = self.pass.command(self.pass.settings, more, self.pass.source);
        Ok(Some(cache.observe(self.task, command, None)?).filter(|run| run.output.status.success()))
    }
}

/// Whoever runs the job decides whether to try again, and when.
fn is_out_of_memory(run: &Run) -> bool {
    use std::os::unix::process::ExitStatusExt;
    run.output.status.signal() == Some(libc::SIGKILL)
}

//! One run of the compiler with shortcuts, and the checks that its result is the plain pass's.
//!
//! The compiler is paused when its front end has written the unoptimised IR. The back end is then
//! replayed from the cache, sent to a cluster, or left to run.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Paused, Progress, Run, Task};
use offcc_cluster::Cluster;
use offcc_worker::Done;

use crate::checkout;
use crate::cutoff::{self, Depfile, IrDump, Replayed, WarningCount};
use crate::ir::Ir;
use crate::pass::{Pass, words};
use crate::preamble::{Decline, Preamble};
use crate::remote_back_end::{self, RemoteBackEnd};

/// An error with one of these may come from the flags that we added.
const LLVM_ERRORS: [&str; 2] = ["(LLVM option parsing)", "error in backend: "];

pub(super) struct Attempt<'a> {
    pub(super) pass: &'a Pass<'a>,
    pub(super) task: &'a Task,
    pub(super) ir_dump: Option<&'a IrDump>,
    pub(super) preamble: Option<&'a mut Preamble>,
    /// Gets the IR's undefined symbols.
    pub(super) undefined: Option<&'a mut BTreeSet<Vec<u8>>>,
    pub(super) cache: &'a mut Cache,
    pub(super) cluster: Option<&'a Cluster>,
    pub(super) may_send_back_end: bool,
}

pub(super) enum Outcome {
    Done {
        done: Done,
        ir_omits_checkout: bool,
    },
    /// The result may not be the plain pass's. The reason counts only if there was a preamble.
    MayDiffer(Decline),
    /// A pass from a preamble reported an error, whose text may not be the plain pass's.
    Error,
    /// The cluster gave no result. The same attempt will now run locally.
    RemoteFailed,
}

/// What the front end had done when the compiler was paused.
struct FrontEnd {
    /// The work that is left.
    back_end: Task,
    /// The length of its diagnostics.
    printed: usize,
    warning_count: WarningCount,
    ir_omits_checkout: bool,
}

/// Where the output of the back end comes from.
enum BackEnd {
    Local,
    Replayed(Replayed),
    Remote(RemoteBackEnd),
}

impl Attempt<'_> {
    pub(super) fn run(mut self) -> io::Result<Outcome> {
        let mut flags = self.preamble_flags();
        flags.extend(self.ir_dump.iter().flat_map(|dump| dump.flags.clone()));
        let command = self.pass.command(&Vec::from_iter(flags.iter().map(OsString::as_os_str)));
        let started = Instant::now();
        let progress = match self.ir_dump {
            Some(dump) => self.cache.observe_until_checkpoint(self.task, command, &dump.folder)?,
            None => Progress::Ended(self.cache.observe(self.task, command)?),
        };
        let paused = match progress {
            Progress::Paused(paused) => *paused,
            Progress::Ended(run) => return self.finish_unpaused(run),
        };

        let decision = self.look_at_ir(&paused, started.elapsed());
        // The compiler would write over it in a second attempt, and not cut it short.
        let _ = fs::remove_file(&paused.file);
        let run = match decision {
            Ok((_, BackEnd::Local)) => paused.resume(self.cache)?,
            _ => paused.kill(self.cache)?,
        };
        let (front_end, back_end) = match decision {
            Ok(decision) => decision,
            Err(reason) => return Ok(Outcome::MayDiffer(reason)),
        };
        match back_end {
            BackEnd::Local => self.finish_locally(run, &front_end),
            BackEnd::Replayed(replayed) => self.finish_from_cache(run, &front_end, &replayed),
            BackEnd::Remote(remote) => Ok(self.finish_remotely(run, &front_end, remote)),
        }
    }

    fn look_at_ir(
        &mut self,
        paused: &Paused,
        front_end_time: Duration,
    ) -> Result<(FrontEnd, BackEnd), Decline> {
        let ir = Ir(fs::read(&paused.file).map_err(|_| Decline::Unchecked)?);
        if let Some(preamble) = &mut self.preamble {
            preamble.check_ir(self.cache, self.pass, &ir, &paused.stderr)?;
        }
        if let Some(undefined) = &mut self.undefined {
            let symbols = ir.undefined_functions().chain(ir.undefined_variables());
            **undefined = symbols.map(Vec::from).collect();
        }
        let front_end = FrontEnd {
            back_end: cutoff::back_end(self.pass, self.task, &ir),
            printed: paused.stderr.len(),
            warning_count: WarningCount::of(self.pass, &paused.stderr),
            ir_omits_checkout: checkout::is_absent_from(&ir, self.pass, self.cache),
        };
        // New warnings can be counted only by running the back end, or the front end again.
        let is_counted = front_end.warning_count.recall(self.cache).is_some();
        let cost = if is_counted { Duration::ZERO } else { front_end_time };
        let back_end = if let Some(replayed) = self.replay(&front_end.back_end, cost) {
            BackEnd::Replayed(replayed)
        } else if let Some(cluster) = self.cluster.filter(|_| self.may_send_back_end)
            && let Some(remote) =
                RemoteBackEnd::of(self.cache, cluster, self.pass, ir, paused, front_end_time)
        {
            BackEnd::Remote(remote)
        } else {
            BackEnd::Local
        };
        Ok((front_end, back_end))
    }

    /// Writes the output of `back_end` from the local cache, or else from the shared one.
    fn replay(&mut self, back_end: &Task, cost: Duration) -> Option<Replayed> {
        if !cutoff::is_possible(self.pass) {
            return None;
        }
        cutoff::replay(self.cache, back_end, cost).or_else(|| {
            let is_fetched = self.cluster?.fetch(self.cache, back_end);
            is_fetched.then(|| cutoff::replay(self.cache, back_end, cost))?
        })
    }

    /// The compiler ended without showing its IR: it failed early, or was not asked to.
    fn finish_unpaused(self, run: Run) -> io::Result<Outcome> {
        if !run.output.status.success() {
            return Ok(self.judge_failure(run));
        }
        let check = self.check_run(&run).and_then(|()| match (&self.preamble, self.ir_dump) {
            (None, _) => Ok(()),
            (Some(preamble), None) => preamble.check_bitcode(self.pass),
            (Some(_), Some(_)) => Err(Decline::Unchecked),
        });
        if let Err(reason) = check {
            return Ok(Outcome::MayDiffer(reason));
        }
        let done = self.finish_whole_run(run)?;
        Ok(Outcome::Done { done, ir_omits_checkout: false })
    }

    fn finish_locally(self, run: Run, front_end: &FrontEnd) -> io::Result<Outcome> {
        if !run.output.status.success() {
            return Ok(self.judge_failure(run));
        }
        if let Err(reason) = self.check_run(&run) {
            return Ok(Outcome::MayDiffer(reason));
        }
        front_end.warning_count.remember(self.cache, &run.output.stderr);
        if self.is_back_end_reusable(&run) {
            cutoff::store(self.cache, self.pass, &front_end.back_end, &run, front_end.printed);
        }
        if let Some(cluster) = self.cluster {
            remote_back_end::note_run(self.cache, cluster, self.pass, &front_end.back_end, &run);
        }
        let done = self.finish_whole_run(run)?;
        Ok(Outcome::Done { done, ir_omits_checkout: front_end.ir_omits_checkout })
    }

    /// The compiler was killed after its front end, so it has not counted its warnings or written
    /// its depfile.
    fn finish_from_cache(
        self,
        run: Run,
        front_end: &FrontEnd,
        replayed: &Replayed,
    ) -> io::Result<Outcome> {
        if let Err(reason) = self.check_run(&run) {
            return Ok(Outcome::MayDiffer(reason));
        }
        if !self.is_back_end_reusable(&run) {
            return Ok(Outcome::MayDiffer(Decline::Unchecked));
        }
        let mut done = self.with_preambles_observations(run);
        done.output.status = ExitStatus::default();
        let depfile = Depfile::of(self.cache, self.pass, &done.observations);
        if let Some(count) = front_end.warning_count.recall(self.cache) {
            done.output.stderr.extend(count);
            if let Some(depfile) = depfile
                && let Some(preprocessing) = depfile.restore(self.cache, self.pass, self.task)?
            {
                done.observations.add(&preprocessing.observations);
            }
        } else {
            let flags = self.preamble_flags();
            let mut action = Vec::from_iter(flags.iter().map(OsString::as_os_str));
            action.extend::<[&OsStr; 2]>(words!["-emit-llvm-only", "-disable-llvm-passes"]);
            let command = self.pass.command_for(&action, &self.pass.options, self.pass.source);
            let again = self.cache.observe(self.task, command)?;
            if !again.output.status.success() {
                return Ok(Outcome::MayDiffer(Decline::Failed));
            }
            front_end.warning_count.remember(self.cache, &again.output.stderr);
            done.observations.add(&again.observations);
            done.output = again.output;
            self.complete_depfile(depfile)?;
        }
        self.complete_warnings(&mut done)?;
        self.cache.count_hit(front_end.back_end.kind, replayed.time);
        done.observations.add(&replayed.observations);
        done.time += replayed.time;
        done.took_shortcut = true;
        Ok(Outcome::Done { done, ir_omits_checkout: front_end.ir_omits_checkout })
    }

    fn finish_remotely(self, run: Run, front_end: &FrontEnd, remote: RemoteBackEnd) -> Outcome {
        let preamble = self.preamble.as_deref();
        if let Err(reason) = self.check_run(&run) {
            return Outcome::MayDiffer(reason);
        }
        let cluster = self.cluster.expect("only a cluster runs a back end remotely");
        match remote.execute(self.cache, cluster, self.pass, &front_end.back_end, run, preamble) {
            Some(done) => Outcome::Done { done, ir_omits_checkout: front_end.ir_omits_checkout },
            None => {
                cluster.fall_back_to_local();
                Outcome::RemoteFailed
            }
        }
    }

    /// An ordinary error is the job's result, unless a shortcut may have caused it. So is a kill
    /// for lack of memory, because the scheduler decides when to try again.
    fn judge_failure(&self, run: Run) -> Outcome {
        let is_ordinary = run.output.status.code() == Some(1)
            && !LLVM_ERRORS.iter().any(|text| run.output.stderr.contains_str(text));
        let was_killed = run.output.status.signal() == Some(libc::SIGKILL);
        if is_ordinary && self.preamble.is_some() {
            return Outcome::Error;
        }
        if !was_killed && !is_ordinary {
            return Outcome::MayDiffer(Decline::Failed);
        }
        let done = Done { took_shortcut: self.ir_dump.is_some(), ..run.into() };
        Outcome::Done { done, ir_omits_checkout: false }
    }

    /// Fails if our flags or the preamble may have changed what the compiler read or printed.
    fn check_run(&self, run: &Run) -> Result<(), Decline> {
        if self.ir_dump.is_some() && run.output.stderr.contains_str("*** IR Dump") {
            return Err(Decline::Unchecked);
        }
        self.preamble.as_ref().map_or(Ok(()), |preamble| preamble.check_run(self.pass, run))
    }

    fn is_back_end_reusable(&self, run: &Run) -> bool {
        let of_preamble = self.preamble.as_deref().map(Preamble::observations);
        let mut all = [&run.observations].into_iter().chain(of_preamble);
        cutoff::is_possible(self.pass) && !all.any(|it| cutoff::may_have_pragmas(self.pass, it))
    }

    /// Adds what the preamble stands for to a run that ended by itself.
    fn finish_whole_run(&self, run: Run) -> io::Result<Done> {
        let mut done = self.with_preambles_observations(run);
        self.complete_warnings(&mut done)?;
        self.complete_depfile(Depfile::of(self.cache, self.pass, &done.observations))?;
        Ok(done)
    }

    fn with_preambles_observations(&self, run: Run) -> Done {
        let mut done = Done::from(run);
        if let Some(preamble) = &self.preamble {
            preamble.add_observations(&mut done.observations);
            done.took_shortcut = true;
        }
        done
    }

    fn complete_warnings(&self, done: &mut Done) -> io::Result<()> {
        if let Some(preamble) = &self.preamble {
            let warnings = preamble.plain_warnings(self.pass, &done.output.stderr);
            done.output.stderr = warnings.map_err(|reason| io::Error::other(reason.to_string()))?;
        }
        Ok(())
    }

    /// For a depfile that the compiler has just written.
    fn complete_depfile(&self, depfile: Option<Depfile>) -> io::Result<()> {
        let Some(depfile) = depfile else { return Ok(()) };
        if let Some(preamble) = &self.preamble {
            preamble.complete_depfile(self.pass)?;
        }
        depfile.remember(self.cache);
        Ok(())
    }

    fn preamble_flags(&self) -> Vec<OsString> {
        self.preamble.iter().flat_map(|preamble| preamble.flags()).collect()
    }
}

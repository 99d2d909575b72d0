//! Runs one compiler pass by the cheapest way that gives the plain pass's result: on a cluster if
//! this machine is busy, else from a preamble, else from the source with the early cut-off, else plainly.

mod attempt;
mod whole;

use std::collections::BTreeSet;
use std::fs::File;
use std::time::Instant;
use std::{fs, io, mem};

use offcc_cache::{Cache, Digest};
use offcc_job::PreambleScope;
use offcc_worker::{Context, Done, Next, Strategy};

use crate::background::Demand;
use crate::checkout;
use crate::choice::Choice;
use crate::pass::Pass;
use crate::preamble::{Backoff, Decline, Finder};
use crate::workspace::Workspace;
use attempt::{Attempt, Outcome};
use whole::Place;

pub(crate) struct Compile<'a> {
    pass: Pass<'a>,
    workspace: Workspace,
    finder: Option<Finder<'a>>,
    choice: Choice,
    /// As in [`crate::preamble::Lookup`].
    skipped: Vec<(Digest, Backoff)>,
    /// Set if a longer preamble is to be built in the background.
    demand: Option<Demand<'a>>,
    /// The undefined symbols of the run that follows a decline. They allow the same ones in later
    /// runs from the preamble.
    undefined: BTreeSet<Vec<u8>>,
    /// Whether the IR of the run that gave the result was seen, and did not hold the checkout's path.
    ir_omits_checkout: bool,
    error_lock: Option<File>,
    place: Place,
}

impl<'a> Compile<'a> {
    /// Chooses a preamble. The error says why there can be no shortcuts, as a clause.
    pub(crate) fn prepare(
        pass: Pass<'a>,
        scope: PreambleScope,
        context: &mut Context<'a, '_>,
    ) -> Result<Self, String> {
        let workspace = Workspace::new(&pass, context.task)?;
        let (cache, scratch) = (&mut *context.cache, workspace.scratch.path());
        let (mut demand, mut skipped) = (None, Vec::new());
        let (finder, choice) = match workspace.finder(&pass, scope) {
            Ok(finder) => {
                let mut lookup = finder.look_up(cache, scratch);
                match (finder.priority_of_build(cache, &lookup), context.background) {
                    (None, _) => {}
                    (Some(priority), Some(background)) => {
                        demand = Some(Demand::announce(cache, &finder, background, priority));
                    }
                    (Some(_), None) => lookup = finder.build_now(cache, scratch).unwrap_or(lookup),
                }
                skipped = mem::take(&mut lookup.skipped);
                (Some(finder), lookup.into())
            }
            Err(reason) => (None, Choice::None(reason)),
        };
        let undefined = BTreeSet::new();
        Ok(Self {
            pass,
            workspace,
            finder,
            choice,
            skipped,
            demand,
            undefined,
            ir_omits_checkout: false,
            error_lock: None,
            place: Place::Undecided,
        })
    }

    /// Keeps the records from which later passes choose their preambles.
    fn record_success(&mut self, cache: &mut Cache, done: &Done) {
        let (Some(finder), pass) = (&self.finder, &self.pass) else { return };
        match &mut self.choice {
            Choice::Use(preamble) => {
                Backoff::record_use(cache, preamble.backoff_key(cache, pass));
                finder.record_parse(cache, &done.observations, Some(preamble));
            }
            Choice::Declined(preamble, reason) => {
                if !preamble.allow_undefined_symbols(cache, pass, &self.undefined) {
                    Backoff::record_decline(
                        cache,
                        preamble.backoff_key(cache, pass),
                        reason.clone(),
                    );
                    finder.record_parse(cache, &done.observations, None);
                }
            }
            Choice::None(_) => finder.record_parse(cache, &done.observations, None),
        }
        for (key, backoff) in &mut self.skipped {
            backoff.record_skip(cache, *key);
        }
        if let Some(demand) = self.demand.take() {
            demand.after_success(cache, finder);
        }
    }

    /// An error is usually in every pass of the source, and the first that fails ends the others.
    /// So they run plainly one at a time, as with Clang, and do not slow that one down.
    fn wait_for_other_passes_with_errors(&self) -> io::Result<File> {
        let source = Digest::of(self.pass.source.as_os_str().as_encoded_bytes());
        let lock = File::create(self.pass.job.private.join(format!("{source}.lock")))?;
        lock.lock().map(|()| lock)
    }

    /// Returns whether there was a preamble to decline.
    fn decline_preamble(&mut self, reason: Decline) -> bool {
        let had_one = matches!(self.choice, Choice::Use(_));
        self.choice = match mem::replace(&mut self.choice, Choice::None(String::new())) {
            Choice::Use(preamble) => Choice::Declined(preamble, reason),
            other => other,
        };
        had_one
    }
}

impl Strategy for Compile<'_> {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        if self.place == Place::Undecided
            && let Some(done) = self.send_whole(context)
        {
            return Ok(Next::Finish(done));
        }
        let started = Instant::now();
        let (preamble, undefined) = match &mut self.choice {
            Choice::Use(preamble) => (Some(&mut **preamble), None),
            Choice::Declined(..) => (None, Some(&mut self.undefined)),
            Choice::None(_) => (None, None),
        };
        let attempt = Attempt {
            pass: &self.pass,
            task: &self.workspace.task,
            ir_dump: self.workspace.ir_dump.as_ref(),
            preamble,
            undefined,
            cache: context.cache,
            cluster: context.cluster,
            may_send_back_end: self.place == Place::LocalFrontEnd,
        };
        Ok(match attempt.run().unwrap_or(Outcome::MayDiffer(Decline::Unchecked)) {
            Outcome::Done { done, ir_omits_checkout } => {
                self.ir_omits_checkout = ir_omits_checkout;
                Next::Finish(done)
            }
            Outcome::Error => {
                self.decline_preamble(Decline::Failed);
                context.cache.count_loss("preamble", started.elapsed());
                self.error_lock = self.wait_for_other_passes_with_errors().ok();
                Next::TryAgain
            }
            Outcome::RemoteFailed => Next::TryAgain,
            Outcome::MayDiffer(reason) => {
                if self.decline_preamble(reason) {
                    context.cache.count_loss("preamble", started.elapsed());
                    return Ok(Next::TryAgain);
                }
                context.cache.count_loss(context.task.kind, started.elapsed());
                // The shortcut may have failed for lack of room.
                let _ = fs::remove_dir_all(self.workspace.scratch.path());
                Next::RunPlainly
            }
        })
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        if !done.output.status.success() {
            return;
        }
        self.note_time(context, done);
        match &self.choice {
            Choice::Use(_) if self.place == Place::Remote => {
                context.shortcuts = Some(Choice::None("it ran remotely".into()).to_string());
            }
            choice => {
                context.shortcuts = Some(choice.to_string());
                if let Choice::Use(preamble) = choice {
                    context.cache.count_hit("preamble", preamble.time_saved);
                }
                self.record_success(context.cache, done);
            }
        }
        if let Some(base) = &context.cache.config().base_dir
            && self.ir_omits_checkout
            && context.job.may_depend_on_checkout(context.cache, &done.observations)
        {
            done.is_portable = !checkout::may_hide_in_result(&self.pass, base, &done.observations);
        }
    }
}

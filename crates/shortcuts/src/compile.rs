//! Runs one compiler pass by the cheapest way that gives the plain pass's result: from a preamble
//! if there is one, else from the source with the early cut-off, else plainly.

mod attempt;

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use offcc_cache::Task;
use offcc_job::PreambleScope;
use offcc_worker::{Context, Done, Next, Strategy};
use tempfile::TempDir;

use crate::checkout;
use crate::cutoff::IrDump;
use crate::pass::Pass;
use crate::preamble::{Finder, Preamble};
use attempt::{Attempt, Outcome};

/// Shortcuts write a preamble and a module of text into `TMPDIR`. With less room than this they could
/// take what the command's own jobs need.
const LEAST_ROOM: u64 = 256 << 20;

pub(crate) struct Compile<'a> {
    pass: Pass<'a>,
    /// The job's, which may also read the files in `scratch`.
    task: Task,
    scratch: TempDir,
    /// `None` if the pass cannot be stopped to look at its IR.
    ir_dump: Option<IrDump>,
    finder: Option<Finder<'a>>,
    /// The next attempt starts from it.
    preamble: Option<Preamble>,
    /// A preamble that was declined for this source.
    declined: Option<Preamble>,
    /// The undefined symbols of the run without the preamble. They allow the same ones in later
    /// runs from it.
    undefined: BTreeSet<Vec<u8>>,
    /// Whether the IR of the run that gave the result was seen, and did not hold the checkout's path.
    ir_omits_checkout: bool,
}

impl<'a> Compile<'a> {
    /// Finds or builds a preamble. `None` if there is no room for shortcuts.
    pub(crate) fn prepare(
        pass: Pass<'a>,
        preambles: PreambleScope,
        context: &mut Context,
    ) -> Option<Self> {
        let scratch = scratch_folder(&pass.job.private)?;
        let task = Task { scratch: Some(scratch.path().into()), ..context.task.clone() };
        let ir_dump = IrDump::of(&pass, &scratch.path().join("code"));
        let finder = Finder::new(&pass, &task, preambles, ir_dump.is_some());
        let preamble = finder.as_ref().and_then(|it| it.prepare(context.cache, scratch.path()));
        Some(Self {
            pass,
            task,
            scratch,
            ir_dump,
            finder,
            preamble,
            declined: None,
            undefined: BTreeSet::new(),
            ir_omits_checkout: false,
        })
    }

    /// Keeps the counts from which later passes choose their preambles.
    fn update_preamble_notes(&mut self, context: &mut Context, done: &Done) {
        let Some(finder) = &self.finder else { return };
        if let Some(used) = &self.preamble {
            context.cache.count_hit("preamble", used.time_saved);
            finder.record_parse(context.cache, &done.observations, Some(used));
        } else if done.output.status.success() {
            match self.declined.take() {
                Some(it) => it.record_plain_success(context.cache, &self.pass, &self.undefined),
                None => finder.record_parse(context.cache, &done.observations, None),
            }
        }
    }
}

impl Strategy for Compile<'_> {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        let attempt = Attempt {
            pass: &self.pass,
            task: &self.task,
            ir_dump: self.ir_dump.as_ref(),
            preamble: self.preamble.as_mut(),
            undefined: self.declined.is_some().then_some(&mut self.undefined),
            cache: context.cache,
            cluster: context.cluster,
        };
        Ok(match attempt.run().unwrap_or(Outcome::MayDiffer) {
            Outcome::Done { done, ir_omits_checkout } => {
                self.ir_omits_checkout = ir_omits_checkout;
                Next::Finish(done)
            }
            Outcome::RemoteFailed => Next::TryAgain,
            Outcome::MayDiffer if self.preamble.is_some() => {
                self.declined = self.preamble.take();
                Next::TryAgain
            }
            Outcome::MayDiffer => {
                // The shortcut may have failed for lack of room.
                let _ = fs::remove_dir_all(self.scratch.path());
                Next::RunPlainly
            }
        })
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        self.update_preamble_notes(context, done);
        if let Some(base) = &context.cache.config().base_dir
            && self.ir_omits_checkout
            && context.job.may_depend_on_checkout(context.cache, &done.observations)
        {
            done.is_portable = !checkout::may_hide_in_result(&self.pass, base, &done.observations);
        }
    }
}

fn scratch_folder(private: &Path) -> Option<TempDir> {
    let disk = rustix::fs::statvfs(private).ok()?;
    // Some file systems have no size.
    let has_room = disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= LEAST_ROOM;
    has_room.then(|| tempfile::tempdir_in(private).ok())?
}

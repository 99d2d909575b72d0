//! Runs on a cluster the back end of a pass that was stopped after its front end.
//!
//! Only one unbroken run of the compiler is sure to give Clang's bytes. So the remote worker runs
//! the whole plain pass, on the files that the front end read here, and dumps its own unoptimised
//! IR. Its result counts only if that IR is the same as ours.

use std::time::Duration;

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Paused, Run, Task};
use offcc_cluster::{Cluster, Tool, Turn, Workload};
use offcc_worker::{Done, RemoteLayout, time_taken};

use crate::cutoff::{self, Depfile};
use crate::ir::{Ir, declarations};
use crate::pass::Pass;
use crate::preamble::Preamble;
use crate::remote_compiler;

/// More than for a tool, since the worker repeats the front end.
const LEAST_TIME: Duration = Duration::from_secs(1);

/// A back end that is to run on the cluster.
pub(crate) struct RemoteBackEnd {
    /// The IR of our own front end.
    code: Ir,
    /// The front end's diagnostics.
    printed: Vec<u8>,
    turn: Turn,
}

impl RemoteBackEnd {
    /// `None` if the back end of `pass`, which is `paused` after writing `ir`, runs locally.
    pub(crate) fn of(
        cache: &Cache,
        cluster: &Cluster,
        pass: &Pass,
        ir: Ir,
        paused: &Paused,
        front_end_time: Duration,
    ) -> Option<Self> {
        // To learn this once the compiler is killed would cost a second front end.
        if !cluster.executes() || !remote_compiler::is_possible(pass) || ir.has_assembler_includes()
        {
            return None;
        }
        // If the job is taken back, its front end runs again here. So there must be more to gain.
        let work = Workload { least_time: LEAST_TIME.max(front_end_time), ..workload(pass) };
        let turn = cluster.turn(cache, work)?;
        Some(Self { code: ir, printed: paused.stderr.clone(), turn })
    }

    /// Finishes the pass that `front_end` began, and stores its `back_end`.
    pub(crate) fn execute(
        mut self,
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
        if !remote_compiler::can_reproduce(cache, &observations) {
            return None;
        }
        let layout = RemoteLayout::of(pass.job)?;
        let action = remote_compiler::action(cache, pass, &layout, &observations, &[])?;
        let tool = Tool::of(cache, &pass.job.program, &pass.job.private)?;
        let mut outcome = cluster.run(cache, &mut self.turn, &tool, action)?;
        let code = remote_compiler::take_ir(&mut outcome);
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
        if remote_compiler::may_misplace_warnings(pass, &observations, &outcome.stderr) {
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
        cluster.accept(back_end.kind, &outcome, self.turn);
        note_run(cache, cluster, pass, back_end, &whole);
        if let Some(depfile) = Depfile::of(cache, pass, &observations) {
            depfile.remember(cache);
        }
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
        kind: Some(Digest::of_value(&("back end", pass.is_device()))),
        least_time: LEAST_TIME,
        is_remote_at_first: true,
    }
}

/// The whole lines of diagnostics, without a last one that counts them.
fn without_count(printed: &[u8]) -> &[u8] {
    let lines = &printed[..printed.rfind_byte(b'\n').map_or(0, |end| end + 1)];
    let last = lines.lines_with_terminator().next_back().unwrap_or_default();
    &lines[..lines.len() - if cutoff::counts_warnings(last) { last.len() } else { 0 }]
}

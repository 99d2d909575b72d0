//! Decides whether a pass goes to the cluster as a whole, and keeps the times for that choice.

use std::time::Duration;

use offcc_cluster::Workload;
use offcc_worker::{Context, Done};

use super::Compile;
use crate::checkout;
use crate::choice::Choice;
use crate::remote_pass::{self, Scan, Sent};

/// Where a pass runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Undecided,
    Remote,
    /// Its back end may yet be sent.
    LocalFrontEnd,
    Local,
}

impl Compile<'_> {
    /// `None` if at least the front end is to run here.
    pub(super) fn send_whole(&mut self, context: &mut Context) -> Option<Done> {
        self.place = Place::LocalFrontEnd;
        let (pass, task, cache) = (&self.pass, &self.workspace.task, &mut *context.cache);
        let cluster = context.cluster.filter(|it| it.executes())?;
        let work = self.workload();
        let is_wanted = work.is_long(cache) || cluster.is_forced() && self.time_saved().is_none();
        if !is_wanted || self.workspace.ir_dump.is_none() || !remote_pass::is_possible(pass) {
            return None;
        }
        let Some(turn) = cluster.turn(cache, work) else {
            // Its back end alone would occupy a worker as long, and save less.
            self.place = Place::Local;
            return None;
        };
        let scan = Scan::of(cache, pass, task)?;
        match remote_pass::execute(cache, cluster, turn, pass, task, scan) {
            Some(Sent::Done(done, ir)) => {
                self.place = Place::Remote;
                self.ir_omits_checkout = checkout::is_absent_from(&ir, pass, cache);
                return Some(done);
            }
            Some(Sent::PreprocessedOtherwise) => cluster.wait_for_slot(),
            None => cluster.fall_back_to_local(),
        }
        None
    }

    /// Notes what the pass would take here, for which a preamble counts even if a worker had none.
    pub(super) fn note_time(&self, context: &Context, done: &Done) {
        if let Some(cluster) = context.cluster.filter(|it| it.executes()) {
            let saved = self.time_saved().filter(|_| self.place == Place::Remote);
            let time = done.time.saturating_sub(saved.unwrap_or_default());
            cluster.note_time(context.cache, &self.workload(), time);
        }
    }

    fn workload(&self) -> Workload {
        remote_pass::workload(&self.pass, self.time_saved().is_some())
    }

    /// `None` if there is no preamble.
    fn time_saved(&self) -> Option<Duration> {
        match &self.choice {
            Choice::Use(preamble) => Some(preamble.time_saved),
            _ => None,
        }
    }
}

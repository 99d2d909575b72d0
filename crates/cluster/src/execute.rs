//! Runs a tool on one of the server's workers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use offcc_cache::Cache;
use offcc_exec::Semaphore;
use offcc_remote::{Action, Blob, ErrorKind, Input, Outcome};

use crate::health::Fault;
use crate::placement::JOB_PERMITS;
use crate::{Cluster, Event, RemoteRun, Tool, Turn};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Paths are relative to the tool's working folder. Names that start with `.tool` are reserved for the tool's own files.
#[derive(Clone, Default)]
pub struct RemoteAction {
    pub args: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub inputs: BTreeMap<String, Blob>,
    pub outputs: BTreeSet<String>,
    pub output_folders: BTreeSet<String>,
    /// Those of `outputs` of which only the digest is wanted.
    pub hashed_outputs: BTreeSet<String>,
    /// How many folders must lie above the working folder, so that a path such as `../a.h` exists.
    pub depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Preparation,
    Work,
}

impl Cluster {
    /// Releases the job's slot, and returns a run that succeeded. After `None`, or a result that is
    /// not [accepted](Self::accept), the job must call [`fall_back_to_local`](Self::fall_back_to_local).
    pub fn run(
        &self,
        cache: &Cache,
        turn: &mut Turn,
        tool: &Tool,
        remote: RemoteAction,
    ) -> Option<Outcome> {
        self.run_as(Purpose::Work, cache, turn, tool, remote)
    }

    /// Like [`Self::run`], for a short action that comes before the work. The work counts as queued meanwhile.
    pub fn run_first(
        &self,
        cache: &Cache,
        turn: &mut Turn,
        tool: &Tool,
        remote: RemoteAction,
    ) -> Option<Outcome> {
        self.run_as(Purpose::Preparation, cache, turn, tool, remote)
    }

    /// Notes that `outcome` is the result of the work of `turn`, a task of this `kind`.
    pub fn accept(&self, kind: &'static str, outcome: &Outcome, turn: Turn) {
        let mut stats = self.stats.borrow_mut();
        let event = if outcome.was_cached { Event::Fetched } else { Event::Executed };
        stats.events.push((kind, event));
        stats.time += turn.started.elapsed();
        // A result from the server's cache must not make the work seem quick there.
        let skipped = if outcome.was_cached { outcome.run_time } else { Duration::ZERO };
        let total = turn.started.elapsed() + skipped;
        let is_timed = !outcome.was_cached || !skipped.is_zero();
        self.round_trip.set(Some((turn.work.name, is_timed.then_some(total))));
        stats.run = (!outcome.was_cached).then(|| RemoteRun {
            worker: outcome.worker.clone(),
            run_time: outcome.run_time,
            wait_time: outcome.wait_time,
        });
    }

    /// Runs `remote` even if the server has its result, or has failed lately.
    pub fn run_uncached(&self, tool: &Tool, remote: RemoteAction) -> Result<Outcome, String> {
        let action = Action { is_uncached: true, ..action(tool, remote) };
        let outcome = self.client.execute_until_signal(&action).map_err(|it| it.to_string())?;
        if outcome.exit_code == 0 { Ok(outcome) } else { Err(format!("it {}", failure(&outcome))) }
    }

    fn run_as(
        &self,
        purpose: Purpose,
        cache: &Cache,
        turn: &mut Turn,
        tool: &Tool,
        remote: RemoteAction,
    ) -> Option<Outcome> {
        self.release_slot();
        if turn.job_permit.is_none() {
            turn.job_permit = Some(self.wait_for(cache, turn, JOB_PERMITS, self.config.jobs)?);
        }
        self.upload_tool(cache, turn, tool)?;
        let outcome = self.execute(purpose, cache, turn, &action(tool, remote))?;
        let outcome = self.record_result(cache, outcome)?;
        if outcome.exit_code != 0 {
            self.reject_result(format!("on {} it {}", self.config.server, failure(&outcome)));
            return None;
        }
        Some(outcome)
    }

    /// `None` if the job was taken back, or the server has failed while it waited.
    fn execute(
        &self,
        purpose: Purpose,
        cache: &Cache,
        turn: &mut Turn,
        action: &Action,
    ) -> Option<offcc_remote::Result<Outcome>> {
        if !self.is_up(cache) {
            return None;
        }
        let mut started = None;
        let result = self.client.execute_until(action, |has_started| {
            started = (has_started && purpose == Purpose::Work)
                .then(|| started.unwrap_or_else(Instant::now));
            self.follow_queue(cache, turn, started.is_some());
            self.takes_back(cache, turn, started.map(|it| it.elapsed()))
        });
        let is_cancelled = result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Interrupted);
        (!is_cancelled).then_some(result)
    }

    /// Takes one of the `count` permits called `name`, unless the job is taken back or times out first.
    fn wait_for(
        &self,
        cache: &Cache,
        turn: &mut Turn,
        name: &str,
        count: usize,
    ) -> Option<Semaphore> {
        let (started, limit) = (Instant::now(), self.config.queue_timeout);
        loop {
            let permit = Semaphore::take(name, count, POLL_INTERVAL.min(limit));
            if permit.is_some() || started.elapsed() >= limit || self.takes_back(cache, turn, None)
            {
                return permit;
            }
        }
    }

    /// The first job to use a tool sends it, and sees that a worker can load it. The others wait,
    /// or each would send the same hundreds of megabytes.
    fn upload_tool(&self, cache: &Cache, turn: &mut Turn, tool: &Tool) -> Option<()> {
        let note = self.note_name(tool.identity());
        if cache.recall::<()>(note).is_some() {
            return Some(());
        }
        let waiting = Instant::now();
        let _permit = self.wait_for(cache, turn, "remote-tools", 1)?;
        if cache.recall::<()>(note).is_none() {
            // With `--list`, the dynamic loader loads the tool and its libraries, and runs nothing.
            let action = Action { is_uncached: true, ..tool.action(&["--list"]) };
            let loaded = self.execute(Purpose::Preparation, cache, turn, &action)?;
            let loaded = loaded.map_err(Fault::from).and_then(|it| {
                let message = format!("on its worker, '{}' {}", tool.name, failure(&it));
                if it.exit_code == 0 { Ok(()) } else { Err(Fault { message, is_general: true }) }
            });
            self.record_result(cache, loaded)?;
            cache.remember(note, &());
        }
        // This happens once, so it is no part of the work's remote time.
        self.stats.borrow_mut().time += waiting.elapsed();
        turn.started += waiting.elapsed();
        Some(())
    }
}

fn action(tool: &Tool, remote: RemoteAction) -> Action {
    let mut action = tool.action(&[]);
    action.arguments.extend(remote.args);
    let inputs = remote.inputs.into_iter();
    let inputs = inputs.map(|(path, blob)| (path, Input { blob, is_executable: false }));
    // Only the depth matters, so each level is called `w`.
    let folder = "w/".repeat(remote.depth);
    let inputs = action.inputs.into_iter().chain(inputs);
    Action {
        inputs: inputs.map(|(path, input)| (format!("{folder}{path}"), input)).collect(),
        working_dir: folder.trim_end_matches('/').into(),
        environment: remote.variables,
        outputs: remote.outputs,
        output_folders: remote.output_folders,
        hashed_outputs: remote.hashed_outputs,
        ..action
    }
}

/// As in `exited with 1: error: …`, on one line.
fn failure(outcome: &Outcome) -> String {
    const LONGEST: usize = 200;
    let printed = String::from_utf8_lossy(&outcome.stderr);
    let line = printed.lines().find(|line| line.contains("error")).or(printed.lines().next());
    let line = line.unwrap_or_default().chars().filter(|it| !it.is_control()).take(LONGEST);
    let line = String::from_iter(line);
    format!("exited with {}{}{line}", outcome.exit_code, if line.is_empty() { "" } else { ": " })
}

//! Runs a tool on one of the server's workers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use offcc_cache::Cache;
use offcc_exec::Semaphore;
use offcc_remote::{Action, Blob, Input, Outcome};

use crate::health::Fault;
use crate::{Cluster, Event, RemoteRun, Tool};

/// Paths are relative to the tool's working folder. Names that start with `.tool` are reserved for the tool's own files.
#[derive(Default)]
pub struct RemoteAction {
    pub args: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub inputs: BTreeMap<String, Blob>,
    pub outputs: BTreeSet<String>,
    /// How many folders must lie above the working folder, so that a path such as `../a.h` exists.
    pub depth: usize,
}

impl Cluster {
    /// Releases the job's slot, and returns a run that succeeded. After `None`, or a result that is
    /// not [accepted](Self::accept), the job must call [`fall_back_to_local`](Self::fall_back_to_local).
    pub fn run(&self, cache: &Cache, tool: &Tool, remote: RemoteAction) -> Option<Outcome> {
        self.release_slot();
        let _permit = Semaphore::take("remote-jobs", self.config.jobs, self.config.queue_timeout)?;
        self.upload_tool(cache, tool)?;
        // The server may have failed while this job waited.
        if !self.is_up(cache) {
            return None;
        }
        let outcome =
            self.record_result(cache, self.client.execute_until_signal(&action(tool, remote)))?;
        if outcome.exit_code != 0 {
            self.reject_result(format!("on {} it {}", self.config.server, failure(&outcome)));
            return None;
        }
        Some(outcome)
    }

    /// Notes that `outcome` is the result of a task of this `kind`, whose remote run was begun at `started`.
    pub fn accept(&self, kind: &'static str, outcome: &Outcome, started: Instant) {
        let mut stats = self.stats.borrow_mut();
        let event = if outcome.was_cached { Event::Fetched } else { Event::Executed };
        stats.events.push((kind, event));
        stats.time += started.elapsed();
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

    /// The first job to use a tool sends it, and sees that a worker can load it. The others wait,
    /// or each would send the same hundreds of megabytes.
    fn upload_tool(&self, cache: &Cache, tool: &Tool) -> Option<()> {
        let note = self.note_name(tool.identity());
        if cache.recall::<()>(note).is_some() {
            return Some(());
        }
        let _turn = Semaphore::take("remote-tools", 1, self.config.queue_timeout)?;
        if cache.recall::<()>(note).is_some() {
            return Some(());
        }
        if !self.is_up(cache) {
            return None;
        }
        // With `--list`, the dynamic loader loads the tool and its libraries, and runs nothing.
        let action = Action { is_uncached: true, ..tool.action(&["--list"]) };
        let loaded =
            self.client.execute_until_signal(&action).map_err(Fault::from).and_then(|it| {
                let message = format!("on its worker, '{}' {}", tool.name, failure(&it));
                if it.exit_code == 0 { Ok(()) } else { Err(Fault { message, is_general: true }) }
            });
        self.record_result(cache, loaded).map(|()| cache.remember(note, &()))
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

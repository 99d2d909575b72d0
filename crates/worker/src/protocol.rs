//! What the driver and a worker tell each other: one request, and one reply.
//!
//! Both processes are the same program, so the encoding needs no version.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cache::Cache;
use offcc_cluster::{Event, RemoteStats};

use crate::ResolvedJob;
use crate::background::Background;

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Request {
    pub job: ResolvedJob,
    /// The position of an input that is not written yet. Only a [`LocalTool`](crate::LocalTool) waits for it.
    pub late_input: Option<usize>,
    /// Also run the plain job, and fail if its outputs differ.
    pub verifies: bool,
    /// `None` if no work may outlive the command.
    pub background: Option<Background>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Reply {
    /// As `wait` gives it.
    wait_status: i32,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// The time that shortcuts and fetched results saved.
    pub saved_ms: u64,
    /// Which shortcuts a compiler pass took, or why it took none.
    pub shortcuts: Option<String>,
    /// `None` if the job had no server.
    pub remote: Option<RemoteReport>,
    /// Why the machine let no tool be observed, if it did not.
    pub unobserved: Option<String>,
}

/// What a server did for the job. `docs/tracing.md` explains the fields.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct RemoteReport {
    pub result: String,
    /// This and the next two are `None` unless a worker of the server ran something.
    pub worker: Option<String>,
    pub run_us: Option<u64>,
    pub wait_us: Option<u64>,
    pub total_us: u64,
    pub sent: u64,
    pub received: u64,
    pub warning: Option<String>,
}

impl Reply {
    pub(crate) fn new(
        output: Output,
        cache: &Cache,
        shortcuts: Option<String>,
        remote: Option<RemoteReport>,
    ) -> Self {
        let Output { status, stdout, stderr } = output;
        let saved_ms = cache.time_saved().as_millis() as u64;
        let (wait_status, unobserved) = (status.into_raw(), cache.why_unobserved().map(Into::into));
        Self { wait_status, stdout, stderr, saved_ms, shortcuts, remote, unobserved }
    }

    /// How the tool ended, and what it printed.
    pub fn into_output(self) -> Output {
        let status = ExitStatus::from_raw(self.wait_status);
        Output { status, stdout: self.stdout, stderr: self.stderr }
    }
}

impl RemoteReport {
    /// `kind` is that of the whole job, as opposed to its back end.
    pub(crate) fn new(stats: RemoteStats, kind: &str) -> Self {
        let result = match stats.events.iter().find(|(_, event)| *event != Event::Published) {
            None => "unused",
            Some((part, Event::Fetched)) if *part != kind => "fetched_back_end",
            Some((_, event)) => event.name(),
        };
        let run = stats.run.as_ref();
        Self {
            result: result.into(),
            worker: run.map(|run| run.worker.clone()),
            run_us: run.map(|run| run.run_time.as_micros() as u64),
            wait_us: run.map(|run| run.wait_time.as_micros() as u64),
            total_us: stats.time.as_micros() as u64,
            sent: stats.traffic.sent,
            received: stats.traffic.received,
            warning: stats.warning,
        }
    }

    /// Whether the whole result came from the server's cache.
    pub fn is_hit(&self) -> bool {
        self.result == Event::Fetched.name()
    }
}

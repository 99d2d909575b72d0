//! `OFFCC_TRACE`: records this process's jobs as events for Perfetto. `docs/tracing.md` has the format.

mod file;
pub(crate) mod report;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};
use std::{env, mem, ptr};

use anyhow::Result;
use offcc_exec::{Ended, Outcome, Watch};
use offcc_job::{Job, Target};
use offcc_worker::{RemoteReport, Reply};
use serde_json::{Value, json};

use crate::console;
use file::TraceFile;

const COMMAND: &str = "command";
const LINK_WRAPPER: &str = "link-wrapper";

/// Its events are written when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Trace(Arc<Mutex<Recording>>);

struct Recording {
    file: TraceFile,
    is_link_wrapper: bool,
    started: (Instant, SystemTime),
    /// By the job's address.
    cache_uses: HashMap<usize, CacheUse>,
    jobs: Vec<Value>,
}

/// The trace's fields of the same names.
struct CacheUse {
    cache: &'static str,
    saved_ms: u64,
    shortcuts: Option<String>,
    remote: Value,
}

impl CacheUse {
    fn new(cache: &'static str, saved: Duration) -> Self {
        Self { cache, saved_ms: saved.as_millis() as u64, shortcuts: None, remote: Value::Null }
    }
}

impl Trace {
    pub(crate) fn from_environment(is_link_wrapper: bool) -> Result<Option<Self>> {
        let Some(path) = env::var_os("OFFCC_TRACE").filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        let (file, started) = (TraceFile::open(path.into())?, (Instant::now(), SystemTime::now()));
        let (cache_uses, jobs) = Default::default();
        let recording = Recording { file, is_link_wrapper, started, cache_uses, jobs };
        Ok(Some(Self(Arc::new(Mutex::new(recording)))))
    }

    pub(crate) fn note_hit(&self, job: &Job, saved: Duration) {
        self.note(job, CacheUse::new("hit", saved));
    }

    pub(crate) fn note_miss(&self, job: &Job) {
        self.note(job, CacheUse::new("miss", Duration::ZERO));
    }

    /// Completes a miss with what the worker's shortcuts and its server did.
    pub(crate) fn note_reply(&self, job: &Job, reply: &Reply) {
        let remote = reply.remote.as_ref();
        let cache = if remote.is_some_and(RemoteReport::is_hit) { "hit" } else { "miss" };
        let remote = remote.map_or(Value::Null, remote_fields);
        self.note(
            job,
            CacheUse {
                cache,
                saved_ms: reply.saved_ms,
                shortcuts: reply.shortcuts.clone(),
                remote,
            },
        );
    }

    fn note(&self, job: &Job, cache_use: CacheUse) {
        self.recording().cache_uses.insert(address(job), cache_use);
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn remote_fields(report: &RemoteReport) -> Value {
    json!({
        "result": report.result,
        "worker": report.worker,
        "run_us": report.run_us,
        "wait_us": report.wait_us,
        "total_us": report.total_us,
        "sent": report.sent,
        "received": report.received,
    })
}

fn address(job: &Job) -> usize {
    ptr::from_ref(job).addr()
}

impl Watch for Trace {
    fn ended(&self, &Ended { job, started, outcome, usage }: &Ended<'_>) {
        let mut recording = self.recording();
        let cache_use = recording.cache_uses.remove(&address(job));
        let CacheUse { cache, saved_ms, shortcuts, remote } =
            cache_use.unwrap_or(CacheUse::new("unused", Duration::ZERO));
        let (subject, usage) = (&job.subject, usage.unwrap_or_default());
        let args = json!({
            "file": subject.source.as_ref().filter(|_| !recording.is_link_wrapper),
            "target": subject.target.as_ref().map(Target::name),
            "outcome": match outcome {
                Outcome::Succeeded => "succeeded",
                Outcome::Failed => "failed",
                Outcome::Retried => "retried",
                Outcome::Stopped => "stopped",
            },
            "cache": cache,
            "saved_ms": saved_ms,
            "cpu_ms": usage.processor_time.as_millis() as u64,
            "peak_memory": usage.peak_memory,
            "shortcuts": shortcuts,
            "remote": remote,
        });
        let event = recording.span(&subject.to_string(), subject.role.name(), started, args);
        recording.jobs.push(event);
    }
}

impl Recording {
    /// An event that ends now.
    fn span(&self, name: &str, category: &str, started: Instant, args: Value) -> Value {
        let epoch = self.started.1.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let [start, end] =
            [started, Instant::now()].map(|it| (epoch + (it - self.started.0)).as_micros() as u64);
        json!({"ph": "X", "name": name, "cat": category, "ts": start, "dur": end - start, "args": args})
    }

    /// The command has a row of its own, and each job takes the first row that is free.
    fn events(&mut self) -> Vec<(usize, Value)> {
        let mut jobs = mem::take(&mut self.jobs);
        jobs.sort_by_key(|job| job["ts"].as_u64());
        let mut files = Vec::from_iter(jobs.iter().filter_map(|job| job["args"]["file"].as_str()));
        files.sort();
        files.dedup();
        let category = if self.is_link_wrapper { LINK_WRAPPER } else { COMMAND };
        let name = if files.is_empty() { category.into() } else { files.join(", ") };
        let folder = env::current_dir().unwrap_or_default();
        let args = json!({"folder": folder.to_string_lossy()});
        let mut events = vec![
            (0, json!({"ph": "M", "name": "process_name", "args": {"name": name}})),
            (0, self.span(&name, category, self.started.0, args)),
        ];
        let mut free_from = Vec::new();
        for job in jobs {
            let [start, length] = ["ts", "dur"].map(|field| job[field].as_u64().unwrap_or(0));
            let row = free_from.iter().position(|&end| end <= start).unwrap_or(free_from.len());
            free_from.resize(free_from.len().max(row + 1), 0);
            free_from[row] = start + length;
            events.push((row + 1, job));
        }
        events
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let events = self.events();
        if let Err(error) = self.file.append(events) {
            console::say("warning", format_args!("{error:#}"));
        }
    }
}

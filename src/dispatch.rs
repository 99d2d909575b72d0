//! Sends each job by way of the cache: a hit is replayed in this process, and a miss goes to a
//! worker, which is this program again.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use offcc_cache::{Cache, CacheConfig};
use offcc_exec::{Call, Dispatch, Runner, Start};
use offcc_job::{Job, Role};
use offcc_remote::RemoteConfig;
use offcc_worker::background::Background;
use offcc_worker::{Reply, Request, ResolvedJob};

use crate::console::{self, Live};
use crate::environment;
use crate::trace::Trace;

pub(crate) const WORKER: &str = "cached-job";
/// The runner puts a longer command into a response file, which the key would not see into.
const LONGEST_COMMAND: usize = 1 << 20;
const LONGEST_ARGUMENT: usize = 100_000;

/// A runner that uses the cache, unless the user has turned it off.
pub(crate) fn runner(max_jobs: Option<NonZeroUsize>) -> Result<Runner> {
    traced_runner(max_jobs, Trace::from_environment(false)?)
}

pub(crate) fn link_runner(max_jobs: Option<NonZeroUsize>) -> Result<Runner> {
    traced_runner(max_jobs, Trace::from_environment(true)?)
}

fn traced_runner(max_jobs: Option<NonZeroUsize>, trace: Option<Trace>) -> Result<Runner> {
    let mut runner = Runner::new(max_jobs)?;
    runner.add_watch(Box::new(Live::new()));
    if let Some(trace) = &trace {
        runner.add_watch(Box::new(trace.clone()));
    }
    if let Some(cache) = open_if_enabled()? {
        // A mistake in these variables is reported once, here, and not by each worker.
        let has_server = RemoteConfig::from_environment()?.is_some();
        runner.set_dispatch(Box::new(Cached {
            cache: Mutex::new(cache),
            offcc: environment::own_path()?,
            verifies: environment::is_switched_on("OFFCC_VERIFY"),
            background: background()?,
            has_server,
            has_warned_of_server: AtomicBool::new(false),
            has_met_unobserved: AtomicBool::new(false),
            trace,
        }));
    }
    Ok(runner)
}

pub(crate) fn is_enabled() -> Result<bool> {
    Ok(CacheConfig::is_enabled()? && !environment::is_switched_on("OFFCC_PLAIN"))
}

/// `None` if there is no folder for a cache.
pub(crate) fn open() -> Result<Option<Cache>> {
    Ok(cache_config()?.map(Cache::new))
}

pub(crate) fn open_if_enabled() -> Result<Option<Cache>> {
    if is_enabled()? { open() } else { Ok(None) }
}

pub(crate) fn cache_config() -> Result<Option<CacheConfig>> {
    let working_dir = environment::working_dir()?;
    let base_dir = environment::base_dir(&working_dir);
    CacheConfig::from_environment(working_dir, base_dir)
}

/// `None` if the user wants no process to outlive a command, or the kernel is too old.
fn background() -> Result<Option<Background>> {
    match &*env::var_os("OFFCC_BACKGROUND").unwrap_or_default().to_string_lossy() {
        "" | "on" | "1" => Ok(Background::if_supported()),
        "off" | "0" => Ok(None),
        other => bail!("invalid value '{other}' in OFFCC_BACKGROUND; expected on or off"),
    }
}

/// The job as the cache sees it, or why it is not cached, as a clause.
pub(crate) fn resolve(call: &Call<'_>) -> Result<ResolvedJob, &'static str> {
    let Call { job, args, inputs, outputs, private_folder } = call;
    if job.policy.cache.is_none() {
        return Err(match job.subject.role {
            Role::Verification => "it checks other jobs",
            _ => "a link always runs, and caches its device links itself",
        });
    }
    if job.command.stdin.is_some() {
        return Err("it reads standard input");
    }
    if !outputs.iter().all(|path| path.starts_with(private_folder)) {
        return Err("it saves files beside its output");
    }
    let lengths =
        args.iter().map(|arg| arg.len()).chain(inputs.iter().map(|it| it.as_os_str().len()));
    if lengths.clone().sum::<usize>() > LONGEST_COMMAND || lengths.max() > Some(LONGEST_ARGUMENT) {
        return Err("its command is too long");
    }
    let mut program = job.command.program.clone();
    if program.parent() == Some("".as_ref()) {
        // Which of several on `PATH` runs must be part of the key.
        program = which::which(&program).unwrap_or(program);
    }
    Ok(ResolvedJob {
        subject: job.subject.clone(),
        policy: job.policy.clone(),
        strategy: job.strategy.clone(),
        program,
        args: args.clone(),
        variables: job.command.variables.clone(),
        inputs: inputs.clone(),
        outputs: outputs.clone(),
        private: private_folder.into(),
    })
}

struct Cached {
    cache: Mutex<Cache>,
    offcc: PathBuf,
    verifies: bool,
    background: Option<Background>,
    has_server: bool,
    has_warned_of_server: AtomicBool,
    has_met_unobserved: AtomicBool,
    trace: Option<Trace>,
}

impl Cached {
    fn worker(&self, planned: &Job, job: ResolvedJob, late_input: Option<usize>) -> Start {
        if let Some(trace) = &self.trace {
            trace.note_miss(planned);
        }
        let mut command = Command::new(&self.offcc);
        command.arg(WORKER);
        let (verifies, background) = (self.verifies, self.background.clone());
        let request = borsh::to_vec(&Request { job, late_input, verifies, background });
        Start::Worker { command, request: request.expect("writing to memory succeeds") }
    }

    /// Once a day, and in each command with `-v`.
    fn warn_of_unobserved(&self, cause: &str) {
        let is_verbose = || env::args_os().any(|arg| arg == "-v" || arg == "--verbose");
        if !self.has_met_unobserved.swap(true, Ordering::Relaxed)
            && (self.cache().claim_daily_warning() || is_verbose())
        {
            let warning = format!("nothing is cached, because tools cannot be observed: {cause}");
            console::say("warning", warning);
            console::say("note", Cache::OBSERVER_REMEDY);
        }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Dispatch for Cached {
    fn start(&self, call: Call<'_>) -> Start {
        let mut cache = self.cache();
        let job = match resolve(&call) {
            Ok(job) => job,
            Err(reason) => {
                let role = call.job.subject.role;
                if role != Role::Link {
                    cache.count_uncached(role.name(), reason);
                }
                return Start::Run(call.command());
            }
        };
        let saved_before = cache.time_saved();
        if !self.verifies
            && let Some(output) = offcc_worker::replay(&mut cache, &job)
        {
            if let Some(trace) = &self.trace {
                trace.note_hit(call.job, cache.time_saved() - saved_before);
            }
            return Start::Done(output);
        }
        self.worker(call.job, job, None)
    }

    /// A server and the verification need all inputs at the start.
    fn start_early(&self, call: Call<'_>) -> Option<Start> {
        let job = resolve(&call).ok().filter(|_| !self.verifies && !self.has_server)?;
        let position = call.job.inputs().iter().position(|&id| Some(id) == call.job.late_input);
        Some(self.worker(call.job, job, position))
    }

    fn finish(&self, job: &Job, reply: &[u8]) -> Option<Output> {
        let reply: Reply = borsh::from_slice(reply).ok()?;
        if let Some(warning) = reply.remote.as_ref().and_then(|remote| remote.warning.as_ref())
            && !self.has_warned_of_server.swap(true, Ordering::Relaxed)
        {
            console::say("warning", warning);
        }
        if let Some(cause) = &reply.unobserved {
            self.warn_of_unobserved(cause);
        }
        if let Some(trace) = &self.trace {
            trace.note_reply(job, &reply);
        }
        Some(reply.into_output())
    }

    fn finish_all(&self, calls: &mut dyn Iterator<Item = Option<Call<'_>>>) -> Option<Vec<Output>> {
        if self.verifies {
            return None;
        }
        let (mut planned, mut resolved) = (Vec::new(), Vec::new());
        for call in calls {
            let call = call?;
            resolved.push(resolve(&call).ok()?);
            planned.push(call.job);
        }
        let results = offcc_worker::replay_all(&mut self.cache(), &resolved)?;
        if let Some(trace) = &self.trace {
            for (job, (_, saved)) in planned.iter().zip(&results) {
                trace.note_hit(job, *saved);
            }
        }
        Some(results.into_iter().map(|(output, _)| output).collect())
    }
}

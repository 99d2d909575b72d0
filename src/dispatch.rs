//! Sends each job by way of the cache: a hit is replayed in this process, and a miss goes to a
//! worker, which is this program again.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{self, Command, Output};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use offcc_cache::{Cache, CacheConfig};
use offcc_exec::{Call, Dispatch, Runner, Start};
use offcc_job::Role;
use offcc_shortcuts::{Options, Order, Scope};

use crate::console::{self, Live};
use crate::trace::{self, Trace};
use crate::{remote, site};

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
    if is_enabled()?
        && let Some(cache) = open()?
    {
        let (offcc, verifies) = (site::own_path()?, options()?.verifies);
        let (cache, has_server) = (Mutex::new(cache), remote::attach(&mut runner)?);
        runner.set_dispatch(Box::new(Cached { cache, offcc, verifies, has_server, trace }));
    }
    Ok(runner)
}

pub(crate) fn is_enabled() -> Result<bool> {
    Ok(CacheConfig::is_enabled()? && !site::is_switched_on("OFFCC_PLAIN"))
}

/// `None` if there is no folder for a cache.
pub(crate) fn open() -> Result<Option<Cache>> {
    let working_dir = site::working_dir()?;
    let base_dir = site::base_dir(&working_dir);
    Ok(CacheConfig::from_environment(working_dir, base_dir)?.map(Cache::new))
}

fn options() -> Result<Options> {
    let preambles = match &*env::var_os("OFFCC_PREAMBLE").unwrap_or_default().to_string_lossy() {
        "" | "all" => Scope::All,
        "system" => Scope::System,
        "off" => Scope::Off,
        other => bail!("invalid value '{other}' in OFFCC_PREAMBLE; expected all, system or off"),
    };
    Ok(Options { preambles, verifies: site::is_switched_on("OFFCC_VERIFY") })
}

/// The job as the cache sees it, or why it is not cached, as a clause.
pub(crate) fn order_of(call: &Call<'_>) -> Result<Order, &'static str> {
    let Call { job, args, inputs, outputs, private_folder } = call;
    let role = job.role.ok_or("a link always runs, and caches its device links itself")?;
    if role == Role::Verification {
        return Err("it checks other jobs");
    }
    if job.stdin.is_some() {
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
    Ok(Order {
        role,
        label: job.label.clone(),
        private: private_folder.into(),
        inputs: inputs.clone(),
        outputs: outputs.clone(),
        // Which of several on `PATH` runs is then part of the key.
        program: which::which(&job.program)
            .ok()
            .filter(|_| job.program.parent() == Some("".as_ref()))
            .unwrap_or(job.program.clone()),
        args: args.clone(),
    })
}

struct Cached {
    cache: Mutex<Cache>,
    offcc: PathBuf,
    verifies: bool,
    has_server: bool,
    trace: Option<Trace>,
}

impl Dispatch for Cached {
    fn start(&self, call: Call<'_>) -> Start {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let order = match order_of(&call) {
            Ok(order) => order,
            Err(reason) => {
                call.job.role.inspect(|role| cache.count_uncached(role.name(), reason));
                return Start::Run(call.command());
            }
        };
        let traced = self.trace.as_ref().map(|trace| (trace, cache.time_saved()));
        if !self.verifies
            && let Some(output) = offcc_shortcuts::replay(&mut cache, &order)
        {
            traced
                .inspect(|(trace, before)| trace.note_hit(call.job, cache.time_saved() - *before));
            return Start::Done(output);
        }
        let mut worker = Command::new(&self.offcc);
        worker.arg(WORKER).args(order.to_words());
        traced.inspect(|(trace, _)| trace.note_miss(call.job, &mut worker, call.private_folder));
        if self.has_server && offcc_shortcuts::is_shared(order.role) {
            return Start::RunWithLeave(worker);
        }
        Start::Run(worker)
    }

    fn finish_all(&self, calls: &mut dyn Iterator<Item = Option<Call<'_>>>) -> Option<Vec<Output>> {
        if self.verifies {
            return None;
        }
        let orders = calls.map(|call| call.and_then(|it| Some((it.job, order_of(&it).ok()?))));
        let (jobs, orders): (Vec<_>, Vec<_>) = orders.collect::<Option<_>>()?;
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let results = offcc_shortcuts::replay_all(&mut cache, &orders)?;
        let note_hit = |(job, (output, saved))| {
            self.trace.as_ref().inspect(|trace| trace.note_hit(job, saved));
            output
        };
        Some(jobs.into_iter().zip(results).map(note_hit).collect())
    }
}

/// The worker. It prints and ends as its tool did.
pub(crate) fn work(args: &[OsString]) -> Result<()> {
    let order = Order::from_words(args).context("this subcommand is for offcc's own use")?;
    // Tools print elsewhere, but inherit this: the runner knows by its closing that all have ended.
    let _leash = rustix::io::dup(io::stdout());
    let mut cache = open()?.context("there is no folder for the cache")?;
    let cluster = remote::cluster_for(&order)?;
    let output = offcc_shortcuts::work(&mut cache, &order, options()?, cluster.as_ref())?;
    let account = cluster.map(|it| remote::finish(it, &mut cache, &order, output.status.success()));
    trace::tell(cache.time_saved(), account.map(|it| remote::describe(&it, &order)));
    drop(cache);
    end_as(&output)
}

/// Prints what a tool printed, and ends this process as the tool ended.
pub(crate) fn end_as(output: &Output) -> Result<()> {
    console::to_stderr(&output.stderr);
    let mut stdout = io::stdout().lock();
    stdout.write_all(&output.stdout).and_then(|()| stdout.flush())?;
    if let Some(signal) = output.status.signal() {
        offcc_exec::die_of(signal);
    }
    process::exit(output.status.code().unwrap_or(1))
}

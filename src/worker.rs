//! The subcommands that run a tool for the driver: the worker, its background work, and the
//! check of `OFFCC_VERIFY`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{process, thread};

use anyhow::{Context, Result};
use offcc_cache::Cache;
use offcc_cluster::Cluster;
use offcc_exec::{PrivateFolder, Semaphore, WorkerChannel, use_spare_memory};
use offcc_options::expand_response_files;
use offcc_remote::RemoteConfig;
use offcc_worker::{Request, background};

use crate::{console, dispatch, front_end};

/// Serves the one request on standard input. Only workers connect to a server, so a build that
/// hits the local cache never does.
pub(crate) fn serve(_: &[OsString]) -> Result<()> {
    let (channel, request) =
        WorkerChannel::from_stdin().context("this subcommand is for offcc's own use")?;
    let request: Request = borsh::from_slice(&request)?;
    // Tools print elsewhere, but inherit this copy. When it closes, the runner knows that all ended.
    let _inherited_stdout = rustix::io::dup(io::stdout());
    let mut cache = dispatch::open()?.context("there is no folder for the cache")?;
    let cluster = match RemoteConfig::from_environment()? {
        Some(config) if request.job.policy.remote.is_some() => {
            Some(Cluster::new(config, Some(channel.slot_lease()?)))
        }
        _ => None,
    };
    let lease = &mut channel.slot_lease()?;
    let reply =
        offcc_worker::serve(&request, &mut cache, cluster, lease, front_end::choose_strategy)?;
    Ok(channel.reply(&borsh::to_vec(&reply)?)?)
}

/// Builds the preamble that a worker has asked for. Nobody waits for it, or sees its errors.
pub(crate) fn work_in_background(_: &[OsString]) -> Result<()> {
    let background::Request { mut job, priority } =
        background::begin().context("this subcommand is for offcc's own use")?;
    let folder = PrivateFolder::create()?;
    job.private = folder.path().into();
    let mut config = dispatch::cache_config()?.context("there is no folder for the cache")?;
    config.creates_folder = false;
    let mut cache = Cache::new(config);
    // A build gains little until the host and each architecture have theirs, so a few always start
    // together for it.
    let least = if priority == background::Priority::Normal { 4 } else { 2 };
    let at_once = (thread::available_parallelism().map_or(1, usize::from) / 2).clamp(least, 8);
    let semaphore = format!("background-{priority:?}").to_lowercase();
    let wait_for_turn = || {
        let permit = Semaphore::take(&semaphore, at_once, Duration::from_secs(300))?;
        use_spare_memory(&job.subject, job.policy.memory_guess?).then_some(permit)
    };
    offcc_shortcuts::build_preamble(&mut cache, &job, priority, wait_for_turn);
    Ok(())
}

/// `offcc verify-outputs`, a step of our own plans. It prints and ends as its tool did.
pub(crate) fn verify_outputs(args: &[OsString]) -> Result<()> {
    // The runner puts a long command into response files. Any other `@` is the user's text.
    let is_long = args.first().is_some_and(|first| first.as_encoded_bytes().starts_with(b"@/"));
    let args = if is_long { expand_response_files(args)? } else { args.into() };
    let output = offcc_worker::verify_outputs(&args)?;
    console::to_stderr(&output.stderr);
    let mut stdout = io::stdout().lock();
    stdout.write_all(&output.stdout).and_then(|()| stdout.flush())?;
    if let Some(signal) = output.status.signal() {
        offcc_exec::die_of(signal);
    }
    process::exit(output.status.code().unwrap_or(1))
}

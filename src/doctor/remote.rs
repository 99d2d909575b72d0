//! The doctor's section on `OFFCC_REMOTE`: it tries each kind of request that a build makes.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use offcc_cache::Cache;
use offcc_cluster::{Cluster, RemoteAction, Tool};
use offcc_exec::Interrupted;
use offcc_remote::{Blob, Client, Mode, RemoteConfig};

use super::findings::{Findings, Kind};
use super::toolchain::Toolchain;
use crate::dispatch;

const RECORD: &[u8] = b"offcc doctor";
const SOURCE: &str = "int twice(int x) { return 2 * x; }\n";
const INPUT: &str = "remote.c";
const OUTPUT: &str = "remote.o";
const COMPILE: [&str; 6] = ["-cc1", "-emit-obj", "-O2", INPUT, "-o", OUTPUT];

pub(super) fn check(
    toolchain: &Toolchain,
    config: RemoteConfig,
    findings: &mut Findings,
) -> Result<()> {
    let Some(mut cache) = dispatch::open()?.filter(|_| dispatch::is_enabled().unwrap_or(false))
    else {
        findings.add(Kind::Problem, "the cache is off, so builds do not use the server");
        findings.add(Kind::Fix, "unset OFFCC_CACHE and OFFCC_PLAIN, or set OFFCC_CACHE_DIR");
        return Ok(());
    };
    let cluster = Cluster::new(config.clone(), None);
    let result = try_cache(&config, findings).and_then(|()| match config.mode {
        Mode::Execute => try_job(toolchain, &cluster, &mut cache, findings),
        Mode::Cache | Mode::Read => Ok(()),
    });
    match result {
        Ok(()) => cluster.clear_backoff(&cache),
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => findings.add(Kind::Problem, format_args!("{}: {error:#}", config.server)),
    }
    Ok(())
}

fn try_cache(config: &RemoteConfig, findings: &mut Findings) -> Result<()> {
    let client = Client::new(config);
    let capabilities = client.capabilities()?;
    let (server, version) = (&config.server, &capabilities.api_version);
    findings.add(Kind::Found, format_args!("{server}, with version {version} of the API"));
    let started = Instant::now();
    client.get(RECORD)?;
    findings.add(Kind::Ok, format_args!("reads its cache in {} ms", started.elapsed().as_millis()));
    if config.mode == Mode::Read {
        return Ok(());
    }
    match client.put(RECORD, &BTreeMap::from([("source".into(), Blob::bytes(SOURCE))])) {
        Ok(()) => findings.add(Kind::Ok, "writes to its cache"),
        Err(error) if config.mode == Mode::Execute => {
            findings.add(Kind::Note, format_args!("it shares only what its workers run: {error}"));
        }
        Err(error) => return Err(error.into()),
    }
    ensure!(
        capabilities.can_execute || config.mode == Mode::Cache,
        "it runs no jobs; set OFFCC_REMOTE_MODE=cache"
    );
    Ok(())
}

fn try_job(
    toolchain: &Toolchain,
    cluster: &Cluster,
    cache: &mut Cache,
    findings: &mut Findings,
) -> Result<()> {
    let (clang, folder) = (toolchain.clang.unwrapped_path(), toolchain.runner.temp_dir());
    let clang = fs::canonicalize(which::which(clang)?)?;
    let tool = Tool::of(cache, &clang, folder).with_context(|| {
        format!("'{}' cannot run remotely: it does not use glibc's dynamic loader", clang.display())
    })?;
    let action = RemoteAction {
        args: COMPILE.map(String::from).into(),
        inputs: [(INPUT.into(), Blob::bytes(SOURCE))].into(),
        outputs: [OUTPUT.into()].into(),
        ..RemoteAction::default()
    };
    let remote =
        cluster.run_uncached(&tool, action).map_err(|why| anyhow!("no test job ran: {why}"))?;
    fs::write(folder.join(INPUT), SOURCE)?;
    let mut command = Command::new(clang);
    command.args(COMPILE).current_dir(folder);
    toolchain.runner.capture(command)?;
    let local = fs::read(folder.join(OUTPUT)).context("the test job fails locally")?;
    let is_same = remote.outputs.get(OUTPUT).is_some_and(|output| output.contents == local);
    ensure!(is_same, "a test job gave different output on the server");
    let worker = if remote.worker.is_empty() { "a worker" } else { &remote.worker };
    let time = remote.wait_time.as_millis();
    findings.add(Kind::Ok, format_args!("compiles on {worker} in {time} ms, to the same bytes"));
    Ok(())
}

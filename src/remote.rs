//! `OFFCC_REMOTE` in the driver and its workers. Only workers connect, and only after a miss.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use offcc_cache::Cache;
use offcc_cluster::{Account, Cluster, Event};
use offcc_exec::{Ended, Leave, Runner, Watch};
use offcc_remote::RemoteConfig;
use offcc_shortcuts::Order;
use serde_json::{Value, json};

use crate::console;

/// In the private folder. What a worker prints is its tool's, and would be merged with other passes'.
const WARNING_FILE: &str = ".remote-warning";

/// Returns whether there is a server.
pub(crate) fn attach(runner: &mut Runner) -> Result<bool> {
    let has_server = RemoteConfig::from_environment()?.is_some();
    if has_server {
        let file = runner.temp_dir().join(WARNING_FILE);
        runner.add_watch(Box::new(FirstWarning { file, is_shown: AtomicBool::new(false) }));
    }
    Ok(has_server)
}

struct FirstWarning {
    file: PathBuf,
    is_shown: AtomicBool,
}

impl Watch for FirstWarning {
    fn ended(&self, _: &Ended<'_>) {
        if let Ok(warning) = fs::read_to_string(&self.file)
            && !warning.is_empty()
            && !self.is_shown.swap(true, Ordering::Relaxed)
        {
            console::say("warning", warning);
        }
    }
}

pub(crate) fn cluster_for(order: &Order) -> Result<Option<Cluster>> {
    let settings =
        RemoteConfig::from_environment()?.filter(|_| offcc_shortcuts::is_shared(order.role));
    settings.map(|settings| Ok(Cluster::new(settings, Some(Leave::from_stdin()?)))).transpose()
}

pub(crate) fn finish(cluster: Cluster, cache: &mut Cache, order: &Order, is_ok: bool) -> Account {
    let account = cluster.finish(cache, &order.label, order.role.name(), is_ok);
    if let Some(warning) = &account.warning
        && let Ok(mut file) = fs::File::create_new(order.private.join(WARNING_FILE))
    {
        let _ = file.write_all(warning.as_bytes());
    }
    account
}

/// For the trace. `docs/tracing.md` has the fields.
pub(crate) fn describe(account: &Account, order: &Order) -> Value {
    let result = account.events.iter().find(|(_, event)| *event != Event::Published);
    let result = result.map_or("unused", |&(kind, event)| match event {
        Event::Fetched if kind != order.role.name() => "fetched_back_end",
        event => event.name(),
    });
    let trip = account.trip.as_ref();
    json!({
        "result": result,
        "worker": trip.map(|trip| &trip.worker),
        "run_us": trip.map(|trip| trip.run_time.as_micros() as u64),
        "wait_us": trip.map(|trip| trip.wait_time.as_micros() as u64),
        "total_us": account.time.as_micros() as u64,
        "sent": account.traffic.sent,
        "received": account.traffic.received,
    })
}

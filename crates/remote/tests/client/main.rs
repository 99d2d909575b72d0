//! The client against a real server on loopback, alone or behind something of ours that misbehaves.

mod actions;
mod deployments;
mod faults;
mod gateway;
mod records;
mod settings;
mod specification;
mod tls;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::thread::ScopedJoinHandle;

use offcc_remote::{Action, Blob, Client, ErrorKind, Input, Outcome, RemoteConfig, Result};
use offcc_testkit::wait_until;

/// Too large for a batch.
const LARGE: usize = 4_300_000;

/// Each of `variables` is named without its `OFFCC_REMOTE_`.
fn settings(url: &str, variables: &[(&str, &str)]) -> anyhow::Result<Option<RemoteConfig>> {
    RemoteConfig::from_variables(|name| match name.strip_prefix("OFFCC_REMOTE_") {
        Some(name) => variables.iter().find(|it| it.0 == name).map(|it| it.1.into()),
        None => Some(url.into()),
    })
}

fn client(url: &str, variables: &[(&str, &str)]) -> Client {
    Client::new(&settings(url, variables).unwrap().unwrap())
}

/// Runs `script`, and brings back `out`.
fn shell(script: &str) -> Action {
    Action {
        arguments: ["/bin/sh", "-c", script].map(String::from).into(),
        environment: [("PATH".into(), "/usr/bin".into())].into(),
        outputs: ["out".into()].into(),
        ..Action::default()
    }
}

fn copy(blob: Blob) -> Action {
    let inputs = [("in".into(), Input { blob, is_executable: false })].into();
    Action { inputs, ..shell("cat in >out") }
}

#[track_caller]
fn output(outcome: Result<Outcome>) -> Vec<u8> {
    let mut outcome = outcome.unwrap();
    assert_eq!(outcome.exit_code, 0, "{}", outcome.stderr.escape_ascii());
    outcome.outputs.remove("out").unwrap().contents
}

fn record<const N: usize>(entries: [(&str, &[u8]); N]) -> BTreeMap<String, Blob> {
    entries.map(|(name, contents)| (name.into(), Blob::bytes(contents))).into()
}

fn noise(size: usize) -> Vec<u8> {
    let mut block = vec![0; 1009];
    fastrand::fill(&mut block);
    let mut contents = block.repeat(size / block.len() + 1);
    contents.truncate(size);
    contents
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

/// An action that takes a while, and that shows among this machine's processes while it runs.
struct Slow {
    action: Action,
    mark: String,
}

impl Slow {
    fn new(seconds: u32) -> Self {
        let mark = format!("{seconds}.000{}", fastrand::u64(..));
        Self { action: shell(&format!("sleep {mark}; printf done >out")), mark }
    }

    fn wait_until_running(&self, expected: bool) {
        wait_until("the action starts or ends", || self.process().is_some() == expected);
    }

    /// Ends the sleep of each run, until `caller` has its outcome.
    fn finish<T>(&self, caller: ScopedJoinHandle<'_, T>) -> T {
        wait_until("the caller has its outcome", || {
            // SAFETY: the call takes only numbers.
            self.process().map(|id| unsafe { libc::kill(id, libc::SIGKILL) });
            caller.is_finished()
        });
        caller.join().unwrap()
    }

    fn process(&self) -> Option<libc::pid_t> {
        let command = format!("sleep\0{}\0", self.mark).into_bytes();
        let is_it =
            |it: &fs::DirEntry| fs::read(it.path().join("cmdline")).is_ok_and(|it| it == command);
        fs::read_dir("/proc").unwrap().flatten().find(is_it)?.file_name().to_str()?.parse().ok()
    }
}

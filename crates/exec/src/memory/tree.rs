//! A job's process and its descendants, as `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::pool::field;

pub(super) fn resident_bytes(root: Pid) -> u64 {
    let resident = |pid: Pid| {
        let status = fs::read(format!("/proc/{}/status", pid.as_raw_pid())).ok()?;
        field(&String::from_utf8_lossy(&status), "VmRSS:")
    };
    members(root).into_iter().filter_map(resident).sum::<u64>() << 10
}

/// Kills the root first, so that it cannot report a child's death as an ordinary failure.
pub(super) fn kill(root: Pid) {
    for pid in members(root) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

fn members(root: Pid) -> Vec<Pid> {
    let mut members = vec![root];
    let threads = fs::read_dir(format!("/proc/{}/task", root.as_raw_pid()));
    for thread in threads.into_iter().flatten().flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        let children = children.split(' ').filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
        members.extend(children.flat_map(self::members));
    }
    members
}

//! Tells of jobs as they run: a line on the terminal that is redrawn, and a note of each retry.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, iter};

use offcc_exec::{Ended, Outcome, Watch};
use offcc_job::{Job, Role};
use rustix::process::getpgrp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

const QUIET_FOR: Duration = Duration::from_secs(2);
const ERASE: &str = "\r\x1b[K";

static IS_DRAWN: AtomicBool = AtomicBool::new(false);

pub(crate) struct Live {
    started: Instant,
}

impl Live {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now() }
    }
}

impl Watch for Live {
    fn running(&self, jobs: &[(&Job, Instant)]) {
        if jobs.is_empty() || self.started.elapsed() < QUIET_FOR || !has_the_terminal() {
            return erase();
        }
        let columns = tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col.into());
        let line = fitted(&line(jobs), if columns == 0 { 80 } else { columns });
        let _ = io::stderr().write_all(format!("{ERASE}{line}").as_bytes());
        IS_DRAWN.store(true, Relaxed);
    }

    fn ended(&self, ended: &Ended<'_>) {
        if ended.outcome == Outcome::Retried {
            let label = &ended.job.subject;
            super::say(
                "note",
                format_args!("{label} was killed (out of memory?); it will run again alone"),
            );
        }
    }
}

pub(super) fn erase() {
    if IS_DRAWN.swap(false, Relaxed) {
        let _ = io::stderr().write_all(ERASE.as_bytes());
    }
}

/// Ninja and most others give their commands a pipe, but make shares its terminal among them.
fn has_the_terminal() -> bool {
    io::stderr().is_terminal()
        && env::var_os("TERM").is_some_and(|term| term != "dumb")
        && env::var_os("MAKELEVEL").is_none()
        && !tcgetpgrp(io::stderr()).is_ok_and(|foreground| foreground != getpgrp())
}

/// As in `offcc: a.cu: ptxas sm_80 3s, sm_90 12s, host 12s`.
fn line(jobs: &[(&Job, Instant)]) -> String {
    let mut previous = None;
    let entries = jobs.iter().map(|(job, started)| {
        let (subject, seconds) = (&job.subject, started.elapsed().as_secs());
        let Some(target) = subject.target.as_ref().filter(|_| subject.role != Role::Link) else {
            previous = None;
            return format!("{subject} {seconds}s");
        };
        let source =
            subject.source.as_deref().filter(|source| previous.replace(*source) != Some(source));
        let name =
            source.map_or(String::new(), |it| format!("{}: ", it.rsplit('/').next().unwrap_or(it)));
        match subject.role {
            Role::HostPass => format!("{name}host {seconds}s"),
            Role::DevicePass => format!("{name}{target} {seconds}s"),
            _ => format!("{name}{} {target} {seconds}s", subject.role.name()),
        }
    });
    format!("offcc: {}", Vec::from_iter(entries).join(", "))
}

/// A line that wrapped, or held a control character, could not be erased.
fn fitted(line: &str, columns: usize) -> String {
    let shown = line.chars().map(|it| if it.is_control() { '?' } else { it });
    let widest = |it: char| if it.is_ascii() { 1 } else { 2 };
    if line.chars().map(widest).sum::<usize>() < columns {
        return shown.collect();
    }
    let mut used = 0;
    let start = shown.take_while(|&it| {
        used += widest(it);
        used + 3 < columns
    });
    start.chain(iter::repeat_n('.', 3.min(columns - 1))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_stays_within_the_terminal() {
        assert_eq!(super::fitted("a\nb\x1b", 5), "a?b?");
        assert_eq!(super::fitted("abcdefgh", 8), "abcd...");
        assert_eq!(super::fitted("日本語です", 8), "日本...");
    }
}

//! Shows progress: a status line on the terminal, and a note for each job that is retried.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, iter};

use offcc_exec::{Ended, Outcome, Watch};
use offcc_job::{Job, Role};
use rustix::process::getpgrp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

const STATUS_DELAY: Duration = Duration::from_secs(2);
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
        if jobs.is_empty() || self.started.elapsed() < STATUS_DELAY || !owns_terminal() {
            return erase();
        }
        let columns = tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col.into());
        let line = fit_to_width(&line(jobs), if columns == 0 { 80 } else { columns });
        let _ = io::stderr().write_all(format!("{ERASE}{line}").as_bytes());
        IS_DRAWN.store(true, Relaxed);
    }

    fn ended(&self, ended: &Ended<'_>) {
        if ended.outcome == Outcome::Retried {
            let label = &ended.job.subject;
            super::say(
                "note",
                format_args!("{label} was killed (out of memory?); it will run again"),
            );
        }
    }
}

pub(super) fn erase() {
    if IS_DRAWN.swap(false, Relaxed) {
        let _ = io::stderr().write_all(ERASE.as_bytes());
    }
}

/// Whether this process may draw a status line. Under make, parallel commands share the terminal.
fn owns_terminal() -> bool {
    io::stderr().is_terminal()
        && env::var_os("TERM").is_some_and(|term| term != "dumb")
        && env::var_os("MAKELEVEL").is_none()
        && !tcgetpgrp(io::stderr()).is_ok_and(|foreground| foreground != getpgrp())
}

/// As in `offcc: a.cu: ptxas sm_80 3s, sm_90 12s, host 12s`.
fn line(jobs: &[(&Job, Instant)]) -> String {
    let (mut entries, mut previous_source) = (Vec::new(), None);
    for (job, started) in jobs {
        let (subject, seconds) = (&job.subject, started.elapsed().as_secs());
        let Some(target) = subject.target.as_ref().filter(|_| subject.role != Role::Link) else {
            previous_source = None;
            entries.push(format!("{subject} {seconds}s"));
            continue;
        };
        let mut name = String::new();
        if let Some(source) = subject.source.as_deref()
            && previous_source != Some(source)
        {
            previous_source = Some(source);
            name = format!("{}: ", source.rsplit('/').next().unwrap_or(source));
        }
        entries.push(match subject.role {
            Role::HostPass => format!("{name}host {seconds}s"),
            Role::DevicePass => format!("{name}{target} {seconds}s"),
            _ => format!("{name}{} {target} {seconds}s", subject.role.name()),
        });
    }
    format!("offcc: {}", entries.join(", "))
}

/// Truncates `line` and replaces control characters, so that `ERASE` can remove all of it.
fn fit_to_width(line: &str, columns: usize) -> String {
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
        assert_eq!(super::fit_to_width("a\nb\x1b", 5), "a?b?");
        assert_eq!(super::fit_to_width("abcdefgh", 8), "abcd...");
        assert_eq!(super::fit_to_width("日本語です", 8), "日本...");
    }
}

//! Prints each job's output in one piece, and merges the diagnostics of the passes over one source.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};

use anyhow::{Context, Result};
use offcc_exec::Report;
use offcc_job::Plan;

use super::merge::{Pass, merge};
use super::{live, to_stderr};

#[derive(Default)]
pub(crate) struct Relay {
    verbose: bool,
    /// For each source, how many of its passes have yet to be shown.
    awaited: HashMap<String, usize>,
    /// Output that is held back until a source's last pass has finished.
    held: VecDeque<Held>,
    failure: Option<io::Error>,
}

enum Held {
    Text(Vec<u8>),
    Passes { source: String, passes: Vec<Pass>, all_succeeded: bool },
}

impl Relay {
    pub(crate) fn new(verbose: bool) -> Self {
        Self { verbose, ..Self::default() }
    }

    /// Merges the passes of each source. With `-v`, each pass's output follows its command.
    pub(crate) fn merging(plan: &Plan, verbose: bool) -> Self {
        let mut relay = Self::new(verbose);
        for job in plan.jobs().iter().filter(|job| job.subject.is_pass() && !verbose) {
            *relay.awaited.entry(job.subject.source.clone().unwrap_or_default()).or_default() += 1;
        }
        relay
    }

    fn show_alone(&mut self, report: &Report<'_>) {
        if self.verbose {
            to_stderr(&offcc_job::verbose_line(report.command));
        }
        self.held.push_back(Held::Text(report.stderr.into()));
        self.pass_on(report.stdout);
    }

    pub(crate) fn show(&mut self, report: &Report<'_>) {
        let subject = report.subject;
        let name = subject.source.as_deref().unwrap_or_default();
        let target = subject.target.as_ref().map(ToString::to_string).unwrap_or_default();
        let Some(left @ 1..) = self.awaited.get_mut(name).filter(|_| subject.is_pass()) else {
            return self.show_alone(report);
        };
        *left -= 1;
        let is_ours = |held: &Held| matches!(held, Held::Passes { source, .. } if source == name);
        let position = self.held.iter().position(is_ours).unwrap_or_else(|| {
            let (source, passes) = (name.into(), Vec::new());
            self.held.push_back(Held::Passes { source, passes, all_succeeded: true });
            self.held.len() - 1
        });
        if let Held::Passes { passes, all_succeeded, .. } = &mut self.held[position] {
            *all_succeeded &= report.succeeded;
            match passes.iter_mut().find(|pass| pass.target == target) {
                Some(pass) => pass.printed.extend(report.stderr),
                None => passes.push(Pass { target, printed: report.stderr.into() }),
            }
        }
        self.pass_on(report.stdout);
    }

    fn pass_on(&mut self, output: &[u8]) {
        self.release(false);
        if !output.is_empty() {
            live::erase();
            let mut stdout = io::stdout().lock();
            if let Err(error) = stdout.write_all(output).and_then(|()| stdout.flush()) {
                self.failure.get_or_insert(error);
            }
        }
    }

    fn release(&mut self, is_over: bool) {
        while let Some(held) = self.held.front() {
            match held {
                Held::Text(text) => to_stderr(text),
                Held::Passes { source, passes, all_succeeded } => {
                    let is_complete = self.awaited[source] == 0;
                    if !is_complete && !is_over {
                        return;
                    }
                    to_stderr(&merge(passes, is_complete && *all_succeeded));
                }
            }
            self.held.pop_front();
        }
    }

    /// Prints what is still held back. Fails if a write to standard output failed.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.release(true);
        self.failure.map_or(Ok(()), Err).context("cannot write to standard output")
    }
}

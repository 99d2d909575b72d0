//! Runs a plan, and falls back to the plain one when a shortcut does not hold.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use offcc_exec::{JobFailed, Report, Runner};
use offcc_job::{Artifact, Plan, Role, Subject};
use offcc_plan::Unplanned;

use crate::console::{self, Relay};
use crate::{explain, hand_over};

/// What the user wants done with a compiler's command line.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Build,
    /// Say which jobs the cache has, and run none.
    Explain,
}

impl Goal {
    /// For a command that offcc does not plan.
    pub(crate) fn hand_over(self, compiler: &Path, args: &[OsString]) -> Result<()> {
        match self {
            Self::Build => Err(hand_over::exec(compiler, args)),
            Self::Explain => explain::unplanned(),
        }
    }
}

/// Fails with [`Unplanned`] if a job needs offcc's own standard input.
pub(crate) fn run(
    runner: &Runner,
    plan: &Plan,
    plain_plan: impl Fn() -> Result<Plan, Unplanned>,
    verbose: bool,
) -> Result<()> {
    check_programs(plan)?;
    let mut relay = Relay::merging(plan, verbose);
    let mut shown = HashSet::new();
    let mut fallback = None;
    // The compiler can start over only while standard input is unread and nothing is written out.
    let mut can_hand_over = !plan.artifacts().contains(&Artifact::Stdin);
    let mut needs_stdin = false;
    let mut result = runner.run(plan, &mut |report| {
        needs_stdin |= can_hand_over && failed_to_open_stdin(&report);
        if needs_stdin {
            return;
        }
        // A difference that verification finds must fail the build.
        if !report.succeeded && report.subject.role != Role::Verification {
            fallback = plain_plan().ok().filter(|plain| !has_job(plain, report.subject));
        }
        if report.succeeded || fallback.is_none() {
            relay.show(&report);
            shown.insert(report.subject.clone());
            can_hand_over &= report.stdout.is_empty();
        }
    });
    let has_failed_job = result.as_ref().is_err_and(|error| error.is::<JobFailed>());
    if needs_stdin && has_failed_job {
        return Err(Unplanned("a source that includes standard input".into()).into());
    }
    if let (Some(plain), Err(error)) = (fallback, &result)
        && has_failed_job
    {
        if verbose {
            console::say("note", format_args!("{error}; running the plain plan"));
        }
        result = runner.run(&plain, &mut |report| {
            if !report.succeeded || !report.stdout.is_empty() || !shown.contains(report.subject) {
                relay.show(&report);
            }
        });
    }
    result.and(relay.finish())
}

/// A job's standard input is a socket, and opening one through `/dev/stdin` gives this error.
pub(crate) fn failed_to_open_stdin(report: &Report) -> bool {
    !report.succeeded && report.stderr.contains_str("No such device or address")
}

fn has_job(plan: &Plan, subject: &Subject) -> bool {
    plan.jobs().iter().any(|job| job.subject == *subject)
}

/// A missing tool is better found before the long passes than after them.
fn check_programs(plan: &Plan) -> Result<()> {
    let mut checked = BTreeSet::new();
    for job in plan.jobs().iter().filter(|job| checked.insert(&job.command.program)) {
        let (program, subject) = (job.command.program.display(), &job.subject);
        ensure!(
            which::which(&job.command.program).is_ok(),
            "cannot find the program '{program}', which {subject} needs"
        );
    }
    Ok(())
}

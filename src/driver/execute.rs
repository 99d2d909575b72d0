//! Runs a plan, and falls back to the plain one when a shortcut does not hold.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use offcc_exec::{JobFailed, Runner};
use offcc_job::{Job, Plan, Role};
use offcc_plan::Unplanned;

use crate::console::{self, Relay};

pub(super) fn run(
    runner: &Runner,
    plan: &Plan,
    plain_plan: impl Fn() -> Result<Plan, Unplanned>,
    verbose: bool,
) -> Result<()> {
    check_programs(plan)?;
    let mut relay = Relay::merging(plan, verbose);
    let mut shown = HashSet::new();
    let mut fallback = None;
    let mut result = runner.run(plan, &mut |report| {
        // A difference that verification finds must fail the build.
        if !report.succeeded && plan.jobs()[report.job].role != Some(Role::Verification) {
            fallback = plain_plan().ok().filter(|plain| !has_job(plain, &plan.jobs()[report.job]));
        }
        if report.succeeded || fallback.is_none() {
            relay.show_job(&plan.jobs()[report.job], &report);
            shown.insert(report.label.to_owned());
        }
    });
    if let (Some(plain), Err(error)) = (fallback, &result)
        && error.is::<JobFailed>()
    {
        if verbose {
            console::say("note", format_args!("{error}; running the plain plan"));
        }
        result = runner.run(&plain, &mut |report| {
            if !report.succeeded || !report.stdout.is_empty() || !shown.contains(report.label) {
                relay.show_job(&plain.jobs()[report.job], &report);
            }
        });
    }
    result.and(relay.finish())
}

fn has_job(plan: &Plan, job: &Job) -> bool {
    plan.jobs().iter().any(|other| other.label == job.label)
}

/// A missing tool is better found before the long passes than after them.
fn check_programs(plan: &Plan) -> Result<()> {
    let mut checked = BTreeSet::new();
    for job in plan.jobs().iter().filter(|job| checked.insert(&job.program)) {
        let (program, label) = (job.program.display(), &job.label);
        ensure!(
            which::which(&job.program).is_ok(),
            "cannot find the program '{program}', which {label} needs"
        );
    }
    Ok(())
}
